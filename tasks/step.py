"""Work as a Prefect task. Storage retries by itself and receipts record progress, so none is retried or cached."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from prefect import State, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run
from prefect.states import Cancelled

P = ParamSpec("P")
T = TypeVar("T")


def take(name: str, work: Callable[[], T]) -> T:
    results = []  # not the task's own result, in which Prefect would search every shard
    stops: list[BaseException] = []

    @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, tags=["shardwright"])
    def run() -> State[Any] | None:
        try:
            results.append(work())
        except (KeyboardInterrupt, TerminationSignal) as stop:  # either of which Prefect would call a crash
            if isinstance(stop, TerminationSignal) and not _is_cancelled():
                raise
            stops.append(stop)
            return Cancelled(message="The run was cancelled.")
        return None

    state = run(return_state=True)
    if stops:
        raise stops[0]
    state.result()  # raises what the work raised
    return results[0]


def step(function: Callable[P, T]) -> Callable[P, T]:
    """Each call is a task of the function's name."""

    @wraps(function)
    def as_task(*arguments: P.args, **options: P.kwargs) -> T:
        return take(function.__name__, partial(function, *arguments, **options))

    return as_task


def _is_cancelled() -> bool:
    """As against ended by its machine."""
    with suppress(Exception), get_client(sync_client=True) as client:
        state = client.read_flow_run(flow_run.root_flow_run_id).state
        return state is not None and (state.is_cancelling() or state.is_cancelled())
    return False

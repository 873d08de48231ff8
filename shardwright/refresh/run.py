"""A run: its processes and scratch files, and as many attempts as races demand."""

import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from shardwright import urls
from shardwright.dataset.store import Store
from shardwright.errors import BlockedError, DamagedError, ShardwrightError, StorageError, UsageError
from shardwright.processes import usable_cores
from shardwright.progress import log
from shardwright.recipe import Recipe
from shardwright.refresh.attempt import Attempt, Run
from shardwright.refresh.building.local import DaskEngine, Engine, LocalEngine
from shardwright.refresh.publishing.commit import SupersededError
from shardwright.refresh.publishing.gates import GATES
from shardwright.refresh.scratch import explained_disk_faults
from shardwright.refresh.summary import Summary
from shardwright.storage import Storage
from shardwright.validation.validator import Validator

_MAX_ATTEMPTS = 20


class _Future(Protocol):
    def result(self) -> Any: ...


def refresh(
    recipe: Recipe,
    reload: Callable[[], Recipe],
    steps: Callable[[Attempt], Summary],
    *,
    allow: Sequence[str] = (),
    dry_run: bool = False,
    remix: bool = False,
    recheck: bool = False,
    workers: int | None = None,
    dask: str | None = None,
) -> Summary:
    """Take `steps` until an attempt ends without losing a race."""
    started = time.monotonic()
    if unknown := set(allow) - set(GATES):
        raise UsageError(f'There is no gate "{unknown.pop()}" to allow. Choose from {", ".join(GATES)}.')
    if workers is not None and workers < 1:
        raise UsageError(f"workers cannot be {workers}. Give 1 or more, or leave it out to use every core.")
    store = Store(Storage(recipe.storage_options), recipe.destination)
    with explained_disk_faults(), ExitStack() as stack:
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="shardwright-", ignore_cleanup_errors=True))
        )
        # Both start now, so that their imports overlap the listing.
        local = stack.enter_context(closing(LocalEngine(1 if dask or dry_run else workers or usable_cores(), scratch)))
        validator = stack.enter_context(closing(Validator(scratch)))
        smokes_here = not dry_run and not recipe.validation.deployment
        if smokes_here:
            validator.warm_up()
        warnings = _check_destination(store, dry_run)
        if smokes_here and recipe.validation.device == "cuda":
            validator.check_device("cuda")
        engine: Engine = stack.enter_context(closing(DaskEngine(dask))) if dask and not dry_run else local
        run = Run(
            recipe,
            store,
            scratch,
            local,
            engine,
            validator,
            frozenset(allow),
            dry_run,
            remix,
            recheck,
            started,
            store.log.newest().hold,
        )
        run.warnings += warnings
        for number in count(1):
            with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
                attempt = Attempt(run, Path(folder))
                try:
                    with closing(attempt.db):
                        return steps(attempt)
                except SupersededError as error:
                    cause = str(error)
                except (BlockedError, DamagedError, StorageError) as error:
                    if not _overtaken(attempt, error):
                        raise
                    cause = "another command changed the dataset meanwhile"
            if number == _MAX_ATTEMPTS:
                break
            if reload() != recipe:  # going on could bring back a speaker whom the winner's recipe excludes
                raise ShardwrightError(f"Stopped, because {cause} and the recipe was edited meanwhile. Run again.")
            log.info("Starting again, because %s.", cause)
    raise ShardwrightError(
        f"Gave up after {_MAX_ATTEMPTS} attempts, because {cause}. Run again when the dataset is quiet."
    )


def in_turn(submit: Callable[[int], _Future], units: Iterable[int], slots: int) -> None:
    """Keep `slots` units under way, and wait for every one. The first failure ends the run."""
    waiting: deque[_Future] = deque()
    for unit in units:
        if len(waiting) == slots:
            waiting.popleft().result()
        waiting.append(submit(unit))
    for future in waiting:
        future.result()


def _overtaken(attempt: Attempt, error: ShardwrightError) -> bool:
    """Whether a commit since the attempt began, such as an expiry, may be the error's cause."""
    if isinstance(error, StorageError) and not isinstance(error.__cause__, FileNotFoundError):
        return False
    return attempt.store.log.newest().number != attempt.entry.number


def _check_destination(store: Store, dry_run: bool) -> list[str]:
    """Before any decoding, which a destination that cannot be written would waste. Returns warnings."""
    if not urls.is_url(store.destination):
        file = store.storage.stat(store.destination)
        if file is not None and not file.is_folder:
            raise UsageError(f"The destination {store.destination} is a file. Give a folder.")
    return [] if dry_run else store.storage.check_writable(store.url("commits"))

"""A refresh with no orchestrator. The flow `refresh_dataset` takes the same steps."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from shardwright.errors import UsageError
from shardwright.recipe.loading import RecipeLike, load_recipe
from shardwright.refresh.attempt import Attempt
from shardwright.refresh.publishing.commit import publish, validate, write_manifests
from shardwright.refresh.run import in_turn, refresh
from shardwright.refresh.summary import Summary


def build(
    recipe: RecipeLike,
    *,
    overrides: Sequence[str] = (),
    allow: Sequence[str] = (),
    dry_run: bool = False,
    remix: bool = False,
    recheck: bool = False,
    workers: int | None = None,
    dask: str | None = None,
) -> Summary:
    """Make the destination agree with `recipe`, a YAML file's path or URL or a mapping, and return the summary.

    The arguments are the flags of `shardwright build`. Raises ShardwrightError if nothing could be published.
    """
    load = partial(load_recipe, recipe, overrides)
    settings = load()
    if settings.validation.deployment and not dry_run:
        raise UsageError(
            "validation.deployment needs Prefect. Build through it, or validate here with --set "
            "validation.deployment=null"
        )
    return refresh(
        settings, load, _steps, allow=allow, dry_run=dry_run, remix=remix, recheck=recheck, workers=workers, dask=dask
    )


def _steps(attempt: Attempt) -> Summary:
    attempt.list_sources()
    slots = attempt.run.engine.slots
    while units := attempt.plan():
        threads = ThreadPoolExecutor(slots)
        try:
            in_turn(lambda unit: threads.submit(attempt.build_unit, unit), range(units), slots)  # noqa: B023
        finally:
            threads.shutdown(wait=False)  # after a failure, closing the engine is what ends them
    if write_manifests(attempt):
        validate(attempt)
    return publish(attempt)

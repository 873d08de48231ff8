"""The steps of a refresh."""

from shardwright.refresh.attempt import Attempt
from shardwright.refresh.publishing import commit as steps
from shardwright.refresh.run import in_turn
from shardwright.refresh.summary import Summary
from shardwright.tasks.step import step
from shardwright.tasks.validation import validate_on_deployment
from shardwright.validation.validator import Report


@step
def list_sources(attempt: Attempt) -> int:
    """Read every source's rows, and look up their files."""
    return attempt.list_sources()


@step
def plan(attempt: Attempt) -> int:
    """Compare the rows with the last version, and cut what is left to do into units."""
    return attempt.plan()


@step
def build_shard(attempt: Attempt, unit: int) -> int:
    """Fetch, decode, tokenize and filter one unit, store its shard, and read that back."""
    return attempt.build_unit(unit)


def build_shards(attempt: Attempt, units: int) -> None:
    named = build_shard.with_options(task_run_name="build_shard-{unit}")
    in_turn(lambda unit: named.submit(attempt, unit), range(units), attempt.run.engine.slots)


@step
def write_manifests(attempt: Attempt) -> str | None:
    """Pass the gates and write the version's folder, unless nothing changed."""
    return steps.write_manifests(attempt)


@step
def validate(attempt: Attempt, folder: str, recipe: str | None) -> Report:
    """Check the shards and run the smoke test, here or on the recipe's deployment."""
    settings = attempt.run.recipe.validation
    elsewhere = (
        validate_on_deployment(settings, attempt.store.destination, folder, recipe) if settings.deployment else None
    )
    return steps.validate(attempt, elsewhere)


@step
def publish(attempt: Attempt) -> Summary:
    """Commit the version."""
    return steps.publish(attempt)

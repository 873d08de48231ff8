"""One round of planning: compare the rows with what is known, and cut what is left to do into units."""

from dataclasses import dataclass

from shardwright.recipe.changes import changed_settings
from shardwright.refresh.attempt import Attempt
from shardwright.refresh.planning.assign import assign
from shardwright.refresh.planning.compare import compare
from shardwright.refresh.planning.dedup import reject_copies
from shardwright.refresh.planning.design import Design
from shardwright.refresh.planning.previous import ShardCandidate
from shardwright.refresh.planning.tasks import create_tasks


@dataclass(frozen=True)
class Plan:
    kept_shards: list[ShardCandidate]
    """Those that need no rewriting."""
    units: int
    rows: int
    """In all units."""


def plan(attempt: Attempt, design: Design, remix: bool = False) -> Plan:
    db, schema = attempt.db, design.schema
    compare(db, attempt.run.store.storage, schema, same_thresholds=_has_same_filter(attempt))
    if schema.recipe.dedup:
        reject_copies(db)
    kept_shards, units = assign(db, schema, design.previous.candidates, remix)
    if units and not attempt.run.options.dry_run:
        create_tasks(db)
    return Plan(kept_shards, units, db.value("SELECT count(*) FROM work"))


def _has_same_filter(attempt: Attempt) -> bool:
    if attempt.parent is None:
        return False
    changes = changed_settings(attempt.parent.info.recipe, attempt.run.recipe.model_dump(mode="json"))
    return not any(key.startswith("filter.") for key in changes)

"""What differs between two versions."""

from typing import Any

from shardwright.dataset.store import Store
from shardwright.recipe.changes import changed_settings


def diff(store: Store, first: int, second: int, examples: int = 20) -> dict[str, Any]:
    """Counts of the samples that differ, with the first few ids, and the settings that differ."""
    import duckdb

    state = store.state()
    old, new = store.version(first, state), store.version(second, state)
    with duckdb.connect() as db:
        for name, version in (("a", old), ("b", new)):
            db.register(name, version.ledger(["key", "id", "split", "checksum"], status="kept"))
        found = db.execute(
            """SELECT CASE WHEN a.key IS NULL THEN 'added' WHEN b.key IS NULL THEN 'removed'
                WHEN a.checksum <> b.checksum OR a.split <> b.split THEN 'changed' ELSE 'unchanged' END AS change,
                count(*), min(coalesce(a.id, b.id), ?) FROM a FULL JOIN b USING (key) GROUP BY change""",
            [examples],
        ).fetchall()
    return {
        "from": first,
        "to": second,
        **dict.fromkeys(("added", "removed", "changed", "unchanged"), 0),
        **{change: samples for change, samples, _ in found},
        "examples": {change: ids for change, _, ids in sorted(found) if change != "unchanged"},
        "shards_shared": len(set(old.info.shards) & set(new.info.shards)),
        "settings": {key: list(values) for key, values in changed_settings(old.info.recipe, new.info.recipe).items()},
    }

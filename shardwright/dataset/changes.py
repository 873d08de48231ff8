"""Which samples differ between two versions. The summary, `diff` and the report all ask here."""

from shardwright.dataset.database import Database
from shardwright.dataset.info import Changes

_CHANGES = """(
SELECT CASE WHEN old.key IS NULL THEN 'added' WHEN new.status IS DISTINCT FROM 'kept' THEN 'removed'
        WHEN old.checksum <> new.checksum OR old.split <> new.split THEN 'changed' ELSE 'unchanged' END AS change,
    coalesce(new.id, old.id) AS id, new.reason
FROM (FROM {before} WHERE status = 'kept') old FULL JOIN {after} new USING (key)
WHERE old.key NOT NULL OR new.status = 'kept')
"""


def changes_between(before: str, after: str) -> str:
    """SQL for a table of the samples in either of two ledgers: `change`, `id`, and the `reason` for a removal."""
    return _CHANGES.format(before=before, after=after)


def count_changes(db: Database, before: str, after: str) -> Changes:
    counts = dict(db.run(f"SELECT change, count(*) FROM {changes_between(before, after)} GROUP BY change"))
    return Changes(**{change: counts.get(change, 0) for change in Changes.model_fields})

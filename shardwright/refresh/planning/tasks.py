"""The rows as workers get them. The table `tasks` has `unit`, and the columns of a RowTask and of its ledger row.

The table `seek_points` is empty until units are about to be built.
"""

from collections.abc import Iterator

import pyarrow as pa

from shardwright.dataset.database import Database
from shardwright.refresh.row_task import AS_LISTED

_ROWS_AT_ONCE = 1000
_BYTES_AT_ONCE = 256 << 20
_TASKS = f"""
CREATE OR REPLACE TABLE tasks AS
SELECT unit, read_group, s.* EXCLUDE (n, old_candidate, shard, "offset", size, checksum),
    s.shard AS old_shard, s."offset" AS old_offset, s.size AS old_size, s.checksum AS old_checksum, {AS_LISTED}
FROM assigned JOIN state s USING (n) JOIN listed l USING (n) ORDER BY unit
"""
_SEEK_POINTS = "CREATE OR REPLACE TABLE seek_points (unit BIGINT, url TEXT, part TEXT, seek_point BLOB)"
_OF_A_UNIT = """
FROM tasks LEFT JOIN seek_points USING (unit, url, part) WHERE unit = $unit
ORDER BY old_shard, old_offset, read_group, part, key
"""
# In the order of their files, so that the cuts of a recording and the members of an archive are read together.
_FROM_SOURCE = f"""
SELECT r.id, r.key, r.source, r.path, r.split, 'kept' AS status, r.speaker, r.label, r.dataset_id, r.files, r.stamp,
    r.source_bytes, r.media_fingerprint, r.labels_fingerprint, 'fetch' AS action, NULL::BIGINT AS old_size,
    l.url || coalesce(split_part(l.part, '#', 1), '') AS read_group, {AS_LISTED}
FROM rows r JOIN listed l USING (n) SEMI JOIN {{table}} USING (n)
"""
_IN_BATCHES = f"""
CREATE OR REPLACE TABLE trials AS
WITH wanted AS ({_FROM_SOURCE}),
groups AS (SELECT read_group, count(*) AS rows, max(source_bytes) AS bytes FROM wanted GROUP BY read_group),
batches AS (
    SELECT read_group, sum(rows) OVER so_far // {_ROWS_AT_ONCE} + sum(bytes) OVER so_far // {_BYTES_AT_ONCE} AS batch
    FROM groups WINDOW so_far AS (ORDER BY read_group))
FROM wanted JOIN batches USING (read_group) ORDER BY batch
"""


def create_tasks(db: Database) -> None:
    """From `assigned`."""
    db.run(_TASKS)
    db.run(_SEEK_POINTS)


def tasks_of_unit(db: Database, unit: int) -> pa.Table:
    return db.table(_OF_A_UNIT, unit=unit)


def tasks_from_source(db: Database, table: str) -> Iterator[pa.Table]:
    """For the rows that `table` has by their n, outside any unit, in batches."""
    db.run(_IN_BATCHES.format(table=table))
    for (batch,) in db.run("SELECT DISTINCT batch FROM trials ORDER BY batch"):
        yield db.table(
            "SELECT * EXCLUDE (batch) FROM trials WHERE batch = $batch ORDER BY read_group, part, key", batch=batch
        )

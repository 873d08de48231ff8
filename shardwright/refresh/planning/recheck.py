"""--recheck: making each stored sample again from its source, to find those that no stamp gave away."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from shardwright.dataset.database import Database
from shardwright.progress import advance
from shardwright.refresh.building.unit import Made
from shardwright.refresh.planning.assign import fetches
from shardwright.refresh.row_task import Work

_ROWS_AT_ONCE = 1000
_BYTES_AT_ONCE = 256 << 20
_SCHEMA = pa.schema([(name, pa.string()) for name in ("key", "checksum", "notes")])


def confirm(db: Database, make: Callable[[Sequence[Work]], list[Made]]) -> None:
    """Fill the table `confirmed` with what the stored samples in `state` come out as now."""
    db.create("confirmed", _SCHEMA.empty_table())
    done, total = 0, db.value("SELECT count(*) FROM state WHERE action = 'copy'")
    for works in _batches(fetches(db, "(FROM state WHERE action = 'copy')")):
        rows = [item.row for item in make(works) if item.row.status == "kept"]
        db.insert_tuples("confirmed", _SCHEMA, [(row.key, row.checksum, row.notes) for row in rows])
        advance("Rechecking", done := done + len(works), total)


def _batches(works: Iterator[Work]) -> Iterator[list[Work]]:
    """Of a size that the scratch folder can hold."""
    batch: list[Work] = []
    size = 0
    for work in works:
        if batch and work.pack != batch[-1].pack and (len(batch) >= _ROWS_AT_ONCE or size >= _BYTES_AT_ONCE):
            yield batch
            batch, size = [], 0
        batch.append(work)
        size += work.row.source_bytes or 0
    if batch:
        yield batch

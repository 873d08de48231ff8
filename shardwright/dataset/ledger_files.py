"""A ledger on disk: Parquet files of bounded size, whose pages have checksums, so that a column can be read alone."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from shardwright.dataset.store import Version

_GROUP_ROWS = 1 << 16
_GROUP_BYTES = 32 << 20
_GROUPS_IN_A_PART = 16


def write_ledger(version: Version, batches: Iterable[pa.RecordBatch], scratch: Path) -> dict[str, str]:
    """Returns the checksum of each part, by its name."""
    checksums, groups, path = {}, _row_groups(batches), scratch / "ledger.parquet"
    for number, first in zip(count(), groups, strict=False):
        with pq.ParquetWriter(path, first.schema, compression="zstd", write_page_checksum=True) as writer:
            for _, group in zip(range(_GROUPS_IN_A_PART), chain([first], groups), strict=False):
                writer.write_table(group, row_group_size=len(group))
        checksums[f"{number}.parquet"] = _checksum(path)
        version.store.storage.write(version.url("ledger", f"{number}.parquet"), path)
    return checksums


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(group)


def _checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()

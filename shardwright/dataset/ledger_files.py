"""A ledger on disk: Parquet files of bounded size, whose pages have checksums, so that a column can be read alone."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from shardwright.dataset import tar
from shardwright.dataset.info import Footer
from shardwright.dataset.store import Version

FOOTER_TAIL = 8  # the length of what comes before it, and "PAR1"
_GROUP_ROWS = 1 << 16
_GROUP_BYTES = 32 << 20
_GROUPS_IN_A_PART = 16


def write_ledger(version: Version, batches: Iterable[pa.RecordBatch], scratch: Path) -> None:
    """Each part's checksums go into the version's info."""
    groups, path = _row_groups(batches), scratch / "ledger.parquet"
    for number, first in zip(count(), groups, strict=False):
        with pq.ParquetWriter(path, first.schema, compression="zstd", write_page_checksum=True) as writer:
            for _, group in zip(range(_GROUPS_IN_A_PART), chain([first], groups), strict=False):
                writer.write_table(group, row_group_size=len(group))
        name = f"{number}.parquet"
        version.info.ledger[name], version.info.ledger_footers[name] = _checksum(path), _footer(path)
        version.store.storage.write(version.url("ledger", name), path)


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


def _footer(path: Path) -> Footer:
    size = pq.read_metadata(path).serialized_size + FOOTER_TAIL
    with path.open("rb") as file:
        offset = file.seek(-size, os.SEEK_END)
        return Footer(offset=offset, size=size, checksum=tar.checksum(file.read()))

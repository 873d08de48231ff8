"""What earlier work settled: the last version's ledger, the receipts of unfinished runs, and this run's units."""

import io
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from shardwright.dataset.database import Database, literal
from shardwright.dataset.info import Shard
from shardwright.dataset.ledger import LedgerRow, schema_of
from shardwright.dataset.store import RECEIPT, Store, Version
from shardwright.progress import count
from shardwright.samples.thresholds import REASONS

SCHEMA = schema_of(LedgerRow)
# The first release named the rule only in the detail, and wrote the limits' fingerprint behind the media's.
_AS_OF_TODAY = f"""
SELECT * REPLACE (
    coalesce(rule, CASE WHEN detail = 'filter.function rejected it' THEN 'filter.function'
        WHEN reason IN {REASONS} THEN nullif(regexp_extract(detail, 'filter\\.\\w+'), '')
        WHEN reason = 'duplicate' AND media_hash NOT NULL THEN 'dedup' END) AS rule,
    media_fingerprint[:32] AS media_fingerprint,
    coalesce(limits_fingerprint, nullif(media_fingerprint[33:], '')) AS limits_fingerprint)
"""


class Rank(IntEnum):
    """Where knowledge comes from, the most recent first."""

    THIS_RUN = 0
    RECEIPT = 1
    PARENT = 2


class Lot(NamedTuple):
    """A shard with one account of its rows. Two accounts of the same bytes may differ in their fingerprints."""

    shard: Shard
    rank: Rank


class Known:
    """Keeps the view `known`: ledger rows with their `rank`, and the `lot` of those that are in a shard."""

    def __init__(
        self, db: Database, store: Store, parent: Version | None, condemned: frozenset[str], scratch: Path
    ) -> None:
        self._db, self._lock = db, Lock()
        self.lots: list[Lot] = []
        self.receipts: list[str] = []
        self.warnings: list[str] = []
        # Receipts first: one that is there has its shard in the listing that follows.
        names = [file.name for file in store.storage.ls(store.url("receipts")) if RECEIPT.fullmatch(file.name)]
        sizes = store.shard_sizes()

        def stands(shard: Shard) -> bool:
            return sizes.get(shard.name) == shard.bytes and f"{shard.name}.idx" in sizes

        inherited = parent.info.shards if parent else []
        self.lots += [Lot(shard, Rank.PARENT) for shard in inherited if stands(shard)]
        if lost := [shard.name for shard in inherited if not stands(shard)]:
            self.warnings.append(
                f"Made again from the source: {count(len(lost), 'missing or cut shard')}, such as {lost[0]}."
            )
        self._create_views(parent, scratch)
        self.receipts = [store.url("receipts", name) for name in names]
        with ThreadPoolExecutor(16) as threads:
            for start in range(0, len(names), 64):
                for found in threads.map(lambda url: _read_receipt(store, url), self.receipts[start : start + 64]):
                    if found and stands(found[0]) and f"shards/{found[0].name}" not in condemned:
                        self.add(found[1], Rank.RECEIPT, found[0])

    def add(self, table: pa.Table, rank: Rank, shard: Shard | None = None) -> int:
        """Returns the shard's lot."""
        with self._lock:
            self.lots += [Lot(shard, rank)] if shard else []
            lot = len(self.lots) - 1
        self._db.insert("learnt", table, f"{rank:d} AS rank, CASE WHEN shard NOT NULL THEN {lot} END AS lot")
        return lot

    def _create_views(self, parent: Version | None, scratch: Path) -> None:
        db = self._db
        db.create("learnt", pa.schema([*SCHEMA, ("rank", pa.int8()), ("lot", pa.int32())]).empty_table())
        names = pa.array([lot.shard.name for lot in self.lots], pa.string())
        db.create("inherited", pa.table({"shard": names, "lot": pa.array(range(len(names)), pa.int32())}))
        copies = []
        for name, content in parent.ledger_files() if parent else ():
            (scratch / f"parent-{name}").write_bytes(content)
            copies.append(
                f"UNION ALL BY NAME FROM read_parquet({literal(scratch / f'parent-{name}')}, hive_partitioning = false)"
            )
        # By name, so that a ledger from before a column was added still reads.
        db.run(
            f"""CREATE VIEW parent AS {_AS_OF_TODAY}
            FROM ((SELECT * EXCLUDE (rank, lot) FROM learnt LIMIT 0) {" ".join(copies)})"""
        )
        self._define_known("parent")

    def forget_all_but(self, table: str) -> None:
        """Only the samples that have their key, checksum and notes in `table` stay known."""
        confirmed = f"SELECT (key, checksum, coalesce(notes, '')) FROM {table}"
        is_confirmed = f"status = 'kept' AND (key, checksum, coalesce(notes, '')) IN ({confirmed})"
        self._db.run(f"DELETE FROM learnt WHERE ({is_confirmed}) IS NOT true")
        self._define_known(f"(FROM parent WHERE {is_confirmed})")

    def _define_known(self, parent: str) -> None:
        self._db.run(
            f"""CREATE OR REPLACE VIEW known AS {_AS_OF_TODAY} FROM learnt UNION ALL BY NAME
            SELECT p.*, {Rank.PARENT:d} AS rank, lot FROM {parent} p LEFT JOIN inherited USING (shard)
            WHERE p.shard IS NULL OR lot NOT NULL"""
        )


def receipt(shard: Shard, rows: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(rows.replace_schema_metadata({"shard": shard.model_dump_json()}), file)
    return file.getvalue()


def _read_receipt(store: Store, url: str) -> tuple[Shard, pa.Table] | None:
    """Receipts are hints, so one that cannot be read is as good as none."""
    try:
        table = pq.read_table(io.BytesIO(store.storage.read(url)), use_threads=False)
        shard = Shard.model_validate_json((table.schema.metadata or {})[b"shard"])
        columns = pa.schema(field for field in SCHEMA if field.name in table.schema.names)  # an older one has fewer
        return shard, table.select(columns.names).cast(columns)
    except (OSError, KeyError, ValidationError, pa.ArrowException):
        return None

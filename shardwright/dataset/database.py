"""DuckDB, set up in one way: within a limit on memory, spilling to a scratch folder, and downloading nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import duckdb
import pyarrow as pa

_MEMORY = "480MB"
_BATCH_ROWS = 10_000
_BATCH_CHARACTERS = 8 << 20
_ARROW_ROWS = 2048
_IS_BLANK = r"CREATE MACRO is_blank(text) AS regexp_full_match(coalesce(text, ''), '[\s\p{Z}]*')"


class Database:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self._lock = scratch, Lock()
        settings: dict[str, Any] = {
            "memory_limit": _MEMORY,
            # By default the allocator keeps as much again of what was freed.
            "allocator_flush_threshold": "16MB",
            "allocator_bulk_deallocation_flush_threshold": "32MB",
            "threads": 2,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        # A database in memory spills to its temporary folder, and has no log to keep.
        self._connection = duckdb.connect(config={**settings, "temp_directory": str(scratch / "tables")})
        self._connection.execute("SET enable_progress_bar = false")
        self.run(_IS_BLANK)

    def run(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        with self._cursor() as cursor:
            return cursor.execute(sql, parameters).fetchall()

    def value(self, sql: str, **parameters: Any) -> Any:
        return self.run(sql, **parameters)[0][0]

    def arrays(self, sql: str, **parameters: Any) -> list[Any]:
        """A NumPy array for each column."""
        with self._cursor() as cursor:
            return list(cursor.execute(sql, parameters).fetchnumpy().values())

    def table(self, sql: str, **parameters: Any) -> pa.Table:
        with self._cursor() as cursor:
            return cursor.sql(sql, params=parameters or None).to_arrow_table()

    def batches(self, sql: str, **parameters: Any) -> Iterator[list[tuple[Any, ...]]]:
        """Each has a bounded number of rows and, as far as the batch before foretells it, of bytes."""
        with self._own_cursor() as cursor:
            cursor.execute(sql, parameters)
            rows = 16
            while batch := cursor.fetchmany(rows):
                characters = sum(len(value) for row in batch for value in row if type(value) is str)
                rows = max(min(8 * len(batch), _BATCH_ROWS, _BATCH_CHARACTERS * len(batch) // (characters + 1)), 1)
                yield batch

    def record_batches(self, sql: str, **parameters: Any) -> Iterator[pa.RecordBatch]:
        with self._own_cursor() as cursor:
            reader: pa.RecordBatchReader = cursor.sql(sql, params=parameters or None).to_arrow_reader(_ARROW_ROWS)
            yield from reader

    def create(self, table: str, content: pa.Table) -> None:
        self._with(content, f"CREATE OR REPLACE TABLE {table} AS FROM incoming")

    def insert(self, table: str, content: pa.Table, extra: str = "") -> None:
        """`extra` selects further columns."""
        self._with(content, f"INSERT INTO {table} BY NAME SELECT *{extra and ', ' + extra} FROM incoming")

    def insert_tuples(self, table: str, schema: pa.Schema, tuples: Sequence[Sequence[Any]]) -> None:
        if tuples:
            self.insert(table, table_of(tuples, schema))

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """One thread at a time: a connection that is busy refuses other calls, closing among them."""
        with self._lock, self._connection.cursor() as cursor:
            yield cursor

    def _own_cursor(self) -> duckdb.DuckDBPyConnection:
        """For a result that is streamed while other statements run."""
        with self._lock:
            return self._connection.cursor()

    def _with(self, content: pa.Table, sql: str) -> None:
        with self._cursor() as cursor:
            cursor.register("incoming", content).execute(sql)


def table_of(tuples: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*tuples, strict=True)), schema=schema)

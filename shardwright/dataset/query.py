"""Ledgers as DuckDB views, so that a question about a million rows reads a few columns in bounded memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from shardwright.dataset.store import Version
from shardwright.memory import explained_lack_of_memory


class Tables:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self._connection, self._scratch = connection, scratch

    def add(self, view: str, version: Version) -> None:
        paths = []
        for name, content in version.ledger_files():
            paths.append(self._scratch / f"{view}-{name}")
            paths[-1].write_bytes(content)
        self._connection.read_parquet([str(path) for path in paths], hive_partitioning=False).create_view(view)

    def rows(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, parameters).fetchall()

    def arrays(self, sql: str) -> list[Any]:
        return list(self._connection.execute(sql).fetchnumpy().values())


@contextmanager
def open_tables(version: Version) -> Iterator[Tables]:
    """With the version's ledger as the view `ledger`."""
    settings: dict[str, Any] = {"memory_limit": "256MB", "threads": 2, "autoinstall_known_extensions": False}
    with (
        explained_lack_of_memory(),
        tempfile.TemporaryDirectory(prefix="shardwright-") as scratch,
        duckdb.connect(config={**settings, "temp_directory": f"{scratch}/tables"}) as connection,
    ):
        connection.execute("SET enable_progress_bar = false")
        tables = Tables(connection, Path(scratch))
        tables.add("ledger", version)
        yield tables

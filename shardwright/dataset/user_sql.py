"""Users' SQL: a query, or a condition on one row. Neither can write, nor read anything but the columns that it names.

The tables are `rows`, the whole ledger, and `samples`, its kept rows.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.dataset.catalogue import catalogue_schema, column_groups, no_such_column
from shardwright.dataset.database import Database
from shardwright.dataset.ledger_columns import Positions
from shardwright.dataset.query import add_empty_table, add_ledger, scratch_database, sql_type
from shardwright.dataset.sql import identifier, literal
from shardwright.dataset.store import Version
from shardwright.errors import UsageError

_NO_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "(.+?)"(?: not found|$)', re.M)
_EXAMPLE = "such as \"duration < 10 AND speaker = 'ann'\""


@contextmanager
def answer(version: Version, sql: str) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """The result's columns, and its rows as they are computed."""
    select = f"FROM query({literal(sql)})"  # which takes one SELECT, and refuses one that holds a COPY or the like

    def batches() -> Iterator[pa.RecordBatch]:
        with _explained(version, "query"):
            yield from db.record_batches(select)

    with _sandbox() as db:
        with _explained(version, "query"):
            add_empty_table(db, "empty", catalogue_schema(version.info))
            _add_views(db, "FROM empty")
            columns = _columns_read(db, version, select)
            schema = db.table(f"{select} LIMIT 0").schema
        _load(db, version, columns)
        yield schema, batches()


def matching_rows(version: Version, condition: str, split: str) -> Positions:
    """The samples of a split that meet a condition."""
    found, start = [], 0
    with _sandbox() as db:
        truth, columns = _checked(db, version, condition)
        for group in column_groups(version, ["status", "split", *columns]):
            is_sample = pc.and_(pc.equal(group["status"], "kept"), pc.equal(group["split"], split))
            db.create("samples", group.filter(is_sample))
            with _explained(version, "condition"):
                [meets] = db.arrays(f"SELECT {truth} FROM samples")
            found.append(start + np.flatnonzero(is_sample)[meets])
            start += len(group)
    return np.concatenate(found)


def add_matching_keys(db: Database, table: str, version: Version, condition: str) -> list[str]:
    """Returns the columns that the condition reads.

    The keys are of rejected rows too, which another threshold may bring back. One of those cannot make it fail.
    """
    with _sandbox() as sandbox:
        truth, columns = _checked(sandbox, version, condition)
    add_ledger(db, "samples", version, with_kept_columns=True)
    meets = f"CASE WHEN status = 'kept' THEN {truth} ELSE try({truth}) END"
    with _explained(version, "condition"):
        db.run(f"CREATE TABLE {table} AS SELECT key FROM samples WHERE {meets}")
    return columns


@contextmanager
def _sandbox() -> Iterator[Database]:
    with scratch_database() as db:
        db.run(f"SET allowed_directories = [{literal(db.scratch)}]")
        db.run("SET enable_external_access = false")
        db.run("SET preserve_insertion_order = true")
        yield db


def _checked(db: Database, version: Version, condition: str) -> tuple[str, list[str]]:
    """The condition as an expression that is never NULL, and the columns that it reads."""
    if not isinstance(condition, str) or not condition.strip():
        raise UsageError(f"The condition cannot be {condition!r}. Give SQL, {_EXAMPLE}.")
    truth = f"coalesce(({condition}\n)::BOOLEAN, false)"  # the line break ends a comment
    # Only a single expression parses both bare and in brackets.
    for form in (condition, truth):
        parsed = json.loads(db.value("SELECT json_serialize_sql($select)", select=f"SELECT 1 WHERE {form}"))
        if parsed["error"]:
            cause = f" ({parsed['error_message']})" if parsed["error_type"] == "parser" else ""
            raise UsageError(f"The condition is not one SQL expression{cause}. Give what follows WHERE, {_EXAMPLE}.")
    with _explained(version, "condition"):
        add_empty_table(db, "samples", catalogue_schema(version.info))
        read = _columns_read(db, version, f"SELECT {truth} FROM samples")
    try:
        # DuckDB allows in an index only what depends on the row alone, which is what ranks need to agree.
        db.run(f"CREATE INDEX is_repeatable ON samples ((CASE WHEN {truth} THEN key END))")
    except duckdb.Error:
        raise UsageError(
            "A condition must give the same samples on every rank and in every run, so it cannot use random(), the "
            'clock, a time zone, a subquery, an aggregate, a window or a lambda. For a tenth by chance, use "key < '
            "'1999'\": keys are hashes. For the rest, give data.select a mask."
        ) from None
    # The plan lacks a column that cannot change the result, as in "true OR length > 1", but the table must have it.
    named = set(_column_names(parsed))
    return truth, [name for name in catalogue_schema(version.info).names if name in read or name.lower() in named]


def _column_names(parsed: Any) -> Iterator[str]:
    if isinstance(parsed, dict):
        yield from map(str.lower, parsed.get("column_names", []))
        yield from _column_names(list(parsed.values()))
    elif isinstance(parsed, list):
        for part in parsed:
            yield from _column_names(part)


def _add_views(db: Database, rows: str) -> None:
    db.run(f"CREATE OR REPLACE VIEW rows AS {rows}")
    db.run("CREATE OR REPLACE VIEW samples AS FROM rows WHERE status = 'kept'")


def _columns_read(db: Database, version: Version, select: str) -> list[str]:
    """From DuckDB's plan. Two of its optimizers would hide columns: those of filters, and all of an empty table."""
    db.run("SET disabled_optimizers = 'filter_pushdown,statistics_propagation'")
    [(_, plan)] = db.run(f"EXPLAIN (FORMAT JSON) {select}")
    db.run("RESET disabled_optimizers")
    scanned = {name for step in json.loads(plan) for name in _scanned(step)}
    return [name for name in catalogue_schema(version.info).names if name in scanned]


def _scanned(step: dict[str, Any]) -> Iterator[str]:
    if not step["children"]:
        names = step["extra_info"].get("Projections", [])
        yield from [names] if isinstance(names, str) else names
    for child in step["children"]:
        yield from _scanned(child)


def _load(db: Database, version: Version, columns: list[str]) -> None:
    """Puts the ledger's rows behind the views. A column that was not read fails if it is used, and is never NULL."""
    schema = catalogue_schema(version.info)
    if columns == schema.names or not version.info.has_catalogue:
        add_ledger(db, "ledger", version, with_kept_columns=True)
    else:
        path, groups = db.scratch / "columns.parquet", column_groups(version, ["status", *columns])
        first = next(groups)
        with pq.ParquetWriter(path, first.schema) as writer:
            for group in chain([first], groups):
                writer.write_table(group)
        db.run(f"CREATE VIEW ledger AS FROM read_parquet({literal(path)}, hive_partitioning = false)")
    values = (
        identifier(field.name)
        if field.name in columns
        else f"error('a column was not read')::{sql_type(field)} AS {identifier(field.name)}"
        for field in schema
    )
    _add_views(db, f"SELECT {', '.join(values)} FROM ledger")
    db.run("DROP TABLE empty")


@contextmanager
def _explained(version: Version, what: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:  # Arrow passes on what fails in mid-stream
        cause = str(error).partition("\n\n")[0]  # what follows quotes our statement, not the user's
        missing = _NO_COLUMN.search(cause)
        if missing and missing[1].lower() not in map(str.lower, catalogue_schema(version.info).names):
            raise no_such_column(version, missing[1]) from None
        if "Expected a single SELECT" in cause or "must be at the top level" in cause:
            cause = "It must be one SELECT statement, since it only reads. To save its result, use --out."
        elif isinstance(error, duckdb.PermissionException):
            cause = "It can read the tables samples and rows, and no file."
        elif "Table with name" in cause:
            cause = f"{cause.splitlines()[0]} The tables are samples (kept) and rows (all)."
        raise UsageError(f"The {what} failed. {cause}") from None

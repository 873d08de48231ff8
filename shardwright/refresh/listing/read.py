"""Reading the sources into the table `listed`, and judging what needs no file to judge.

Its columns are a Row's fields, and n, source, `file` and `companions` (relative to the source's root), `split_group`
(the value of splits.by), `extra` (the columns in `keep`, as JSON) and the `rule` that excludes it.
"""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import count
from operator import attrgetter
from typing import Any

import pyarrow as pa

from shardwright import urls
from shardwright.dataset.database import Database, table_of
from shardwright.dataset.ledger import schema_of
from shardwright.errors import UsageError
from shardwright.progress import advance
from shardwright.recipe import Recipe, Source
from shardwright.recipe.models import column_name, split_name
from shardwright.refresh.attempt import Run
from shardwright.refresh.listing.column_filters import Condition, exclude
from shardwright.refresh.listing.file_stats import stamp_ahead
from shardwright.sources.discovery import read_source
from shardwright.sources.row import Row, as_name
from shardwright.sources.source_path import Findings

_BATCH = 20_000
_BATCH_CHARACTERS = 8 << 20
_ROW = schema_of(Row)
_SCHEMA = pa.schema(
    [
        *_ROW,
        ("n", pa.int64()),
        *((name, pa.string()) for name in ("source", "file", "companions", "split_group", "extra", "rule")),
    ]
)
_fields = attrgetter(*_ROW.names)
_split_name = cache(split_name)


def read_sources(db: Database, run: Run) -> tuple[dict[str, Findings], list[str]]:
    """Returns what each source showed, and warnings."""
    recipe, storage = run.recipe, run.store.storage
    db.create("listed", _SCHEMA.empty_table())
    numbers, seen_columns = count(), set[str]()
    findings = {source.name: Findings() for source in recipe.sources}
    conditions = [Condition(name, rule) for name, rule in recipe.filter.columns.items()]
    for source, found in zip(recipe.sources, findings.values(), strict=True):
        rows = read_source(storage, recipe, source, found)
        completed = _completed(rows, recipe, source, found, numbers, seen_columns, conditions)
        if not _store(db, completed, source, partial(stamp_ahead, run.engine, storage)):
            remedy = " ".join(found.warnings) or "Check the path."
            raise UsageError(f"The source {source.path} holds no audio, images or rows. {remedy}")
    _check_columns(recipe, findings, seen_columns)
    warnings = [warning for found in findings.values() for warning in found.warnings]
    return findings, warnings + [warning for condition in conditions for warning in condition.warnings()]


def _check_columns(recipe: Recipe, findings: dict[str, Findings], seen_columns: set[str]) -> None:
    wanted = {f"filter.columns.{name}": name for name in recipe.filter.columns}
    wanted |= {
        f"sources.{i}.keep": name
        for i, source in enumerate(recipe.sources)
        for name in source.keep
        if column_name(name) not in seen_columns
    }
    wanted |= {"splits.by": recipe.splits.by} if recipe.splits.by != "file" and recipe.splits.fractions else {}
    for key, name in wanted.items():
        if column_name(name) not in seen_columns:  # a misspelt filter would silently keep what it should exclude
            others = sorted({column for found in findings.values() for column in found.left_out})
            raise UsageError(
                f'{key} names "{name}", but no row has that column. Correct it.'
                + (f" Unused columns: {', '.join(others)}." if others else "")
            )


def _store(db: Database, rows: Iterator[tuple[Any, ...]], source: Source, stamp: Callable[[pa.Table], pa.Table]) -> int:
    """Parsing holds this process's one core, so each batch is stamped and stored while the next is read."""

    def store(table: pa.Table) -> None:
        db.insert("listed", stamp(table) if len(table) == _BATCH and not source.immutable else table)

    listed, storing = 0, None
    with ThreadPoolExecutor(1) as thread:
        for batch in _batches(rows):
            try:
                table = table_of(batch, _SCHEMA)
            except UnicodeEncodeError:
                table = table_of([_printable(fields) for fields in batch], _SCHEMA)
            if storing:
                storing.result()
            storing = thread.submit(store, table)
            advance(f"Listing {source.name}", listed := listed + len(batch), 0)
    if storing:
        storing.result()
    return listed


def _batches(rows: Iterator[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    text, extra = map(_SCHEMA.names.index, ("text", "extra"))
    batch, characters = [], 0
    for fields in rows:
        batch.append(fields)
        characters += len(fields[text] or "") + len(fields[extra] or "")
        if len(batch) == _BATCH or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _completed(
    rows: Iterator[Row],
    recipe: Recipe,
    source: Source,
    findings: Findings,
    numbers: Iterator[int],
    seen_columns: set[str],
    conditions: list[Condition],
) -> Iterator[tuple[Any, ...]]:
    keep = {name: column_name(name) for name in source.keep}
    by = column_name(recipe.splits.by)
    unseen = {*map(column_name, recipe.filter.columns), *keep.values(), by} - {"file"}
    for row in rows:
        if unseen:
            seen_columns.update(c for c in unseen if row.value(c) is not None or c in (row.columns or ()))
            unseen -= seen_columns
        if row.dataset_id is None:
            row.dataset_id = source.dataset_id
        rule = exclude(row, conditions) if conditions else None
        row.split = row.split and _split_name(row.split)
        file = row.path if row.part or not row.url else urls.relative(row.url, findings.root) or row.path
        companions = None
        if row.ref_url or row.mask_url:
            others = (row.ref_url or "", row.mask_url or "")
            companions = "\n".join(urls.relative(url, findings.root) or url for url in others)
        extra = (
            json.dumps({name: row.value(column) for name, column in keep.items()}, ensure_ascii=False, default=str)
            if keep
            else None
        )
        group = None if by == "file" else as_name(row.value(by))
        yield _fields(row) + (next(numbers), source.name, file, companions, group, extra, rule)  # noqa: RUF005


def _printable(fields: tuple[Any, ...]) -> list[Any]:
    """A file's name, or an escape in JSON, can hold what is not Unicode."""
    mended = [value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value for value in fields]
    if tuple(mended) != fields:
        mended[_SCHEMA.names.index("reason")] = "bad_row"
        mended[_SCHEMA.names.index("detail")] = f"{mended[0]}: its name or text is not valid Unicode"
    return mended

"""JSON Lines, or one JSON list of objects."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from shardwright import urls
from shardwright.recipe.models import column_name
from shardwright.sources.columns import Record, media_columns, rows_of
from shardwright.sources.row import Row, kind_of
from shardwright.sources.source_path import Layout, Place

MAX_DOCUMENT = 1 << 30
# It allows a tab inside a string, and takes NaN, which pandas writes for an empty cell, as nothing.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)


def opening(place: Place) -> str:
    """The start of a JSON file, and nothing for any other."""
    if urls.suffix(place.name.lower().removesuffix(".gz")) not in (".json", ".jsonl", ".ndjson", ".manifest"):
        return ""
    return next(place.pieces(), "")


def first_keys(place: Place) -> set[str]:
    return {column_name(key) for key in re.findall(r'"([^"\n]{1,60})"\s*:', opening(place))}


def document(place: Place) -> Any:
    pieces, size = [], 0
    for piece in place.pieces():
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_DOCUMENT:
            raise place.error("one JSON document may hold up to 1 GB. Save it as JSON Lines, an object a line")
    try:
        return _DECODER.decode("".join(pieces))
    except (ValueError, RecursionError) as error:
        raise place.error(f"{_fault(error)}. Mend it there", getattr(error, "lineno", None)) from None


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON (column {error.colno}: {error.msg.removesuffix(' at')})"
    return "not valid JSON (too deep or too long)"


def _read_lines(place: Place) -> Iterator[Record | Row]:
    for number, line in place.lines():
        if line is None:
            yield place.long_line(number)
        elif line := line.strip():
            try:
                item, end = _DECODER.raw_decode(line)
                if end < len(line) and line[end:] != ",":
                    raise json.JSONDecodeError("More follows the object", line, end)
            except (ValueError, RecursionError) as error:
                yield Row(place.origin(number)).reject("bad_row", _fault(error))
            else:
                yield _record(place.origin(number), item)


def read_records(place: Place) -> Iterator[Record | Row]:
    return _read_lines(place) if _is_lines(place) else _read_document(place)


def _read_document(place: Place) -> Iterator[Record | Row]:
    items = document(place)
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        if len(lists) == 1:  # {"data": [...]}
            items = lists[0]
        elif all(isinstance(value, dict) for value in items.values()):  # by id, as SpeechBrain has it
            items = [{"id": key, **value} for key, value in items.items()]
        else:
            items = [items]
    for number, item in enumerate(items, 1):
        yield _record(f"{place.title}, item {number}", item)


def _record(origin: str, item: Any) -> Record | Row:
    return (origin, item) if isinstance(item, dict) else Row(origin).reject("bad_row", "not a JSON object")


def _is_lines(place: Place) -> bool:
    """By content, since NeMo's manifests are lines named .json, and a list may be named .jsonl."""
    start = next(place.pieces(), "").lstrip()
    lines = [line for line in map(str.strip, re.split("[\r\n]+", start, maxsplit=50)[:50]) if line]
    if not start.startswith(("[", "{")):
        return True
    if lines[0].endswith(("[", "{")) or (len(lines) == 1 and start[0] == "["):
        return False
    for line in lines[:2] if len(lines) > 1 else ():
        with suppress(ValueError, RecursionError):
            if isinstance(_DECODER.decode(line), dict):
                return True
    return start[0] == "{" and not place.name.lower().removesuffix(".gz").endswith(".json")


def rows(place: Place) -> Iterator[Row]:
    return rows_of(read_records(place), place)


def _recognises(place: Place) -> bool:
    """A file of settings may have a "path" or a "url" too, but it names no medium."""
    names_media = any(map(kind_of, re.findall(r'\.\w+(?=["?])', opening(place))))
    return names_media and bool(first_keys(place) & media_columns(place))


LAYOUT = Layout("json", _recognises, rows)

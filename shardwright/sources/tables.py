"""Delimited text as spreadsheets and people save it."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.recipe.models import column_name
from shardwright.sources.columns import Record, media_columns, roles_of
from shardwright.sources.place import Place
from shardwright.sources.row import Row, kind_of

_DELIMITERS = ",\t;|"
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+\s*")
_VERBATIM = ("audio", "image", "file", "text", "label", "id", "speaker")
_MAX_CELL_LINES = 200
csv.field_size_limit(2**31 - 1)  # limits.line bounds it


class Header(NamedTuple):
    line: str
    delimiter: str
    quoted: bool
    names: list[str]


def find_header(place: Place) -> Header | None:
    """The first line that names a media column, whatever stands above it."""
    wanted = media_columns(place)
    by_extension = "\t" + _DELIMITERS if ".tsv" in place.name.lower() else _DELIMITERS
    for line in place.head:
        readings = [_header(line, delimiter) for delimiter in by_extension]
        if known := [header for header in readings if wanted.intersection(header.names)]:
            return max(known, key=lambda header: len(header.names))
    return None


def read_table(place: Place) -> Iterator[Record | Row]:
    header = find_header(place)
    if header is None:
        if not place.head:
            return
        widest = max(
            (_header(line, mark) for line in place.head[:5] for mark in _DELIMITERS), key=lambda h: len(h.names)
        )
        among = ", ".join(f'"{name[:40]}"' for name in widest.names[:20])
        raise place.error(
            f"no audio or image column among {among}. "
            f"Name it with {place.setting('columns.audio')}=NAME (or columns.image), or add a header line",
            line=1,
        )
    roles = roles_of(header.names, place)
    if twice := [name for name in roles.values() if header.names.count(name) > 1]:
        raise place.error(f'the header has the column "{twice[0]}" twice. Rename or remove one')
    verbatim = {roles.get(role) for role in _VERBATIM}
    lines = place.lines()
    next(number for number, line in lines if line == header.line)
    for number, cells in _records(lines, header):
        width = len(header.names)
        if cells is None:
            yield place.long_line(number)
        elif not "".join(cells).strip() or (
            len(cells) == width
            and column_name(cells[0]) == header.names[0]
            and list(map(column_name, cells)) == header.names
        ):
            continue  # an empty row, or the header again where files were joined
        elif len(cells) < width or "".join(cells[width:]).strip():
            yield Row(place.origin(number)).reject(
                "bad_row",
                f"it has {len(cells)} cells where the header has {width}; look for a stray or missing {header.delimiter!r}",
            )
        else:
            record = dict(zip(header.names, cells, strict=False))
            if header.delimiter != ",":
                record |= {
                    n: c.replace(",", ".")
                    for n, c in record.items()
                    if n not in verbatim and _DECIMAL_COMMA.fullmatch(c)
                }
            text = record.get(roles.get("text", ""), "")
            if not header.quoted and '""' in text[1:-1] and text[0] == text[-1] == '"':
                place.warn(
                    f"{place.title}: some texts look quoted as in CSV, but this format has no quoting, so they "
                    "are stored with their quotes. If that is wrong, save the file as CSV."
                )
            yield place.origin(number), record


def _header(line: str, delimiter: str) -> Header:
    # Corpora with tabs and pipes use bare quotes, unless the header itself shows otherwise.
    quoted = delimiter in ",;" or line.lstrip().startswith('"')
    names = [column_name(name) for name in (quoted and _parse(line, delimiter)) or line.split(delimiter)]
    names = [name.strip('_"') for name in names]
    while names and not names[-1]:
        names.pop()
    return Header(line, delimiter, quoted, names)


def _parse(text: str, delimiter: str, skip_spaces: bool = False) -> list[str] | None:
    try:
        return next(csv.reader([text], delimiter=delimiter, strict=True, skipinitialspace=skip_spaces))
    except (csv.Error, StopIteration):
        return None


def _records(lines: Iterator[tuple[int, str | None]], header: Header) -> Iterator[tuple[int, list[str] | None]]:
    """Cells by line number. A quote that does not close properly is a character, and never swallows the next rows."""
    ahead: deque[tuple[int, str | None]] = deque()
    spaced = header.delimiter + " " in header.line  # typed as "a, b, c"

    def looks_like_row(line: str) -> bool:
        cells = line.split(header.delimiter)
        return len(cells) >= len(header.names) and any(kind_of(cell.strip(' "')) for cell in cells[: len(header.names)])

    def join_lines(text: str) -> list[str] | None:
        for index in range(_MAX_CELL_LINES):
            if index == len(ahead):
                if (following := next(lines, None)) is None:
                    break
                ahead.append(following)
            line = ahead[index][1]
            if line is None or (looks_like_row(line) and looks_like_row(text.partition("\n")[0])):
                break
            text += "\n" + line
            if '"' in line and (cells := _parse(text, header.delimiter, spaced)) and len(cells) >= len(header.names):
                for _ in range(index + 1):
                    ahead.popleft()
                return cells
        return None

    while item := ahead.popleft() if ahead else next(lines, None):
        number, line = item
        if line is None:
            yield number, None
            continue
        cells = (_parse(line, header.delimiter, spaced) or join_lines(line)) if header.quoted and '"' in line else None
        yield number, cells or [cell.lstrip(" ") if spaced else cell for cell in line.split(header.delimiter)]

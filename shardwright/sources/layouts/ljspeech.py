"""LJSpeech: lines of id|text|normalised text, without a header, beside wavs/."""

from collections.abc import Iterator

from shardwright.recipe.models import column_name
from shardwright.sources.layouts import table
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, kind_of

_COLUMNS = ("id", "text", "normalized_text")


def _recognises(place: Place) -> bool:
    if not table.is_delimited(place):
        return False
    fitting = [
        line
        for line in place.head
        if line.count("|") in (1, 2) and " " not in line.partition("|")[0].strip(" ") and line[0] != "|"
    ]
    return len(fitting) > len(place.head) / 2 and ".tsv" not in place.name


def _file(name: str) -> str:
    return name.strip() if kind_of(name.strip()) else f"{name.strip()}.wav"


def _rows(place: Place) -> Iterator[Row]:
    text_column = column_name(place.source.columns.get("text", "text"))
    if text_column not in _COLUMNS:
        raise place.error(f"LJSpeech has text and normalized_text. Correct {place.setting('columns.text')}")
    base = place.find_base((_file(line.partition("|")[0]) for line in place.head), ("wavs", "", "wav"))
    started = False
    for number, line in place.lines():
        if line is None:
            yield place.long_line(number)
        elif line.strip("| \t") and (started := started or "|" in line):
            cells = line.split("|")
            row = place.row(place.origin(number), _file(cells[0]), base)
            row.path = place.name_of(row.url) if row.url else row.path
            row.id, row.columns = cells[0].strip(), dict(zip(_COLUMNS, cells, strict=False))
            row.text = row.columns.get(text_column, row.columns.get("text", ""))
            place.findings.left_out.update(set(row.columns) - {"id", text_column, *place.source.keep})
            yield row.reject("bad_row", "it has more than three cells") if "".join(cells[3:]).strip() else row


LAYOUT = Layout("ljspeech", _recognises, _rows)

"""LJSpeech: lines of id|text|normalised text, without a header, beside wavs/."""

from collections.abc import Iterator

from shardwright import urls
from shardwright.recipe.models import column_name
from shardwright.sources.layouts import table
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, kind_of
from shardwright.sources.tables import check_bare

_COLUMNS = ("id", "text", "normalized_text")
_FOLDERS = ("wavs", "", "wav")


def _recognises(place: Place) -> bool:
    if not table.is_delimited(place) or ".tsv" in place.name.lower():
        return False
    fitting = [line for line in place.head if line.lstrip().find("|") > 0]
    if len(fitting) < len(place.head) / 2 or not fitting:
        return False
    # Other lists have bars too, such as LibriSpeech's BOOKS.TXT.
    return ".csv" in place.name.lower() or place.holder(map(_file, fitting[:16]), _FOLDERS) is not None


def _file(line: str) -> str:
    name = line.partition("|")[0].strip()
    return name if kind_of(name) or not name else f"{name}.wav"


def _rows(place: Place) -> Iterator[Row]:
    text_column = column_name(place.source.columns.get("text", "text"))
    if text_column not in _COLUMNS:
        raise place.error(f"LJSpeech has text and normalized_text. Correct {place.setting('columns.text')}")
    base = place.find_base((_file(line) for line in place.head if "|" in line), _FOLDERS)
    middles = [cells[1] for cells in (line.split("|") for line in place.head) if len(cells) == 3]
    if text_column == "text" and 0 < len(set(middles)) <= len(middles) / 2 and " " not in "".join(middles):
        place.warn(
            f"The second cells of {place.title} look like speakers. If the third is the text, add "
            f"{place.setting('columns.text')}=normalized_text"
        )
    folder, started, widest = place.name_of(urls.join(base, "x"))[:-1], False, 0
    for number, line in place.lines():
        if line is None:
            yield place.long_line(number)
            continue
        cells = line.split("|")
        if not started:  # a title or a header may stand above
            started = len(cells) > 1 and column_name(cells[0]) not in ("id", "name", "")
        if started and line.strip("| \t"):
            row = place.row(place.origin(number), _file(line), base)
            row.path = row.path if row.url == row.path else folder + row.path
            row.id, row.kind, row.columns = cells[0].strip(), "audio", dict(zip(_COLUMNS, cells, strict=False))
            row.text = row.columns.get(text_column) or "".join(cells[1:3])  # either may be left empty
            widest = max(widest, len(cells))
            if len(cells) > 3 and "".join(cells[3:]).strip():
                row.reject("bad_row", "it has more than three cells; look for a stray bar")
            elif len(cells) == 1:
                row.reject("bad_row", "it has no bar between an id and a text; look for a stray line break")
            check_bare(row.text, place)
            yield row
    place.findings.left_out |= set(_COLUMNS[1:widest]) - {text_column, *place.source.keep}


LAYOUT = Layout("ljspeech", _recognises, _rows)

"""From a manifest's records to rows, by the names of their columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from shardwright.errors import BadRowError
from shardwright.recipe.models import column_name
from shardwright.sources.place import Place
from shardwright.sources.row import Row, as_name, as_number

# Where a record has several names for one role, the first here wins.
_NAMES = {
    "audio": "audio_filepath audio audio_path audio_file audio_filename audio_url wav wav_path wav_file wav_filename",
    "image": "image image_path image_file image_filename image_filepath image_url img img_path",
    "file": "file_name filename file_path filepath path file url",
    "text": "text sentence transcript transcription caption captions txt",
    "label": "label class class_name cls",
    "id": "id utt_id utterance_id key",
    "speaker": "speaker speaker_id spk spk_id client_id",
    "split": "split",
    "duration": "duration",
    "offset": "offset",
    "channel": "channel channel_selector",
    "dataset_id": "dataset_id",
    "is_prompt": "is_prompt",
    "ref_audio": "ref_audio",
    "ref_duration": "ref_duration",
    "mask": "mask mask_path",
}
_ALIASES = {role: names.split() for role, names in _NAMES.items()}
_MEDIA = ("audio", "image", "file")
_MEDIA_FOLDERS = ("", "clips", "wavs", "wav", "audio", "images")
_TRUTH = {None: False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


class Embedded(NamedTuple):
    """Media inside the manifest's own file."""

    path: str
    part: str
    size: int
    hash: str
    kind: str | None


Record = tuple[str, Mapping[str, Any]]
"""Where it stands, and its cells."""


def media_columns(place: Place) -> set[str]:
    """The names by which a header is known."""
    named = {column_name(name) for role, name in place.source.columns.items() if role in _MEDIA}
    return named or {name for role in _MEDIA for name in _ALIASES[role]}


def roles_of(names: Iterable[str], place: Place, defaults: Mapping[str, str] | None = None) -> dict[str, str]:
    """The column that plays each role."""
    present = set(names)
    named: dict[str, str] = {role: name for role, name in (defaults or {}).items() if name in present}
    named |= {role: column_name(name) for role, name in place.source.columns.items()}
    free = present - set(named.values())
    roles = {role: next((name for name in aliases if name in free), "") for role, aliases in _ALIASES.items()} | named
    media = next((role for role in _MEDIA if role in named), None) or next(
        (role for role in _MEDIA if roles[role]), None
    )
    return {role: name for role, name in roles.items() if name in present and (role == media or role not in _MEDIA)}


def rows_of(records: Iterable[Record | Row], place: Place, defaults: Mapping[str, str] | None = None) -> Iterator[Row]:
    """A record that is a Row already is one that could not be parsed. `defaults` are a layout's own column names."""
    shapes: dict[tuple[str, ...], tuple[list[str], dict[str, str]]] = {}

    def understand(cells: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, str]]:
        keys = tuple(cells)
        if keys not in shapes:
            names = [column_name(key) for key in keys]
            shapes[keys] = names, roles_of(names, place, defaults)
        names, roles = shapes[keys]
        return dict(zip(names, cells.values(), strict=True)), roles

    records = iter(records)
    first = list(islice(records, 100))
    early = [understand(record[1]) for record in first if not isinstance(record, Row)]
    media = (_media(cells, roles) for cells, roles in early)
    base = place.find_base((path for path in media if isinstance(path, str)), _MEDIA_FOLDERS)
    for record in chain(first, records):
        if isinstance(record, Row):
            yield record
            continue
        cells, roles = understand(record[1])
        texts = cells.get(roles.get("text", ""))
        for index, text in enumerate(texts if isinstance(texts, list) and texts else [texts]):  # a sample a caption
            row = _row(record[0], cells, roles, text, place, base)
            row.id = f"{row.id}#{index + 1}" if index and row.id else row.id
            yield row
    if first and not shapes:
        raise place.error(f"no line could be read. The first fault: {getattr(first[0], 'detail', '')}")
    _check_columns(list(shapes.values()), early, place)


def _media(cells: Mapping[str, Any], roles: Mapping[str, str]) -> Any:
    value = cells.get(roles.get("audio") or roles.get("image") or roles.get("file", ""))
    return value.get("path") if isinstance(value, dict) else value


def _row(origin: str, cells: Mapping[str, Any], roles: Mapping[str, str], text: Any, place: Place, base: str) -> Row:
    media = _media(cells, roles)
    if isinstance(media, Embedded):
        row = Row(origin, media.path, place.url, media.part, media.kind, bytes=media.size, stamp=media.hash)
    else:
        row = place.row(origin, media if isinstance(media, str) else "", base)
    row.kind = "audio" if "audio" in roles else "image" if "image" in roles else row.kind
    row.columns = cells
    try:
        if isinstance(text, dict | list) and text:
            raise BadRowError("bad_row", "its text is not a string")
        if "text" in roles:
            row.text = text if isinstance(text, str) else "" if text is None or text == [] else str(text)
        _fill(
            row,
            {role: value for role, name in roles.items() if (value := cells[name]) is not None and value != ""},
            place,
            base,
        )
    except BadRowError as error:
        row.reject(*error.rejection)
    return row


def _fill(row: Row, given: Mapping[str, Any], place: Place, base: str) -> None:
    for role in ("id", "speaker", "split", "label"):
        if role in given:
            if isinstance(given[role], dict | list):
                raise BadRowError("bad_row", f"its {role} is not a single value")
            setattr(row, role, as_name(given[role]))
    row.duration, row.ref_duration = as_number(given.get("duration")), as_number(given.get("ref_duration"))
    if "offset" in given or "end" in given:
        start = _seconds(given, "offset") or 0.0
        length = _seconds(given, "duration")
        stop = _seconds(given, "end") if "end" in given else None if length is None or length == -1 else start + length
        cut(row, start, stop)
    if "channel" in given and (channel := as_name(given["channel"]) or "").isdecimal() and len(channel) < 4:
        row.channel = int(channel)  # other values are the names of broadcasters
    if "dataset_id" in given:
        number = as_number(given["dataset_id"])
        if number is None or not number.is_integer() or not 0 <= number < 2**31:
            raise BadRowError("bad_row", "its dataset_id is not a whole number from 0")
        row.dataset_id = int(number)
    if "is_prompt" in given:
        word = as_name(given["is_prompt"])
        if (word := word and word.lower()) not in _TRUTH:
            raise BadRowError("bad_row", "its is_prompt is neither true nor false")
        row.is_prompt = _TRUTH[word]
    for role, attribute in (("ref_audio", "ref_url"), ("mask", "mask_url")):
        path = given[role].get("path") if isinstance(given.get(role), dict) else given.get(role)
        if isinstance(path, str) and path.strip():
            setattr(row, attribute, place.locate(row, path, base))


def cut(row: Row, start: float, stop: float | None) -> None:
    """Make the row a stretch of its recording. A stop of -1 or None is the recording's end."""
    stop = None if stop is None or stop == -1 else round(stop, 6)
    row.start, row.stop, row.duration = round(start, 6), stop, None if stop is None else stop - start
    if start < 0 or max(start, stop or 0) > 1e9:
        row.reject("bad_row", f"its cut, from {start:g} s, lies outside any recording")
    elif stop is not None and stop <= start:
        row.reject("empty", f"its cut, from {start:g} to {stop:g} s, holds nothing")


def _seconds(given: Mapping[str, Any], role: str) -> float | None:
    number = as_number(given.get(role))
    if number is None and role in given:
        raise BadRowError("bad_row", f"its {role} is not a number of seconds such as 1.5")
    return number


def _check_columns(
    shapes: Sequence[tuple[list[str], dict[str, str]]],
    early: Sequence[tuple[Mapping[str, Any], dict[str, str]]],
    place: Place,
) -> None:
    names = list(dict.fromkeys(name for shape, _ in shapes for name in shape))
    roles = {role: name for _, shape in shapes for role, name in shape.items()}
    among = ", ".join(f'"{name}"' for name in names[:20])
    if not shapes:
        return
    for role, name in place.source.columns.items():
        if column_name(name) not in names:
            raise place.error(f'no column "{name}" among {among}. Correct {place.setting(f"columns.{role}")}')
    if not roles.keys() & _MEDIA:
        raise place.error(
            f"no audio or image column among {among}. Name it with {place.setting('columns.audio')}=NAME (or columns.image)"
        )
    recipe = place.recipe
    used = {*roles.values(), *map(column_name, (*place.source.keep, *recipe.filter.columns, recipe.splits.by))}
    place.findings.left_out.update(
        name for name in names if name and name not in {*roles.values(), *map(column_name, place.source.keep)}
    )
    # Speech without text is usually a column that was not recognised, and would go unnoticed until training.
    if not roles.keys() & {"text", "label"} and not recipe.text.allow_missing:
        for cells, shape in early:
            is_audio = _row("", cells, shape, None, place, place.folder).kind == "audio"
            for name, value in cells.items():
                if (
                    is_audio
                    and name not in used
                    and isinstance(value, str)
                    and as_name(value)
                    and as_number(value) is None
                ):
                    raise place.error(
                        f"no text column among {among}. Name it with {place.setting('columns.text')}={name}, "
                        "or build without text with --set text.allow_missing=true",
                        line=1,
                    )

"""Kaldi: wav.scp, text, utt2spk and segments, joined by id. FunASR's lists are the same with a prefix."""

import re
from collections.abc import Iterator

from shardwright.sources.columns import cut
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, as_number

_ENTRY = re.compile(r"(?:(.*?_?)wav\.scp|segments)(?:\.gz)?")
_COMMAND = (
    "its entry in wav.scp is a command, and a manifest is never run. Run it yourself, and list the file it writes"
)


def _entries(place: Place | None) -> Iterator[tuple[int, str | None, str]]:
    """Line number, id and the rest; the id is None where the line is past the limit."""
    for number, line in place.lines() if place else ():
        if line is None:
            yield number, None, ""
        elif fields := line.strip(" \t").split(None, 1):
            yield number, fields[0], "".join(fields[1:])


def _table(place: Place | None) -> dict[str, str]:
    table: dict[str, str] = {}
    for number, key, value in _entries(place):
        if place and key is not None and table.setdefault(key, value) != value:
            raise place.error(f"{key} stands twice, with different values. Remove the wrong line", number)
    return table


def _rows(place: Place) -> Iterator[Row]:
    match = _ENTRY.fullmatch(place.name)
    prefix = (match and match[1]) or ""
    scp = place.beside("wav.scp") if place.name.startswith("segments") else place
    if scp is None:
        raise place.error("there is no wav.scp beside it to say where the recordings are. Add one")
    segments, text_file = place.beside(f"{prefix}segments"), place.beside(f"{prefix}text", f"{prefix}text.txt")
    texts, speakers = _table(text_file), _table(place.beside(f"{prefix}utt2spk", "utt2spk"))
    recordings = _table(scp) if segments else {}
    # Kaldi's tools run in the recipe's folder, two above data/train.
    base = place.find_base((path for _, _, path in _entries(scp)), ("", "..", "../.."))
    listing, seen = segments or scp, set()
    for number, key, rest in _entries(listing):
        if key is None:
            yield listing.long_line(number)
            continue
        fields = rest.split()
        path = recordings.get(fields[0] if fields else "", "") if segments else rest
        is_command = path.endswith("|") or path.startswith("|")
        row = place.row(listing.origin(number), path, base) if path and not is_command else Row(listing.origin(number))
        row.id, row.kind, row.speaker = key, "audio", speakers.get(key)
        row.text = texts.get(key, "") if text_file else None
        times = [as_number(field.replace(",", ".")) for field in fields[1:3]]
        if is_command:
            place.warn(f"{scp.title} holds commands, which are never run. Their rows are rejected as bad_row.")
            row.reject("bad_row", _COMMAND)
        elif segments and (len(times) < 2 or times[0] is None or times[1] is None):
            row.reject("bad_row", "it is not an id, a recording, a start and an end")
        elif not path:
            row.reject("missing", f"{scp.title} names no file for it")
        elif segments:
            cut(row, times[0] or 0.0, times[1])
            row.channel = int(fields[3]) if fields[3:4] in (["0"], ["1"]) else None
        seen.add(key)
        yield row
    for key in sorted(texts.keys() - seen):
        row = Row(text_file.title if text_file else "", id=key, kind="audio", speaker=speakers.get(key))
        yield row.reject("missing", f"{key} has a text but no line in {listing.title}")


LAYOUT = Layout("kaldi", lambda place: _ENTRY.fullmatch(place.name) is not None, _rows)

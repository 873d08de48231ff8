"""Kaldi: wav.scp, text, utt2spk and segments, joined by id."""

import re
from collections.abc import Collection, Iterator

from shardwright.errors import UsageError
from shardwright.sources.layout import Layout
from shardwright.sources.row import Row, as_number
from shardwright.sources.source_path import SourcePath

_ENTRY = re.compile(r"(?:(.*?)wav\.scp|segments)(?:\.gz)?", re.I)
_IN_ARCHIVE = re.compile(r"\.ark:\d+$")
_OVERSHOOT = 0.5  # seconds, as Kaldi's extract-segments allows
_COMMAND = (
    "its entry in wav.scp is a command, and a manifest is never run. Run it yourself, and list the file it writes"
)


def entries(where: SourcePath) -> Iterator[tuple[int, str | None, str]]:
    """Line number, id and the rest; the id is None where the line is past the limit."""
    for number, line in where.lines():
        if line is None:
            yield number, None, ""
        elif fields := line.rstrip(" \t").split(None, 1):
            yield number, fields[0], fields[1] if len(fields) > 1 else ""


def twice(where: SourcePath, key: str, line: int) -> UsageError:
    return where.error(f"{key} stands twice, with different values. Remove the wrong line", line)


class _Table:
    """Values by id. It reads only as far as it must, so files in one order, as Kaldi's are, join in no memory."""

    def __init__(self, where: SourcePath | None) -> None:
        self.long_lines: list[Row] = []
        self._unread, self._passed = self._read(where) if where else iter(()), dict[str, tuple[int, str]]()

    def _read(self, where: SourcePath) -> Iterator[tuple[str, tuple[int, str]]]:
        last: tuple[str | None, str] = None, ""
        for number, key, value in entries(where):
            if key is None:
                self.long_lines.append(where.long_line(number))
            elif key != last[0] and key not in self._passed:
                yield key, (number, value)
            elif value != (last if key == last[0] else self._passed[key])[1]:
                raise twice(where, key, number)
            last = key, value

    def take(self, key: str) -> str | None:
        if key in self._passed:
            return self._passed.pop(key)[1]
        for other, entry in self._unread:
            if other == key:
                return entry[1]
            self._passed[other] = entry
        return None

    def rest(self) -> dict[str, tuple[int, str]]:
        """The line and the value of each id that was not taken."""
        self.take("")
        return self._passed


def _row(origin: str, path: str, scp: SourcePath, base: str) -> Row:
    if path.endswith("|") or path.startswith("|"):
        scp.warn(f"{scp.title} holds commands, which are never run. Their rows are rejected as bad_row.")
        return Row(origin).reject("bad_row", _COMMAND)
    if ":" in path and _IN_ARCHIVE.search(path):
        return Row(origin).reject("bad_row", "its audio is inside a Kaldi archive. Write it out with wav-copy")
    return scp.row(origin, path, base) if path else Row(origin).reject("missing", f"{scp.title} names no file for it")


def _segment(origin: str, line: str, recordings: dict[str, tuple[int, str]], scp: SourcePath, base: str) -> Row:
    recording, start, end, channel, *_ = [*line.split(), "", "", "", ""]
    first, last = as_number(start.replace(",", ".")), as_number(end.replace(",", "."))
    if first is None or last is None:
        return Row(origin).reject("bad_row", "it is not an id, a recording, a start and an end in seconds")
    row = _row(origin, recordings.get(recording, (0, ""))[1], scp, base)
    row.cut(first, last)
    row.overshoot = _OVERSHOOT
    row.channel = int(channel) if channel.isdecimal() and len(channel) < 4 else None
    return row


def _rows(where: SourcePath) -> Iterator[Row]:
    match = _ENTRY.fullmatch(where.name)
    prefix = (match and match[1]) or ""
    scp = where.beside("wav.scp") if where.name.lower().startswith("segments") else where
    if scp is None:
        raise where.error("there is no wav.scp beside it to say where the recordings are. Add one")
    segments, text_file = where.beside(f"{prefix}segments"), where.beside(f"{prefix}text", f"{prefix}text.txt")
    texts, speakers = _Table(text_file), _Table(where.beside(f"{prefix}utt2spk", "utt2spk"))
    recordings = _Table(scp if segments else None).rest()
    # Kaldi's tools run in the recipe's folder, two above data/train.
    base = where.find_base((path for _, _, path in entries(scp) if "|" not in path), ("", "..", "../.."))
    listing = segments or scp
    for number, key, rest in entries(listing):
        if key is None:
            yield listing.long_line(number)
            continue
        origin = listing.origin(number)
        row = _segment(origin, rest, recordings, scp, base) if segments else _row(origin, rest, scp, base)
        row.id, row.kind, row.speaker = key, "audio", speakers.take(key) or None
        row.text = texts.take(key) or ("" if text_file else None)
        yield row
    if text_file:
        for key, (number, _) in texts.rest().items():
            row = Row(text_file.origin(number), id=key, kind="audio", speaker=speakers.take(key) or None)
            yield row.reject("missing", f"{key} has no line in {listing.title}, or has a text further up already")
        yield from texts.long_lines


def _gives_way(file: SourcePath, folder: SourcePath, manifests: Collection[str]) -> bool:
    return file.name.lower().startswith("wav.scp") and ("segments" in manifests or "segments.gz" in manifests)


LAYOUT = Layout("kaldi", lambda where: _ENTRY.fullmatch(where.name) is not None, _rows, gives_way=_gives_way)

"""Tars that other tools wrote, plain or gzip: WebDataset shards, or a packed folder."""

import gzip
import json
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, cast

import webencodings

from shardwright.dataset.tar import BLOCK, checksum
from shardwright.recipe.models import column_name
from shardwright.sources import containers
from shardwright.sources.columns import roles_of
from shardwright.sources.layouts.folder import split_and_class
from shardwright.sources.lines import expands_too_far
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, as_name, is_hidden, kind_of

_LABELS = {"txt": "text", "text": "text", "cls": "label", "json": "json"}


def _rows(place: Place) -> Iterator[Row]:
    media: dict[str, list[Row]] = defaultdict(list)
    labels: dict[str, dict[str, bytes]] = defaultdict(dict)
    for member, content, part in _members(place):
        name = member.name.removeprefix("./")
        stem, _, extension = name.rpartition(".")
        if kind := kind_of(name):
            path = f"{place.title}/{name}"
            row = Row(
                path, path, place.url, part, kind, incidental=True, bytes=member.size, stamp=checksum(content or b"")
            )
            media[stem].append(
                row
                if content is not None
                else row.reject("too_large", f"it unpacks to {member.size:,} bytes, past the limits")
            )
        elif extension.lower() in _LABELS and content is not None and member.size <= place.recipe.limits.line:
            for key in {stem, _key(name)}:
                labels[key][_LABELS[extension.lower()]] = content
        else:
            place.findings.left_out.add(extension.lower() if stem else name)
    for stem, rows in media.items():
        found = labels.get(stem) or labels.get(_key(stem + ".")) or {}
        masks = [
            row for row in rows[1:] if row.path.lower().endswith(".png") and not rows[0].path.lower().endswith(".png")
        ]
        if masks:
            place.findings.left_out.add("png")
        for row in (row for row in rows if row not in masks):
            if not found:
                row.split, row.label = split_and_class(stem.split("/")[:-1])
            yield _label(row, found, place)


def _key(name: str) -> str:
    """WebDataset's key ends at the first dot of the file's name."""
    folder, slash, file = name.rpartition("/")
    return folder + slash + file.partition(".")[0]


def _label(row: Row, members: dict[str, bytes], place: Place) -> Row:
    try:
        texts = {
            role: webencodings.decode(data, place.source.encoding, errors="strict")[0] for role, data in members.items()
        }
        cells: Any = json.loads(texts.pop("json", "{}"))
    except (ValueError, RecursionError):
        return row.reject(
            "bad_row", f"its text or JSON is damaged, or is not {place.source.encoding} ({place.setting('encoding')})"
        )
    row.columns = {column_name(name): value for name, value in cells.items()} if isinstance(cells, dict) else {}
    given = {role: row.columns[name] for role, name in roles_of(row.columns, place).items()} | texts
    text = given.get("text")
    row.text = text.strip("\r\n") if isinstance(text, str) else None
    row.label, row.speaker = as_name(given.get("label")) or row.label, as_name(given.get("speaker"))
    return row


def _members(place: Place) -> Iterator[tuple[tarfile.TarInfo, bytes | None, str]]:
    """Each regular file with its content, or None if that is past a limit, and its part."""
    limits = place.recipe.limits
    with place.storage.open(place.url) as stored:
        packed = stored.seek(0, 2)
        stored.seek(0)
        compressed = stored.read(2) == b"\x1f\x8b"
        stored.seek(0)
        file = cast(IO[bytes], gzip.GzipFile(fileobj=stored)) if compressed else stored
        try:
            with tarfile.open(fileobj=file, mode="r:", errors="replace") as archive:
                while member := archive.next():
                    archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep them all
                    if compressed and expands_too_far(member.offset_data + member.size, packed, limits):
                        raise place.error(
                            f"it unpacks to over {limits.expansion} times its size. If it should, raise limits.expansion"
                        )
                    hidden = any(is_hidden(name) for name in member.name.split("/") if name not in (".", ".."))
                    if member.isreg() and not member.issparse() and not hidden:
                        content = file.read(member.size) if member.size <= limits.file_size else None
                        where = containers.gzip_range if compressed else containers.byte_range
                        yield member, content, where(member.offset_data, member.size)
                    elif not member.isdir() and not hidden:
                        place.warn(f"{place.title} holds links or special files, which were left out.")
                # tarfile takes a cut between two members, or a damaged header, for the end.
                file.seek(archive.offset)
                if file.read(BLOCK) != bytes(BLOCK):
                    raise tarfile.ReadError("it has no end mark")
                while compressed and file.read(1 << 20) and not expands_too_far(file.tell(), packed, limits):
                    pass  # gzip checks its CRC at the end
        except containers.TAR_ERRORS as error:
            raise place.error(
                f"the archive is damaged or cut ({error}), so samples would be lost. Replace it with a whole copy"
            ) from None


LAYOUT = Layout("tar", lambda place: place.name.lower().endswith((".tar", ".tar.gz", ".tgz")), _rows)

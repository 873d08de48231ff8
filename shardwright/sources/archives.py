"""The members of tar and zip files. A member's name is only ever an id, and never a path on the disk."""

import gzip
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple, cast

from shardwright import urls
from shardwright.dataset.tar import BLOCK, checksum
from shardwright.errors import Rejection
from shardwright.sources import containers
from shardwright.sources.columns import Embedded
from shardwright.sources.lines import expands_too_far
from shardwright.sources.row import is_hidden, kind_of
from shardwright.sources.source_path import SourcePath

_ZIP_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and of the extra fields
_ZIP_METHODS = {zipfile.ZIP_STORED: "bytes", zipfile.ZIP_DEFLATED: "deflate"}


class Member(NamedTuple):
    name: str
    size: int
    part: str
    content: bytes | Rejection


class _Entry(NamedTuple):
    name: str
    size: int
    part: str
    read: Callable[[], bytes | Rejection]


def members(where: SourcePath) -> Iterator[Member]:
    """Each regular file. One that is past a limit is not read."""
    limits, unpacked = where.recipe.limits, 0
    with where.open() as stored:
        packed = stored.seek(0, 2)
        stored.seek(0)
        entries = _of_zip if where.name.lower().endswith(".zip") else _of_tar
        try:
            for name, size, part, read in entries(stored, where):
                limit = "file_size" if kind_of(name) else "line"
                if size <= getattr(limits, limit):
                    limit = "expansion" if expands_too_far(unpacked + size, packed, limits) else ""
                unpacked += 0 if limit else size
                too_large = Rejection("too_large", f"{name} unpacks to {size:,} bytes, which is over limits.{limit}")
                yield Member(name.removeprefix("./").lstrip("/"), size, part, too_large if limit else read())
        except (*containers.TAR_ERRORS, zipfile.BadZipFile, struct.error) as error:
            raise where.error(
                f"the archive is damaged or cut ({error}), so samples would be lost. Replace it with a whole copy"
            ) from None


def media_in(where: SourcePath) -> dict[str, Embedded | Rejection]:
    """By name, for a manifest that stands beside the archive."""
    title = urls.relative(where.url, where.findings.root) or where.name
    return {
        name: Embedded(f"{title}/{name}", part, size, checksum(content), kind_of(name))
        if isinstance(content, bytes)
        else content
        for name, size, part, content in members(where)
        if kind_of(name)
    }


def _is_hidden(name: str) -> bool:
    return any(is_hidden(step) for step in name.split("/") if step not in (".", ".."))


def _of_tar(stored: IO[bytes], where: SourcePath) -> Iterator[_Entry]:
    compressed = stored.read(2) == b"\x1f\x8b"
    stored.seek(0)
    file = cast(IO[bytes], gzip.GzipFile(fileobj=stored)) if compressed else stored
    with tarfile.open(fileobj=file, mode="r:", errors="replace") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep them all
            if _is_hidden(member.name) or member.isdir():
                continue
            if member.isreg() and not member.issparse():
                part = _part("gzip" if compressed else "bytes", member.offset_data, member.size, where)
                yield _Entry(member.name, member.size, part, partial(file.read, member.size))
            else:
                where.warn(f"{where.title} holds links or special files, which were left out.")
        # tarfile takes a cut between two members, or a damaged header, for the end.
        file.seek(archive.offset)
        if file.read(BLOCK) != bytes(BLOCK):
            raise tarfile.ReadError("it has no end mark")
        while rest := file.read(1 << 20):  # to the end, where gzip checks its CRC
            if rest.strip(b"\0"):
                raise tarfile.ReadError("more follows its end mark, as when archives are joined")


def _of_zip(stored: IO[bytes], where: SourcePath) -> Iterator[_Entry]:
    def read(member: zipfile.ZipInfo) -> bytes | Rejection:
        try:
            with archive.open(member) as content:
                return content.read(member.file_size + 1)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            return Rejection("truncated", f"{member.filename} is damaged in the archive")

    with zipfile.ZipFile(stored) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.header_offset):
            name = member.filename.replace("\\", "/")
            if name.endswith("/") or _is_hidden(name):
                continue
            if member.flag_bits & 1 or member.compress_type not in _ZIP_METHODS:
                raise where.error(f"{name} is encrypted, or packed by another method than deflate. Unpack the archive")
            stored.seek(member.header_offset)
            offset = member.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(stored.read(_ZIP_HEADER.size)))
            part = _part(_ZIP_METHODS[member.compress_type], offset, member.compress_size, where)
            yield _Entry(name, member.file_size, part, partial(read, member))


def _part(form: str, offset: int, size: int, where: SourcePath) -> str:
    """Many web servers ignore ranges, so from those the members come in one pass."""
    is_streamed = form == "gzip" or urls.is_web(where.url)
    return containers.streamed_range(form, offset, size) if is_streamed else containers.byte_range(offset, size, form)

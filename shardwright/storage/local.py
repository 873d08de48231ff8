"""The local disk, without fsspec, whose create-if-absent can have two winners."""

import errno
import os
import re
import shutil
import stat
import tempfile
import uuid
from pathlib import Path

from shardwright.storage.files import File

# A write goes through such a file. One that a kill left behind is expiry's to delete.
UNFINISHED = re.compile(r"\.shardwright-[0-9a-f]{32}\.part")


def describe(path: str, name: str, listed: bool = False) -> File:
    try:
        found = os.stat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ELOOP, errno.ENAMETOOLONG):
            raise
        if listed:  # a dangling link: it has no stamp, so it will be recorded as missing
            return File(name, 0, "", 0)
        raise FileNotFoundError(path) from error
    return File(
        name, found.st_size, f"{found.st_size}:{found.st_mtime_ns}", found.st_mtime, stat.S_ISDIR(found.st_mode)
    )


def unfinished_name() -> str:
    return f".shardwright-{uuid.uuid4().hex}.part"


def unfinished(folder: Path) -> Path:
    return folder / unfinished_name()


def check_writable(folder: Path) -> None:
    """Through a file without a name, in the nearest folder that exists, so that nothing is left."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    tempfile.TemporaryFile(dir=nearest).close()


def put(path: Path, content: bytes | Path, mode: str) -> None:
    if isinstance(content, Path) and content.parent == path.parent and UNFINISHED.fullmatch(content.name):
        _finish(content, path, mode)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    copy = unfinished(path.parent)
    try:
        if isinstance(content, bytes):
            copy.write_bytes(content)
        else:
            shutil.copyfile(content, copy)
        _finish(copy, path, mode)
    finally:
        copy.unlink(missing_ok=True)


def _finish(whole: Path, path: Path, mode: str) -> None:
    _sync(whole)
    (os.link if mode == "create" else os.replace)(whole, path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

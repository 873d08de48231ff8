"""One handle for disks and object stores. Paths are always literal, and a fault is never taken for a missing file."""

import errno
import io
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import webencodings

from shardwright import urls
from shardwright.errors import DeniedError, ShardwrightError, StorageError
from shardwright.storage import local, remote
from shardwright.storage.files import File, Files

T = TypeVar("T")
BLOCK = 8 << 20
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class Storage:
    def __init__(self, options: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        """`options` are fsspec's, by URL prefix; the longest prefix that fits a URL applies."""
        self._options = dict(sorted((options or {}).items(), key=lambda item: -len(item[0])))

    @classmethod
    def of(cls, options: Mapping[str, Any] | None) -> "Storage":
        """From fsspec's options for everything, or from a recipe's, by prefix."""
        return cls(options if all("://" in key for key in options or ()) else {"": options or {}})

    def options_for(self, url: str) -> Mapping[str, Any]:
        for prefix, options in self._options.items():
            if not prefix or urls.relative(url, prefix if prefix.endswith("://") else prefix.rstrip("/")) is not None:
                return options
        return {}

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        with self._faults(url):
            if urls.is_url(url):
                data = bytes(self._remote(url, lambda fs, path: fs.cat_file(path, start=start, end=end)))
                ignored_range = end is not None and len(data) > end - (start or 0)  # as many web servers do
                return data[start:end] if ignored_range else data
            with open(url, "rb", buffering=0 if end is None else -1) as file:
                file.seek(start or 0)
                return file.read(-1 if end is None else end - (start or 0))

    def read_text(self, url: str) -> str:
        """A small file of settings: UTF-8, unless a byte order mark says otherwise. Raises UnicodeError."""
        return str(webencodings.decode(self.read(url), "utf-8", errors="strict")[0])

    def open(self, url: str, buffer: int = BLOCK) -> IO[bytes]:
        """A seekable file. A remote one reads by ranges, so that each request is retried on its own."""
        if not urls.is_url(url):
            with self._faults(url):
                return open(url, "rb", buffering=min(buffer, 1 << 16))
        file = self.stat(url)
        if file is None or file.is_folder:
            raise FileNotFoundError(url)
        if file.size <= buffer or url.startswith("http"):  # many web servers ignore ranges
            return io.BytesIO(self.read(url))
        return io.BufferedReader(_Ranges(self, url, file.size), buffer)

    def stat(self, url: str) -> File | None:
        try:
            with self._faults(url):
                if urls.is_url(url):
                    return remote.describe(self._remote(url, lambda fs, path: fs.info(path)))
                return local.describe(url, os.path.basename(url))
        except FileNotFoundError:
            return None

    def ls(self, folder: str) -> Files:
        """What stands directly in `folder`, by name; nothing if it does not exist."""
        return sorted(self.entries(folder))

    def entries(self, folder: str) -> Iterator[File]:
        with suppress(FileNotFoundError), self._faults(folder):
            if folder.startswith("s3://"):
                yield from remote.list_s3(folder, self.options_for(folder), Delimiter="/")
            elif urls.is_url(folder):
                yield from map(remote.describe, self._remote(folder, lambda fs, path: fs.ls(path, detail=True)))
            else:
                yield from (local.describe(f"{folder}/{name}", name, listed=True) for name in os.listdir(folder))

    def walk(self, folder: str, skip: Callable[[str], bool] = lambda name: False) -> Iterator[tuple[str, Files]]:
        """Each folder at or below `folder` that holds files, as its relative path and those files."""
        if folder.startswith("s3://"):
            with suppress(FileNotFoundError), self._faults(folder):
                yield from remote.by_folder(remote.list_s3(folder, self.options_for(folder)), skip)
            return
        pending: list[tuple[str, frozenset[str]]] = [("", frozenset())]
        while pending:
            path, above = pending.pop()
            url = urls.join(folder, path)
            real = url if urls.is_url(url) else os.path.realpath(url)
            if real in above:  # a link back to an ancestor
                continue
            entries = [entry for entry in self.ls(url) if not skip(entry.name)]
            if files := [entry for entry in entries if not entry.is_folder]:
                yield path, files
            below = [entry.name for entry in reversed(entries) if entry.is_folder]
            pending += [(f"{path}/{name}".lstrip("/"), above | {real}) for name in below]

    def write(self, url: str, content: bytes | Path) -> None:
        """Put bytes or a local file at `url` in one step, over whatever was there."""
        self._put(url, content, "overwrite")

    def create(self, url: str, content: bytes | Path) -> bool:
        """Put `content` at `url` unless something is there. True if `url` now holds it, whoever wrote it."""
        try:
            self._put(url, content, "create")
        except StorageError:
            # The loser's error differs by server, and a retried request can lose against its own first try.
            if self.stat(url) is None:
                raise
            with self.open(url) as stored, _opened(content) as ours:
                while (block := stored.read(BLOCK)) == ours.read(BLOCK):
                    if not block:
                        return True
            return False
        return True

    @contextmanager
    def staging(self, folder: str, scratch: Path) -> Iterator[Path]:
        """A local file to fill and then give to `create`. For a local folder it lies there already, to save a copy."""
        path = local.unfinished(scratch if urls.is_url(folder) else Path(folder))
        try:
            with nullcontext() if urls.is_url(folder) else self._writing(folder):
                path.parent.mkdir(parents=True, exist_ok=True)
                yield path
        finally:
            with suppress(OSError):
                path.unlink()

    def stamps(self, paths: Iterable[str | None]) -> tuple[list[int | None], list[str | None]]:
        """The size and the stamp of each local file, or None where there is none, in half the time of `stat`."""
        sizes: list[int | None] = []
        stamps: list[str | None] = []
        for path in paths:
            try:
                file = local.describe(path, "") if path else None
            except (OSError, ValueError):
                file = self.stat(str(path))  # which explains a fault
            sizes.append(file.size if file and not file.is_folder else None)
            stamps.append(file.stamp if file and not file.is_folder else None)
        return sizes, stamps

    def download(self, url: str, path: Path) -> None:
        with self.open(url) as stored, path.open("wb") as copy:
            shutil.copyfileobj(stored, copy, BLOCK)

    def delete(self, url: str) -> None:
        with suppress(FileNotFoundError), self._faults(url):
            if urls.is_url(url):
                self._remote(url, lambda fs, path: fs.rm_file(path))
            else:
                os.unlink(url)

    def _put(self, url: str, content: bytes | Path, mode: str) -> None:
        with self._writing(url):
            if not urls.is_url(url):
                local.put(Path(url), content, mode)
            elif isinstance(content, bytes):
                self._remote(url, lambda fs, path: fs.pipe_file(path, content, mode=mode))
            else:
                self._remote(url, lambda fs, path: fs.put_file(str(content), path, mode=mode))

    @contextmanager
    def _writing(self, url: str) -> Iterator[None]:
        try:
            with self._faults(url):
                yield
        except FileNotFoundError as error:
            raise StorageError(
                f"Cannot write {url}: its bucket or folder does not exist. Create that first."
            ) from error

    def _remote(self, url: str, action: Callable[[Any, str], T]) -> T:
        return remote.call(url, self.options_for(urls.split(url)[2][2:] or url), action)

    @contextmanager
    def _faults(self, url: str) -> Iterator[None]:
        try:
            yield
        except _ABSENT as error:
            raise FileNotFoundError(url) from error
        except ShardwrightError:
            raise
        except Exception as error:  # every file system has exceptions of its own
            raise self._explain(url, error) from None

    def _explain(self, url: str, error: Exception) -> StorageError:
        cause = str(error.strerror or error) if isinstance(error, OSError) else str(error) or type(error).__name__
        for value in re.findall(r': "([^"]{6,})"', json.dumps(self._options)):
            cause = cause if urls.is_url(value) else cause.replace(value, "***")
        cause = cause.rstrip(".")
        if isinstance(error, PermissionError) or re.search("Credential|ProfileNotFound", type(error).__name__):
            remedy = (
                "Check the AWS variables or profile, or this URL's storage_options (anon: true for a public bucket)."
                if urls.is_url(url)
                else "Check the permissions."
            )
            return DeniedError(f"Access to {url} is denied: {cause}. {remedy}")
        if getattr(error, "errno", None) in FULL_DISK:
            return StorageError(f"Cannot write {url}: the disk is full ({cause}). Free some space and run again.")
        return StorageError(
            f"Storage failed at {url}: {cause}. Check the path, the endpoint and the network; then run again."
        )


def _opened(content: bytes | Path) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


class _Ranges(io.RawIOBase):
    def __init__(self, storage: Storage, url: str, size: int) -> None:
        self._storage, self._url, self._size, self._position = storage, url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self.read(max(self._size - self._position, 0))

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        data = self._storage.read(self._url, self._position, end) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

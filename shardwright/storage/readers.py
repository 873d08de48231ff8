"""Open files that never mix two versions of their content: after each read, they look at the stamp again."""

import io
import os
from typing import TYPE_CHECKING, Any

from shardwright.errors import ChangedError
from shardwright.storage.files import File

if TYPE_CHECKING:
    from shardwright.storage.handle import Storage


class LocalReader(io.FileIO):
    """A file that is replaced by a rename stays whole here. One that is rewritten in place does not."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._opened = self._stamp()

    def readall(self) -> bytes:
        data = super().readall()
        self._check()
        return data

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer)
        self._check()
        return size or 0

    def _stamp(self) -> tuple[int, int]:
        found = os.fstat(self.fileno())
        return found.st_size, found.st_mtime_ns

    def _check(self) -> None:
        if self._stamp() != self._opened:
            raise _changed(str(self.name))


class RangeReader(io.RawIOBase):
    def __init__(self, storage: "Storage", url: str, file: File) -> None:
        self._storage, self._url, self._stamp, self._size = storage, url, file.stamp, file.size
        self._position = 0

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
        if end <= self._position:
            return 0
        data, stamp = self._storage.read_stamped(self._url, self._position, end)
        if stamp != self._stamp or len(data) != end - self._position:
            raise _changed(self._url)
        buffer[: len(data)] = data
        self._position = end
        return len(data)


def _changed(url: str) -> ChangedError:
    return ChangedError(f"{url} changed while it was being read. Run again once it has been written whole.")

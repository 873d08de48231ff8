"""Open files that never mix two versions of their content: after each read, they look at the stamp again."""

import io
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, Any

from shardwright.errors import ChangedError
from shardwright.storage.files import File

if TYPE_CHECKING:
    from shardwright.storage.handle import Storage

_REQUEST_BYTES, _REQUESTS_AHEAD = 4 << 20, 6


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
        self._storage, self._url, self._file, self._size = storage, url, file, file.size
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
        data = _range(self._storage, self._url, self._file, self._position, end)
        buffer[: len(data)] = data
        self._position = end
        return len(data)


class AheadReader(io.RawIOBase):
    """From start to end, with several requests under way."""

    def __init__(self, storage: "Storage", url: str, file: File) -> None:
        self._threads = ThreadPoolExecutor(_REQUESTS_AHEAD)
        self._unasked = (
            self._threads.submit(_range, storage, url, file, start, min(start + _REQUEST_BYTES, file.size))
            for start in range(0, file.size, _REQUEST_BYTES)
        )
        self._asked: deque[Future[bytes]] = deque(islice(self._unasked, _REQUESTS_AHEAD))
        self._arrived = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._arrived.readinto(buffer)) and self._asked:
            self._arrived = io.BytesIO(self._asked.popleft().result())
            self._asked += islice(self._unasked, 1)
        return size

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._unasked.close()
        super().close()


def _range(storage: "Storage", url: str, file: File, start: int, end: int) -> bytes:
    data, stamp = storage.read_stamped(url, start, end)
    if stamp != file.stamp or len(data) != end - start:
        raise _changed(url)
    return data


def _changed(url: str) -> ChangedError:
    return ChangedError(f"{url} changed while it was being read. Run again once it has been written whole.")

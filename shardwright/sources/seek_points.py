"""Seek points: where unpacking can begin in the middle of a gzip file, given the 32 KB that came before.

indexed_gzip finds them in one pass. Its index of a large archive is too large to send with every unit, so each point
is cut out as an index of its own, in the format that its zran.h describes.
"""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, Any

from shardwright.errors import ChangedError

_SPACING = 8 << 20
_HEADER = struct.Struct("<27sII")  # what all points share, the size of a window, and the number of points
_POINT = struct.Struct("<QQBB")  # packed offset, unpacked offset, bit, and whether it has a window


def find(file: IO[bytes], offsets: Sequence[int]) -> list[bytes]:
    """The last point before each of these offsets in the unpacked file."""
    exported = io.BytesIO()
    with _opened(file) as archive:
        archive.build_full_index()
        archive.export_index(fileobj=exported)
    index = exported.getbuffer()
    shared, window, count = _HEADER.unpack_from(index)
    end = _HEADER.size + count * _POINT.size
    points = list(_POINT.iter_unpack(index[_HEADER.size : end]))
    windows = list(accumulate((window * point[3] for point in points), initial=end))
    last = _POINT.pack(*points[-1][:3], 0)  # which tells how far the file goes
    chosen = (bisect_right(points, offset, hi=count - 1, key=lambda point: point[1]) - 1 for offset in offsets)
    return [
        _HEADER.pack(shared, window, 2) + _POINT.pack(*points[n]) + last + index[windows[n] : windows[n + 1]]
        for n in chosen
    ]


def read(file: IO[bytes], point: bytes, start: int, end: int) -> bytes:
    """Of the unpacked file. In one go, since each read begins at the point again."""
    with _opened(file) as archive:
        archive.import_index(fileobj=io.BytesIO(point))
        archive.seek(start)
        return bytes(archive.read(end - start))


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    """Raises ChangedError for what cannot be unpacked, since the listing has unpacked it."""
    import indexed_gzip

    try:
        with indexed_gzip.IndexedGzipFile(
            fileobj=file, auto_build=False, skip_crc_check=True, spacing=_SPACING, readbuf_size=1 << 20, buffer_size=1
        ) as archive:
            yield archive
    except (indexed_gzip.ZranError, indexed_gzip.NotCoveredError) as error:
        raise error.__cause__ or ChangedError(str(error)) from None  # a cause is the storage's own fault

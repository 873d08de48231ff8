"""A mark tells whether a file is still the one that was read. It is the file's stamp, made stricter."""

import os
import time
from contextlib import suppress

from shardwright import urls
from shardwright.storage import Storage

_SECOND = 10**9
# How long a disk's clock may stand still: where it tells fractions of a second, and where it does not.
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND


def mark_of(storage: Storage, url: str) -> str | None:
    """None if the file is missing, or its store tells nothing but a size."""
    if urls.is_url(url):
        file = storage.probe(url)
        return None if file is None or file.stamp.endswith(":") else file.stamp or None
    with suppress(OSError):  # reading it will explain the fault
        found = os.stat(url)
        # A write within the same tick would leave the same mark, so the file is read only after that.
        tick = _FINE_TICK if found.st_ctime_ns % _SECOND else _COARSE_TICK
        if abs(age := time.time_ns() - found.st_ctime_ns) < tick:
            time.sleep((tick - age) / _SECOND)
        # Copying tools restore the mtime, and tars are padded to equal sizes. Nothing restores the ctime.
        return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    return None

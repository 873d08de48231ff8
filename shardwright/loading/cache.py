"""Samples kept on the local disk, by checksum. The cache only saves time, so its faults are warnings."""

import os
import time
import warnings
from typing import Any

import xxhash
from pydantic import ByteSize, TypeAdapter, ValidationError

from shardwright.errors import UsageError

_LOCK_SECONDS = 10
_PAUSE_SECONDS = 300


class Cache:
    """After a fault it is left alone for a while, and then opened anew. One that is only full is still read."""

    def __init__(self, folder: str | os.PathLike[str], size: int | str) -> None:
        try:
            self._limit = int(TypeAdapter(ByteSize).validate_python(size))
        except ValidationError:
            raise UsageError(f'cache_size cannot be {size!r}. Give bytes, or a size such as "50GB".') from None
        self._folder = os.fspath(folder)
        self._store: Any = None
        self._read_from = self._write_from = 0.0
        self.get(0)  # opens it before threads race to, and warns of a bad folder at once

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._folder, self._limit)

    def get(self, checksum: int) -> bytes | None:
        if time.monotonic() < self._read_from:
            return None
        try:
            sample = self._opened().get(f"{checksum:016x}")
        except Exception as error:  # a damaged index can raise nearly anything
            self._read_from = self._write_from = time.monotonic() + _PAUSE_SECONDS
            self._store = None
            self._warn("read", error)
            return None
        return sample if isinstance(sample, bytes) and xxhash.xxh3_64_intdigest(sample) == checksum else None

    def put(self, checksum: int, sample: bytes) -> None:
        if time.monotonic() < self._write_from:
            return
        try:
            if self._write_from:
                self._store, self._write_from = None, 0.0
            # Not with retry=True, which spins for ever on a read-only index.
            self._opened().set(f"{checksum:016x}", sample)
        except Exception as error:
            self._write_from = time.monotonic() + _PAUSE_SECONDS
            self._warn("written", error)

    def _opened(self) -> Any:
        import diskcache

        store = self._store
        if store is None:
            store = self._store = diskcache.Cache(
                self._folder,
                timeout=_LOCK_SECONDS,
                size_limit=self._limit,
                cull_limit=2,  # so that large samples displace small ones fast enough
                # A mapped file that is cut kills the process with SIGBUS, and a write-ahead log always maps one.
                sqlite_mmap_size=0,
                sqlite_journal_mode="truncate",
                sqlite_synchronous=0,
            )
        return store

    def _warn(self, action: str, error: Exception) -> None:
        cause = str(error) or str(error.__context__)  # diskcache hides sqlite's error behind an empty Timeout
        warnings.warn(
            f"The cache in {self._folder} cannot be {action} ({cause}), so samples come from the dataset itself. "
            "Check that the folder is writable and has room, or delete it if it is damaged.",
            stacklevel=1,
        )

"""The folder cuts/: what it took time to learn of recordings, and what a model heard in clips.

Each file is named by a fingerprint of its inputs, so none is ever wrong. One that is missing or damaged is made again.
"""

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from shardwright.dataset.store import Store

FOLDER = "cuts"
_OWN = re.compile(r"[0-9a-f]{32}(\.\w+)?\.gz")


def name_for(*inputs: Any) -> str:
    return hashlib.md5(json.dumps(inputs).encode(), usedforsecurity=False).hexdigest()


class Shelf:
    """An entry's name is a fingerprint. Entries that belong together add to it after a dot."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def names(self) -> set[str]:
        files = self._store.storage.entries(self._store.url(FOLDER))
        return {file.name.removesuffix(".gz") for file in files if _OWN.fullmatch(file.name)}

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
            return gzip.decompress(self._store.storage.read(self._url(name))) or None
        return None

    def write(self, name: str, content: bytes) -> None:
        self._store.storage.write(self._url(name), gzip.compress(content, compresslevel=3, mtime=0))

    def once(self, name: str, make: Callable[[], bytes]) -> bytes:
        if (content := self.read(name)) is None:
            self.write(name, content := make())
        return content

    def keep_only(self, fingerprints: Collection[str]) -> None:
        unused = [self._url(name) for name in self.names() if name.partition(".")[0] not in fingerprints]
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(self._store.storage.delete, unused))

    def _url(self, name: str) -> str:
        return self._store.url(FOLDER, f"{name}.gz")

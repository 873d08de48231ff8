"""The folder in which a build caches its sources' rows, as far as expiry has to know it."""

import json
import re
from contextlib import suppress
from typing import Any

from shardwright.dataset.store import Store
from shardwright.dataset.tar import checksum

FOLDER = "listings"
BLOCK = re.compile(r"[0-9a-f]{16}\.arrows")
_USED = "used.json"


def block_name(content: bytes) -> str:
    return f"{checksum(content)}.arrows"


def record_use(store: Store, version: int, blocks: list[str]) -> None:
    """Say which blocks hold the rows of the version that is current."""
    before, now = _recorded(store), {"version": version, "blocks": blocks}
    if before != now and (blocks or before.get("blocks")):
        store.storage.write(store.url(FOLDER, _USED), json.dumps(now).encode())


def used_by(store: Store, version: int) -> set[str]:
    """Any other block may hold a row that has been erased since, even one that a slower run wrote later."""
    recorded = _recorded(store)
    return set(recorded.get("blocks", ())) if recorded.get("version") == version else set()


def _recorded(store: Store) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(store.storage.read(store.url(FOLDER, _USED))))
    return {}

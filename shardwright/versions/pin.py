"""Keeping a version from expiry."""

from typing import Any

from shardwright.dataset.store import Store


def pin(store: Store, number: int, remove: bool = False) -> dict[str, Any]:
    while True:
        entry = store.state()
        store.check_live(number, entry)
        pins = sorted(set(entry.pins) - {number} if remove else {*entry.pins, number})
        if pins == entry.pins or store.log.append(entry.followed_by("unpin" if remove else "pin", pins=pins)):
            store.update_latest()
            return {"version": number, "pinned": not remove, "pins": pins}

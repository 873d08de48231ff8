"""Looking at a dataset's versions, going back to one, and pinning one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from shardwright.dataset.info import Changes
from shardwright.dataset.log import Entry
from shardwright.dataset.store import Store, Version
from shardwright.errors import DamagedError
from shardwright.recipe.changes import changed_settings
from shardwright.validation.integrity import check_presence


def history(store: Store) -> list[dict[str, Any]]:
    """Every version that there has been, the oldest first."""
    state = store.state()
    with ThreadPoolExecutor(16) as threads:
        entries = list(threads.map(store.log.read, range(1, state.number + 1)))
    return [
        {
            "version": entry.version,
            "time": entry.time and entry.time.isoformat(timespec="seconds"),
            "action": entry.action,
            **entry.about,
            "folder": entry.folder,
            "current": entry.version == state.version,
            "live": entry.version in state.live,
            "pinned": entry.version in state.pins,
            "held": entry.version == state.version and state.hold is not None,
        }
        for entry in entries
        if entry.action in ("build", "rollback")
    ]


def diff(store: Store, first: int, second: int, examples: int = 20) -> dict[str, Any]:
    """Counts of the samples that differ, with the first few ids, and the settings that differ."""
    import duckdb

    state = store.state()
    old, new = store.version(first, state), store.version(second, state)
    with duckdb.connect() as db:
        for name, version in (("a", old), ("b", new)):
            db.register(name, version.ledger(["key", "id", "split", "checksum"], status="kept"))
        found = db.execute(
            """SELECT CASE WHEN a.key IS NULL THEN 'added' WHEN b.key IS NULL THEN 'removed'
                WHEN a.checksum <> b.checksum OR a.split <> b.split THEN 'changed' ELSE 'unchanged' END AS change,
                count(*), min(coalesce(a.id, b.id), ?) FROM a FULL JOIN b USING (key) GROUP BY change""",
            [examples],
        ).fetchall()
    return {
        "from": first,
        "to": second,
        **dict.fromkeys(("added", "removed", "changed", "unchanged"), 0),
        **{change: samples for change, samples, _ in found},
        "examples": {change: ids for change, _, ids in sorted(found) if change != "unchanged"},
        "shards_shared": len(set(old.info.shards) & set(new.info.shards)),
        "settings": {key: list(values) for key, values in changed_settings(old.info.recipe, new.info.recipe).items()},
    }


def rollback(store: Store, number: int) -> dict[str, Any]:
    """Publish version `number` again as a new version, and hold the dataset there."""
    while True:
        entry = store.state()
        try:
            old = store.version(number, entry)
            if problems := check_presence(old):
                raise DamagedError(f"Version {number} is not whole. {next(iter(problems.values()))} Choose another.")
            copy = _copy(old, entry)
        except DamagedError:
            if store.log.newest().number == entry.number:
                raise
            continue  # an expiry may have taken it meanwhile
        about = {"rows": old.info.rows, "kept": old.info.kept, "shards": len(old.info.shards), "restores": number}
        about |= copy.info.changes.model_dump()
        if store.log.append(entry.with_version("rollback", copy.folder, hold=entry.number + 1, about=about)):
            store.update_latest()
            return {"version": copy.info.version, "restores": number, "held": True, "folder": copy.url()}


def pin(store: Store, number: int, remove: bool = False) -> dict[str, Any]:
    while True:
        entry = store.state()
        store.check_live(number, entry)
        pins = sorted(set(entry.pins) - {number} if remove else {*entry.pins, number})
        if pins == entry.pins or store.log.append(entry.followed_by("unpin" if remove else "pin", pins=pins)):
            store.update_latest()
            return {"version": number, "pinned": not remove, "pins": pins}


def _copy(old: Version, entry: Entry) -> Version:
    """A folder of its own, so that its info.json has its number and the old one can expire."""
    from shardwright.report.page import write_report  # here, so that history and pin start quickly

    number, created = entry.version + 1, datetime.now(UTC).isoformat(timespec="seconds")
    current = None
    with suppress(DamagedError):  # which may be why it is rolled back
        current = old.store.version(entry=entry)
    given = (current or old).info.ids_given
    if not (given.tokenizer and given.tokenizer.symbols):  # only a dictionary has ids to keep
        given = given.model_copy(update={"tokenizer": old.info.ids_given.tokenizer})
    changes = {"version": number, "created": created, "undone_ids": given}
    copy = Version(old.store, old.store.new_folder(number), old.info.model_copy(update=changes))
    for name, content in old.ledger_files():
        old.store.storage.write(copy.url("ledger", name), content)
    if changed := _changes(copy, current):
        copy.info.changes = changed
    else:
        gain = copy.info.kept - history(old.store)[-1]["kept"]
        copy.info.changes = Changes(added=max(gain, 0), removed=max(-gain, 0), changed=0)
        warning = f"Version {entry.version} is damaged, so the changes against it are only the net count."
        copy.info.warnings = [*copy.info.warnings, warning]
    copy.write_manifests()
    write_report(copy, current, restores=old.info.version)
    return copy


def _changes(version: Version, before: Version | None) -> Changes | None:
    """None if the version before cannot be read."""
    from shardwright.dataset.query import open_ledger
    from shardwright.report.changes import difference

    if before is None:
        return None
    with open_ledger(version) as db:
        found = difference(db, version.info, before)
    return Changes(**found.samples) if found else None

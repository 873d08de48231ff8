"""The last three steps of an attempt: write the manifests, validate, and commit."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from shardwright.dataset.info import Info
from shardwright.dataset.store import Version
from shardwright.errors import BlockedError
from shardwright.progress import log
from shardwright.refresh import gates
from shardwright.refresh.attempt import Attempt
from shardwright.refresh.describe import LEDGER_FILE, describe, is_unchanged, settle_ledger, write_ledger
from shardwright.refresh.known import Rank
from shardwright.report.page import write_report
from shardwright.validation.validator import Report

Summary = dict[str, Any]
_DRY_RUN = """
SELECT (SELECT count(*) FROM rows), count(*) FILTER (action = 'fetch'),
    coalesce(sum(source_bytes) FILTER (action = 'fetch'), 0),
    count(*) FILTER (action = 'relabel'), count(*) FILTER (action = 'copy'),
    (SELECT count(*) FROM parent ANTI JOIN (FROM state WHERE status = 'kept') USING (key) WHERE status = 'kept')
FROM work
"""


class SupersededError(Exception):
    """What the attempt built on is no longer so. The run starts again from the listing."""


def write_manifests(attempt: Attempt) -> str | None:
    """The folder of the unpublished version, unless nothing changed."""
    run, store = attempt.run, attempt.store
    if run.dry_run:
        return None
    settle_ledger(attempt)
    attempt.info = info = describe(attempt)
    if is_unchanged(attempt, info):
        return None
    try:
        gates.check_hold(attempt.entry, run.allow, run.hold_at_start)
        if problems := list(
            gates.problems(attempt.db, info, attempt.parent.info if attempt.parent else None, run.recipe, run.allow)
        ):
            raise BlockedError(" ".join([*problems, *attempt.listing.warnings]))  # which may name the cause
    except BlockedError as error:
        raise BlockedError(str(error), _summary(attempt, info, published=False)) from None
    ledger, info.ledger[LEDGER_FILE] = write_ledger(attempt)
    attempt.version = Version(store, store.new_folder(info.version), info)
    store.storage.write(attempt.version.url("ledger", LEDGER_FILE), ledger)
    attempt.version.write_manifests()
    return attempt.version.folder


def validate(attempt: Attempt, elsewhere: Report | None = None) -> Report:
    """This run read its own shards back as they landed. `elsewhere` is a smoke test that a deployment ran."""
    run, version, resumed = attempt.run, attempt.version, attempt.shards_of_rank(Rank.RECEIPT)
    assert version is not None
    log.info("Validating.")
    settings, new = run.recipe.validation, resumed | attempt.shards_of_rank(Rank.THIS_RUN)
    report = run.validator.validate(
        version, read=resumed, new=new, device=settings.device, timeout=settings.timeout, smoke=elsewhere
    )
    report["shards_read"] = len(new)
    report["bytes_read"] = sum(shard.bytes for shard in version.info.shards if shard.name in new)
    version.info.validation = report
    for name in report["damaged"]:
        attempt.store.storage.delete(attempt.store.receipt_url(name))
    if resumed.intersection(report["damaged"]):
        raise SupersededError("a shard that an earlier run left is damaged")
    if not report["passed"]:
        raise BlockedError(
            f"The validation failed. {' '.join(report['problems'])}", _summary(attempt, version.info, published=False)
        )
    version.write_info()
    write_report(version, attempt.parent)
    return report


def publish(attempt: Attempt) -> Summary:
    run, store, version = attempt.run, attempt.store, attempt.version
    if run.dry_run:
        return _dry_summary(attempt)
    entry = attempt.entry
    releases = entry.hold is not None and "hold" in run.allow and entry.hold == run.hold_at_start
    if version is not None:
        _commit(attempt, version)
    elif releases and not store.log.append(entry.followed_by("release", hold=None)):
        raise SupersededError("another command committed first")
    store.update_latest()
    # The ledger now says all that they did.
    receipts = {
        *attempt.known.receipts,
        *(store.receipt_url(lot.shard.name) for lot in attempt.known.lots if lot.rank == Rank.THIS_RUN),
    }
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(store.storage.delete, receipts))
    return _summary(attempt, attempt.info, published=version is not None)


def _commit(attempt: Attempt, version: Version) -> None:
    log_, entry, info = attempt.store.log, attempt.entry, version.info
    about = {"rows": info.rows, "kept": info.kept, "shards": len(info.shards), **info.changes.model_dump()}
    own = {f"versions/{version.folder}", *(f"shards/{shard.name}" for shard in info.shards)}
    while not log_.append(entry.with_version("build", version.folder, hold=None, about=about)):
        entry = log_.newest()
        if entry.version != attempt.entry.version or own & log_.condemned(entry):
            raise SupersededError("another command committed first")


def _summary(attempt: Attempt, info: Info, published: bool) -> Summary:
    current = attempt.version if published else attempt.parent
    inherited = {lot.shard.name for lot in attempt.known.lots if lot.rank == Rank.PARENT}
    written = attempt.shards_of_rank(Rank.THIS_RUN) - inherited
    fields = info.model_dump(
        mode="json",
        include={"kind", "rows", "kept", "rejected", "hours", "splits", "sources", "changes", "notes", "warnings"},
    )
    return {
        "version": current.info.version if current else None,
        "published": published,
        **fields,
        "classes": len(info.class_ids),
        "fetched": attempt.run.fetched,
        "shards": len(info.shards),
        "shards_written": len(written),
        "bytes": sum(shard.bytes for shard in info.shards),
        "bytes_written": sum(shard.bytes for shard in info.shards if shard.name in written),
        "validation": info.validation or (current.info.validation if current else None),
        "destination": attempt.store.destination,
        "folder": current.url() if current else None,
        "seconds": round(time.monotonic() - attempt.run.started, 2),
    }


def _dry_summary(attempt: Attempt) -> Summary:
    rows, fetch, fetch_bytes, relabel, copy, remove = attempt.db.run(_DRY_RUN)[0]
    inherited = attempt.parent.info.shards if attempt.parent else []
    return {
        "version": attempt.entry.version or None,
        "published": False,
        "dry_run": True,
        "rows": rows,
        "rejected": dict(attempt.db.run("SELECT reason, count(*) FROM settled GROUP BY reason ORDER BY 2 DESC, 1")),
        "fetched": attempt.run.fetched,
        "shards_written": 0,
        "would": {
            "fetch": fetch,
            "fetch_bytes": int(fetch_bytes),
            "relabel": relabel,
            "copy": copy,
            "remove": remove,
            "rewrite_shards": len(inherited) - len(attempt.shards_of_rank(Rank.PARENT)),
            "write_shards": attempt.planned_units,
        },
        "held": attempt.entry.hold is not None,
        "warnings": attempt.warnings,
        "destination": attempt.store.destination,
    }

"""The last three steps of an attempt: write the manifests, validate, and commit."""

from concurrent.futures import ThreadPoolExecutor

from shardwright.dataset.store import Version
from shardwright.errors import BlockedError, StorageError
from shardwright.progress import log
from shardwright.refresh.attempt import Attempt
from shardwright.refresh.planning.previous import Rank
from shardwright.refresh.publishing import gates
from shardwright.refresh.publishing.info import LEDGER_FILE, describe, is_unchanged, settle_ledger, write_ledger
from shardwright.refresh.summary import Summary, summarise, summarise_dry_run
from shardwright.report.page import write_report
from shardwright.validation.validator import Report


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
        before = attempt.parent and gates.side_of(attempt.parent.info, "parent")
        if problems := list(gates.problems(attempt.db, before, gates.side_of(info, "ledger"), run.allow)):
            raise BlockedError(" ".join([*problems, *attempt.listing.warnings]))  # which may name the cause
    except BlockedError as error:
        raise BlockedError(str(error), summarise(attempt, info, published=False)) from None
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
            f"The validation failed. {' '.join(report['problems'])}", summarise(attempt, version.info, published=False)
        )
    version.write_info()
    write_report(version, attempt.parent)
    return report


def publish(attempt: Attempt) -> Summary:
    run, store, version = attempt.run, attempt.store, attempt.version
    if run.dry_run:
        return summarise_dry_run(attempt)
    entry = attempt.entry
    releases = entry.hold is not None and "hold" in run.allow and entry.hold == run.hold_at_start
    if version is not None:
        _commit(attempt, version)
    elif releases and not store.log.append(entry.followed_by("release", hold=None)):
        raise SupersededError("another command committed first")
    try:
        store.update_latest()
        _delete_receipts(attempt)
    except StorageError as error:
        if version is None:
            raise
        # Readers see the version, so the run must say that it published.
        attempt.info.warnings.append(
            f"The version is published, but versions/latest may lag until the next run. {error}"
        )
    return summarise(attempt, attempt.info, published=version is not None)


def _delete_receipts(attempt: Attempt) -> None:
    """The ledger now says all that they did."""
    store, own = attempt.store, (lot.shard.name for lot in attempt.known.lots if lot.rank == Rank.THIS_RUN)
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(store.storage.delete, {*attempt.known.receipts, *map(store.receipt_url, own)}))


def _commit(attempt: Attempt, version: Version) -> None:
    log_, entry, info = attempt.store.log, attempt.entry, version.info
    about = {"rows": info.rows, "kept": info.kept, "shards": len(info.shards), **info.changes.model_dump()}
    own = {f"versions/{version.folder}", *(f"shards/{shard.name}" for shard in info.shards)}
    while not log_.append(entry.with_version("build", version.folder, hold=None, about=about)):
        entry = log_.newest()
        if entry.version != attempt.entry.version or own & log_.condemned(entry):
            raise SupersededError("another command committed first")

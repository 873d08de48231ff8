"""Telling code that ends its worker on every row from a few bad files, since each death costs a process start."""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from threading import Lock

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.dataset.store import Version
from shardwright.errors import ShardwrightError
from shardwright.refresh.building.user_filter import BY_FUNCTION
from shardwright.refresh.row_task import Done, Job, Work

# How many files must end a worker, with none getting through, before the run stops.
_PATIENCE = 11  # one more than the gate on broken rows always tolerates
_PATIENCE_WITH_PROVEN_CODE = 64
_DEATHS = ("crashed", "timeout")


class CrashWatch:
    """What the units of one attempt share."""

    def __init__(self, job: Job) -> None:
        self._job, self._lock = job, Lock()
        self._deadly: dict[tuple[str, str | None], str] = {}
        self.on_trial = job.blueprint.recipe.gates.max_broken < 1
        """Until a row gets through."""

    def note(self, works: Sequence[Work], done: Sequence[Done]) -> None:
        for work, (row, _) in zip(works, done, strict=True):
            if work.action != "copy" and (row.status == "kept" or row.detail == BY_FUNCTION):
                self.on_trial = False

    def try_some(self, works: Sequence[Work], make_alone: Callable[[Work], Done]) -> None:
        """After a death: try files from all over the unit, until one gets through or too many have not."""
        with self._lock:
            for work in self._witnesses(works) if self.on_trial else ():
                if not self.on_trial or len(self._deadly) >= self._patience:
                    break
                done = make_alone(work)
                self.note([work], [done])
                if done.row.reason in _DEATHS and done.row.detail != BY_FUNCTION:
                    how = str(done.row.detail).removeprefix("twice ")
                    self._deadly[work.url, work.part] = f"{done.row.id}: {how}"
            if self.on_trial and len(self._deadly) >= self._patience:
                raise ShardwrightError(
                    f"Stopped, because no row got through, and each of {len(self._deadly)} files ended or stalled a "
                    f"worker ({next(iter(self._deadly.values()))}). Check {suspects(self._job)}. If the files are to "
                    "blame, build with --set gates.max_broken=1."
                )

    def _witnesses(self, works: Sequence[Work]) -> list[Work]:
        """One row of each file. Those that ended a worker in an earlier run say nothing about the code."""
        fresh = (work for work in works if work.action != "copy" and work.row.key not in self._deadly_before)
        by_file = {(work.url, work.part): work for work in fresh}
        untried = [work for file, work in by_file.items() if file not in self._deadly]
        spread = untried[:: max(len(untried) // self._patience, 1)]
        return spread[: 2 * self._patience]

    @cached_property
    def _parent(self) -> Version | None:
        entry = self._job.store.log.newest()
        return self._job.store.version(entry=entry) if entry.version else None

    @cached_property
    def _patience(self) -> int:
        blueprint = self._job.blueprint
        code = {own.fingerprint for own in (blueprint.encoder, blueprint.function) if own}
        is_proven = self._parent is not None and set(self._parent.info.code.values()) == code
        return _PATIENCE_WITH_PROVEN_CODE if is_proven else _PATIENCE

    @cached_property
    def _deadly_before(self) -> set[str]:
        rows = (row for table in self._earlier_rows() for row in table.drop_null().to_pylist())
        return {row["key"] for row in rows if row["reason"] in _DEATHS}

    def _earlier_rows(self) -> Iterable[pa.Table]:
        store, columns = self._job.store, ["key", "reason"]
        if self._parent:
            yield self._parent.ledger(columns, status="rejected")
        for file in store.storage.ls(store.url("receipts")):
            with suppress(OSError, pa.ArrowException):  # receipts are hints
                yield pq.ParquetFile(io.BytesIO(store.storage.read(store.url("receipts", file.name)))).read(columns)


def suspects(job: Job) -> str:
    """What to look at when workers die whatever they are given."""
    recipe = job.blueprint.recipe
    own = [f"filter.function ({recipe.filter.function})"] if recipe.filter.function else []
    if recipe.encoder:
        own.append(f"the encoder ({recipe.encoder.name})")
    return ", ".join([*own, "the memory limit and the installation"])

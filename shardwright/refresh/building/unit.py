"""A unit's rows become shards: workers make the samples in chunks, and here they are joined, stored and read back."""

import copy
import itertools
import os
import signal
import struct
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import xxhash
from pebble import ProcessExpired

from shardwright.dataset import tar
from shardwright.dataset.info import Shard
from shardwright.dataset.ledger import MEASURES, LedgerRow, to_table
from shardwright.errors import DamagedError, ShardwrightError
from shardwright.processes import Pool, how_it_ended
from shardwright.refresh.building.crashes import CrashWatch, suspects
from shardwright.refresh.building.stages import build_chunk, marker
from shardwright.refresh.planning.packing import Load, even_cuts
from shardwright.refresh.planning.previous import SCHEMA, receipt
from shardwright.refresh.row_task import Done, Job, Work
from shardwright.validation.integrity import read_back

_CHUNK_BYTES = 32 << 20
_CHUNK_ROWS = 128


class Made(NamedTuple):
    """A row, with the scratch file that holds its sample."""

    row: LedgerRow
    fetched: bool
    file: Path


class UnitResult(NamedTuple):
    shards: list[tuple[Shard, pa.Table]]
    """Each with its rows of the ledger."""
    rejected: pa.Table
    fetched: int


class Workshop(NamedTuple):
    """A pool, and the scratch folder and the stored blueprint that its workers can reach."""

    pool: Pool
    scratch: Path
    blueprint_file: Path
    watch: CrashWatch


def build_unit(job: Job, works: Sequence[Work], shop: Workshop, on_rows: Callable[[int], None]) -> UnitResult:
    with tempfile.TemporaryDirectory(dir=shop.scratch, ignore_cleanup_errors=True) as folder:
        made = make_samples(job, works, shop._replace(scratch=Path(folder)), on_rows)
        kept = sorted((item for item in made if item.row.status == "kept"), key=lambda item: item.row.key)
        rejected = to_table([item.row for item in made if item.row.status != "kept"], SCHEMA)
        shards = []
        for start, stop in even_cuts([item.row.size or 0 for item in kept], capacity(job)):
            shard = _store_shard(job, kept[start:stop], Path(folder))
            rows = to_table([item.row for item in kept[start:stop]], SCHEMA)
            job.store.storage.write(
                job.store.receipt_url(shard.name), receipt(shard, rows if start else pa.concat_tables([rows, rejected]))
            )
            shards.append((shard, rows))
    return UnitResult(shards, rejected, sum(item.fetched for item in made))


def capacity(job: Job) -> Load:
    settings = job.blueprint.recipe.shards
    return Load(settings.size - len(tar.END), settings.max_samples)


class _Task(NamedTuple):
    future: Future[list[Done]]
    chunk: Sequence[Work]
    output: Path
    alone: bool


def make_samples(job: Job, works: Sequence[Work], shop: Workshop, on_rows: Callable[[int], None]) -> list[Made]:
    def submit(chunk: Sequence[Work], alone: bool = False) -> _Task:
        output = shop.scratch / f"{uuid.uuid4().hex}.samples"
        future = shop.pool.submit(build_chunk, shop.blueprint_file, job.store, chunk, output)
        return _Task(future, chunk, output, alone)

    def make_alone(work: Work) -> Done:
        try:
            return submit([work]).future.result()[0]
        except (ProcessExpired, BrokenExecutor) as error:
            return _blame(copy.deepcopy(work), error, job)

    pending = deque(submit(chunk) for chunk in _chunks(works, shop.pool.size))
    made: list[Made] = []
    tried = False
    while pending:
        future, chunk, output, alone = pending.popleft()
        try:
            done = future.result()
        except (ProcessExpired, BrokenExecutor) as error:
            if shop.watch.on_trial and not tried:
                # Each chunk that waits could cost another death before the trial had its turn.
                recalled = [task for task in pending if not task.future.running() and task.future.cancel()]
                shop.watch.try_some(works, make_alone)
                pending = deque(submit(task.chunk, task.alone) if task in recalled else task for task in pending)
                tried = True
            if not alone:
                suspect = int(marker(output).read_bytes() or 0) if marker(output).exists() else 0
                others = [*chunk[:suspect], *chunk[suspect + 1 :]]
                pending += [submit(chunk[suspect : suspect + 1], alone=True), *([submit(others)] if others else [])]
                continue
            if not marker(output).exists() or not isinstance(error, ProcessExpired):
                raise ShardwrightError(f"Worker processes die before they begin. Check {suspects(job)}.") from None
            done = [_blame(chunk[0], error, job)]
        shop.watch.note(chunk, done)
        made += [Made(row, fetched, output) for row, fetched in done]
        on_rows(len(done))
    return made


def _blame(work: Work, error: Exception, job: Job) -> Done:
    for column in MEASURES:
        setattr(work.row, column, None)
    if getattr(error, "exitcode", None) == -signal.SIGALRM:
        seconds = job.blueprint.recipe.limits.decode_time
        work.row.reject("timeout", f"twice it took longer than limits.decode_time ({seconds:g} s)")
    else:
        work.row.reject("crashed", f"twice it ended its worker ({how_it_ended(error)})")
    return Done(work.row, work.action == "fetch")


def _chunks(works: Sequence[Work], workers: int) -> Iterator[list[Work]]:
    """Small enough that one unit keeps every worker busy. Where the cuts fall has no bearing on the shard."""
    most = min(max(len(works) // (2 * workers), 4), _CHUNK_ROWS)
    chunk: list[Work] = []
    size = 0
    for _, grouped in groupby(works, lambda work: work.pack):
        together = list(grouped)
        first = together[0]
        weight = (first.row.source_bytes if first.action == "fetch" else first.row.size) or 0
        if chunk and (len(chunk) >= (most if first.action != "copy" else 16 * most) or size + weight > _CHUNK_BYTES):
            yield chunk
            chunk, size = [], 0
        chunk += together
        size += weight
    if chunk:
        yield chunk


def _store_shard(job: Job, samples: Sequence[Made], scratch: Path) -> Shard:
    store = job.store
    with store.storage.staging(store.url("shards"), scratch) as path:
        size, checksum = _join(samples, path)
        hashes = (tar.checksum(f"{checksum} {count}".encode()) if count else checksum for count in itertools.count())
        free = (f"{name}.tar" for name in hashes if f"shards/{name}.tar" not in job.condemned)
        name = next(name for name in free if store.storage.create(store.url("shards", name), path))
    offsets = [*(item.row.offset for item in samples), size - len(tar.END)]
    store.storage.write(store.url("shards", f"{name}.idx"), struct.pack(f"<{len(offsets)}Q", *offsets))
    shard = Shard(name=name, split=samples[0].row.split, samples=len(samples), bytes=size, checksum=checksum)
    if problem := read_back(store, shard):
        raise DamagedError(f"{problem} It was only just written, so check the storage, and run again.")
    for item in samples:
        item.row.shard = name
    return shard


def _join(samples: Sequence[Made], path: Path) -> tuple[int, str]:
    """Write a shard, and give each row its offset there. Returns its size and checksum."""
    digest, size = xxhash.xxh3_64(), 0
    with path.open("wb", buffering=1 << 16) as shard:
        for source, items in groupby(samples, lambda item: item.file):
            with source.open("rb", buffering=0) as scratch:
                for row, _, _ in items:
                    data = os.pread(scratch.fileno(), row.size or 0, row.offset or 0)
                    if tar.checksum(data) != row.checksum:
                        raise DamagedError(f"The scratch file {source} changed. Check TMPDIR's disk, and run again.")
                    digest.update(data)
                    row.offset, size = size, size + shard.write(data)
        digest.update(tar.END)
        return size + shard.write(tar.END), digest.hexdigest()

"""Where units run: on this machine's cores, or on a Dask cluster."""

import pickle
import tempfile
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from shardwright.errors import ShardwrightError, UsageError
from shardwright.processes import Pool
from shardwright.refresh.building.crashes import CrashWatch
from shardwright.refresh.building.unit import UnitResult, Workshop, build_unit
from shardwright.refresh.row_task import Job, Work
from shardwright.refresh.scratch import explained_disk_faults

_WORKER = "shardwright.refresh.building.stages"


class Engine(Protocol):
    slots: int
    """How many units to have under way."""

    def start(self, job: Job) -> None: ...

    def build(self, works: Sequence[Work], on_rows: Callable[[int], None]) -> UnitResult: ...

    def close(self) -> None: ...


class LocalEngine:
    def __init__(self, workers: int, scratch: Path) -> None:
        self.pool, self._scratch = Pool(workers, _WORKER, scratch), scratch
        self._waiting: set[Future[UnitResult]] = set()
        self.job: Job | None = None
        self.slots = workers + 1  # so that no worker rests while a shard is uploaded

    def start(self, job: Job) -> None:
        blueprint_file = self._scratch / f"{uuid.uuid4().hex}.blueprint"
        blueprint_file.write_bytes(pickle.dumps(job.blueprint))
        self.job, self.shop = job, Workshop(self.pool, self._scratch, blueprint_file, CrashWatch(job))

    def build(self, works: Sequence[Work], on_rows: Callable[[int], None]) -> UnitResult:
        """In a thread that `close` can abandon, since an upload cannot be interrupted."""
        result: Future[UnitResult] = Future()
        job, shop = self.job, self.shop
        assert job is not None

        def run() -> None:
            with suppress(Exception):  # cancelled meanwhile
                try:
                    with explained_disk_faults():
                        result.set_result(build_unit(job, works, shop, on_rows))
                except BaseException as error:
                    result.set_exception(error)

        self._waiting.add(result)
        result.add_done_callback(self._waiting.discard)
        threading.Thread(target=run, daemon=True).start()
        return result.result()

    def close(self) -> None:
        self.pool.close()
        for result in list(self._waiting):
            result.cancel()


class DaskEngine:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError(
                "--dask needs the dask extra. Install shardwright[dask] here and on the cluster."
            ) from None
        try:
            self._client = distributed.Client(address, timeout=20, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ShardwrightError(
                f"Cannot reach the Dask scheduler at {address} ({error}). Check the address."
            ) from None
        self._run = uuid.uuid4().hex
        self.slots = 2 * max(sum(self._client.nthreads().values()), 4)

    def start(self, job: Job) -> None:
        # A task, since Dask can make that again when the worker that held it dies.
        self._job = self._client.submit(pickle.loads, pickle.dumps(job), key=f"job-{uuid.uuid4().hex}")

    def build(self, works: Sequence[Work], on_rows: Callable[[int], None]) -> UnitResult:
        import distributed

        try:
            future = self._client.submit(
                _on_dask, self._run, self._job, pickle.dumps(works), key=f"unit-{uuid.uuid4().hex}"
            )
            result: UnitResult = future.result()
        except (distributed.KilledWorker, CancelledError) as error:
            raise ShardwrightError(
                f"The Dask cluster lost a unit ({error}). Run again: finished shards are kept."
            ) from None
        on_rows(len(works))
        return result

    def close(self) -> None:
        with suppress(Exception):  # a worker that cannot be reached has nothing left to end
            self._client.run(_end_on_dask, self._run, on_error="ignore")
        self._client.close(timeout=5)


# On a Dask worker: each thread's engine, by run.
_engines: dict[tuple[str, int], tuple[LocalEngine, "tempfile.TemporaryDirectory[str]"]] = {}
_ended: set[str] = set()


def _on_dask(run: str, job: Job, works: bytes) -> UnitResult:
    """Each Dask thread drives one process, so that a codec's crash costs a row and not the Dask worker."""
    if run in _ended:
        raise CancelledError
    if (key := (run, threading.get_ident())) not in _engines:
        _close(lambda other: other[1] == key[1])  # which a killed run may have left
        scratch = tempfile.TemporaryDirectory(prefix="shardwright-", ignore_cleanup_errors=True)
        _engines[key] = LocalEngine(1, Path(scratch.name)), scratch
    engine = _engines[key][0]
    if engine.job is not job:
        engine.start(job)
    return engine.build(pickle.loads(works), lambda rows: None)


def _end_on_dask(run: str) -> None:
    _ended.add(run)
    _close(lambda key: key[0] == run)


def _close(chosen: Callable[[tuple[str, int]], bool]) -> None:
    for engine, scratch in filter(None, [_engines.pop(key, None) for key in list(_engines) if chosen(key)]):
        engine.close()
        scratch.cleanup()

"""The wall time and the memory of a command with all its descendants, from Linux's /proc."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.environments import ROOT

_LEAST_INTERVAL = 0.25
_SHARE = 0.002  # of one core, for each of the two kinds of sample: the dearer one was, the later comes the next


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the processes that were waited for."""
    main_cpu_seconds: float
    """Of the first process alone: in a build, the coordinator."""
    read_mb: float
    """All that they read, their imports included."""
    total_mb: float
    """The peak of the summed PSS, which counts a shared page once."""
    main_mb: float
    """This and the next two are one process's peak RSS, as the kernel tracks it."""
    worker_mb: float
    """The largest descendant without torch."""
    torch_mb: float
    """The largest descendant with torch: in a build, the smoke test."""
    sampler_cpu_seconds: float


class CommandError(Exception):
    pass


def measure(command: Sequence[object], variables: Mapping[str, str], log: Path) -> Usage:
    """Its stdout goes to `log`, and its stderr beside that."""
    words, errors = [str(word) for word in command], log.with_suffix(".err")
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as stdout, errors.open("w") as stderr:
        before, start = os.times(), time.perf_counter()
        process = subprocess.Popen(
            words, stdout=stdout, stderr=stderr, cwd=ROOT, env={**os.environ, **variables}, start_new_session=True
        )
        sampler = _Sampler(process.pid)
        sampler.start()
        try:
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # which leaves its accounts in /proc
            main_cpu, read = _own_cpu_seconds(process.pid), _megabytes_read(process.pid)
            status = process.wait()
            seconds, after = time.perf_counter() - start, os.times()
        finally:
            sampler.stopped.set()
            sampler.join()
            with suppress(ProcessLookupError):  # a straggler would slow the next command
                os.killpg(process.pid, signal.SIGKILL)
    if status:
        raise CommandError(f"{' '.join(words)} ended with {status}:\n{(errors.read_text() + log.read_text())[-3000:]}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    main = sampler.peaks.pop(process.pid, 0)
    worker, torch = (
        max((peak for pid, peak in sampler.peaks.items() if (pid in sampler.with_torch) == wanted), default=0)
        for wanted in (False, True)
    )
    return Usage(seconds, cpu, main_cpu, read, sampler.total, main, worker, torch, sampler.cpu_seconds)


class _Sampler(threading.Thread):
    def __init__(self, root: int) -> None:
        super().__init__()
        self.stopped = threading.Event()
        self.total = self.cpu_seconds = 0.0
        self.peaks: dict[int, float] = {}
        self.with_torch: set[int] = set()
        self._root = root
        self._inspected_at: dict[int, float] = {}

    def run(self) -> None:
        due, interval = time.monotonic() + 1, _LEAST_INTERVAL
        while not self.stopped.wait(interval):
            start = time.thread_time()
            family = _family(self._root)
            for pid in family:
                self._note_peak(pid)
            interval = min(max((time.thread_time() - start) / _SHARE, _LEAST_INTERVAL), 1)
            if time.monotonic() >= due:
                start = time.thread_time()
                self.total = max(self.total, sum(_megabytes(pid, "smaps_rollup", "Pss") for pid in family))
                due = time.monotonic() + (time.thread_time() - start) / _SHARE
        self.cpu_seconds = time.thread_time()
        self.total = max([self.total, *self.peaks.values()])  # a short run can end between two samples

    def _note_peak(self, pid: int) -> None:
        # The latest and not the largest: between fork and exec, a child shows its parent's.
        if peak := _megabytes(pid, "status", "VmHWM"):
            self.peaks[pid] = peak
        if pid not in self.with_torch and abs(peak - self._inspected_at.get(pid, 0)) > 40:
            self._inspected_at[pid] = peak
            if "libtorch" in _read(f"/proc/{pid}/maps"):
                self.with_torch.add(pid)


def _family(root: int) -> list[int]:
    family = [root]
    for pid in family:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                family += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
    return family


def _megabytes(pid: int, file: str, field: str) -> float:
    found = re.search(rf"^{field}:\s+(\d+) kB", _read(f"/proc/{pid}/{file}"), re.MULTILINE)
    return int(found[1]) * 1024 / 1e6 if found else 0


def _own_cpu_seconds(pid: int) -> float:
    user, system = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _megabytes_read(pid: int) -> float:
    return int(Path(f"/proc/{pid}/io").read_text().split()[1]) / 1e6


def _read(path: str) -> str:
    """Empty if the process has ended."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="replace")
    return ""

import multiprocessing
import os

import psutil
import pytest

from shardwright.processes import Pool, usable_cores
from tests.corpora import write
from tests.servers import still_running


def leave_a_pool_open(scratch, pipe):
    pipe.send(Pool(1, "os", scratch).submit(os.getpid).result())
    pipe.recv()


def test_a_pool_that_was_not_closed_lets_its_process_end(tmp_path):
    """Prefect runs a served flow in such a process, and may cancel it in the middle of `close`."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=leave_a_pool_open, args=(tmp_path, theirs))
    process.start()
    try:
        worker = psutil.Process(ours.recv())
        ours.send("end")
        process.join(200)
        assert process.exitcode == 0
        assert not still_running([worker])
    finally:
        process.kill()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 4),
        ({"cpu.max": "max 100000\n"}, 4),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "900000 100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "20000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_cores_are_those_of_the_affinity_within_a_containers_quota(monkeypatch, tmp_path, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0, 1, 6, 7})
    monkeypatch.setattr("shardwright.processes._CGROUP", write(tmp_path, files))
    assert usable_cores() == cores

import multiprocessing
import os

import psutil

from shardwright.processes import Pool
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

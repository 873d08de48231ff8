"""The tuned script: a process on each core, around webdataset's writer."""

from multiprocessing import get_context

import webdataset

from benchmarks.peers.convert import members
from benchmarks.peers.job import Row, read_job


def write(output: str, number: int, rows: list[Row]) -> None:
    with webdataset.ShardWriter(f"{output}/{number:05d}-%02d.tar", encoder=False, verbose=0, mtime=0) as shards:
        for row in rows:
            if sample := members(row["id"], row["path"], row["text"]):
                shards.write({"__key__": row["id"], **sample})


if __name__ == "__main__":
    job = read_job()
    with get_context("fork").Pool(job.cores) as pool:
        pool.starmap(write, [(job.output, *share) for share in enumerate(job.shares(job.cores))], chunksize=1)

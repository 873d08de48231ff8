"""Daft, running the tuned script's function and writing Parquet, since it has no writer of tars."""

import daft

from benchmarks.peers.convert import media_member, members
from benchmarks.peers.job import read_job

if __name__ == "__main__":
    job = read_job()
    names = (media_member(job.rows[0]["path"]), "txt", "npy", "json")
    # The codecs release the GIL, and threads cost less CPU here than Daft's processes do.
    convert = daft.func(
        members, return_dtype=daft.DataType.struct(dict.fromkeys(names, daft.DataType.binary())), use_process=False
    )
    daft.set_execution_config(maintain_order=False)
    rows = daft.from_pydict({name: [row[name] for row in job.rows] for name in ("id", "path", "text")})
    samples = rows.into_batches(16).select(convert(rows["id"], rows["path"], rows["text"]).alias("sample"))
    kept = samples.where(samples["sample"].not_null()).select(samples["sample"].unnest())
    kept.write_parquet(job.output, compression="none")

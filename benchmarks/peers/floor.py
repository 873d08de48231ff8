"""The floor: only the codecs' work, on every core. It writes no sample, only the sizes that it found."""

import json
from multiprocessing import get_context
from pathlib import Path

import av

from benchmarks.peers.convert import convert
from benchmarks.peers.job import Row, read_job


def decode_flac(data: bytes) -> int:
    """FFmpeg's decoder on the whole stream as one packet, CRCs checked: faster than libsndfile or a demuxer."""
    start, is_last = 4, False
    while not is_last:
        is_last = data[start] >= 0x80
        start += 4 + int.from_bytes(data[start + 1 : start + 4], "big")
    decoder = av.CodecContext.create("flac", "r")
    decoder.extradata, decoder.thread_count, decoder.options = data[8:42], 1, {"err_detect": "crccheck+explode"}
    return sum(frame.samples for frame in decoder.decode(av.Packet(data[start:])))


def size_of(row: Row) -> tuple[str, list[int]]:
    if row["path"].endswith(".flac"):
        return row["id"], [decode_flac(Path(row["path"]).read_bytes())]
    return row["id"], list(convert(row["path"])[1].values())


if __name__ == "__main__":
    job = read_job()
    with get_context("fork").Pool(job.cores) as pool:
        Path(job.output, "sizes.json").write_text(json.dumps(pool.map(size_of, job.rows, chunksize=32)))

"""Lhotse, writing its Shar format, from a disk or from S3."""

from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import lhotse.augmentation.torchaudio
import numpy as np
import smart_open
from lhotse import AudioSource, MonoCut, Recording, SupervisionSegment
from lhotse.augmentation import AudioTransform
from lhotse.shar import SharWriter
from lhotse.utils import SmartOpen
from numpy.typing import NDArray

from benchmarks.peers.job import MAX_SECONDS, RATE, Row, read_job

# A process waits for one request at a time, so only more of them can hide the latency.
_REMOTE_PROCESSES_PER_CORE = 8


@dataclass
class Downmix(AudioTransform):
    """Lhotse's own to_mono reads and resamples the file once for each channel."""

    def __call__(self, samples: NDArray[np.float32], sampling_rate: int) -> NDArray[np.float32]:
        return (sum(samples[1:], samples[0]) / np.float32(len(samples)))[None]

    def reverse_timestamps(self, offset: float, duration: float | None, sampling_rate: int) -> tuple[float, Any]:
        return offset, duration


def cut_of(row: Row) -> MonoCut:
    """From the manifest's figures, which saves Lhotse a pass over the files' headers."""
    source = AudioSource("url" if "://" in row["path"] else "file", [0], row["path"])
    transforms = [Downmix()] if row["channels"] > 1 else None
    recording = Recording(
        row["id"], [source], row["rate"], row["frames"], row["frames"] / row["rate"], transforms=transforms
    )
    if row["rate"] != RATE:
        recording = recording.resample(RATE)
    said = SupervisionSegment(row["id"], row["id"], 0, recording.duration, text=row["text"])
    return MonoCut(row["id"], 0, recording.duration, 0, [said], recording=recording)


def connect() -> None:
    """One client for each process; by default there is a new one for each file."""
    import boto3

    SmartOpen.setup({"client": boto3.client("s3"), "defer_seek": True})


def write(output: str, number: int, rows: list[Row]) -> None:
    """What CutSet.to_shar has each job do, without first splitting the manifest on a local disk."""
    with SharWriter(output, {"recording": "flac"}, shard_size=None, shard_suffix=f".{number:06d}") as shards:
        for cut in map(cut_of, rows):
            if cut.duration <= MAX_SECONDS:
                shards.write(cut)


if __name__ == "__main__":
    # Its fast resampler is its own and needs only torch, but is passed over for scipy's unless torchaudio is there.
    lhotse.augmentation.torchaudio.is_torchaudio_available = lambda: True
    lhotse.set_current_audio_backend("LibsndfileBackend")
    job = read_job(smart_open.open)
    is_remote = "://" in job.output
    processes = job.cores * (_REMOTE_PROCESSES_PER_CORE if is_remote else 1)
    with get_context("fork").Pool(processes, connect if is_remote else None) as pool:
        pool.starmap(write, [(job.output, *share) for share in enumerate(job.shares(processes))], chunksize=1)

"""The tuned script's function: a file and its text to the members of a sample. Daft runs it too."""

import io
import json
from pathlib import Path

import numpy as np
import soundfile
import soxr
from PIL import Image

from benchmarks.peers.job import MAX_SECONDS, QUALITY, RATE, shrunk

Converted = tuple[bytes, dict[str, int]]


def members(name: str, path: str, text: str) -> dict[str, bytes] | None:
    """None for a clip that is too long."""
    media, facts = convert(path)
    if facts.get("num_samples", 0) > MAX_SECONDS * RATE:
        return None
    tokens = io.BytesIO()
    np.save(tokens, np.frombuffer(text.encode(), np.uint8).astype(np.int32))
    described = json.dumps({"id": name, **facts}).encode()
    return {media_member(path): media, "txt": text.encode(), "npy": tokens.getvalue(), "json": described}


def media_member(path: str) -> str:
    return "jpg" if path.endswith(".jpg") else "flac"


def convert(path: str) -> Converted:
    return {"flac": _verify, "wav": _transcode, "jpg": _shrink}[path.rpartition(".")[2]](path)


def _verify(path: str) -> Converted:
    # By path, libsndfile reads without calling back into Python.
    return Path(path).read_bytes(), {"num_samples": len(soundfile.read(path, dtype="int16")[0])}


def _transcode(path: str) -> Converted:
    pcm, rate = soundfile.read(path, dtype="int16", always_2d=True)
    mono = pcm[:, 0].astype(np.float32)
    for channel in range(1, pcm.shape[1]):  # several times as fast as mean(axis=1)
        mono += pcm[:, channel]
    resampled = soxr.resample(mono, rate, RATE, "HQ")
    resampled /= pcm.shape[1]
    file = io.BytesIO()
    soundfile.write(file, resampled.round().clip(-32768, 32767).astype(np.int16), RATE, format="FLAC")
    return file.getvalue(), {"num_samples": len(resampled)}


def _shrink(path: str) -> Converted:
    with Image.open(path) as picture:
        size = shrunk(picture.size)
        drafted = picture.draft("RGB", size)
        small = picture.resize(size, Image.Resampling.LANCZOS, drafted and drafted[1])
    file = io.BytesIO()
    small.save(file, "JPEG", quality=QUALITY)
    return file.getvalue(), {"width": size[0], "height": size[1]}

"""Seeded media that costs a codec about what real media does. Each maker writes a file and returns facts about it."""

import io
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from benchmarks.peers.job import RATE, shrunk

Facts = dict[str, int]
_PHRASES = (
    "the ferry left before the bakery had opened",
    "nobody could say who had moved the ladder",
    "a cold wind came down from the orchard",
    "she counted the lanterns along the bridge twice",
    "by noon the market smelled of pepper and rain",
    "his brother mended clocks for the railway",
    "we waited under the arches until it was dark",
)
_VOICES = ("en-us", "en-gb+f3", "en-us+m3", "en-gb+f4")
_PHOTO_SIZES = ((1280, 853), (1440, 1080), (1600, 1200), (1080, 1440), (1920, 1080))


def words(random: Generator, count: int) -> str:
    return " ".join(random.choice(" ".join(_PHRASES).split(), count))


def speech(random: Generator, path: Path) -> Facts:
    """2 to 14 s at the dataset's rate, in mono."""
    return _clip(random, path, random.uniform(2, 14), RATE, 1)


def studio(random: Generator, path: Path) -> Facts:
    """2 to 14 s at 44.1 or 48 kHz, half of them in stereo."""
    return _clip(random, path, random.uniform(2, 14), int(random.choice((44100, 48000))), int(random.integers(1, 3)))


def blip(random: Generator, path: Path) -> Facts:
    """So short that the row costs more than its media."""
    return _clip(random, path, random.uniform(0.02, 0.04), RATE, 1)


def photo(random: Generator, path: Path) -> Facts:
    """1 to 2 megapixels at about 2 bits each; a tenth are progressive."""
    picture = _scene(random)
    picture.save(path, quality=90, progressive=bool(random.random() < 0.1))
    return {"width": picture.width, "height": picture.height}


def thumbnail(random: Generator, path: Path) -> Facts:
    """A photo as a dataset stores it."""
    scene = _scene(random)
    picture = scene.resize(shrunk(scene.size), Image.Resampling.LANCZOS)
    picture.save(path, quality=90)
    return {"width": picture.width, "height": picture.height}


def _clip(random: Generator, path: Path, seconds: float, rate: int, channels: int) -> Facts:
    voices, frames = _voices(rate), int(seconds * rate)
    start = random.integers(len(voices) - frames)
    signal = np.outer(voices[start : start + frames], random.uniform(0.3, 0.8, channels))
    signal += random.normal(0, 0.002, signal.shape)  # without a noise floor, FLAC compresses far too well
    soundfile.write(path, signal.clip(-1, 1), rate, subtype="PCM_16")
    return {"frames": frames, "rate": rate, "channels": channels}


@cache
def _voices(rate: int) -> NDArray[np.float32]:
    if not shutil.which("espeak-ng"):
        raise SystemExit("The audio corpora are spoken by espeak-ng. Install it: apt-get install espeak-ng")
    random, parts = np.random.default_rng(0), []
    for voice in _VOICES:
        text = ". ".join(words(random, 14) for _ in range(12))
        spoken = subprocess.run(["espeak-ng", "-v", voice, "--stdout", text], capture_output=True, check=True).stdout
        parts.append(soxr.resample(*soundfile.read(io.BytesIO(spoken), dtype="float32"), rate))
    return np.concatenate(parts)


def _scene(random: Generator) -> Image.Image:
    """Gradients, hard edges, and grain at several scales."""
    width, height = size = _PHOTO_SIZES[random.integers(len(_PHOTO_SIZES))]
    picture = Image.fromarray(random.integers(0, 256, (4, 5, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    for shape in (pen.ellipse, pen.rectangle) * 30:
        x, y, across, down = random.integers(10, (width, height, width // 4, height // 4)).tolist()
        shape((x - across, y - down, x + across, y + down), tuple(random.integers(0, 256, 3).tolist()))
    for cell, weight in ((48, 0.25), (12, 0.14), (4, 0.10), (1, 0.04)):
        grain = Image.fromarray(random.integers(0, 256, (height // cell, width // cell), np.uint8))
        picture = Image.blend(picture, grain.resize(size, Image.Resampling.BILINEAR).convert("RGB"), weight)
    return picture

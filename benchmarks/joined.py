"""Long recordings with known boundaries, joined from real clips."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import soxr
from numpy.typing import NDArray

import shardwright

RATE = 16000
Samples = NDArray[np.float32]


class Clip(NamedTuple):
    samples: Samples
    text: str


class Spoken(NamedTuple):
    start: float
    stop: float
    text: str


def clips_of(corpus: Path) -> list[Clip]:
    """Each at one level, and trimmed to its speech."""
    with tempfile.TemporaryDirectory() as folder:
        summary = shardwright.build({"sources": [corpus], "destination": folder})
        splits = [shardwright.open_dataset(folder, split=split) for split in summary["splits"]]
        samples = sorted((data[index] for data in splits for index in range(len(data))), key=lambda one: one["id"])
    speech = [trimmed(np.asarray(sample["audio"], np.float32)) for sample in samples]
    return [Clip(own * np.float32(0.05 / own.std()), one["text"]) for own, one in zip(speech, samples, strict=True)]


def trimmed(audio: Samples) -> Samples:
    """To the first and the last 60 ms that stay within 30 dB of the loudest, over 200 Hz. So not to hum or a click."""
    frames = np.lib.stride_tricks.sliding_window_view(audio, 320)[::160]
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(320))[:, 4:])).sum(axis=1)
    lasting = np.flatnonzero(np.convolve(power > power.max() / 1000, np.ones(6), "valid") == 6)
    return audio[160 * lasting[0] : 160 * (lasting[-1] + 7)]


def join(clips: Sequence[Clip], pauses: Iterable[float]) -> tuple[Samples, list[Spoken]]:
    pieces, spoken, now = [np.zeros(RATE, np.float32)], [], 1.0
    for clip, pause in zip(clips, pauses, strict=False):
        pieces += [clip.samples, np.zeros(round(pause * RATE), np.float32)]
        spoken.append(Spoken(now, now + len(clip.samples) / RATE, clip.text))
        now += (len(clip.samples) + len(pieces[-1])) / RATE
    return np.concatenate(pieces), spoken


def in_noise(samples: Samples, decibels: float, random: np.random.Generator) -> Samples:
    """Pink noise, so far under the speech."""
    spectrum = np.fft.rfft(random.normal(size=len(samples)))
    noise = np.fft.irfft(spectrum / np.sqrt(np.maximum(np.fft.rfftfreq(len(samples), 1 / RATE), 50)), len(samples))
    return np.asarray(samples + noise * 0.05 / noise.std() / 10 ** (decibels / 20), np.float32)


def write_mp3(path: Path, samples: Samples, times: int) -> None:
    """As podcasts come: 44.1 kHz stereo at 128 kb/s. The samples are said so many times."""
    stereo = np.tile(soxr.resample(samples, RATE, 44100), (2, 1))
    with av.open(path, "w") as file:
        stream = file.add_stream("libmp3lame", 44100, options={"compression_level": "9"}, bit_rate=128_000)
        for _ in range(times):
            frame = av.AudioFrame.from_ndarray(stereo, format="fltp", layout="stereo")
            frame.sample_rate = 44100
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))


def subtitles(spoken: Sequence[Spoken], period: float, times: int) -> Iterator[str]:
    def clock(seconds: float) -> str:
        return f"{int(seconds // 3600):02d}:{int(seconds // 60 % 60):02d}:{seconds % 60:06.3f}"

    yield "WEBVTT\n\n"
    for offset in (period * turn for turn in range(times)):
        for start, stop, text in spoken:
            yield f"{clock(round(offset + start, 3))} --> {clock(round(offset + stop, 3))}\n{text}\n\n"

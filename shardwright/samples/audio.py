"""A clip as the dataset stores it: mono, at one rate, in one codec."""

import io

import numpy as np
import soundfile
import soxr

from shardwright.errors import BadRowError
from shardwright.recipe import Recipe
from shardwright.samples.media import Media
from shardwright.samples.recordings import Recording, Samples, check_size

_OVERSHOOT = 0.1  # seconds by which a cut may pass the end: segment lists round, and lossy codecs pad
_SILENCE = 1e-4
_FULL_SCALE = 32767 / 32768


def make_clip(
    data: bytes,
    recording: Recording,
    recipe: Recipe,
    start: float | None = None,
    stop: float | None = None,
    channel: int | None = None,
) -> Media:
    rate, codec = recipe.audio.sample_rate, recipe.audio.codec
    first, last = _span(recording, start, stop)
    check_size(last - first, recording.rate, recording.channels, recipe.limits.seconds)
    notes: set[str] = set()
    samples = _mono(recording.read(first, last), channel, notes)
    if not len(samples):
        raise BadRowError("empty", "the clip holds no samples")
    peak = max(float(samples.max()), -float(samples.min()))
    if not np.isfinite(peak):
        raise BadRowError("unreadable", "some of its samples are not finite (NaN or infinity)")
    if peak < _SILENCE:
        notes.add("silent")
    if peak > 1 or (peak >= _FULL_SCALE and np.count_nonzero(np.abs(samples) >= _FULL_SCALE) > 2):
        notes.add("clipped")
    whole = (first, last) == (0, recording.frames)
    if not (whole and (recording.stock_codec, recording.rate, recording.channels) == (codec, rate, 1)):
        if recording.rate != rate:
            notes |= {"resampled", "upsampled"} if recording.rate < rate else {"resampled"}
            samples = soxr.resample(np.clip(samples, -64, 64) if peak > 64 else samples, recording.rate, rate, "HQ")
        if not len(samples):
            raise BadRowError("empty", f"the clip is shorter than one sample at {rate} Hz")
        data = encode(samples, rate, codec)
    measures = {
        "num_samples": len(samples),
        "source_sample_rate": recording.rate,
        "source_channels": recording.channels,
    }
    return Media({"audio": data}, measures, notes)


def encode(samples: Samples, rate: int, codec: str) -> bytes:
    # Scaled here: libsndfile reads by 32768 but writes by 32767, which would change every loud sample.
    scaled = samples * np.float32(32768)
    pcm = np.clip(np.rint(scaled, out=scaled), -32768, 32767, out=scaled).astype(np.int16)
    file = io.BytesIO()
    soundfile.write(file, pcm, rate, format=codec, subtype="PCM_16")
    return file.getvalue()


def _span(recording: Recording, start: float | None, stop: float | None) -> tuple[int, int]:
    seconds = recording.frames / recording.rate
    if (start or 0) >= seconds or (stop or 0) > seconds + _OVERSHOOT:
        end = "the end" if stop is None else f"{stop:g} s"
        raise BadRowError("bad_row", f"its cut, from {start:g} s to {end}, runs past the recording's {seconds:.3f} s")
    last = recording.frames if stop is None else min(round(stop * recording.rate), recording.frames)
    return round((start or 0) * recording.rate), last


def _mono(samples: Samples, channel: int | None, notes: set[str]) -> Samples:
    channels = samples.shape[1]
    if channel is not None and channel >= channels:
        raise BadRowError("bad_row", f"it asks for channel {channel}, counting from 0, and the file has {channels}")
    if channel is not None or channels == 1 or not len(samples):
        return np.ascontiguousarray(samples[:, channel or 0])
    notes.add("downmixed")
    with np.errstate(all="ignore"):  # samples that are not finite are rejected next
        mixed: Samples = samples[:, 0] + samples[:, 1]  # five times as fast as mean(axis=1)
        for other in range(2, channels):
            mixed += samples[:, other]
        mixed *= np.float32(1 / channels)
        flat = samples.ravel()
        if float(mixed @ mixed) * channels < 0.01 * float(flat @ flat) / channels:  # opposite polarity cancels out
            notes.add("one_channel")
            return np.ascontiguousarray(samples[:, int(np.square(samples).sum(axis=0).argmax())])
    return mixed

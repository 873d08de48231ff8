"""Every tool's output is held against the corpus, so tools that pass have produced the same samples."""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from PIL import Image

from benchmarks.corpus import Corpus, Row
from benchmarks.outputs import MismatchError, Sample
from benchmarks.peers.job import RATE, shrunk

# Resamplers differ near the cutoff, and JPEG adds its noise. Another file's content scores far below these.
_LEAST_DB = {"speech": 70, "blips": 70, "studio": 20, "photos": 30, "thumbnails": 70}
_EXACT_DB = 200.0


def check(samples: Iterable[Sample], corpus: Corpus, decoded: int = 40) -> dict[str, float]:
    """Each row once, with its text and size; and the content and tokens of the first `decoded`, scored in dB."""
    seen, scores = bytearray(corpus.rows), []
    for sample in samples:
        number = int(sample.id[1:])
        if number >= corpus.rows or seen[number]:
            raise MismatchError(f"{sample.id} is repeated, or is not in the corpus")
        seen[number], row = 1, corpus.row(number)
        if sample.text not in (None, row["text"]):
            raise MismatchError(f"{sample.id} has the text {sample.text!r}, not {row['text']!r}")
        size, slack = _size(row)
        if any(abs(found - wanted) > slack for found, wanted in zip(sample.size, size, strict=True)):
            raise MismatchError(f"{sample.id} has the size {sample.size}, not {size}")
        if sample.content and len(scores) < decoded:
            scores.append(_score(sample.content(), corpus, number))
            if not scores[-1] >= _LEAST_DB[corpus.media.name]:
                raise MismatchError(f"{sample.id} is only {scores[-1]:.1f} dB from its source")
            if sample.tokens and sample.tokens().tolist() != list(row["text"].encode()):
                raise MismatchError(f"{sample.id} has tokens that are not its text's")
    if missing := seen.count(0):
        raise MismatchError(f"{missing:,} of {corpus.rows:,} samples are missing, first number {seen.index(0)}")
    if not scores:
        return {"samples": corpus.rows}
    # The mean of the errors: one exact sample would lift a mean of decibels without limit.
    mean = -10 * math.log10(fmean(10 ** (-score / 10) for score in scores))
    return {"samples": corpus.rows, "mean_db": mean, "least_db": min(scores)}


def _size(row: Row) -> tuple[tuple[int, ...], int]:
    """With the slack for rounding, where there is any."""
    if "width" in row:
        size = shrunk((row["width"], row["height"]))
        return size, int(size != (row["width"], row["height"]))
    return (round(row["frames"] * RATE / row["rate"]),), int(row["rate"] != RATE)


def _score(content: NDArray[Any], corpus: Corpus, number: int) -> float:
    """PSNR against a Lanczos resize of the fully decoded photo, or SNR against the best resampling of the clip."""
    if corpus.is_image:
        with Image.open(corpus.original(number)) as picture:
            reference = np.asarray(picture.resize(content.shape[1::-1], Image.Resampling.LANCZOS), np.float64)
        signal = 255.0**2
    else:
        channels, rate = soundfile.read(corpus.original(number), always_2d=True)
        reference = channels.mean(axis=1) if rate == RATE else soxr.resample(channels.mean(axis=1), rate, RATE, "VHQ")
        reference, content = reference[: len(content)], content[: len(reference)]
        signal = float(np.mean(reference**2))
    noise = float(np.mean((reference - content) ** 2))
    return 10 * math.log10(signal / noise) if noise else _EXACT_DB

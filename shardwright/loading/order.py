"""The order in which an epoch meets its samples: shuffled blocks, so that reads are long and batches still mix."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.integer]
_BLOCK_BYTES = 8 << 20
_MIN_BLOCKS = 512


class Part(NamedTuple):
    """One dataset of a mix."""

    samples: int
    bytes: int
    per_epoch: int


def shares(weights: Sequence[float], epoch_size: int) -> list[int]:
    """Whole numbers in proportion to the weights, which add up to `epoch_size`."""
    edges = np.rint(np.cumsum(weights) / np.sum(weights) * epoch_size).astype(np.int64)
    return [int(share) for share in np.diff(edges, prepend=0)]


def proportions_if_starved(weights: Sequence[float], epoch_size: int) -> list[float] | None:
    """The weights as parts of 1, if equal epochs would never draw from a dataset that has a weight."""
    rounded = shares(weights, epoch_size)
    if all(share or not weight for share, weight in zip(rounded, weights, strict=True)):
        return None
    total = math.fsum(weights)
    return [float(weight) / total for weight in weights]


def _drawn_before(epoch: int, parts: Sequence[Part], proportions: Sequence[float] | None) -> list[int]:
    """How many samples each dataset has given in all earlier epochs."""
    if proportions is None:
        return [epoch * part.per_epoch for part in parts]
    # Each takes its part of what the rarer ones leave. Rounding all at once could make a count fall as epochs pass.
    draws_left = epoch * sum(part.per_epoch for part in parts)
    weight_left = sum(map(Fraction, proportions))
    drawn = [0] * len(parts)
    for number in sorted(range(len(parts)), key=proportions.__getitem__):
        weight = Fraction(proportions[number])
        drawn[number] = math.floor(draws_left * weight / weight_left + Fraction(1, 2))
        draws_left -= drawn[number]
        weight_left -= weight
    return drawn


def epoch_order(
    parts: Sequence[Part], seed: int, epoch: int, shuffle: bool, proportions: Sequence[float] | None = None
) -> Indices:
    """Indices into the datasets laid end to end. Each dataset goes on where the last epoch left it.

    With `proportions`, epochs keep their size, but the fractions of a sample in each share add up over them.
    """
    dtype: Any = np.int32 if sum(part.samples for part in parts) < 2**31 else np.int64
    firsts, lasts = _drawn_before(epoch, parts, proportions), _drawn_before(epoch + 1, parts, proportions)
    streams, base = [], 0
    for number, (part, first, last) in enumerate(zip(parts, firsts, lasts, strict=True)):
        passes = [np.empty(0, dtype)]
        for turn in range(first // part.samples, -(-last // part.samples)):
            random = np.random.default_rng([seed, number, turn])
            order = _one_pass(part, random, dtype) if shuffle else np.arange(part.samples, dtype=dtype)
            passes.append(order[max(first - turn * part.samples, 0) : last - turn * part.samples])
        streams.append(np.concatenate(passes) + dtype(base))
        base += part.samples
    if len(parts) == 1 or not shuffle:
        return np.concatenate(streams)
    return _interleave(parts, streams, np.random.default_rng([seed, epoch, len(parts), 1]))


def _interleave(parts: Sequence[Part], streams: Sequence[Indices], random: np.random.Generator) -> Indices:
    """Spread each dataset's blocks evenly over the epoch."""
    blocks, times = [], []
    for part, stream in zip(parts, streams, strict=True):
        if count := -(-len(stream) // _block(len(stream), part)):
            blocks += np.array_split(stream, count)
            times.append((np.arange(count) + random.random(count)) / count)
    return np.concatenate([blocks[block] for block in np.argsort(np.concatenate(times))])


def _block(samples: int, part: Part) -> int:
    """How many of a dataset's samples stay together, where there are `samples` to cut."""
    return max(min(_BLOCK_BYTES * part.samples // max(part.bytes, 1), samples // _MIN_BLOCKS), 1)


def _one_pass(part: Part, random: np.random.Generator, dtype: Any) -> Indices:
    block = _block(part.samples, part)
    starts: Indices = np.arange(-int(random.integers(block)), part.samples, block).astype(dtype)
    order: Indices = (random.permutation(starts)[:, None] + np.arange(block, dtype=dtype)).ravel()
    return order[(order >= 0) & (order < part.samples)]

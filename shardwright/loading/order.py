"""The order in which an epoch meets its samples: shuffled blocks, so that reads are long and batches still mix."""

from collections.abc import Sequence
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


def epoch_order(parts: Sequence[Part], seed: int, epoch: int, shuffle: bool) -> Indices:
    """Indices into the datasets laid end to end. Each dataset goes on where the last epoch left it."""
    dtype: Any = np.int32 if sum(part.samples for part in parts) < 2**31 else np.int64
    streams, base = [], 0
    for number, part in enumerate(parts):
        first, last = epoch * part.per_epoch, (epoch + 1) * part.per_epoch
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

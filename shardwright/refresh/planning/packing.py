"""Cutting rows into units: pure functions of sizes, so that a plan never depends on workers or timing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset import tar
from shardwright.recipe.models import Shards

Integers = NDArray[np.int64]


class Load(NamedTuple):
    bytes: int
    samples: int


class Pieces(NamedTuple):
    """Groups of rows that must stay in one unit, in order."""

    bytes: Integers
    samples: Integers


class Plan(NamedTuple):
    """For one split: the unit of each piece, and the unit that tops up the smallest shard, if any does."""

    old: Integers
    new: Integers
    top_up: int | None
    units: int


def capacity_of(settings: Shards) -> Load:
    return Load(settings.size - len(tar.END), settings.max_samples)


def plan_units(old: Pieces, new: Pieces, smallest: Load | None, capacity: Load) -> Plan:
    """`old` is what is left of shards that must be rewritten. `smallest` is the smallest of those that need not be.

    New pieces top up the rewritten shards, then the smallest if it is under half full, and then make new units.
    """
    survivors, arrivals, loads = _Queue(old, capacity), _Queue(new, capacity), list[Load]()
    while survivors.waiting:
        loads.append(survivors.take(len(loads), Load(0, 0)))
    for unit, load in enumerate(loads):
        arrivals.take(unit, load)
    units, top_up = len(loads), None
    is_small = smallest is not None and 2 * smallest.bytes < capacity.bytes and 2 * smallest.samples < capacity.samples
    if smallest and is_small and arrivals.take(units, smallest).samples:
        units, top_up = units + 1, units
    while arrivals.waiting:
        arrivals.take(units, Load(0, 0))
        units += 1
    return Plan(survivors.units, arrivals.units, top_up, units)


def even_cuts(sizes: Sequence[int], capacity: Load) -> list[tuple[int, int]]:
    """Where a unit's real sizes overflow its estimate: the fewest shards that hold them, about equally full."""

    def cuts(limit: Load) -> list[tuple[int, int]]:
        queue, found = _Queue(pieces, limit), list[tuple[int, int]]()
        while queue.waiting:
            start = queue.position
            found.append((start, start + queue.take(0, Load(0, 0)).samples))
        return found

    pieces = Pieces(np.array(sizes, np.int64), np.ones(len(sizes), np.int64))
    fewest = cuts(capacity)
    if len(fewest) < 2:
        return fewest
    share = Load(sum(sizes) // len(fewest) + max(sizes), -(-len(sizes) // len(fewest)))
    for limit in (
        Load(min(share.bytes, capacity.bytes), share.samples),
        Load(min(share.bytes, capacity.bytes), capacity.samples),
    ):
        if len(even := cuts(limit)) == len(fewest):
            return even
    return fewest


class _Queue:
    def __init__(self, pieces: Pieces, capacity: Load) -> None:
        self._totals = [np.concatenate([[0], np.cumsum(values)]) for values in pieces]
        self._capacity = capacity
        self.position = 0
        self.units = np.empty(len(pieces.bytes), np.int64)

    @property
    def waiting(self) -> bool:
        return self.position < len(self.units)

    def take(self, unit: int, held: Load) -> Load:
        """Give `unit` the next pieces that fit beside what it holds; an empty one takes a piece of any size."""
        start = self.position
        ends = (
            int(np.searchsorted(total, total[start] + limit - used, side="right")) - 1
            for total, limit, used in zip(self._totals, self._capacity, held, strict=True)
        )
        self.position = max(min(ends), start + (self.waiting and not held.samples))
        self.units[start : self.position] = unit
        return Load(*(int(total[self.position] - total[start]) for total in self._totals))

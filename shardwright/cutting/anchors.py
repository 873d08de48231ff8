"""Roughly where a text lies in what was heard, however much of either the other lacks."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import Optional

_MOST_PAIRS = 2_000_000  # a text that repeats itself is sampled, so that time and memory stay bounded
_Link = tuple[int, int, Optional["_Link"]]


def anchors(written: Sequence[int], heard: Sequence[int], size: int) -> list[tuple[int, int]]:
    """The most places that can be paired in order, where the same `size` labels begin in both."""
    in_text, in_speech = "".join(map(chr, written)), "".join(map(chr, heard))
    places = defaultdict(list)
    for place in reversed(range(len(in_speech) - size + 1)):
        places[in_speech[place : place + size]].append(place)
    matches = [places.get(in_text[place : place + size], ()) for place in range(len(in_text) - size + 1)]
    # For each length of chain: the earliest place in the speech at which one ends, and that chain.
    ends: list[int] = []
    chains: list[_Link] = []
    for place in range(0, len(matches), 1 + sum(map(len, matches)) // _MOST_PAIRS):
        for other in matches[place]:
            length = bisect_left(ends, other)
            if length == len(ends) or other < ends[length]:
                ends[length : length + 1] = [other]
                chains[length : length + 1] = [(place, other, chains[length - 1] if length else None)]
    pairs, link = [], chains[-1] if chains else None
    while link:
        place, other, link = link
        pairs.append((place, other))
    return pairs[::-1]

"""Labels to class ids. An id never changes once given."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

NO_LABEL = -1
_INTEGER = re.compile(r"-1|[0-9]{1,9}")
_MAX_NAMED = 100_000


class Classes(NamedTuple):
    ids: dict[str, int]
    names: list[str]
    """By id."""
    follows_list: bool


def assign_ids(labels: Iterable[str], listed: Sequence[str], given_before: Mapping[str, int]) -> Classes:
    """`listed` holds names, or lines such as "n01440764 tench", whose first word is the label."""
    labels = sorted(labels)
    present = {*labels, *given_before}
    keyed = any(line not in present and line.split()[0] in present for line in listed if line.strip())
    pairs = [(line.split()[0], line.split(None, 1)[-1]) if keyed else (line, line) for line in listed if line.strip()]
    ids = dict(given_before)
    if all(_INTEGER.fullmatch(label) and ids.get(label, int(label)) == int(label) for label in present):
        ids |= {label: int(label) for label in labels}
        named = {int(label): name for label, name in pairs if label.isdecimal()} if keyed else dict(enumerate(listed))
        follows = True
    else:
        following = max(ids.values(), default=-1) + 1
        for label in dict.fromkeys([*(label for label, _ in pairs), *labels]):
            if label not in ids:
                ids[label], following = (NO_LABEL, following) if label == "-1" else (following, following + 1)
        named = {ids[label]: name for label, name in pairs}
        follows = all(ids[label] == index for index, label in enumerate(dict(pairs)))
    named = {index: label for label, index in ids.items()} | named
    count = max(named, default=-1) + 1
    # Integer labels may be sparse, such as product numbers, and then a list by id would be mostly gaps.
    names = [named.get(index, str(index)) for index in range(count)] if count <= max(_MAX_NAMED, 2 * len(named)) else []
    return Classes(ids, names, follows)

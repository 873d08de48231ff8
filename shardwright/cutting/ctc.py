"""What a CTC model hears, and the best path of some letters through that."""

import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FRAME_SECONDS = 0.02
LIKELIEST = 6
HEARD = np.dtype([("labels", "<u2", LIKELIEST), ("logs", "<f2", LIKELIEST)])
"""A frame's likeliest labels, the best first, and their log probabilities. It is as small for any alphabet."""
Heard = NDArray[np.void]
ANYTHING = -1
"""A label that stands for any speech, as a number in digits does."""
_FLOOR = -10.0  # the log probability of a label that is not among the likeliest
_COST_OF_ANYTHING = 1.0  # in each frame, so that the right letters are always the better path


class Alphabet(NamedTuple):
    letters: dict[str, int]
    """In lower case."""
    blank: int
    space: int | None

    def spell(self, word: str) -> list[int]:
        """The labels of a word. Accents that the model lacks are dropped, and what else it lacks is ANYTHING."""
        labels: list[int] = []
        for written in unicodedata.normalize("NFC", word.strip().lower().replace("’", "'")).strip("'"):
            for letter in written if written in self.letters else unicodedata.normalize("NFKD", written.casefold()):
                if letter in self.letters:
                    labels.append(self.letters[letter])
                elif (letter.isalnum() or letter in "$€£%&") and labels[-1:] != [ANYTHING]:
                    labels.append(ANYTHING)
        return labels or [ANYTHING]

    def lacks(self, letter: str) -> bool:
        return self.spell(letter) == [ANYTHING]


class Path(NamedTuple):
    firsts: list[int]
    """The first frame of each label."""
    ends: list[int]
    """The frame after its last."""
    confidence: float
    """The mean probability of the path, in the frames where either it or the model has a letter."""


def best_path(heard: Heard, labels: list[int], alphabet: Alphabet) -> Path | None:
    """Any speech may come before and after the labels. None if there are too few frames for them."""
    states = np.full(2 * len(labels) + 1, alphabet.blank)
    states[1::2], states[[0, -1]] = labels, ANYTHING
    used, columns = np.unique(states, return_inverse=True)
    logs = _logs(heard, used, alphabet.blank)
    # A blank may be passed over, unless it parts two equal letters.
    leap = np.full(len(states), -np.inf)
    leap[3::2] = np.where(np.diff(labels) != 0, 0, -np.inf)
    totals = np.full(len(states) + 2, -np.inf)  # of the best path to each state, behind two that don't exist
    totals[2] = 0
    steps = np.empty((len(heard), len(states)), np.uint8)
    ways = np.empty((3, len(states)))
    for frame, own in enumerate(logs):
        ways[0], ways[1], ways[2] = totals[2:], totals[1:-1], totals[:-2] + leap
        steps[frame] = ways.argmax(axis=0)
        totals[2:] = ways.max(axis=0) + own[columns]
    state = len(states) - 1 - int(totals[-2] > totals[-1])
    if not np.isfinite(totals[state + 2]):
        return None
    path = np.empty(len(heard), np.int64)
    for frame in reversed(range(len(heard))):
        path[frame] = state
        state -= int(steps[frame, state])
    taken = states[path]
    counts = (taken != ANYTHING) & ((taken != alphabet.blank) | (heard["labels"][:, 0] != alphabet.blank))
    chances = np.exp(logs[np.arange(len(heard)), columns[path]])
    of_labels = np.arange(1, len(states), 2)
    firsts, ends = np.searchsorted(path, of_labels), np.searchsorted(path, of_labels, side="right")
    return Path(firsts.tolist(), ends.tolist(), float(chances[counts].mean()) if counts.any() else 0.0)


def _logs(heard: Heard, labels: NDArray[np.int64], blank: int) -> NDArray[np.float32]:
    """Shaped [frames, labels]. The first of the labels is ANYTHING."""
    logs = np.full((len(heard), len(labels)), _FLOOR, np.float32)
    for rank in range(LIKELIEST):
        frames, columns = np.nonzero(heard["labels"][:, rank, None] == labels)
        logs[frames, columns] = np.maximum(heard["logs"][frames, rank], _FLOOR)
    logs[:, 0] = heard["logs"][:, 0] - _COST_OF_ANYTHING * (heard["labels"][:, 0] != blank)
    return logs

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
BLANK = -2
_FLOOR = -10.0  # the log probability of a label that is not among the likeliest
_COST_OF_ANYTHING = 1.0  # in each frame, so that the right letters are always the better path
_COST_OF_WAITING = 0.1  # for each blank frame, so that a misheard first or last word stays near its sentence


class Alphabet(NamedTuple):
    letters: dict[str, int]
    """In lower case. Any other label, such as a space or a comma, counts as BLANK."""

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
    """The path's probability over that of the model's own choice: the mean of the frames where either has a letter."""


def best_path(heard: Heard, labels: list[int], alphabet: Alphabet) -> Path | None:
    """Any speech may come before and after the labels. None if there are too few frames for them."""
    heard_labels = np.where(
        np.isin(heard["labels"], list(alphabet.letters.values())), heard["labels"].astype(int), BLANK
    )
    states = np.full(2 * len(labels) + 1, BLANK)
    states[1::2], states[[0, -1]] = labels, ANYTHING
    used, columns = np.unique(states, return_inverse=True)
    logs = _logs(heard_labels, heard["logs"], used)
    # A blank may be passed over, unless it parts two equal letters.
    leap = np.full(len(states), -np.inf)
    leap[3::2] = np.where(np.diff(labels) != 0, 0, -np.inf)
    totals = np.full(len(states) + 2, -np.inf)  # of the best path to each state, behind two that don't exist
    totals[2] = 0
    steps = np.empty((len(heard), len(states)), np.uint8)
    ways = np.empty((3, len(states)))
    tolls = np.where(states == BLANK, _COST_OF_WAITING, 0)
    for frame, own in enumerate(logs):
        ways[0], ways[1], ways[2] = totals[2:], totals[1:-1], totals[:-2] + leap
        steps[frame] = ways.argmax(axis=0)
        totals[2:] = ways.max(axis=0) + own[columns] - tolls
    state = len(states) - 1 - int(totals[-2] > totals[-1])
    if not np.isfinite(totals[state + 2]):
        return None
    path = np.empty(len(heard), np.int64)
    for frame in reversed(range(len(heard))):
        path[frame] = state
        state -= int(steps[frame, state])
    taken = states[path]
    counts = (taken != ANYTHING) & ((taken != BLANK) | (heard_labels[:, 0] != BLANK))
    chances = np.exp(logs[np.arange(len(heard)), columns[path]] - heard["logs"][:, 0])
    of_labels = np.arange(1, len(states), 2)
    firsts, ends = np.searchsorted(path, of_labels), np.searchsorted(path, of_labels, side="right")
    return Path(firsts.tolist(), ends.tolist(), float(chances[counts].mean()) if counts.any() else 0.0)


def _logs(heard: NDArray[np.int64], their_logs: NDArray[np.float16], labels: NDArray[np.int64]) -> NDArray[np.float32]:
    """Shaped [frames, labels]."""
    logs = np.full((len(heard), len(labels)), _FLOOR, np.float32)
    for rank in reversed(range(LIKELIEST)):  # so that the likeliest of the blanks counts
        frames, columns = np.nonzero(heard[:, rank, None] == labels)
        logs[frames, columns] = np.maximum(their_logs[frames, rank], _FLOOR)
    logs[:, labels == ANYTHING] = (their_logs[:, 0] - _COST_OF_ANYTHING * (heard[:, 0] != BLANK))[:, None]
    return logs

"""What the lines of cues say, and who says it: without tags and descriptions, and with each rolling word once."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from shardwright.cutting.cues import Cue
from shardwright.cutting.sentences import spaced

_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*)>", re.I)
_TAG = re.compile(r"<rt>[^<]*|</?[a-z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}|\{/?[biu]\}|\{y:\w+\}", re.I)
_BREAK = re.compile(r"<br\s*/?>|\\N", re.I)
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\ufeff]")
_DESCRIPTION = re.compile(
    r"\[[^][]*\]|\([^()]*\)|（[^（）]*）|【[^【】]*】|(?<!\S)\*[^*\n]+\*(?!\S)|[♪♫]+[^♪♫]*[♪♫]+|[♪♫].*"
)
_NEW_VOICE = re.compile(r">>+|^\s*[-–—](?![-\d])|(?<=[.!?])\s+-(?=\s*[A-Z])", re.M)
_LABEL = re.compile(r"^[ \t]*([^\W\d_][\w.'’-]*(?: [\w.'’#-]+){0,2}) ?:(?:\s+|$)", re.M)
_MARK, _END_OF_NAME = "\x01", "\x02"  # where another voice begins, with its name between them if it has one
_ABUTS = 0.1  # seconds
_FLASH = 0.05  # a cue so short only redraws the screen


class Saying(NamedTuple):
    text: str
    voice: str | None
    """A name; empty for a new voice without one; None if the last voice goes on."""


def sayings_of(cues: Sequence[Cue]) -> list[list[Saying]]:
    """For each cue, one for each voice that speaks in it."""
    lines = _without_repeats(cues, [_plain_lines(cue.lines) for cue in cues])
    texts = [_NEW_VOICE.sub(f"{_MARK}{_END_OF_NAME}\n", _DESCRIPTION.sub("", "\n".join(own))) for own in lines]
    names = _names(texts)

    def mark(label: re.Match[str]) -> str:
        return f"{_MARK}{label[1]}{_END_OF_NAME}" if label[1] in names else label[0]

    return [_sayings(_LABEL.sub(mark, text)) for text in texts]


def _plain_lines(lines: list[str]) -> list[str]:
    text = "\n".join(lines).replace(_MARK, "").replace(_END_OF_NAME, "")
    text = _VOICE.sub(rf"{_MARK}\1{_END_OF_NAME}", _BREAK.sub("\n", text))
    text = _INVISIBLE.sub("", html.unescape(_TAG.sub("", text)))
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def _without_repeats(cues: Sequence[Cue], lines: list[list[str]]) -> list[list[str]]:
    """Only in a file that rolls, since people do say a thing twice."""
    shown = [index for index, cue in enumerate(cues) if cue.times and lines[index]]
    fresh, rolls = list(lines), 0
    for before, index in pairwise(shown):
        (_, last_stop), (start, stop) = cues[before].times or (0, 0), cues[index].times or (0, 0)
        if start - last_stop <= _ABUTS:
            fresh[index] = _new_lines(lines[before], lines[index])
            rolls += fresh[index] != lines[index] and bool(fresh[index] or stop - start <= _FLASH)
    return fresh if 3 * rolls >= len(shown) else lines


def _new_lines(before: list[str], lines: list[str]) -> list[str]:
    """The screen scrolls by whole lines, and its last line may grow."""
    for kept in range(min(len(before), len(lines)), 0, -1):
        *whole, last = before[-kept:]
        if lines[: kept - 1] == whole and f"{lines[kept - 1]} ".startswith(f"{last} "):
            return list(filter(None, [lines[kept - 1][len(last) :].strip(), *lines[kept:]]))
    return lines


def _names(texts: Sequence[str]) -> set[str]:
    """Of the words before a colon, those that name a speaker: in capitals, or capitalised and the rule of the file."""
    labels = Counter(label for text in texts for label in _LABEL.findall(text))
    capitalised = {label for label in labels if all(not word[0].islower() for word in label.split())}
    are_the_rule = 2 * sum(labels[label] for label in capitalised) > max(len(texts), 2)
    return {label for label in capitalised if label.isupper() or are_the_rule or labels[label] > 2}


def _sayings(text: str) -> list[Saying]:
    sayings: list[Saying] = []
    voice = None
    for index, piece in enumerate(text.split(_MARK)):
        if index:
            name, _, piece = piece.partition(_END_OF_NAME)
            voice = name.strip() or voice or ""
        said = ""
        for line in filter(None, (" ".join(line.split()) for line in piece.split("\n"))):
            said += spaced(said, line)
        if any(letter.isalnum() for letter in said):
            said = re.sub(r" (?=[,.](?: |$))", "", said).lstrip(" :")  # which a description leaves behind
            if sayings and voice and voice == sayings[-1].voice:
                said = sayings[-1].text + spaced(sayings.pop().text, said)
            sayings.append(Saying(said, voice))
            voice = None
    return sayings or ([] if voice is None else [Saying("", voice)])

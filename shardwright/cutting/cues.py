"""SRT and WebVTT files as cues. Other parsers take a cue with a malformed time for more text of the one before."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

_TIME = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[,.:](\d{1,6}))?"
_TIMES = re.compile(rf"{_TIME}\s*[-–—]+\s*(?:>|&gt;)\s*{_TIME}(?:\s.*)?")
_MEANT_AS_TIMES = re.compile(
    r"\S*\w:\w\S*\s*--+>.*|--+>\s*\d+:\d.*|\S*\d:\w\w[:.,]\w+\S*(\s*[-–—>]+\s*|\s+)\S*\d:\w\w.*"
)
_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")


@dataclass
class Cue:
    line: int
    times: tuple[float, float] | None
    """None if it is malformed."""
    lines: list[str] = field(default_factory=list)
    problem: str = "it has no times such as 00:01:02,500 --> 00:01:04,000"


def read_cues(text: str) -> list[Cue]:
    cues: list[Cue] = []
    for block in _blocks(text):
        number, first = block[0]
        timed = [index for index, (_, line) in enumerate(block) if _is_meant_as_times(line)]
        if not timed:
            lines = [line for _, line in block]
            is_numbered = first.isdecimal()
            if cues and cues[-1].times and not cues[-1].lines and not is_numbered and not _NO_CUE.match(first):
                cues[-1].lines = lines  # an empty line stood between the times and the text
            elif (cues or is_numbered) and not _NO_CUE.match(first):  # what stands above the first cue is a title
                cues.append(Cue(number + (is_numbered and len(block) > 1), None, lines[is_numbered:]))
            continue
        # Where empty lines are missing, a block holds several cues, or the end of the one before.
        if cues and timed[0] > 1 and not _NO_CUE.match(first):
            above = [line for _, line in block[: timed[0] - 1]]
            if cues[-1].times and not cues[-1].lines:
                cues[-1].lines = above
            else:
                cues.append(Cue(number, None, above))
        for index, end in pairwise([*timed, len(block)]):
            lines = [line for _, line in block[index + 1 : end]]
            if end < len(block) and lines and lines[-1].isdecimal():
                lines.pop()  # the next cue's number
            cues.append(_cue(*block[index], lines))
    return cues


def _is_meant_as_times(line: str) -> bool:
    return ":" in line and bool(_TIMES.fullmatch(line) or ("<" not in line and _MEANT_AS_TIMES.fullmatch(line[:200])))


def _blocks(text: str) -> Iterator[list[tuple[int, str]]]:
    """Numbered lines, between empty ones. A file with an empty line after every line is one block."""
    lines = [line.strip().lstrip("\ufeff") for line in re.split(r"\r*\n|\r", text)]
    is_double_spaced = not any(line and following for line, following in pairwise(lines))
    block: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        if line:
            block.append((number, line))
        elif block and not is_double_spaced:
            yield block
            block = []
    if block:
        yield block


def _cue(number: int, times: str, lines: list[str]) -> Cue:
    found = _TIMES.fullmatch(times)
    if found is None:
        return Cue(number, None, lines, "its times are not like 00:01:02,500 --> 00:01:04,000")
    start, stop = _seconds(*found.groups("0")[:4]), _seconds(*found.groups("0")[4:])
    if stop < start:
        return Cue(number, None, lines, "it ends before it begins")
    return Cue(number, (start, stop), lines)


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return round(3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), 3)

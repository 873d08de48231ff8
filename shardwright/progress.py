"""The library reports through one logger; the command line and the flows decide how that looks."""

import logging
from threading import Lock

log = logging.getLogger("shardwright")


def advance(what: str, done: int, total: int) -> None:
    """Report how far a long step has come. A handler that draws bars finds the numbers in `record.progress`."""
    log.debug("%s: %d of %d", what, done, total, extra={"progress": (what, done, total)})


class Counter:
    """The progress of a step that several threads take part in."""

    def __init__(self, what: str, total: int) -> None:
        self._what, self._done, self._total, self._lock = what, 0, total, Lock()
        self.add(0)

    def add(self, more: int) -> None:
        with self._lock:
            self._done += more
            advance(self._what, self._done, self._total)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def span(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.1f} hours"
    return f"{hours * 60:.1f} minutes" if hours >= 1 / 60 else f"{hours * 3600:.1f} s"

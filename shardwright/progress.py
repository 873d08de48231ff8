"""The library reports through one logger; the command line and the flows decide how that looks."""

import logging
import time
from datetime import timedelta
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


class Pace:
    """Where the current step stands, from the numbers that `advance` reports."""

    def __init__(self) -> None:
        self.what, self.done, self.total = "", 0, 0
        self.started, self._first = 0.0, 0

    def note(self, what: str, done: int, total: int) -> None:
        if what != self.what or done < self.done:
            self.started, self._first = time.monotonic(), done
        self.what, self.done, self.total = what, done, total

    def rate_and_time_left(self) -> str:
        rate = (self.done - self._first) / max(time.monotonic() - self.started, 1e-3)
        if not rate:
            return ""
        left = f", {timedelta(seconds=round((self.total - self.done) / rate))} left" if self.done < self.total else ""
        return f"{rate:,.{0 if rate >= 10 else 2}f} a second{left}"

    def __str__(self) -> str:
        pace = self.rate_and_time_left()
        return f"{self.what}: {self.done:,}{f' of {self.total:,}' if self.total else ''}{pace and f' ({pace})'}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def span(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.1f} hours"
    return f"{hours * 60:.1f} minutes" if hours >= 1 / 60 else f"{hours * 3600:.1f} s"

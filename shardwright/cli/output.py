"""Results go to stdout, and progress to stderr."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TextIO

from shardwright.progress import log

_LINE_EVERY = 10.0


def say(text: str, file: TextIO | None = None) -> None:
    """Ids and paths are users' text, and must not steer the terminal."""
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text), file=file)


def report(result: Any, as_json: bool, lines: Iterable[str]) -> None:
    try:
        for line in [json.dumps(result, indent=1)] if as_json else lines:
            say(line)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    cells = [list(header), *([str(cell).replace("\n", "\\n") for cell in row] for row in rows)]
    widths = [min(max(len(row[column]) for row in cells), 48) for column in range(len(header))]
    return ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells)


@contextmanager
def progress() -> Iterator[None]:
    handler = _Bar() if sys.stderr.isatty() else _Lines()
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()


class _Lines(logging.Handler):
    """A line now and then, for logs."""

    def __init__(self) -> None:
        super().__init__()
        self._what, self._started, self._first, self._last, self._shown = "", 0.0, 0, 0, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "progress"):
            self.message(record.getMessage())
            return
        what, done, total = record.progress
        now = time.monotonic()
        if what != self._what or done < self._last:
            self._what, self._started, self._first, self._shown = what, now, done, now
        self._last, rate = done, (done - self._first) / max(now - self._started, 1e-3)
        pace = f"{rate:,.0f} a second" if rate else ""
        if rate and done < total:
            pace += f", {timedelta(seconds=round((total - done) / rate))} left"
        self.update(what, done, total, pace, now)

    def message(self, text: str) -> None:
        with suppress(OSError):  # a closed log is no reason to stop a build
            say(text, sys.stderr)

    def update(self, what: str, done: int, total: int, pace: str, now: float) -> None:
        if now - self._shown > _LINE_EVERY or (what == "Building" and done == total):
            self._shown = now
            self.message(f"{what}: {done:,}{f' of {total:,}' if total else ''}{pace and f' ({pace})'}")


class _Bar(_Lines):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        super().__init__()
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
        self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("Starting", total=None, status="")
        self._bar.start()

    def message(self, text: str) -> None:
        super().message(text)  # the bar has taken over stderr, and keeps itself below
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task("", total=None, status="")

    def update(self, what: str, done: int, total: int, pace: str, now: float) -> None:
        status = f"{done:,}{f'/{total:,}' if total else ''}  {pace}"
        self._bar.update(self._task, description=what, completed=done, total=total or None, status=status)

    def close(self) -> None:
        self._bar.stop()
        super().close()

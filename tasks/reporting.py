"""What a run shows in Prefect: its log, its artifacts and its event."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event

from shardwright.errors import BlockedError
from shardwright.progress import log
from shardwright.report.text import build_lines


class _ToRun(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._logger = get_run_logger()
        # A plain thread lacks the run's settings, and Prefect would start a server of its own for the record.
        self._context = copy_context()

    def emit(self, record: logging.LogRecord) -> None:
        self._context.copy().run(self._logger.log, record.levelno, record.getMessage())


@contextmanager
def run_log() -> Iterator[None]:
    """Pass the library's messages on to the flow run's log."""
    handler, level, propagate = _ToRun(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(level or logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def report_build(summary: Mapping[str, Any]) -> None:
    show(build_lines(summary), "summary", summary["destination"])
    if not summary.get("dry_run"):
        _outcome("published" if summary["published"] else "unchanged", summary["destination"], summary)


def report_blocked(error: BlockedError, destination: str) -> None:
    show([f"Nothing was published to {destination}.", str(error)], "summary", destination)
    _outcome("blocked", destination, {**error.summary, "error": str(error)})


def show(lines: Iterable[str], what: str, destination: str) -> None:
    """As an indented block, in which Markdown leaves users' text alone."""
    block = "\n".join(f"    {line}" for line in "\n".join(lines).splitlines())
    create_markdown_artifact(block, key=f"{_slug(destination)}-{what}", description=f"The {what} of a shardwright run")


def _outcome(outcome: str, destination: str, summary: Mapping[str, Any]) -> None:
    if rejected := summary.get("rejected"):
        table = [{"reason": reason, "rows": rows} for reason, rows in rejected.items()]
        create_table_artifact(table, key=f"{_slug(destination)}-rejected", description="Rejected rows by reason")
    resource = {
        "prefect.resource.id": f"shardwright.dataset.{_slug(destination)}",
        "prefect.resource.name": destination,
    }
    emit_event(f"shardwright.dataset.{outcome}", resource, payload=dict(summary))


def _slug(destination: str) -> str:
    """An artifact's key allows only a-z, 0-9 and -."""
    return re.sub(r"[^a-z0-9]+", "-", destination.lower())[-120:].strip("-") or "dataset"

"""How a run's outcome shows in Prefect: in its log, its artifacts and an event."""

import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from prefect import get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact
from prefect.events import emit_event

from shardwright import urls
from shardwright.errors import BlockedError, ShardwrightError
from shardwright.report.text import build_lines, stage_rows


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Our own errors say all in their message, which the run's last line holds. A traceback would bury it."""
    return not (record.exc_info and isinstance(record.exc_info[1], ShardwrightError))


for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_is_worth_logging)


def report_build(summary: Mapping[str, Any]) -> None:
    destination = summary["destination"]
    show(build_lines(summary), "summary", destination)
    if summary.get("dry_run"):
        return
    if stages := stage_rows(summary):
        create_table_artifact(stages, key=f"{slug(destination)}-stages", description="The stages, over all workers")
    report = urls.join(summary["folder"], "report.html")
    link = quote(report, safe=":/") if urls.is_url(report) else Path(report).as_uri()
    title, to_copy = f"The report of version {summary['version']}", f"`{link}`"  # a browser follows few such links
    create_link_artifact(link, title, key=f"{slug(destination)}-report", description=to_copy)
    _outcome("published" if summary["published"] else "unchanged", destination, summary)


def report_failure(error: Exception, destination: str) -> None:
    message = str(error) if isinstance(error, ShardwrightError) else f"{type(error).__name__}: {error}"
    if isinstance(error, BlockedError):
        _outcome("blocked", destination, {**error.summary, "error": message})
    else:
        _outcome("failed", destination, {"error": message})
    _block([f"Nothing was published to {destination}.", message], "summary", destination)


def show(lines: Iterable[str], what: str, destination: str) -> None:
    get_run_logger().info("\n".join(lines := list(lines)))
    _block(lines, what, destination)


def slug(destination: str) -> str:
    """An artifact's key allows only a-z, 0-9 and -."""
    return re.sub(r"[^a-z0-9]+", "-", destination.lower())[-120:].strip("-") or "dataset"


def _block(lines: Iterable[str], what: str, destination: str) -> None:
    """Indented, so that Markdown leaves users' text alone."""
    block = "\n".join(f"    {line}" for line in "\n".join(lines).splitlines())
    create_markdown_artifact(block, key=f"{slug(destination)}-{what}", description=f"The {what} of a shardwright run")


def _outcome(outcome: str, destination: str, summary: Mapping[str, Any]) -> None:
    if rejected := summary.get("rejected"):
        table = [{"reason": reason, "rows": rows} for reason, rows in rejected.items()]
        create_table_artifact(table, key=f"{slug(destination)}-rejected", description="Rejected rows by reason")
    resource = {
        "prefect.resource.id": f"shardwright.dataset.{slug(destination)}",
        "prefect.resource.name": destination,
    }
    emit_event(f"shardwright.dataset.{outcome}", resource, payload=dict(summary))

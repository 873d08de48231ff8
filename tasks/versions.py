"""Exporting and expiring stored versions."""

from typing import Any

from shardwright.choices import ExportFormat
from shardwright.dataset.store import Store
from shardwright.tasks.step import step
from shardwright.trainers.export import export
from shardwright.versions.expire import expire


@step
def export_version(
    store: Store,
    out: str,
    form: ExportFormat,
    version: int | None,
    max_samples: int,
    where: str | None,
    by_aspect: bool,
) -> dict[str, Any]:
    """Write a version in a trainer's own form."""
    return export(store, out, form, version, max_samples, where, by_aspect)


@step
def expire_old(store: Store, keep: int, grace: str) -> dict[str, Any]:
    """Retire old versions, and delete what no remaining one needs."""
    return expire(store, keep, grace)

"""A version in the form that a trainer's own data code reads."""

import json
from importlib import import_module
from typing import Any

from shardwright import urls
from shardwright.choices import ExportFormat
from shardwright.dataset.store import Store
from shardwright.errors import UsageError
from shardwright.trainers.exporting import Export

# The module and its function, which writes the files and yields warnings.
FORMATS: dict[ExportFormat, tuple[str, str]] = {
    "voxcpm": ("voxcpm", "export"),
    "funasr": ("funasr", "export"),
    "fairseq": ("hubert", "export_fairseq"),
    "hubert-bin": ("hubert", "export_bin"),
    "cosmos": ("cosmos", "export"),
}
_RECORD = "export.json"


def export(
    store: Store, out: str, form: ExportFormat, version: int | None = None, max_samples: int = 580_000
) -> dict[str, Any]:
    if form not in FORMATS:
        raise UsageError(f'There is no format "{form}". Choose from {", ".join(FORMATS)}.')
    job = Export(store.version(version), urls.absolute(out), max_samples)
    record = json.dumps({"format": form, "version": job.info.version, "folder": job.version.folder}).encode()
    # Files left from another export would pass for part of this one.
    present = {file.name for file in store.storage.ls(job.out)}
    if present and not (_RECORD in present and store.storage.read(urls.join(job.out, _RECORD)) == record):
        raise UsageError(f"{job.out} holds other files. Export to a new or empty folder.")
    job.record = _RECORD, record
    module, function = FORMATS[form]
    warnings = list(getattr(import_module(f"shardwright.trainers.{module}"), function)(job))
    return {
        "format": form,
        "version": job.info.version,
        "out": job.out,
        "samples": job.info.kept,
        "files": job.files,
        "warnings": warnings,
    }

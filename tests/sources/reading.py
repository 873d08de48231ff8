"""A source's rows, without the build around them."""

from typing import NamedTuple

from shardwright.recipe import load_recipe
from shardwright.sources.discovery import add_findings, completed, discover
from shardwright.sources.layout import rows_in
from shardwright.sources.source_path import Findings
from shardwright.storage import Storage


class Read(NamedTuple):
    rows: list
    findings: Findings

    def good(self, *fields):
        """The fields of the rows that were not rejected: tuples, or values if there is one field."""
        found = [tuple(getattr(row, field) for field in fields) for row in self.rows if row.reason is None]
        return found if len(fields) > 1 else [value for (value,) in found]

    @property
    def bad(self):
        return [(row.reason, row.detail) for row in self.rows if row.reason]

    @property
    def warnings(self):
        return "\n".join(self.findings.warnings)


def read_source(storage, recipe, source, findings):
    """Each part is listed with findings of its own, as in a worker."""
    for layout, where in discover(storage, recipe, source, findings):
        yield from completed(rows_in(layout.read(where), where), where)
        add_findings(findings, layout, where)


def stream(path, recipe=None, findings=None, **source):
    loaded = load_recipe({"sources": [{"path": str(path), **source}], "destination": "/nowhere", **(recipe or {})})
    return read_source(Storage(), loaded, loaded.sources[0], findings or Findings())


def read(path, recipe=None, **source):
    findings = Findings()
    return Read(list(stream(path, recipe, findings, **source)), findings)

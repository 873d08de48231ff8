"""Measurements on disk, a JSON file each, so that a stopped run goes on where it was."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

Record = dict[str, Any]


@dataclass(frozen=True)
class Series:
    """One tool's runs in one workload. Figures are of the largest corpus, unless `rows` says otherwise."""

    records: Sequence[Record]

    @property
    def sizes(self) -> list[int]:
        return sorted({record["rows"] for record in self.records})

    def values(self, name: str, rows: int | None = None) -> list[float]:
        rows = rows or self.sizes[-1]
        return [record[name] for record in self.records if record["rows"] == rows and name in record]

    def median(self, name: str, rows: int | None = None) -> float:
        return median(self.values(name, rows))

    def per_row(self, name: str) -> float:
        """The slope between the two corpora."""
        small, large = self.sizes[0], self.sizes[-1]
        return (self.median(name, large) - self.median(name, small)) / (large - small) if large > small else 0

    @property
    def rate(self) -> float | None:
        """Samples a second, as the slope between the two corpora. None if the larger took no longer."""
        seconds = self.per_row("seconds")
        return 1 / seconds if seconds > 0 else None


@dataclass(frozen=True)
class Results:
    folder: Path

    def has(self, workload: str, tool: str, rows: int, run: int) -> bool:
        return self._path(workload, tool, rows, run).exists()

    def save(self, workload: str, tool: str, rows: int, run: int, figures: Record) -> None:
        path = self._path(workload, tool, rows, run)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({"tool": tool, "rows": rows, "run": run, **figures}, indent=1))
        partial.replace(path)

    def forget(self, workload: str, tool: str) -> None:
        for path in (self.folder / workload).glob(f"{tool}.*.json"):
            path.unlink()

    def of(self, workload: str) -> dict[str, Series]:
        """By tool, with shardwright first."""
        records = defaultdict(list)
        for path in (self.folder / workload).glob("*.json"):
            record = json.loads(path.read_text())
            records[record["tool"]].append(record)
        return {tool: Series(records[tool]) for tool in sorted(records, key=lambda tool: (tool != "shardwright", tool))}

    def _path(self, workload: str, tool: str, rows: int, run: int) -> Path:
        return self.folder / workload / f"{tool}.{rows}.{run}.json"

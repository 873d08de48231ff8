"""What every peer is asked to do, from its command line: MANIFEST OUTPUT CORES."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

RATE = 16000
SIDE = 256
QUALITY = 90
MAX_SECONDS = 30
Row = dict[str, Any]


class Job(NamedTuple):
    rows: list[Row]
    output: str
    cores: int

    def shares(self, processes: int, most: int = 1000) -> list[list[Row]]:
        """Equal shares of up to `most` rows, as many for each process, so that none is left to work alone."""
        count = min(processes * -(-len(self.rows) // (processes * most)), len(self.rows))
        return [self.rows[len(self.rows) * at // count : len(self.rows) * (at + 1) // count] for at in range(count)]


def read_job(open_url: Callable[[str], Any] = open) -> Job:
    """The rows come with whole paths."""
    manifest, output, cores = sys.argv[1:4]
    with open_url(manifest) as lines:
        rows = [json.loads(line) for line in lines]
    folder = manifest.rpartition("/")[0]
    if "://" not in output:
        Path(output).mkdir(parents=True, exist_ok=True)
    return Job([{**row, "path": f"{folder}/{row['path']}"} for row in rows], output, int(cores))


def shrunk(size: tuple[int, int]) -> tuple[int, int]:
    return round(size[0] * SIDE / min(size)), round(size[1] * SIDE / min(size))

"""Which row a worker has in hand, kept in a file, so that the run can tell after the worker has died."""

import os
from pathlib import Path


class Marker:
    def __init__(self, output: Path) -> None:
        self._file = output.with_suffix(".row").open("wb")

    def mark(self, position: int) -> None:
        os.pwrite(self._file.fileno(), b"%12d" % position, 0)

    def close(self) -> None:
        self._file.close()


def row_in_hand(output: Path) -> int | None:
    """Its position in the chunk. None if the worker never began."""
    file = output.with_suffix(".row")
    return int(file.read_bytes() or 0) if file.exists() else None

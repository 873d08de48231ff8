"""What a listing says of a file."""

from typing import NamedTuple


class File(NamedTuple):
    """A directory entry. The stamp changes whenever the content does."""

    name: str
    size: int
    stamp: str
    modified: float
    is_folder: bool = False


Files = list[File]

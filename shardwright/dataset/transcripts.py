"""What a model heard in clips, as entries of the shelf: small ones from workers, which a run then packs."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from shardwright.dataset.shelf import Shelf, name_for

SCHEMA = pa.schema([(name, pa.string()) for name in ("fingerprint", "text", "reason", "detail")])
"""Of the clips that were heard. The fingerprint is the transcriber's, with a row's source, files and stamp."""
_ENDING = ".texts"


def write_transcripts(shelf: Shelf, rows: Sequence[Sequence[Any]], known: set[str] | None = None) -> str:
    """Unless the entry is among those `known`. Returns its fingerprint."""
    name = name_for(rows)
    if name + _ENDING not in (known or ()):
        shelf.write(name + _ENDING, json.dumps(rows).encode())
    return name


def transcript_entries(shelf: Shelf) -> set[str]:
    return {name for name in shelf.names() if name.endswith(_ENDING)}

"""Common Voice: TSV files beside clips/."""

from collections.abc import Iterator

from shardwright.sources.layouts import table
from shardwright.sources.row import Row
from shardwright.sources.source_path import Layout, Place
from shardwright.sources.tables import find_header


def _recognises(place: Place) -> bool:
    header = find_header(place) if table.is_delimited(place) else None
    return header is not None and {"client_id", "path", "sentence"} <= set(header.names)


def _rows(place: Place) -> Iterator[Row]:
    if place.name.startswith("validated.") and place.beside("test.tsv"):
        place.warn(f"{place.title} holds the clips of dev.tsv and test.tsv too. To keep those apart, give its folder.")
    return table.rows(place)


LAYOUT = Layout("commonvoice", _recognises, _rows)

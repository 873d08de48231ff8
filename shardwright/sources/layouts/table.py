"""CSV and TSV manifests with a header."""

from collections.abc import Iterator

from shardwright import urls
from shardwright.sources.columns import rows_of
from shardwright.sources.row import Row, kind_of
from shardwright.sources.source_path import Layout, Place
from shardwright.sources.tables import find_header, read_table


def is_delimited(place: Place) -> bool:
    return urls.suffix(place.name.lower().removesuffix(".gz")) in (".csv", ".tsv", ".txt", ".tab", ".psv")


def _recognises(place: Place) -> bool:
    header = find_header(place) if is_delimited(place) else None
    if header is None or ".txt" not in place.name.lower():
        return header is not None
    # A read-me may well have a line that says "Text, audio, images".
    return len(header.names) > 1 and any(
        kind_of(cell.strip(' "'))
        for line in place.head
        for cell in line.split(header.delimiter)
        if header.delimiter in line
    )


def rows(place: Place) -> Iterator[Row]:
    return rows_of(read_table(place), place)


LAYOUT = Layout("table", _recognises, rows)

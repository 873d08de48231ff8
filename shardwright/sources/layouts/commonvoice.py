"""Common Voice: TSV files beside clips/."""

from collections.abc import Iterator

from shardwright.sources.layouts import table
from shardwright.sources.row import Row
from shardwright.sources.source_path import Layout, SourcePath
from shardwright.sources.tables import find_header


def _recognises(where: SourcePath) -> bool:
    header = find_header(where) if table.is_delimited(where) else None
    return header is not None and {"client_id", "path", "sentence"} <= set(header.names)


def _rows(where: SourcePath) -> Iterator[Row]:
    if where.name.startswith("validated.") and where.beside("test.tsv"):
        where.warn(f"{where.title} holds the clips of dev.tsv and test.tsv too. To keep those apart, give its folder.")
    return table.rows(where)


LAYOUT = Layout("commonvoice", _recognises, _rows)

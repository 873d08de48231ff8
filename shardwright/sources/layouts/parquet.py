"""Parquet and Arrow tables, with embedded media or with paths."""

import json
from collections.abc import Iterator
from typing import Any

from shardwright import urls
from shardwright.dataset.tar import checksum
from shardwright.sources import containers
from shardwright.sources.columns import Embedded, Record, rows_of
from shardwright.sources.place import Layout, Place
from shardwright.sources.row import Row, kind_of


def _records(place: Place, defaults: dict[str, str]) -> Iterator[Record]:
    import pyarrow as pa

    form = "arrow" if place.name.lower().endswith(".arrow") else "parquet"
    number = in_group = last_group = 0
    try:
        with place.storage.open(place.url) as file:
            for group, batch in containers.batches(file, form):
                features = _features(batch.schema.metadata or {})
                names = {name: kind["names"] for name, kind in features.items() if kind.get("_type") == "ClassLabel"}
                defaults |= {
                    kind["_type"].lower(): name.lower()
                    for name, kind in reversed(features.items())
                    if kind.get("_type") in ("Audio", "Image")
                }
                if "label" in names:
                    place.findings.classes = names["label"]
                in_group, last_group = in_group if group == last_group else 0, group
                for cells in batch.to_pylist():
                    for name, value in cells.items():
                        if (content := containers.cell_bytes(value)) is not None:
                            digest = checksum(content)
                            # Without a name the content is the id, which holds when rows move.
                            path = (isinstance(value, dict) and value.get("path")) or digest
                            part = containers.cell(form, group, name, in_group)
                            cells[name] = Embedded(path, part, len(content), digest, kind_of(path))
                    number, in_group = number + 1, in_group + 1
                    yield f"{place.title}, row {number}", cells
    except (pa.ArrowException, OSError) as error:
        raise place.error(
            f"not a whole {form} file ({str(error).splitlines()[0]}). Replace it with a whole copy"
        ) from None


def _features(metadata: dict[bytes, bytes]) -> dict[str, dict[str, Any]]:
    """The types that Hugging Face records in the file."""
    described = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {name: kind for name, kind in described.items() if isinstance(kind, dict)}


def _rows(place: Place) -> Iterator[Row]:
    defaults: dict[str, str] = {}
    for row in rows_of(_records(place, defaults), place, defaults):
        if row.part and row.id is None and place.split:  # each split of a Hub dataset may have its own 0.jpg
            row.path = urls.join(place.split, row.path)
        yield row


LAYOUT = Layout("parquet", lambda place: place.name.lower().endswith((".parquet", ".arrow")), _rows)

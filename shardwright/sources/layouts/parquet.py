"""Parquet and Arrow tables, with embedded media or with paths."""

import json
from collections.abc import Iterator
from typing import Any

from shardwright.dataset.tar import checksum
from shardwright.recipe.models import column_name
from shardwright.sources import containers
from shardwright.sources.columns import Embedded, Record, roles_of, rows_of
from shardwright.sources.row import Row, kind_of
from shardwright.sources.source_path import Layout, SourcePath


def _records(where: SourcePath, defaults: dict[str, str]) -> Iterator[Record]:
    """Fills `defaults` before the first record."""
    import pyarrow as pa

    form = "arrow" if where.name.lower().endswith(".arrow") else "parquet"
    number = in_group = last_group = 0
    try:
        with where.storage.open(where.url) as file:
            for group, batch in containers.batches(file, form):
                if not number:
                    defaults |= _declared_roles(batch.schema.metadata or {}, where)
                in_group, last_group = in_group if group == last_group else 0, group
                holders = [field.name for field in batch.schema if "binary" in str(field.type)]
                for cells in batch.to_pylist():
                    for name in holders:
                        cells[name] = _embedded(cells[name], containers.cell(form, group, name, in_group))
                    number, in_group = number + 1, in_group + 1
                    yield f"{where.title}, row {number}", cells
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise where.error(f"not a whole {form} file ({cause}). Replace it with a whole copy") from None


def _embedded(value: Any, part: str) -> Any:
    if (content := containers.cell_bytes(value)) is None:
        return value
    digest = checksum(content)
    # Without a name the content is the id, which holds when rows move.
    path = str((isinstance(value, dict) and value.get("path")) or digest)
    return Embedded(path, part, len(content), digest, kind_of(path))


def _declared_roles(metadata: dict[bytes, bytes], where: SourcePath) -> dict[str, str]:
    """The columns that Hugging Face's types in the file mark as media and as a label."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        features = {column_name(name): kind for name, kind in features.items() if isinstance(kind, dict)}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}
    usual, roles = roles_of(features, where), {}
    for role, marker in (("audio", "Audio"), ("image", "Image"), ("label", "ClassLabel")):
        marked = [name for name, kind in features.items() if kind.get("_type") == marker and name not in usual.values()]
        # Beside a text, a column of classes is a speaker's gender or language, unless its name says otherwise.
        marked = [name for name in marked if role != "label" or "text" not in usual or "label" in name]
        if role in usual or marked:
            roles[role] = usual.get(role) or marked[0]
    if names := features.get(roles.get("label"), {}).get("names"):
        listed = [f"{number} {name}" for number, name in enumerate(names)]  # keyed, since a name may be a number
        if where.findings.classes not in (None, listed):
            raise where.error("its class names differ from those of the files before it. Save them with one list")
        where.findings.classes = listed
    return {role: name for role, name in roles.items() if role == "label" or not usual.keys() & {"audio", "image"}}


def _rows(where: SourcePath) -> Iterator[Row]:
    defaults: dict[str, str] = {}
    for row in rows_of(_records(where, defaults), where, defaults):
        if row.part and row.id is None and where.split:  # each split of a Hub dataset may have its own 0.jpg
            row.path = f"{where.split}/{row.path}"
        yield row


LAYOUT = Layout("parquet", lambda where: where.name.lower().endswith((".parquet", ".arrow")), _rows)

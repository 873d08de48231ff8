"""FunASR: JSON Lines, or the lists train_wav.scp and train_text.txt, which are Kaldi's with a prefix."""

from collections.abc import Iterator

from shardwright.sources.columns import rows_of
from shardwright.sources.layouts import json_manifest, kaldi
from shardwright.sources.row import Row
from shardwright.sources.source_path import Layout, SourcePath


def _recognises(where: SourcePath) -> bool:
    return where.name.lower().removesuffix(".gz").endswith("_wav.scp") or {
        "key",
        "source",
        "target",
    } <= json_manifest.first_keys(where)


def _rows(where: SourcePath) -> Iterator[Row]:
    if ".scp" in where.name.lower():
        return kaldi.LAYOUT.rows(where)
    return rows_of(json_manifest.read_records(where), where, {"audio": "source", "text": "target"})


LAYOUT = Layout("funasr", _recognises, _rows)

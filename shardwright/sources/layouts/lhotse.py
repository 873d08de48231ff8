"""Lhotse: cuts, or supervisions beside their recordings."""

from collections.abc import Collection, Iterator

from shardwright.errors import BadRowError
from shardwright.sources.layout import Layout
from shardwright.sources.layouts import json_manifest
from shardwright.sources.lhotse_cuts import SAVE_IT, Item, rows_of_cuts
from shardwright.sources.row import Row
from shardwright.sources.source_path import SourcePath


def _as_cuts(where: SourcePath) -> Iterator[tuple[str, Item] | Row]:
    """Supervisions, and recordings without any, as the cuts that Lhotse would make of them."""
    beside = where.beside(where.name.replace("supervisions", "recordings")) if "supervisions" in where.name else None
    records = json_manifest.records(beside) if beside else ()
    recordings = {one[1].get("id"): one[1] for one in records if not isinstance(one, Row)}
    for record in json_manifest.records(where):
        if isinstance(record, Row) or "supervisions" in record[1] or "type" in record[1]:
            yield record
            continue
        origin, item = record
        if "recording_id" in item and beside is None:
            raise where.error('its recordings must stand beside it, with "recordings" for "supervisions" in the name')
        recording = recordings.get(item["recording_id"], {}) if "recording_id" in item else item
        cut = {"id": item.get("id"), "recording": recording, "duration": recording.get("duration")}
        yield origin, cut | {"supervisions": [item] * ("recording_id" in item)}


def _rows(where: SourcePath) -> Iterator[Row]:
    def locate(origin: str, cut: Item, source: Item) -> Row:
        if source["type"] not in ("file", "url"):
            raise BadRowError(
                "bad_row", f"its audio is of the type {source['type']}, which is never run or read. {SAVE_IT}"
            )
        if not bases:
            bases.append(where.find_base([source["source"]], ("", "..", "../..")))  # Lhotse runs above data/manifests
        return where.row(origin, source["source"], bases[0])

    bases: list[str] = []
    return rows_of_cuts(_as_cuts(where), locate, where)


def _recognises(where: SourcePath) -> bool:
    keys = json_manifest.first_keys(where)
    is_cut = {"supervisions", "type"} <= keys and "Cut" in json_manifest.opening(where)
    is_supervision = {"recording_id", "start", "duration"} <= keys and "supervisions" in where.name
    is_lhotses = is_cut or is_supervision or {"sources", "sampling_rate", "num_samples", "channels"} <= keys
    return is_lhotses and not {"audio", "image"} & {*where.source.columns}


def _gives_way(file: SourcePath, folder: SourcePath, manifests: Collection[str]) -> bool:
    """Cuts are made of supervisions, and those need the recordings."""
    if "recordings" in file.name and file.name.replace("recordings", "supervisions") in manifests:
        return True
    return "cuts" not in file.name and any("cuts" in name for name in manifests)


LAYOUT = Layout("lhotse", _recognises, _rows, gives_way=_gives_way)

"""Hugging Face datasets: a repository (hf://datasets/OWNER/NAME, or a local copy), or what save_to_disk wrote."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from shardwright import urls
from shardwright.errors import StorageError
from shardwright.sources.layouts import parquet, tars
from shardwright.sources.row import Row, split_in
from shardwright.sources.source_path import Layout, Place

_TABLES = (".parquet", ".arrow", ".tar", ".tar.gz")


def data_files(place: Place) -> list[Place]:
    """The dataset's files, each with its split; none if the folder is not such a dataset."""
    if on_hub := re.fullmatch(r"hf://datasets/([^/@]+/[^/@]+)(?:@([^/]+))?", place.url):
        return _ask_datasets(place, on_hub[1], on_hub[2])
    if "dataset_dict.json" in place.neighbours:
        splits = _listed(place.at("dataset_dict.json"), "splits")
        return [file for split in splits for file in _saved(place.at(split, split=split, is_folder=True))]
    if {"state.json", "dataset_info.json"} <= place.neighbours.keys():
        return _saved(place)
    data = place.at("data", is_folder=True).neighbours if "data" in place.neighbours else ()
    tables = [place.at("data", name, split=split_in(name)) for name in data if name.endswith(".parquet")]
    if urls.is_url(place.url):  # datasets opens no repository in a bucket
        return tables
    card = place.storage.read(urls.join(place.url, "README.md"), 0, 1 << 16) if "README.md" in place.neighbours else b""
    return _ask_datasets(place, place.url, None) if tables or (b"configs:" in card and b"data_files" in card) else []


def _saved(place: Place) -> list[Place]:
    return [place.at(name) for name in _listed(place.at("state.json"), "_data_files", "filename")]


def _listed(index: Place, key: str, field: str | None = None) -> list[str]:
    try:
        items = json.loads(index.storage.read(index.url))[key]
        return [urls.name(item[field] if field else item) for item in items]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise index.error("it is missing, or is not what save_to_disk writes. Save the dataset again") from None


def _ask_datasets(place: Place, name: str, revision: str | None) -> list[Place]:
    """The datasets library knows the rules that map files to splits."""
    import datasets

    datasets.disable_progress_bars()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or even a local folder is reported to a server
    try:
        builder = place.storage.wait_out(place.url, lambda: datasets.load_dataset_builder(name, revision=revision))
        files = builder.config.data_files or {}
    except StorageError:
        raise
    except Exception as error:  # it has an exception for each way in which a repository can be wrong
        cause = " ".join(str(error).split()).rstrip(".")
        access = " and, if it is private or gated, HF_TOKEN" if urls.is_url(place.url) else ""
        raise place.error(
            f"datasets cannot open it ({cause}). Check the name{access}, or give its files, as in "
            f"{place.url}/NAME/*.parquet"
        ) from None
    # Without the commit that datasets pins, so that a file's id outlasts it.
    found = [
        replace(
            place,
            url=re.sub(r"@[0-9a-f]{40}/", f"@{revision}/" if revision else "/", url, count=1),
            split=str(split),
            is_folder=False,
        )
        for split, split_files in files.items()
        for url in split_files
    ]
    if outside := [file.url for file in found if not place.may_read(file.url)]:
        raise place.error(f"its card points to {outside[0]}. To trust it, {place.setting('allow_paths')}=PREFIX")
    return found if all(file.url.endswith(_TABLES) for file in found) else []


def _rows(place: Place) -> Iterator[Row]:
    return (tars.LAYOUT if tars.LAYOUT.recognises(place) else parquet.LAYOUT).rows(place)


# Its folder is recognised by `data_files`, which finds the files too.
LAYOUT = Layout("huggingface", lambda place: False, _rows)

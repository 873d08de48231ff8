"""Hugging Face datasets: a repository (hf://datasets/OWNER/NAME, or a local copy), or what save_to_disk wrote."""

import json
import re
from dataclasses import replace

from shardwright import urls
from shardwright.sources.place import Place

_TABLES = (".parquet", ".arrow", ".tar", ".tar.gz")


def data_files(place: Place) -> list[Place]:
    """The dataset's files, each with its split; none if the folder is not such a dataset."""
    if "dataset_dict.json" in place.neighbours:
        splits = json.loads(place.storage.read(urls.join(place.url, "dataset_dict.json")))["splits"]
        return [file for split in splits for file in data_files(place.at(split, split=split, is_folder=True))]
    if {"state.json", "dataset_info.json"} <= place.neighbours.keys():
        state = json.loads(place.storage.read(urls.join(place.url, "state.json")))
        return [place.at(urls.name(file["filename"])) for file in state["_data_files"]]
    on_hub = re.fullmatch(r"hf://datasets/([^/@]+/[^/@]+)(?:@([^/]+))?", place.url)
    if on_hub or (not urls.is_url(place.url) and _is_repository(place)):
        return _ask_datasets(place, on_hub[1] if on_hub else place.url, on_hub[2] if on_hub else None)
    return []


def _is_repository(place: Place) -> bool:
    if "README.md" in place.neighbours and b"data_files" in place.storage.read(
        urls.join(place.url, "README.md"), 0, 1 << 16
    ):
        return True
    return "data" in place.neighbours and any(
        name.endswith(".parquet") for name in place.at("data", is_folder=True).neighbours
    )


def _ask_datasets(place: Place, name: str, revision: str | None) -> list[Place]:
    """The datasets library knows the rules that map files to splits."""
    import datasets

    datasets.disable_progress_bars()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or even a local folder is reported to a server
    try:
        files = datasets.load_dataset_builder(name, revision=revision).config.data_files or {}
    except Exception as error:  # it has an exception for each way in which a repository can be wrong
        raise place.error(
            f"datasets cannot open it ({error}). Give its files instead, as in {place.url}/NAME/*.parquet"
        ) from None
    found = [
        replace(
            place,
            url=re.sub(r"@[0-9a-f]{40}/", f"@{revision}/" if revision else "/", url, count=1),
            is_folder=False,
            split=str(split),
        )
        for split, split_files in files.items()
        for url in split_files
    ]
    return found if all(file.url.endswith(_TABLES) for file in found) else []

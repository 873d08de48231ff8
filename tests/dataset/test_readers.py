"""The outside readers open a version as it is, and give every sample."""

import io
import json
import shutil

import numpy as np
import pytest
import soundfile

from tests.corpora import edit_manifest, photos, speech, stored, version_of


@pytest.fixture(scope="module", params=["audio", "image"])
def dataset(request, build, tmp_path_factory):
    """The folder of a second version that shares shards with the first, after a move; and its samples by key."""
    folder = tmp_path_factory.mktemp(request.param)
    source = speech(folder / "raw", 14) if request.param == "audio" else photos(folder / "raw", 14)
    build(source, folder / "built", shards={"max_samples": 5})
    if request.param == "audio":
        edit_manifest(source, lambda rows: rows[1:])
    else:
        (source / "cat/0.jpg").unlink()
    build(source, folder / "built", shards={"max_samples": 5})
    moved = shutil.move(folder / "built", folder / "moved")
    return version_of(moved), {sample.key: sample for sample in stored(moved).values()}


def once(pairs):
    pairs = list(pairs)
    assert len(pairs) == len(dict(pairs)) == 13
    return dict(pairs)


def test_webdataset(dataset):
    import webdataset

    version, samples = dataset
    urls = [version.store.url("shards", shard.name) for shard in version.info.shards]
    read = once((item["__key__"], item) for item in webdataset.WebDataset(urls, shardshuffle=False))
    for key, sample in samples.items():
        assert {name: data for name, data in read[key].items() if "__" not in name} == sample.members


def test_wids(dataset):
    import wids

    version, samples = dataset
    shards = wids.ShardListDataset(version.url("train.wids.json"), localname=lambda url: url)
    read = once((shards[index]["__key__"], shards[index]) for index in range(len(shards)))
    for key, sample in samples.items():
        assert read[key][".json"] == sample.json
        if version.info.kind == "audio":
            assert (read[key][".txt"], read[key][".npy"].tolist()) == (sample.text, sample.tokens)
        else:
            assert (read[key][".jpg"].size, read[key][".cls"]) == (sample.image.size, int(sample.members["cls"]))


@pytest.mark.parametrize("latest", [False, True])
def test_hugging_face_datasets(dataset, tmp_path, latest):
    import datasets

    version, samples = dataset
    folder = version.store.url("versions/latest") if latest else version.url()
    read = once((row["__key__"], row) for row in datasets.load_dataset(folder, split="train", cache_dir=str(tmp_path)))
    for key, sample in samples.items():
        assert read[key]["json"] == sample.json
        if version.info.kind == "audio":
            assert (read[key]["txt"], read[key]["npy"]) == (sample.text, sample.tokens)
            assert np.array_equal(soundfile.read(io.BytesIO(read[key]["flac"]), dtype="float32")[0], sample.audio)
        else:
            assert (read[key]["jpg"].size, read[key]["cls"]) == (sample.image.size, int(sample.members["cls"]))


def test_megatron_energon(dataset):
    from megatron import energon
    from megatron.energon.dataset_config import get_dataset_from_config

    version, samples = dataset
    workers = energon.WorkerConfig.default_worker_config()
    factory = get_dataset_from_config(version.url(), split_part="train", training=False, worker_config=workers)
    read = list(energon.get_loader(factory.build()))
    if version.info.kind == "audio":
        texts = once((item["__key__"].rpartition("/")[2], item["txt"]) for item in read)
        assert texts == {key: sample.text for key, sample in samples.items()}
    else:
        labels = once((item.__key__.rpartition("/")[2], (item.label, item.image.shape[:0:-1])) for item in read)
        assert labels == {key: (int(sample.members["cls"]), sample.image.size) for key, sample in samples.items()}


def test_the_cosmos_manifest_names_the_shards(dataset):
    version, _ = dataset
    with open(version.url("train.wdinfo.json")) as file:
        wdinfo = json.load(file)
    assert (wdinfo["total_key_count"], wdinfo["chunk_size"], wdinfo["data_keys"]) == (13, 5, ["shards"])
    assert wdinfo["data_list"] == [shard.name for shard in version.info.shards]

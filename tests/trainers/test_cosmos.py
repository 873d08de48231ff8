import io
import json
import pickle
import shutil

import numpy as np
import pytest
import soundfile
import webdataset
from torch.utils.data import DataLoader

from shardwright import open_dataset
from shardwright.errors import DamagedError, UsageError
from shardwright.trainers.cosmos import Stream
from tests import corpora

WDINFO = "versions/latest/train.wdinfo.json"


def keys(samples):
    return [sample["__key__"] for sample in samples]


def foreign(folder, root=None, **changes):
    """Cosmos's native form, by webdataset's own writer: two keys, each with two tars of three samples."""
    members = {"images": lambda n: {"jpg": corpora.photo(seed=n)}, "metas": lambda n: {"pickle": {"n": n}}}
    for key, member in members.items():
        (folder / key).mkdir(parents=True)
        for tar in range(2):
            with webdataset.TarWriter(str(folder / key / f"{tar}.tar")) as writer:
                for n in range(3 * tar, 3 * tar + 3):
                    writer.write({"__key__": f"s{n}", **member(n)})
    info = {"root": root or str(folder), "data_keys": list(members), "data_list": ["0.tar", "1.tar"]}
    corpora.write(folder, {"wdinfo.json": json.dumps(info | {"total_key_count": 6, "chunk_size": 3} | changes)})
    return folder / "wdinfo.json"


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("world", "workers"), [(1, 0), (2, 0), (7, 0), (2, 2), (2, 3)])
def test_each_sample_once_however_many_read(animals, world, workers):
    seen = []
    for rank in range(world):
        stream = Stream(animals / WDINFO, keep=["cls"], shuffle_buffer=4, rank=rank, world_size=world)
        seen += keys(DataLoader(stream, batch_size=None, num_workers=workers))
        assert len(stream) == 19
    assert sorted(seen) == sorted(open_dataset(animals).column("key"))


def test_a_moved_dataset_is_decoded_filtered_and_augmented(animals, tmp_path):
    moved = shutil.copytree(animals, tmp_path / "moved")
    augmentors = [
        lambda sample: sample if sample["cls"] else None,
        lambda sample: sample | {"twice": 2 * sample["cls"]},
    ]
    expected = {sample["key"]: sample for sample in open_dataset(animals) if sample["label"]}
    for sample in Stream(moved / WDINFO, decoders=["rgb8"], keep=["jpg", "cls"], augmentors=augmentors):
        own = expected.pop(sample["__key__"])
        assert set(sample) == {"__key__", "__url__", "jpg", "cls", "twice"}
        assert (sample["twice"], sample["__url__"].startswith(f"{moved}/shards/")) == (2 * own["label"], True)
        assert np.array_equal(sample["jpg"], own["image"])
    assert not expected


def test_the_shuffle_repeats_on_request(animals):
    seeded, unseeded = (Stream(animals / WDINFO, shuffle_buffer=19, seed=seed) for seed in (1, None))
    first = keys(seeded)
    assert first == keys(seeded) != keys(Stream(animals / WDINFO))
    seeded.set_epoch(1)
    assert keys(seeded) != first
    assert keys(unseeded) != keys(unseeded)


def test_decode_errors_have_a_handler_of_their_own(animals):
    def refuse_cats(name, data):
        if name.endswith(".cls") and data == b"0":
            raise ValueError("a cat")

    errors = []
    assert len(keys(Stream(animals / WDINFO, decoders=[refuse_cats], on_decode_error=errors.append))) == 12
    assert len(errors) == 7
    with pytest.raises(ValueError, match="a cat"):
        keys(Stream(animals / WDINFO, decoders=[refuse_cats]))
    with pytest.raises(ZeroDivisionError):
        keys(Stream(animals / WDINFO, on_decode_error=errors.append, augmentors=[lambda sample: 1 / 0]))


@pytest.mark.parametrize("role", ["decoders", "augmentors"])
def test_stop_iteration_in_a_users_function_does_not_end_the_stream(animals, role):
    with pytest.raises(UsageError, match=r"StopIteration on the sample \w+ of .*\.tar"):
        keys(Stream(animals / WDINFO, **{role: [lambda *_: next(iter(()))]}))


def test_another_tools_dataset_beside_ours(animals, tmp_path):
    stream = Stream([foreign(tmp_path), animals / WDINFO], decoders=["pil"])
    samples = list(stream)
    assert len(stream) == len(set(keys(samples))) == 25
    assert (samples[4]["__key__"], samples[4]["images"].size) == ("s4", (48, 32))
    assert pickle.loads(samples[4]["metas"]) == {"n": 4}  # still bytes, since no decoder was given for it
    assert set(next(iter(Stream(tmp_path / "wdinfo.json", keys=["metas"])))) == {"__key__", "__url__", "metas"}


@pytest.mark.parametrize("download", [False, True])
def test_object_storage(animals, bucket, tmp_path, download):
    foreign(tmp_path / "set", root="set")  # a path within the bucket
    stream = Stream([f"{bucket(tmp_path)}/set/wdinfo.json", f"{bucket(animals)}/{WDINFO}"], download=download)
    samples = list(stream)
    assert len(set(keys(samples))) == len(samples) == 25
    assert all(sample["__url__"].startswith("s3://") for sample in samples)


def test_no_shards_and_no_wdinfo_are_clear_errors(tmp_path):
    for wdinfo, message in ((foreign(tmp_path, data_list=[]), "lists no shards"), (tmp_path / "absent", "data_list")):
        with pytest.raises(UsageError, match=message):
            Stream(wdinfo)


@pytest.mark.parametrize("damage", ["is cut", "is missing", "different samples"])
def test_damage_is_not_silent(tmp_path, damage):
    wdinfo, tar = foreign(tmp_path), tmp_path / "images/1.tar"
    content = tar.read_bytes()[:3072] if damage == "is cut" else tar.with_name("0.tar").read_bytes()
    tar.unlink() if damage == "is missing" else tar.write_bytes(content)
    with pytest.raises(DamagedError, match=damage):
        keys(Stream(wdinfo))


def test_the_export_has_one_member_for_each_key_in_equal_chunks(animals, export):
    out, (warning,) = export(animals, "cosmos")
    assert "holds 3 samples and the others 4" in warning
    info, stored = json.loads((out / "train.wdinfo.json").read_text()), list(corpora.stored(animals).values())
    assert (info["root"], info["total_key_count"], info["chunk_size"]) == (str(out), 19, 4)
    for key, extension in zip(info["data_keys"], ("jpg", "cls", "json"), strict=True):
        tars = [list(webdataset.WebDataset(str(out / key / name), shardshuffle=False)) for name in info["data_list"]]
        assert list(map(len, tars)) == [4, 4, 4, 4, 3]
        for sample, own in zip((sample for tar in tars for sample in tar), stored, strict=True):
            assert sample["__key__"] == own.key
            assert {name: sample[name] for name in sample if name[0] != "_"} == {extension: own.members[extension]}


def test_an_export_of_speech_streams_back(voices, export):
    out, _ = export(voices, "cosmos")
    for sample, own in zip(Stream(out / "train.wdinfo.json"), open_dataset(voices), strict=True):
        assert (sample["text"], sample["json"]["id"]) == (own["text"], own["id"])
        assert np.array_equal(sample["tokens"], own["tokens"])
        assert np.array_equal(soundfile.read(io.BytesIO(sample["audio"]))[0], own["audio"])
        assert bool(sample["ref_audio"]) == bool(len(own["ref_audio"]))

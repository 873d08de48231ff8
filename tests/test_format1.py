"""tests/format1 was written by the first release. Every later one must open, validate and refresh it.

Never rebuild it. The audio's source is a tar, whose members are known by content, whatever a checkout's file times.
masked/ holds photos with masks, whose files are known by size and time, and that release's Loader states on them.
voices/ holds one clip with one text four times: with two reference clips, a copy of the second, and none.
"""

import json
import os
import shutil
import tarfile

import pytest

import shardwright
from tests.conftest import ROOT
from tests.corpora import clip, ledger_of, reasons, shard_bytes, stored, write

TEXTS = {f"{n}.wav": f"clip number {n}" for n in range(5)}
STATES = json.loads((ROOT / "tests/format1/masked/states.json").read_text())
BUILT_WITH_MTIME = 1_700_000_000


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "tests/format1", tmp_path / "format1")


def with_its_file_times(folder):
    for path in (folder / "raw").rglob("*"):
        os.utime(path, (BUILT_WITH_MTIME, BUILT_WITH_MTIME))
    return folder


@pytest.fixture
def masked(folder):
    return with_its_file_times(folder / "masked")


def loader_of(saved, rank=0):
    data = shardwright.open_dataset(ROOT / "tests/format1/masked/dataset")
    parts = [data.select(range(*ends)) for ends in saved["ranges"]]
    return shardwright.Loader(parts, **saved["options"], rank=rank, world_size=len(saved["ranks"]))


def test_it_opens_and_validates(cli, folder):
    out = folder / "dataset"
    assert [(entry["version"], entry["kept"], entry["pinned"]) for entry in cli("history", out, "--json").json] == [
        (1, 3, True),
        (2, 5, False),
    ]
    for version in (1, 2):
        assert cli("validate", out, "--version", version, "--full").code == 0
    assert [row["reason"] for row in cli("rejects", out, "--json").json] == ["unreadable"]
    assert cli("info", out, "--max-tokens", 99).code == 0
    loader = shardwright.Loader(shardwright.open_dataset(str(out)), batch_size=2)
    assert sorted(text for batch in loader for text in batch["texts"]) == list(TEXTS.values())


@pytest.mark.usefixtures("warm_processes")
def test_it_refreshes_with_only_what_changed(cli, folder):
    before = stored(folder / "dataset")
    upgrade = shardwright.build(folder / "recipe.yaml", workers=2)
    assert (upgrade["version"], upgrade["fetched"], upgrade["shards_written"]) == (3, 0, 0)
    assert {row["id"]: row["text"] for row in ledger_of(folder / "dataset", status="kept")} == {
        f"raw.tar/{name}": text for name, text in TEXTS.items()
    }
    assert not shardwright.build(folder / "recipe.yaml", workers=2)["published"]
    write(folder, {"5.wav": clip(), "5.txt": "one more"})
    with tarfile.open(folder / "raw.tar", "a") as archive:
        for name in ("5.txt", "5.wav"):
            archive.add(folder / name, name)
    summary = shardwright.build(folder / "recipe.yaml", workers=2)
    assert (summary["version"], summary["kept"], summary["fetched"]) == (4, 6, 1)
    assert before.items() <= stored(folder / "dataset").items()
    assert cli("rollback", folder / "dataset", 1).code == 0
    assert cli("expire", folder / "dataset", "--keep", 1, "--grace", 0, "--json").json["live"] == [1, 5]


def test_photos_with_masks_open_whole(cli, masked):
    out = masked / "dataset"
    assert cli("validate", out, "--full").code == 0
    assert reasons(out) == {"p7": "unreadable", "p11": "excluded"}
    train, validation = (shardwright.open_dataset(out, split) for split in ("train", "validation"))
    assert (len(train), len(validation), train.classes) == (15, 3, ["cat", "dog", "owl"])
    for sample in [*train, *validation]:
        n = int(sample["id"].removeprefix("p"))
        assert (sample["label"], sample["text"]) == (n % 3, f"photo {n}" + " again" * (n % 4))
        assert sample["extra"] == {"camera": f"c{n % 2}", "score": n / 4}
        assert sample["mask"].shape == sample["image"].shape[:2]
        assert set(sample["mask"].flat) == {0, 1 + n % 3}


@pytest.mark.usefixtures("warm_processes")
def test_an_upgrade_fetches_no_photo_and_rewrites_no_shard(masked):
    out = masked / "dataset"
    shards, samples = shard_bytes(out), stored(out)
    summary = shardwright.build(masked / "recipe.yaml", workers=2)
    assert (summary["fetched"], summary["shards_written"]) == (0, 0)
    assert shard_bytes(out) == shards
    rows = {row["id"]: (row["text"], row["camera"], row["score"]) for row in ledger_of(out)}
    assert (rows["p5"], rows["p7"][1:], rows["p11"]) == (("photo 5 again", "c1", 1.25), ("c1", 1.75), (None,) * 3)
    assert shardwright.build(masked / "recipe.yaml", overrides=["dedup=true"], dry_run=True)["would"]["fetch"] == 0

    row = {"id": "new", "image": "images/0.jpg", "mask": "masks/0.png", "label": "ant", "caption": "one more"}
    with (masked / "raw/manifest.jsonl").open("a") as manifest:
        manifest.write(json.dumps(row | {"split": "train", "camera": "c0", "score": 1, "licence": "open"}) + "\n")
    summary = shardwright.build(masked / "recipe.yaml", workers=2)
    assert (summary["kept"], summary["fetched"]) == (19, 1)
    assert samples.items() <= stored(out).items()
    assert shardwright.open_dataset(out).classes == ["cat", "dog", "owl", "ant"]


@pytest.mark.usefixtures("warm_processes")
def test_dedup_tells_reference_clips_apart_though_that_release_did_not_hash_them(folder):
    voices = with_its_file_times(folder / "voices")
    summary = shardwright.build(voices / "recipe.yaml", overrides=["dedup=true"], workers=2)
    assert (summary["kept"], summary["fetched"]) == (3, 0)
    (copy,) = ledger_of(voices / "dataset", status="rejected")
    assert {copy["id"], copy["duplicate_of"]} == {"bob", "bob-again"}


@pytest.mark.filterwarnings("ignore:The state is of a run")
@pytest.mark.parametrize("name", STATES)
def test_a_saved_state_resumes_at_the_same_batches(name):
    saved = STATES[name]
    for rank, expected in enumerate(saved["ranks"]):
        loader = loader_of(saved, rank)
        loader.load_state_dict(saved["state"])
        assert [" ".join(batch["keys"]) for batch in loader] == expected["rest"]
        loader.set_epoch(loader.epoch + 1)
        assert [" ".join(batch["keys"]) for batch in loader] == expected["next_epoch"]


def test_a_run_that_never_drew_from_a_dataset_is_told_so_and_saves_the_same_state():
    saved = STATES["mix with a share of 0"]
    loader = loader_of(saved)
    with pytest.warns(UserWarning, match=r"drew \[101, 0\] samples.*set_epoch\(2\)"):
        loader.load_state_dict(saved["state"])
    assert loader.state_dict() == saved["state"]

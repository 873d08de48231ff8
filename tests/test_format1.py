"""tests/format1 was written by the first release. Every later one must open, validate and refresh it.

Never rebuild it. Its source is a tar, whose members are known by content, so that a checkout's file times don't matter.
"""

import shutil
import tarfile

import pytest

import shardwright
from tests.conftest import ROOT
from tests.corpora import clip, stored, write

TEXTS = {f"{n}.wav": f"clip number {n}" for n in range(5)}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "tests/format1", tmp_path / "format1")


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
    assert not shardwright.build(folder / "recipe.yaml", workers=2)["published"]
    write(folder, {"5.wav": clip(), "5.txt": "one more"})
    with tarfile.open(folder / "raw.tar", "a") as archive:
        for name in ("5.txt", "5.wav"):
            archive.add(folder / name, name)
    summary = shardwright.build(folder / "recipe.yaml", workers=2)
    assert (summary["version"], summary["kept"], summary["fetched"]) == (3, 6, 1)
    assert before.items() <= stored(folder / "dataset").items()
    assert cli("rollback", folder / "dataset", 1).code == 0
    assert cli("expire", folder / "dataset", "--keep", 1, "--grace", 0, "--json").json["live"] == [1, 4]

"""What `shardwright export` does in every format."""

import json

import pytest

from shardwright.storage import Storage
from tests import corpora


def test_any_live_version_and_never_over_another_export(build, cli, export, tmp_path):
    build(corpora.speech(tmp_path / "raw", 2), tmp_path / "built")
    build(corpora.speech(tmp_path / "raw", 3, first=2), tmp_path / "built")
    for _ in range(2):  # as after an interruption
        out, _ = export(tmp_path / "built", "funasr", "--version", 1)
        assert len((out / "train.jsonl").read_text().splitlines()) == 2
    for folder, options, message in (
        (out, [], "new or empty"),
        (tmp_path / "raw", [], "new or empty"),
        (tmp_path / "new", ["--version", 9], "live versions are 1, 2"),
    ):
        done = cli("export", tmp_path / "built", folder, "--format", "funasr", *options)
        assert (done.code, message in " ".join(done.err.split())) == (2, True)
    assert len((export(tmp_path / "built", "voxcpm")[0] / "train.jsonl").read_text().splitlines()) == 5


@pytest.mark.parametrize("form", ["voxcpm", "funasr", "fairseq", "hubert-bin"])
def test_a_speech_format_refuses_images(animals, cli, tmp_path, form):
    done = cli("export", animals, tmp_path / "out", "--format", form)
    assert (done.code, "has no audio" in " ".join(done.err.split())) == (2, True)
    assert not (tmp_path / "out").exists()


def test_from_bucket_to_bucket(voices, bucket, cli):
    out = f"{bucket()}/out"
    done = cli("export", bucket(voices), out, "--format", "funasr", "--json")
    assert (done.json["samples"], done.json["files"]) == (12, ["train.jsonl", "validation.jsonl"])
    rows = [json.loads(line) for name in done.json["files"] for line in Storage().read(f"{out}/{name}").splitlines()]
    exported = {row["target"]: Storage().read(row["source"]) for row in rows}
    assert exported == {sample.text: sample.members["flac"] for sample in corpora.stored(voices).values()}

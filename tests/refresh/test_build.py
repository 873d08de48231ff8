"""A first build: every row is accounted for, and the shards depend on nothing but the source and the recipe."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from shardwright.errors import UsageError
from tests.corpora import (
    clip,
    jsonl,
    photo,
    photos,
    reasons,
    rejected,
    sentence,
    shard_bytes,
    speech,
    stored,
    version_of,
    wave,
    write,
)


def test_bad_rows_cost_only_themselves(build, tmp_path):
    manifest = speech(tmp_path / "raw", 6)
    bad = {"empty.wav": b"", "junk.wav": b"no audio at all", "cut.flac": clip(1, form="FLAC")[:5000]}
    write(manifest.parent, bad)
    with manifest.open("a") as file:
        file.write(jsonl({"audio": name, "text": "x"} for name in [*bad, "gone.wav"]) + '{"audio": "wav/0.\n')
    summary = build(manifest, tmp_path / "out")
    assert (summary["rows"], summary["kept"], summary["version"], summary["published"]) == (11, 6, 1, True)
    assert reasons(tmp_path / "out") == {
        "empty.wav": "empty",
        "junk.wav": "unreadable",
        "cut.flac": "truncated",
        "gone.wav": "missing",
        "manifest.jsonl, line 11": "bad_row",
    }
    assert all(row["detail"] for row in rejected(tmp_path / "out").values())
    for n in range(6):
        sample = stored(tmp_path / "out")[f"wav/{n}.wav"]
        assert (sample.text, sample.tokens) == (sentence(n), list(sentence(n).encode()))
        assert np.array_equal(sample.audio, wave(0.05 + 0.03 * n, n))


def test_shards_are_identical_whatever_the_workers_or_the_place(build, bucket, tmp_path):
    manifest = speech(tmp_path / "raw", 40)
    shutil.copytree(tmp_path / "raw", tmp_path / "elsewhere", copy_function=shutil.copy)
    remote = bucket(tmp_path / "raw")
    build(manifest, tmp_path / "one", workers=1, shards={"size": "60KB"})
    build(tmp_path / "elsewhere/manifest.jsonl", tmp_path / "two", workers=2, shards={"size": "60KB"})
    build(f"{remote}/manifest.jsonl", f"{remote}/out", shards={"size": "60KB"})
    shards = shard_bytes(tmp_path / "one")
    assert len(shards) > 3
    assert max(map(len, shards.values())) <= 60_000
    assert shards == shard_bytes(tmp_path / "two") == shard_bytes(f"{remote}/out")


def test_a_low_estimate_yields_more_shards_not_larger_ones(build, tmp_path):
    write(tmp_path / "raw", {f"{n}.wav": clip(0.5, n, rate=4000) for n in range(20)})
    build(tmp_path / "raw", tmp_path / "out", shards={"size": "50KB"}, audio={"codec": "wav"})
    assert max(map(len, shard_bytes(tmp_path / "out").values())) <= 50_000
    assert len(stored(tmp_path / "out")) == 20


def test_media_that_fits_is_stored_byte_for_byte(build, tmp_path):
    files = {"fits.jpg": photo(64, 32), "large.jpg": photo(128, 64), "other.png": photo(64, 32, form="PNG")}
    summary = build(write(tmp_path / "raw", files), tmp_path / "out", image={"size": 32})
    samples = stored(tmp_path / "out")
    assert samples["fits.jpg"].members["jpg"] == files["fits.jpg"]
    assert {sample.image.size for sample in samples.values()} == {(64, 32)}
    assert summary["notes"] == {"lossless_to_jpeg": 1}


def test_several_sources_with_their_own_settings(build, tmp_path):
    write(tmp_path / "raw", {f"{n}.wav": clip(0.2, n) for n in range(5)})
    days = {
        "day-1.jsonl": jsonl([{"audio": "0.wav", "text": "a", "ref_audio": "4.wav", "is_prompt": True}]),
        "day-2.jsonl": jsonl([{"audio": "1.wav", "text": "b", "dataset_id": 7}]),
        "calls.csv": "wav,words,accent,email\n2.wav,c,scottish,c@example.org\n",
    }
    write(tmp_path / "raw", days)
    calls = {"columns": {"audio": "wav", "text": "words"}, "keep": ["accent"], "split": "dev-clean", "dataset_id": 3}
    sources = [str(tmp_path / "raw/day-*.jsonl"), {"path": tmp_path / "raw/calls.csv", "name": "calls", **calls}]
    summary = build(sources, tmp_path / "out")
    first, second, call = (stored(tmp_path / "out")[f"{n}.wav"] for n in range(3))
    assert [sample.json["dataset_id"] for sample in (first, second, call)] == [0, 7, 3]
    assert [sample.json["is_prompt"] for sample in (first, second, call)] == [True, False, False]
    assert (first.json["length"], second.json["length"]) == (1 + 5 + 2 + 5 + 2, 1 + 5 + 2)
    assert first.members["ref_flac"].startswith(b"fLaC")
    assert second.members["ref_flac"] == b""
    assert (call.split, json.loads(call.json["extra"])) == ("dev_clean", {"accent": "scottish"})
    assert summary["sources"]["calls"]["columns_left_out"] == ["email"]
    assert not any(b"example.org" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*") if path.is_file())


def test_hashed_splits_keep_a_speaker_on_one_side(build, tmp_path):
    rows = [{"audio": f"{n}.wav", "text": "x", "speaker": f"s{n % 20}"} for n in range(60)]
    write(tmp_path / "raw", {f"{n}.wav": clip(0.05, n) for n in range(60)} | {"m.jsonl": jsonl(rows)})
    build(tmp_path / "raw/m.jsonl", tmp_path / "out", splits={"validation": 0.3, "by": "speaker"})
    sides = {(sample.json["speaker"], sample.split) for sample in stored(tmp_path / "out").values()}
    assert len(sides) == 20
    assert 2 <= sum(split == "validation" for _, split in sides) <= 11


def test_class_ids_are_sorted_at_first_and_then_never_change(build, tmp_path):
    build(photos(tmp_path / "raw", 4, ("dog", "cat")), tmp_path / "out")
    write(tmp_path / "raw", {"ant/9.jpg": photo(seed=9)})
    build(tmp_path / "raw", tmp_path / "out")
    assert version_of(tmp_path / "out").info.classes == ["cat", "dog", "ant"]
    ids = {name.partition("/")[0]: sample.members["cls"] for name, sample in stored(tmp_path / "out").items()}
    assert ids == {"cat": b"0", "dog": b"1", "ant": b"2"}


def test_repeated_rows_and_second_captions(build, tmp_path):
    rows = [{"image": "a.jpg", "caption": text} for text in ("one", "two", "one")]
    write(tmp_path / "raw", {"a.jpg": photo(), "m.jsonl": jsonl(rows)})
    summary = build(tmp_path / "raw/m.jsonl", tmp_path / "out")
    assert {name: sample.text for name, sample in stored(tmp_path / "out").items()} == {
        "a.jpg": "one",
        "a.jpg#2": "two",
    }
    assert summary["rejected"] == {"duplicate": 1}


def test_files_that_others_put_in_the_destination_stay(build, cli, tmp_path):
    theirs = [
        "notes.txt",
        "shards/mine.tar",
        "versions/latest/notes.md",
        "versions/old/info.json",
        "receipts/a.parquet",
    ]
    write(tmp_path / "out", dict.fromkeys(theirs, "mine"))
    build(photos(tmp_path / "raw", 3), tmp_path / "out")
    Image.new("RGB", (9, 9)).save(tmp_path / "raw/cat/0.jpg")
    build(tmp_path / "raw", tmp_path / "out")
    assert cli("expire", tmp_path / "out", "--keep", 1, "--grace", 0, "--json").json["expired"] == [1]
    assert [(tmp_path / "out" / name).read_text() for name in theirs] == ["mine"] * 5


@pytest.mark.parametrize(
    ("source", "destination", "keys", "words"),
    [
        ("nothing", "out", {}, "does not exist"),
        ("empty", "out", {}, "holds no"),
        ("raw", "raw/out", {}, "inside"),
        ("raw", "raw/cat/0.jpg", {}, "is a file"),
        ("raw", "out", {"filter": {"max_duration": 3}}, "does not apply to image"),
        ("raw", "out", {"length": {"model": "funasr"}}, "Choose patches"),
        ("raw", "out", {"filter": {"columns": {"speker": {"exclude": ["a"]}}}}, "no row has that column"),
        ("raw", "out", {"text": {"tokenizer": "./no-such-folder"}}, "no-such-folder"),
    ],
)
def test_a_wrong_call_is_explained_and_writes_nothing(build, tmp_path, source, destination, keys, words):
    photos(tmp_path / "raw", 3)
    (tmp_path / "empty").mkdir()
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UsageError, match=words):
        build(tmp_path / source, tmp_path / destination, **keys)
    assert sorted(tmp_path.rglob("*")) == before

"""A version that is valid, but probably not what anyone wants, is stopped."""

import pytest

from shardwright.errors import BlockedError
from tests.corpora import edit_manifest, speech, stored, version_of, write


def test_a_half_missing_source_is_stopped_until_allowed(build, cli, tmp_path):
    manifest = speech(tmp_path / "raw", 24)
    for n in range(12):
        (manifest.parent / f"wav/{n}.wav").unlink()
    blocked = cli("build", manifest, tmp_path / "out", "--no-prefect", "--json")
    assert (blocked.code, blocked.json["published"], blocked.json["rejected"]) == (1, False, {"missing": 12})
    assert "--allow broken" in blocked.json["error"]
    assert not (tmp_path / "out/commits").exists()
    with pytest.raises(BlockedError):
        build(manifest, tmp_path / "out", allow=["shrink", "hold"])
    summary = build(manifest, tmp_path / "out", allow=["broken"])
    assert (summary["kept"], summary["fetched"]) == (12, 0)


def test_a_shrunk_source_is_stopped_but_a_changed_limit_is_not(build, tmp_path):
    manifest = speech(tmp_path / "raw", 44)
    build(manifest, tmp_path / "out")
    assert build(manifest, tmp_path / "out", filter={"min_duration": 0.15})["kept"] == 28
    edit_manifest(manifest, lambda rows: rows[:22])
    with pytest.raises(BlockedError, match=r"would lose 14 of its 28 samples.*--allow shrink"):
        build(manifest, tmp_path / "out", filter={"min_duration": 0.15})
    assert version_of(tmp_path / "out").info.version == 2
    build(manifest, tmp_path / "out", filter={"min_duration": 0.15}, allow=["shrink"])
    assert len(stored(tmp_path / "out")) == 14


def test_a_split_that_vanishes_is_stopped_however_small(build, tmp_path):
    manifest = speech(tmp_path / "raw", 6)
    edit_manifest(manifest, lambda rows: [rows[0] | {"split": "test"}, *rows[1:]])
    build(manifest, tmp_path / "out")
    edit_manifest(manifest, lambda rows: rows[1:])
    with pytest.raises(BlockedError, match="The split test would lose all"):
        build(manifest, tmp_path / "out")


def test_a_version_that_keeps_nothing_is_never_published(build, tmp_path):
    write(tmp_path / "raw", {"a.wav": b"junk"})
    with pytest.raises(BlockedError, match=r"rejected.*unreadable"):
        build(tmp_path / "raw", tmp_path / "out", allow=["broken", "shrink", "hold"])

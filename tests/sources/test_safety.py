"""Limits, and a manifest as data."""

import gzip
import io
import tarfile
import tracemalloc

import pytest

from shardwright.errors import UsageError
from tests.corpora import clip, jsonl, photo, reasons, rejected, stored, write
from tests.sources.makers import tar
from tests.sources.reading import read


def test_a_command_in_wav_scp_is_refused_and_never_run(tmp_path, build):
    scp = f"a a.wav\nb touch {tmp_path}/ran |\n"
    summary = build(write(tmp_path / "raw", {"wav.scp": scp, "a.wav": clip()}), tmp_path / "out")
    assert (summary["kept"], reasons(tmp_path / "out")) == (1, {"b": "bad_row"})
    assert "is a command, and a manifest is never run" in rejected(tmp_path / "out")["b"]["detail"]
    assert not (tmp_path / "ran").exists()


def test_a_manifest_in_a_bucket_reaches_no_disk_or_other_host_unless_allowed(tmp_path, build, bucket, proxy):
    private = write(tmp_path / "private", {"p.wav": clip(seed=1)})
    outside = [
        f"{private}/p.wav",
        f"file://{private}/p.wav",
        f"simplecache::file://{private}/p.wav",
        f"../../../..{private}/p.wav",
        f"{private}/../other/p.wav",
        f"{proxy.url}/some/p.wav",
    ]
    rows = [{"id": number, "audio": path} for number, path in enumerate(outside)]
    rows += [{"id": "ref", "audio": "a.wav", "ref_audio": outside[0]}, {"id": "own", "audio": "a.wav"}]
    url = bucket(write(tmp_path / "raw", {"m.jsonl": jsonl(rows), "a.wav": clip()}))
    build(url, tmp_path / "out")
    assert list(stored(tmp_path / "out")) == ["own"]
    assert all("sources.0.allow_paths=PREFIX" in row["detail"] for row in rejected(tmp_path / "out").values())
    assert not proxy.gets("p.wav")
    build({"path": url, "allow_paths": [str(private)]}, tmp_path / "out")
    assert set(stored(tmp_path / "out")) == {"0", "1", "ref", "own"}


def test_other_layouts_in_a_bucket_reach_no_disk_either(tmp_path, bucket):
    files = {
        "kaldi/wav.scp": f"a {tmp_path}/a.wav\n",
        "fairseq/train.tsv": f"{tmp_path}\na.wav\t1\n",
        "ljspeech/metadata.csv": f"{tmp_path}/a|text\n",
        "masks/m.csv": f"image,mask\na.jpg,{tmp_path}/a.png\n",
    }
    url = bucket(write(tmp_path, files))
    for name in files:
        [(reason, detail)] = read(f"{url}/{name}").bad
        assert (reason, "may not point to" in detail) == ("bad_row", True), name


def test_a_password_in_a_manifest_is_not_recorded(tmp_path):
    [row] = read(write(tmp_path, {"m.csv": "audio\nhttp://me:hunter2@127.0.0.1/a.wav\n"}) / "m.csv").rows
    assert row.reason == "bad_row"
    assert "hunter2" not in f"{row.path} {row.url} {row.detail}"


def test_paths_inside_an_archive_never_reach_the_disk(tmp_path, build):
    write(tmp_path, {"private.jpg": photo(seed=9)})
    file = io.BytesIO(tar({"../up.jpg": photo(seed=1), f"{tmp_path}/absolute.jpg": photo(seed=2)}))
    with tarfile.open(fileobj=file, mode="a") as archive:
        link = tarfile.TarInfo("link.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, f"{tmp_path}/private.jpg"
        archive.addfile(link)
    summary = build(write(tmp_path / "raw", {"s.tar": file.getvalue()}), tmp_path / "out")
    assert {sample.members["jpg"] for sample in stored(tmp_path / "out").values()} == {photo(seed=1), photo(seed=2)}
    assert any("links or special files" in warning for warning in summary["warnings"])
    assert list(tmp_path.rglob("*.jpg")) == [tmp_path / "private.jpg"]


def test_past_a_limit_a_row_is_too_large(tmp_path, build):
    files = {"fine.wav": clip(), "bytes.wav": clip(0.5, rate=48000), "seconds.wav": clip(1.5, rate=8000)}
    rows = [{"audio": name, "text": "x"} for name in files] + [{"audio": "fine.wav", "text": "x" * 2000}]
    write(tmp_path / "raw", files | {"m.jsonl": jsonl(rows)})
    build(tmp_path / "raw", tmp_path / "out", limits={"file_size": "30KB", "seconds": 1, "line": 1024})
    found = rejected(tmp_path / "out")
    assert {row["reason"] for row in found.values()} == {"too_large"}
    for name, limit in {"bytes.wav": "file_size", "seconds.wav": "seconds", "m.jsonl, line 4": "line"}.items():
        assert f"limits.{limit}" in found[name]["detail"]


@pytest.mark.parametrize(
    ("name", "make", "limit"),
    [
        ("m.csv", lambda big: b"path,text\na.wav," + big + b"\nb.wav,x\n", "line"),
        ("m.jsonl", lambda big: b'{"audio": "' + big + b'"}\n{"audio": "b.wav"}\n', "line"),
        ("s.tar", lambda big: tar({"a.wav": "x", "a.txt": big, "b.wav": "x"}), "line"),
        ("s.tgz", lambda big: gzip.compress(tar({"a.wav": big * 3, "b.wav": "x"}), 6), "expansion"),
    ],
)
def test_a_huge_line_or_member_costs_one_row_and_little_memory(tmp_path, name, make, limit):
    write(tmp_path, {name: make(b"x" * 30_000_000)})
    tracemalloc.start()
    found = read(tmp_path / name, {"limits": {"line": "1MB"}})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    [(reason, detail)] = found.bad
    assert (reason, f"limits.{limit}" in detail) == ("too_large", True)
    assert [path[-5:] for path in found.good("path")] == ["b.wav"]
    assert peak < 6_000_000


def test_a_manifest_that_unpacks_without_end_is_an_error(tmp_path):
    write(tmp_path, {"m.csv.gz": gzip.compress(b"path\n") + gzip.compress(b"x" * 10_000_000) * 8})
    with pytest.raises(UsageError, match=r"unpacks to over 2 times its size.*limits\.expansion"):
        read(tmp_path / "m.csv.gz", {"limits": {"expansion": 2, "line": 1024}})

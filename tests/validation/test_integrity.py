"""`validate` notices the damage that no stock reader does."""

import shutil
import struct

import pytest
import torch

from shardwright.errors import BlockedError
from tests.corpora import speech


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    build(speech(folder / "raw", 90, seconds=0.05), folder / "out", shards={"max_samples": 15})
    return folder / "out"


def cut_at_a_sample(shard):
    boundary = struct.unpack_from("<Q", shard.with_suffix(".tar.idx").read_bytes(), 8 * 7)[0]
    shard.write_bytes(shard.read_bytes()[:boundary])


def flip_a_byte(shard):
    content = bytearray(shard.read_bytes())
    content[-1100] ^= 1  # padding, which no decoder looks at
    shard.write_bytes(content)


@pytest.mark.parametrize("damage", [lambda shard: shard.unlink(), cut_at_a_sample, flip_a_byte])
def test_a_damaged_shard_is_named(built, cli, tmp_path, damage):
    out = shutil.copytree(built, tmp_path / "out")
    shard = sorted(out.glob("shards/*.tar"))[3]
    damage(shard)
    result = cli("validate", out, "--json")
    assert (result.code, result.json["passed"], result.json["damaged"]) == (1, False, [shard.name])
    assert shard.name in result.err


@pytest.mark.parametrize("pattern", ["ledger/*.parquet", "info.json", "train.wids.json"])
def test_a_damaged_manifest_is_named(built, cli, tmp_path, pattern):
    out = shutil.copytree(built, tmp_path / "out")
    file = next(out.glob(f"versions/0*/{pattern}"))
    file.write_bytes(file.read_bytes()[:-20])
    result = cli("validate", out, "--json")
    assert (result.code, result.json["passed"], str(file) in result.err) == (1, False, True)


def test_the_result_says_how_much_was_read(built, cli):
    some, full = cli("validate", built, "--json").json, cli("validate", built, "--full", "--device=cpu", "--json").json
    assert 0 < some["samples"] < full["samples"] == 90
    assert (some["shards_read"], full["device"]) == (6, "cpu")
    assert some["device"] == ("cuda" if torch.cuda.is_available() else "cpu")


def test_a_smoke_test_that_times_out_publishes_nothing(build, built, tmp_path):
    with pytest.raises(BlockedError, match=r"raise validation\.timeout"):
        build(built.parent / "raw/manifest.jsonl", tmp_path / "out", validation={"timeout": 0.001})
    assert not (tmp_path / "out/commits").exists()

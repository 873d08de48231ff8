"""The smoke test keeps its batches small, and names the cause when memory or the GPU fails it."""

import re
from concurrent.futures import Future

import numpy as np
import pytest
import torch
from pebble import ProcessExpired
from PIL import Image

import shardwright
from shardwright.errors import BlockedError, ShardwrightError
from shardwright.processes import Pool
from shardwright.validation import sizes, smoke
from shardwright.validation.model import TinyModel
from tests.corpora import edit_manifest, photos, speech, version_of
from tests.torch_errors import GPU_FAULTS


def with_long_clip(folder):
    speech(folder, 6)
    return speech(folder, 1, first=6, seconds=30), "wav/6.wav"


def with_long_text(folder):
    manifest = speech(folder, 7)
    edit_manifest(manifest, lambda rows: [*rows[:6], rows[6] | {"text": "word " * 2000}])
    return manifest, "wav/6.wav"


def with_large_photo(folder):
    photos(folder, 6, ("cat",))
    Image.new("RGB", (1500, 1500)).save(folder / "cat/wall.png")
    return folder, "cat/wall.png"


CORPORA = [with_long_clip, with_long_text, with_large_photo]


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    for module in (sizes, smoke):
        monkeypatch.setattr(module, "BATCH_BYTES", 1 << 20)


@pytest.fixture(scope="module")
def version(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    build(photos(folder / "raw", 2), folder / "out")
    return version_of(folder / "out")


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_large_sample_is_tested_alone_and_the_model_gets_an_excerpt(build, tmp_path, monkeypatch, corpus):
    source, name = corpus(tmp_path / "raw")
    build(source, tmp_path / "out")
    data = shardwright.open_dataset(tmp_path / "out")
    [key] = data.column("key")[data.column("id") == name]
    batches, forward = [], TinyModel.forward
    monkeypatch.setattr(TinyModel, "forward", lambda *given: batches.append(given[1]) or forward(*given))
    result = smoke.smoke_test(version_of(tmp_path / "out"), (), "cpu", True, 60)
    assert (result["problems"], result["samples"]) == ([], 7)
    [batch] = [batch for batch in batches if key in batch["keys"]]
    assert batch["keys"] == [key]
    assert max(max(value.shape) for value in batch.values() if torch.is_tensor(value)) == 1024


def test_padding_counts_towards_a_batch():
    wide, tall = ({"image": np.zeros(shape, np.uint8)} for shape in ((1, 2000, 3), (2000, 1, 3)))
    assert [len(part) for part in sizes.within_budget([wide, wide, wide, tall])] == [2, 1, 1]


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_lack_of_memory_names_the_sample_and_a_setting_that_publishes(warm_processes, tmp_path, monkeypatch, corpus):
    source, name = corpus(tmp_path / "raw")
    recipe, submit = {"sources": [source], "destination": tmp_path / "out"}, Pool.submit
    killed = Future()
    killed.set_exception(ProcessExpired("Abnormal termination", code=-9))
    with monkeypatch.context() as patch:
        patch.setattr(Pool, "submit", lambda *a, **k: killed if "smoke_test" in a else submit(*a, **k))
        with pytest.raises(BlockedError, match=f"Killed.*sample is {name}") as caught:
            shardwright.build(recipe, workers=2)
    summary = shardwright.build(recipe, overrides=[re.search(r"--set (\S+)", str(caught.value))[1]], workers=2)
    assert (summary["published"], summary["kept"], summary["rejected"]) == (True, 6, {"too_long": 1})


@pytest.mark.parametrize("exhaust", [lambda: bytes(1 << 60), lambda: np.empty(1 << 58), lambda: torch.empty(1 << 58)])
def test_each_librarys_lack_of_memory_is_known(version, monkeypatch, exhaust):
    monkeypatch.setattr(TinyModel, "forward", lambda *_: exhaust())
    assert smoke.smoke_test(version, (), "cpu", False, 60)[sizes.OUT_OF_MEMORY]


@pytest.mark.parametrize(("error", "cause", "remedy"), GPU_FAULTS)
def test_a_gpus_fault_is_told_by_its_cause(version, monkeypatch, error, cause, remedy):
    def fail(*_):
        raise error

    monkeypatch.setattr(TinyModel, "to", fail)
    [problem] = smoke.smoke_test(version, (), "cpu", False, 60)["problems"]
    assert re.search(f"{cause}.*{remedy}", problem)
    assert "TORCH_USE_CUDA_DSA" not in problem
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", fail)
    with pytest.raises(ShardwrightError, match=cause):
        smoke.describe_device("cuda")

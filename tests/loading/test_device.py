from collections import UserDict

import pytest
import torch

from shardwright import Loader
from shardwright.errors import UsageError
from shardwright.loading.device import choose_device, to_device


def test_every_tensor_arrives_on_the_device(speech, photos):
    for data in (speech, photos):
        for moved, batch in zip(Loader(data, 16, device="meta"), Loader(data, 16), strict=True):
            assert moved.keys() == batch.keys()
            for name, value in batch.items():
                if torch.is_tensor(value):
                    assert (moved[name].is_meta, moved[name].shape) == (True, value.shape)
                else:
                    assert moved[name] == value


def test_nested_batches_keep_their_form():
    pair, text = to_device(({"a": [torch.zeros(2)]}, "text"), torch.device("meta"))
    assert (pair["a"][0].is_meta, text) == (True, "text")
    given = UserDict(pixels=torch.zeros(2))
    moved = to_device(given, torch.device("meta"))
    assert (type(moved), moved["pixels"].is_meta, given["pixels"].is_meta) == (UserDict, True, False)


def test_cuda_without_a_gpu_is_an_error_and_auto_falls_back(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(UsageError, match="auto or cpu"):
        choose_device("cuda")


@pytest.mark.cuda
@pytest.mark.parametrize("workers", [0, 2])
def test_batches_on_cuda_are_the_same_and_prefetch_does_not_count_as_consumed(speech, workers):
    loader = Loader(speech, 8, device="cuda", num_workers=workers)
    for step, (moved, batch) in enumerate(zip(loader, Loader(speech, 8), strict=True), 1):
        assert moved["audio"].is_cuda
        assert torch.equal(moved["audio"].cpu(), batch["audio"])
        assert loader.state_dict()["steps"] == step

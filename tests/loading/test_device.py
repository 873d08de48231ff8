from collections import UserDict, UserList, namedtuple
from contextlib import nullcontext
from dataclasses import dataclass, field
from types import MappingProxyType, SimpleNamespace
from unittest.mock import Mock

import attrs
import pydantic
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

from shardwright import Loader
from shardwright.errors import UsageError
from shardwright.loading.device import choose_device, copied_ahead, to_device

META = torch.device("meta")
Named = namedtuple("Named", "x")


@dataclass(frozen=True)
class Frozen:
    x: object
    twice: object = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "twice", [self.x, self.x])


@attrs.frozen
class Slotted:
    x: object


class Model(pydantic.BaseModel, frozen=True):
    x: object


class Plain:
    def __init__(self, x):
        self.x, self.me = x, self


class Moving:
    def __init__(self, x):
        self.x, self.stays = x, torch.zeros(1)

    def to(self, device):
        return Moving(self.x.to(device))


class MovingInPlace(Moving):
    def to(self, device):
        self.x = self.x.to(device)


class Listed(list):
    pass


HOLDERS = {
    **{kind.__name__: (kind, lambda batch: batch.x) for kind in (Named, Frozen, Slotted, Plain, Moving, MovingInPlace)},
    "derived field": (Frozen, lambda batch: batch.twice[1]),
    "pydantic": (lambda x: Model(x=x), lambda batch: batch.x),
    "namespace": (lambda x: SimpleNamespace(x=x), lambda batch: batch.x),
    "list subclass": (lambda x: Listed([x]), lambda batch: batch[0]),
    "UserList": (lambda x: UserList([x]), lambda batch: batch[0]),
    "UserDict": (lambda x: UserDict(x=x), lambda batch: batch["x"]),
    "read-only mapping": (lambda x: MappingProxyType({"x": x}), lambda batch: batch["x"]),
    "nested": (lambda x: {"a": [Frozen(Slotted(x))]}, lambda batch: batch["a"][0].x.x),
    "packed": (lambda x: pack_sequence([x], enforce_sorted=False), lambda batch: batch.data),
    "packed inside": (lambda x: Frozen(pack_sequence([x])), lambda batch: batch.x.data),
}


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


@pytest.mark.parametrize("name", HOLDERS)
def test_whatever_holds_a_tensor_reaches_the_device_and_its_stream_is_recorded(name, monkeypatch):
    """With stand-ins for CUDA's streams, and meta for the GPU."""
    hold, take = HOLDERS[name]
    recorded, training = [], Mock()
    monkeypatch.setattr(torch.cuda, "Stream", Mock())
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: training)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: recorded.append((tensor, stream)))
    given = hold(torch.zeros(3))
    (moved,) = copied_ahead([given], META)
    assert type(moved) is type(given)
    assert take(moved).is_meta
    assert take(given).is_cpu or name == "MovingInPlace"
    assert any(tensor is take(moved) for tensor, _ in recorded)
    assert all(tensor.is_meta and stream is training for tensor, stream in recorded)


def packed_audio(samples):
    return Frozen(pack_sequence([torch.from_numpy(sample["audio"]) for sample in samples], enforce_sorted=False))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_packed_sequence_in_a_dataclass_arrives_with_its_sizes_on_the_cpu(speech, workers):
    (batch,) = Loader(speech, 60, collate=packed_audio, device="meta", num_workers=workers)
    assert [part.device.type for part in batch.x] == ["meta", "cpu", "meta", "meta"]
    assert batch.x.batch_sizes.sum() == speech.column("num_samples").sum()


def test_what_a_batch_only_refers_to_is_left_alone(speech):
    others = [torch.nn.Linear(1, 1), speech, Moving, torch, Plain([1]), META, torch.float32, range(3)]
    moved = to_device(Frozen([torch.zeros(1), *others]), META)
    assert moved.x[0].is_meta
    assert all(after is before for after, before in zip(moved.x[1:], others, strict=True))
    assert others[0].weight.is_cpu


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

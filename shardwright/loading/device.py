"""Getting batches to the device."""

import copy
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_map_only

from shardwright.errors import UsageError

T = TypeVar("T")


def choose_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f'There is no device "{name}". Use auto, cpu, cuda or another of torch\'s names.') from None
    if device.type == "cuda" and not torch.cuda.is_available():
        cause = "torch finds no GPU" if torch.version.cuda else f"torch {torch.__version__} is built without CUDA"
        raise UsageError(
            f"The device cannot be cuda here: {cause}. Use --device auto or cpu, or run on a machine with a GPU."
        )
    return device


def to_device(batch: T, device: torch.device) -> T:
    """Every tensor in a nest of dicts, lists and tuples. For CUDA it is pinned, so that the copy does not block."""
    if device.type == "cuda":
        return _each_tensor(
            batch, lambda tensor: (tensor.pin_memory() if tensor.is_cpu else tensor).to(device, non_blocking=True)
        )
    return _each_tensor(batch, lambda tensor: tensor.to(device))


def prefetch(batches: Iterable[T], device: torch.device) -> Iterator[T]:
    """On CUDA, each batch is copied on a stream of its own while the one before is in use."""
    if device.type != "cuda":
        yield from (to_device(batch, device) for batch in batches)
        return
    stream = torch.cuda.Stream(device)

    def start(batch: T) -> tuple[T, Any]:
        with torch.cuda.stream(stream):
            return to_device(batch, device), stream.record_event()

    copies = map(start, batches)
    ahead = next(copies, None)
    while ahead is not None:
        (batch, copied), ahead = ahead, next(copies, None)
        torch.cuda.current_stream(device).wait_event(copied)
        # Or the allocator could hand the memory out again while the training stream still reads it.
        _each_tensor(batch, lambda tensor: tensor.record_stream(torch.cuda.current_stream(device)))
        yield batch


def _each_tensor(batch: T, change: Callable[[torch.Tensor], Any]) -> T:
    def each(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return change(value)
        clone = copy.copy(value)  # a mapping that torch does not know, such as a Hugging Face processor's result
        clone.update({key: _each_tensor(item, change) for key, item in value.items()})
        return clone

    changed: T = tree_map_only(
        lambda leaf: isinstance(leaf, torch.Tensor | UserDict | dict), each, batch, is_leaf=_is_texts
    )
    return changed


def _is_texts(value: Any) -> bool:
    """Walking through a batch's keys and texts would cost more than moving its tensors."""
    return type(value) is list and set(map(type, value)) == {str}

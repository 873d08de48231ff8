"""Getting batches to the device."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch

from shardwright.errors import UsageError
from shardwright.loading.tensors import map_tensors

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
    """Every tensor in a nest of containers and objects. For CUDA it is pinned, so that the copy does not block."""

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if device.type != "cuda":
            return tensor.to(device)
        return (tensor.pin_memory() if tensor.is_cpu else tensor).to(device, non_blocking=True)

    def move(holder: Any) -> Any:
        moved = holder.to(device)
        return holder if moved is None else moved  # some move in place

    return map_tensors(batch, copy, move)


def prefetch(batches: Iterable[T], device: torch.device) -> Iterator[T]:
    """On CUDA, each batch is copied on a stream of its own while the one before is in use."""
    if device.type != "cuda":
        return (to_device(batch, device) for batch in batches)
    return copied_ahead(batches, device)


def copied_ahead(batches: Iterable[T], device: torch.device) -> Iterator[T]:
    stream = torch.cuda.Stream(device)

    def start(batch: T) -> tuple[T, Any]:
        with torch.cuda.stream(stream):
            return to_device(batch, device), stream.record_event()

    def record(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.device.type == device.type:  # an object's own `to` may leave some behind
            tensor.record_stream(torch.cuda.current_stream(device))
        return tensor

    copies = (start(batch) for batch in batches)  # map would take a StopIteration for the end
    ahead = next(copies, None)
    while ahead is not None:
        (batch, copied), ahead = ahead, next(copies, None)
        torch.cuda.current_stream(device).wait_event(copied)
        # Or the allocator could hand the memory out again while the training stream still reads it.
        map_tensors(batch, record)
        yield batch

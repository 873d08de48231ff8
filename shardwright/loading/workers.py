"""What a worker does with a step: read what is local, decode, transform and collate."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from shardwright.errors import UsageError
from shardwright.loading.callbacks import call, name_of
from shardwright.loading.collate import collate as pad_and_stack
from shardwright.loading.dataset import Dataset
from shardwright.loading.decode import Sample
from shardwright.loading.fetch import Step

T = TypeVar("T")
Transform = Callable[[Sample], Any]
Collate = Callable[[list[Any]], Any]
_SMALL = 1 << 16


class Batches(torch.utils.data.Dataset[tuple[int, int, Any]]):
    """Indexed by a step; gives its epoch, its number and its batch."""

    def __init__(self, datasets: list[Dataset], transform: Transform | None, collate: Collate | None) -> None:
        self._datasets, self._transform, self._collate = datasets, transform, collate or pad_and_stack
        self._planar = transform is None and collate is None  # only where no user code sees the samples

    def __getitem__(self, step: Step) -> tuple[int, int, Any]:
        samples, names = [], []
        for (part, index), raw in zip(step.addresses, step.samples, strict=True):
            data = self._datasets[part]
            sample = data.decode(raw or data.read([index])[0], self._planar)
            names.append(name_of(sample))
            samples.append(call("transform", self._transform, sample, names[-1:]) if self._transform else sample)
            if samples[-1] is None:
                raise UsageError(
                    f"transform returned None for the sample {names[-1]}. Return the sample; to leave some out, use "
                    "data.select."
                )
        return step.epoch, step.number, call("collate", self._collate, samples, names)


@contextmanager
def started(loader: Iterable[T]) -> Iterator[Iterator[T]]:
    """A DataLoader's batches. After an error torch leaves its workers to the garbage collector, which then stalls."""
    batches = iter(loader)
    try:
        yield batches
    finally:
        # A private name: an iterator has no public way to end its workers. Without workers it lacks this one too.
        if stop := getattr(batches, "_shutdown_workers", None):
            stop()


def for_sending(item: Any) -> tuple[int, int, Any]:
    """A tensor leaves a worker through a shared-memory file and a socket, which for a few numbers is mostly waste."""
    epoch, number, batch = item
    if type(batch) is dict and torch.utils.data.get_worker_info() is not None:
        batch = {name: _Inline(value) if _is_small(value) else value for name, value in batch.items()}
    return epoch, number, batch


def _is_small(value: Any) -> bool:
    plain = type(value) is torch.Tensor and value.is_cpu and value.layout == torch.strided
    return plain and value.dtype in (torch.int32, torch.int64) and value.nbytes <= _SMALL


class _Inline:
    """Is pickled as an array, and arrives as a tensor."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._array = tensor.numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self._array,)

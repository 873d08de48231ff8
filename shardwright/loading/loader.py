"""The training loader: each sample once an epoch, the same steps on every rank, and resumable at any of them."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np
import torch

from shardwright.errors import UsageError
from shardwright.loading.collate import collate as pad_and_stack
from shardwright.loading.dataset import Dataset
from shardwright.loading.decode import Sample
from shardwright.loading.device import choose_device, prefetch
from shardwright.loading.fetch import Step, fetched
from shardwright.loading.order import Indices, Part, epoch_order, shares
from shardwright.loading.plan import Batching, Plan, plan_epoch
from shardwright.loading.ranks import rank_and_world


class Loader:
    """Batches of `batch_size` samples, or of similar lengths with longest x count within `max_tokens`, or both.

    `data` is a dataset or a list of them. With `weights`, an epoch draws `epoch_size` samples in those proportions.
    `transform` takes and gives a sample, and `collate` a list of them; both run in the workers. An `endless` loader goes
    on to the next epoch by itself. It is not a torch DataLoader, so frameworks such as Accelerate don't split it again.
    """

    def __init__(
        self,
        data: Dataset | Sequence[Dataset],
        batch_size: int | None = None,
        max_tokens: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        num_workers: int = 0,
        transform: Callable[[Sample], Any] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        device: str | torch.device | None = None,
        *,
        weights: Sequence[float] | None = None,
        epoch_size: int | None = None,
        endless: bool = False,
    ) -> None:
        self._datasets = [data] if isinstance(data, Dataset) else list(data)
        if not self._datasets or not all(isinstance(one, Dataset) and len(one) for one in self._datasets):
            raise UsageError("data must be what open_dataset returns, or a list of those, and none may be empty.")
        if batch_size is None and max_tokens is None:
            raise UsageError("Say how large a batch is, with batch_size, max_tokens or both.")
        for name, value, least in (
            ("batch_size", batch_size, 1),
            ("max_tokens", max_tokens, 1),
            ("epoch_size", epoch_size, 1),
            ("seed", seed, 0),
            ("num_workers", num_workers, 0),
        ):
            if value is not None and not (isinstance(value, int | np.integer) and value >= least):
                raise UsageError(f"{name} cannot be {value!r}. Give a whole number from {least}.")
        self.rank, self.world_size = rank_and_world(rank, world_size)
        self._batching = Batching(
            batch_size and int(batch_size), max_tokens and int(max_tokens), bool(shuffle), bool(drop_last)
        )
        self._seed, self._workers, self._endless = int(seed), num_workers, endless
        self._device = None if device is None else choose_device(device)
        self._make = _MakeBatch(self._datasets, transform, collate or pad_and_stack)
        self._parts = _parts(self._datasets, weights, epoch_size)
        self._starts = np.cumsum([0, *map(len, self._datasets)])
        self._check_budget()
        self.epoch, self._steps, self._resuming = 0, 0, False
        self._before: list[list[int]] = []
        """The world size and the steps of each stretch of this epoch that ran at another world size."""
        self._planned: tuple[object, Indices, Plan] | None = None
        self._finished: int | None = None
        if not len(self):
            raise UsageError(
                f"With drop_last there is no full batch for each of {self.world_size} ranks. Lower batch_size, or keep the last."
            )
        if self.dropped:
            warnings.warn(
                f"drop_last leaves out {self.dropped:,} samples of an epoch; see loader.dropped.", stacklevel=2
            )

    def __len__(self) -> int:
        """The steps of the whole current epoch, on every rank, those before a resume included."""
        return self._steps_before + self._plan(self.epoch, self._before)[1].steps

    @property
    def dropped(self) -> int:
        """The samples that `drop_last` leaves out of the current epoch."""
        return self._plan(self.epoch, self._before)[1].dropped

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Setting the epoch that was just loaded keeps the place in it."""
        if epoch != self.epoch or not self._resuming:
            self.epoch, self._steps, self._before, self._resuming, self._finished = int(epoch), 0, [], False, None

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON, the same on every rank. A batch counts as consumed once it has been handed out."""
        return {
            "versions": [data.version for data in self._datasets],
            "datasets": [data.identity for data in self._datasets],
            "settings": {
                **self._batching._asdict(),
                "seed": self._seed,
                "per_epoch": [part.per_epoch for part in self._parts],
            },
            "epoch": self.epoch,
            "world_size": self.world_size,
            "steps": self._steps,
            "before": [list(stretch) for stretch in self._before],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        own = self.state_dict()
        if state["datasets"] != own["datasets"]:
            versions = ", ".join(map(str, state["versions"]))
            raise UsageError(
                f"The state is of other samples. Resume with the same split and open_dataset(version={versions})."
            )
        for name, value in state["settings"].items():
            if own["settings"][name] != value:
                raise UsageError(
                    f"The state has {name}={value}, and this loader {own['settings'][name]}. Resume with the same settings."
                )
        before = [list(stretch) for stretch in state["before"]]
        if state["world_size"] != self.world_size and (steps := state["steps"] - sum(steps for _, steps in before)):
            before.append([state["world_size"], steps])
        try:
            self._plan(state["epoch"], before)
        except UsageError as error:
            raise UsageError(
                f"The rest of epoch {state['epoch']} cannot be shared. {error} Or finish it at world size "
                f"{state['world_size']}, or skip it with set_epoch({state['epoch'] + 1})."
            ) from None
        self.epoch, self._steps, self._before, self._resuming, self._finished = (
            state["epoch"],
            state["steps"],
            before,
            True,
            None,
        )

    def __iter__(self) -> Iterator[Any]:
        if not self._resuming and not self._endless:
            if self._finished == self.epoch and self._batching.shuffle:
                warnings.warn("This epoch's order is used again. Call set_epoch before each epoch.", stacklevel=2)
            self._steps, self._before = 0, []
        return self._batches(self.epoch, self._steps, self._before)

    def _batches(self, epoch: int, steps: int, before: list[list[int]]) -> Iterator[Any]:
        # Seeds the workers, and leaves the global generator to the model.
        seeds = torch.Generator().manual_seed(
            int(np.random.default_rng([self._seed, epoch, steps, self.rank]).integers(2**62))
        )
        pin = self._device is not None and self._device.type == "cuda"
        steps_ahead = fetched(self._datasets, self._windows(epoch, steps, before))
        batches = torch.utils.data.DataLoader(
            self._make,
            batch_size=None,
            sampler=steps_ahead,
            num_workers=self._workers,
            collate_fn=_as_it_is,
            pin_memory=pin,
            generator=seeds,
        )
        for epoch_now, number, batch in batches if self._device is None else prefetch(batches, self._device):
            if epoch_now != self.epoch:
                self.epoch, self._before = epoch_now, []
            self._steps, self._resuming = number + 1, False
            yield batch
        self._resuming, self._finished = False, epoch

    def _windows(self, first_epoch: int, steps: int, before: list[list[int]]) -> Iterator[list[Step]]:
        for epoch in count(first_epoch) if self._endless else [first_epoch]:
            indices, plan = self._plan(epoch, before)
            done = sum(stretch[1] for stretch in before)
            for start, stop in pairwise(plan.windows.tolist()):
                if window := [
                    self._step(epoch, done + s, indices[plan.batch(s, self.rank)])
                    for s in range(max(start, steps - done), stop)
                ]:
                    yield window
            steps, before = 0, []

    def _step(self, epoch: int, number: int, indices: Indices) -> Step:
        parts = np.searchsorted(self._starts, indices, side="right") - 1
        addresses = list(zip(parts.tolist(), (indices - self._starts[parts]).tolist(), strict=True))
        return Step(epoch, number, addresses, [None] * len(addresses))

    @property
    def _steps_before(self) -> int:
        return sum(steps for _, steps in self._before)

    def _plan(self, epoch: int, before: list[list[int]]) -> tuple[Indices, Plan]:
        """The epoch's order less what earlier world sizes consumed, and the plan over that."""
        if self._planned is None or self._planned[0] != (epoch, before):
            indices = epoch_order(self._parts, self._seed, epoch, self._batching.shuffle)
            lengths = (
                self._datasets[0].lengths
                if len(self._datasets) == 1
                else np.concatenate([data.lengths for data in self._datasets])
            )
            sample_bytes = sum(part.bytes / part.samples * part.per_epoch for part in self._parts) / len(indices)
            for stretch, (world, steps) in enumerate([*before, [self.world_size, 0]]):
                plan = plan_epoch(
                    lengths[indices],
                    int(sample_bytes * len(indices)),
                    self._batching,
                    world,
                    [self._seed, epoch, stretch, 2],
                )
                indices = indices[plan.remaining(steps, len(indices))] if steps else indices
            self._planned = (epoch, before), indices, plan
        return self._planned[1:]

    def _check_budget(self) -> None:
        budget = self._batching.max_tokens or 0
        for data in self._datasets if budget else ():
            if over := int(np.count_nonzero(data.lengths > budget)):
                longest = int(data.lengths.argmax())
                raise UsageError(
                    f"{over:,} samples are longer than max_tokens ({budget}), up to {data.column('id')[longest]} at "
                    f"{data.lengths[longest]}. Raise max_tokens, build with --max-length, or use data.select(data.lengths <= {budget})."
                )


def _parts(datasets: list[Dataset], weights: Sequence[float] | None, epoch_size: int | None) -> list[Part]:
    if len({(data.info.kind, data.info.sample_rate if data.info.kind == "audio" else 0) for data in datasets}) > 1:
        raise UsageError(
            "Datasets in a mix must be of one kind and one sample rate. Build them with the same settings."
        )
    sizes = [len(data) for data in datasets]
    if weights is not None and not (len(weights) == len(datasets) and min(weights) >= 0 and 0 < sum(weights) < np.inf):
        raise UsageError(f"weights cannot be {list(weights)}. Give {len(datasets)} numbers from 0, not all 0.")
    per_epoch = shares(sizes if weights is None else weights, epoch_size or sum(sizes))
    return [
        Part(len(data), int(data.places["size"].sum()), share) for data, share in zip(datasets, per_epoch, strict=True)
    ]


class _MakeBatch(torch.utils.data.Dataset[tuple[int, int, Any]]):
    """What a worker does with a step."""

    def __init__(
        self, datasets: list[Dataset], transform: Callable[[Sample], Any] | None, collate: Callable[[list[Any]], Any]
    ) -> None:
        self._datasets, self._transform, self._collate = datasets, transform, collate

    def __getitem__(self, step: Step) -> tuple[int, int, Any]:
        samples = []
        for (part, index), raw in zip(step.addresses, step.samples, strict=True):
            sample = self._datasets[part][index] if raw is None else self._datasets[part].decode(raw)
            samples.append(self._transform(sample) if self._transform else sample)
            if samples[-1] is None:
                raise UsageError(
                    "transform returned None. It must return the sample; to leave some out, use data.select."
                )
        return step.epoch, step.number, self._collate(samples)


def _as_it_is(item: Any) -> Any:
    return item

"""The training loader: each sample once an epoch, the same steps on every rank, and resumable at any of them."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import count, pairwise
from typing import Any

import numpy as np
import torch

from shardwright.errors import UsageError
from shardwright.loading.dataset import Dataset
from shardwright.loading.device import choose_device, prefetch
from shardwright.loading.epochs import Epochs, Stint
from shardwright.loading.fetch import Step, fetched
from shardwright.loading.order import Indices, Part, proportions_if_starved, shares
from shardwright.loading.plan import Batching, Plan
from shardwright.loading.ranks import rank_and_world
from shardwright.loading.workers import Batches, Collate, Transform, for_sending, started


class Loader:
    """Batches of `batch_size` samples, or of similar lengths with longest x count within `max_tokens`, or both.

    `data` is a dataset or a list of them. With `weights`, an epoch draws `epoch_size` samples in those proportions.
    `transform` takes and gives a sample, and `collate` a list of them; both run in the workers. An `endless` loader
    goes on to the next epoch by itself. This is no torch DataLoader, so Accelerate does not split it again.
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
        transform: Transform | None = None,
        collate: Collate | None = None,
        device: str | torch.device | None = None,
        *,
        weights: Sequence[float] | None = None,
        epoch_size: int | None = None,
        endless: bool = False,
    ) -> None:
        self._datasets = list(data) if isinstance(data, Sequence) else [data]
        _check_datasets(self._datasets)
        if batch_size is None and max_tokens is None:
            raise UsageError("Say how large a batch is, with batch_size, max_tokens or both.")
        _check_whole(1, batch_size=batch_size, max_tokens=max_tokens, epoch_size=epoch_size)
        _check_whole(0, seed=seed, num_workers=num_workers)
        for one in self._datasets if max_tokens else ():
            _check_budget(one, max_tokens or 0)
        self.rank, self.world_size = rank_and_world(rank, world_size)
        self._workers, self._endless = num_workers, endless
        self._device = None if device is None else choose_device(device)
        self._batches = Batches(self._datasets, transform, collate)
        self._starts = np.cumsum([0, *map(len, self._datasets)])
        parts, self._proportions = _mix(self._datasets, weights, epoch_size)
        self._epochs = Epochs(
            np.concatenate([one.lengths for one in self._datasets]),
            parts,
            Batching(batch_size and int(batch_size), max_tokens and int(max_tokens), bool(shuffle), bool(drop_last)),
            int(seed),
            self._proportions,
        )
        self._planned: tuple[object, Plan] | None = None
        self._go_to(0)
        if not len(self):
            raise UsageError(
                f"With drop_last, {self.dropped:,} samples give no full batch to each of {self.world_size} ranks. "
                "Use smaller batches or fewer ranks."
            )
        if self.dropped:
            warnings.warn(f"drop_last leaves out {self.dropped:,} of an epoch's samples.", stacklevel=2)

    def __len__(self) -> int:
        """The steps of the whole current epoch, on every rank, those before a resume included."""
        return sum(stint.steps for stint in self._before) + self._plan(self.epoch, self._before).steps

    @property
    def dropped(self) -> int:
        """How many samples `drop_last` leaves out of the current epoch."""
        return self._plan(self.epoch, self._before).dropped

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Setting the epoch that was just loaded keeps the place in it."""
        _check_whole(0, epoch=epoch)
        if epoch != self.epoch or not self._resuming:
            self._go_to(int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON, the same on every rank. A batch counts as consumed once it has been handed out."""
        per_epoch = [part.per_epoch for part in self._epochs.parts]
        state: dict[str, Any] = {
            "versions": [data.version for data in self._datasets],
            "datasets": [data.identity for data in self._datasets],
            "settings": {**self._epochs.batching._asdict(), "seed": self._epochs.seed, "samples_per_epoch": per_epoch},
            "epoch": self.epoch,
            "world_size": self.world_size,
            "steps": self._steps,
            "before": [list(stint) for stint in self._before],
        }
        if self._epochs.proportions:
            state["proportions"] = list(self._epochs.proportions)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration goes on from there, at any world size and with any number of workers."""
        _check_state(state, self.state_dict())
        epochs = self._epochs._replace(proportions=_saved_proportions(state, self._proportions))
        epoch, before = state["epoch"], tuple(Stint(*stint) for stint in state["before"])
        steps = state["steps"] - sum(stint.steps for stint in before)
        if steps and state["world_size"] != self.world_size:
            before += (Stint(state["world_size"], steps),)
        try:
            self._plan(epoch, before, epochs)
        except UsageError as error:
            raise UsageError(
                f"The rest of epoch {epoch} cannot be shared among {self.world_size} ranks. Finish it at world size "
                f"{state['world_size']}, or skip it: call set_epoch({epoch + 1}) in place of load_state_dict."
            ) from error
        self._epochs = epochs
        self._go_to(epoch, state["steps"], before, resuming=True)

    def __iter__(self) -> Iterator[Any]:
        if not self._resuming and not self._endless:
            if self._finished and self._epochs.batching.shuffle:
                warnings.warn("This epoch's order is used again. Call set_epoch before each epoch.", stacklevel=2)
            self._go_to(self.epoch)
        return self._run(self.epoch, self._steps, self._before)

    def _go_to(self, epoch: int, steps: int = 0, before: tuple[Stint, ...] = (), resuming: bool = False) -> None:
        self.epoch, self._steps, self._before = epoch, steps, before
        self._resuming, self._finished = resuming, False

    def _run(self, epoch: int, steps: int, before: tuple[Stint, ...]) -> Iterator[Any]:
        seed = int(np.random.default_rng([self._epochs.seed, epoch, steps, self.rank]).integers(2**62))
        steps_ahead = fetched(self._datasets, self._windows(epoch, steps, before))
        workers = torch.utils.data.DataLoader(
            self._batches,
            batch_size=None,
            sampler=steps_ahead,
            num_workers=self._workers,
            collate_fn=for_sending,
            pin_memory=self._device is not None and self._device.type == "cuda",
            generator=torch.Generator().manual_seed(seed),  # seeds the workers, and leaves the global one to the model
        )
        with closing(steps_ahead), started(workers) as batches:
            for epoch_now, number, batch in batches if self._device is None else prefetch(batches, self._device):
                self._go_to(epoch_now, number + 1, before if epoch_now == epoch else ())
                yield batch
        self._resuming, self._finished = False, True

    def _windows(self, first_epoch: int, steps: int, before: tuple[Stint, ...]) -> Iterator[list[Step]]:
        for epoch in count(first_epoch) if self._endless else [first_epoch]:
            plan, done = self._plan(epoch, before), sum(stint.steps for stint in before)
            for start, stop in pairwise(plan.windows.tolist()):
                if numbers := range(max(start, steps - done), stop):
                    yield [self._step(epoch, done + number, plan.batch(number, self.rank)) for number in numbers]
            steps, before = 0, ()

    def _step(self, epoch: int, number: int, indices: Indices) -> Step:
        parts = np.searchsorted(self._starts, indices, side="right") - 1
        addresses = list(zip(parts.tolist(), (indices - self._starts[parts]).tolist(), strict=True))
        return Step(epoch, number, addresses, [None] * len(addresses))

    def _plan(self, epoch: int, before: tuple[Stint, ...], epochs: Epochs | None = None) -> Plan:
        epochs = epochs or self._epochs
        which = epoch, before, epochs.proportions
        if self._planned is None or self._planned[0] != which:
            self._planned = which, epochs.plan(epoch, self.world_size, before)
        return self._planned[1]


def _check_datasets(datasets: Sequence[Any]) -> None:
    if not datasets or not all(isinstance(data, Dataset) and len(data) for data in datasets):
        raise UsageError("data must be what open_dataset returns, or a list of those, and none may be empty.")
    if len({data.info.sample_rate if data.info.kind == "audio" else None for data in datasets}) > 1:
        raise UsageError("Datasets in a mix must be of one kind and one sample rate. Build them alike.")
    tokenizers = {data.info.tokenizer.fingerprint for data in datasets if data.info.tokenizer}
    if len(tokenizers) > 1 or len({data.info.code.get("encoder") for data in datasets}) > 1:
        raise UsageError("Datasets in a mix must have one tokenizer and one encoder, or ids and features would clash.")
    pairs = {pair for data in datasets for pair in data.info.class_ids.items()} if len(datasets) > 1 else set()
    if not len(pairs) == len(dict(pairs)) == len({number for _, number in pairs}):
        warnings.warn(
            "The datasets number their classes differently. Build them with one `classes` list.", stacklevel=3
        )


def _check_whole(least: int, **values: Any) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | np.integer) and value >= least):
            raise UsageError(f"{name} cannot be {value!r}. Give a whole number from {least}.")


def _check_budget(data: Dataset, budget: int) -> None:
    if over := int(np.count_nonzero(data.lengths > budget)):
        longest = int(data.lengths.argmax())
        raise UsageError(
            f"{over:,} of {len(data):,} samples are longer than max_tokens ({budget}), up to "
            f"{data.column('id')[longest]} at {data.lengths[longest]}. Raise max_tokens, build with --max-length, or "
            f"use data.select(data.lengths <= {budget})."
        )


def _check_state(state: Mapping[str, Any], own: Mapping[str, Any]) -> None:
    if missing := sorted(own.keys() - state.keys() - {"proportions"}):
        raise UsageError(f"The state lacks {', '.join(missing)}. Give what a Loader's state_dict returned.")
    if list(state["datasets"]) != own["datasets"]:
        versions = ", ".join(map(str, state["versions"]))
        raise UsageError(
            f"The state is of other samples. Resume with open_dataset(version={versions}), and with the split, the "
            "`where` and the selection that it was saved with."
        )
    for name, value in own["settings"].items():
        if state["settings"][name] != value:
            raise UsageError(
                f"The state has {name}={state['settings'][name]}, and this loader {value}. Resume with the same "
                f"settings, or start an epoch with the new ones: set_epoch({state['epoch'] + 1})."
            )


def _saved_proportions(state: Mapping[str, Any], own: list[float] | None) -> list[float] | None:
    """A state that has none was saved with the same shares in every epoch, and goes on with those."""
    saved: list[float] | None = state.get("proportions")
    remedy = f"set_epoch({state['epoch'] + 1}) in place of load_state_dict"
    if saved and not (own and np.allclose(saved, own, atol=0)):
        raise UsageError(
            f"The state has weights in the proportions {saved}, and this loader others. Resume with the same weights, "
            f"or start an epoch with the new ones: {remedy}."
        )
    if own and not saved:
        warnings.warn(
            f"The state is of a run that drew {state['settings']['samples_per_epoch']} samples from the datasets in "
            f"every epoch, and it goes on so. To give each dataset its share, call {remedy}.",
            stacklevel=3,
        )
    return saved


def _mix(
    datasets: list[Dataset], weights: Sequence[float] | None, epoch_size: int | None
) -> tuple[list[Part], list[float] | None]:
    sizes = [len(data) for data in datasets]
    if weights is not None and not (len(weights) == len(sizes) and min(weights) >= 0 and 0 < sum(weights) < np.inf):
        raise UsageError(f"weights cannot be {list(weights)}. Give {len(sizes)} numbers from 0, not all 0.")
    weights = sizes if weights is None else weights
    epoch_size = int(epoch_size or sum(sizes))
    parts = [
        Part(len(data), int(data.places["size"].sum()), share)
        for data, share in zip(datasets, shares(weights, epoch_size), strict=True)
    ]
    return parts, proportions_if_starved(weights, epoch_size)

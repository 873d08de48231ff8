"""The training loader: each sample once an epoch, the same steps on every rank, and resumable at any of them."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import torch

from shardwright.errors import UsageError
from shardwright.loading.arguments import check_datasets, check_whole, lengths_and_budget, mix, shapes_of
from shardwright.loading.dataset import Dataset
from shardwright.loading.device import choose_device, prefetch
from shardwright.loading.epochs import Epochs, Stint
from shardwright.loading.fetch import Step, fetched
from shardwright.loading.order import Indices
from shardwright.loading.plan import Batching, Plan
from shardwright.loading.ranks import is_distributed, rank_and_world
from shardwright.loading.state import check_state, saved_proportions
from shardwright.loading.trainer_views import BatchSampler, Sampler, Samples, already_collated
from shardwright.loading.workers import Batches, Collate, Transform, for_sending, started


class Loader:
    """Batches of `batch_size` samples, or of similar lengths with longest x count within `max_tokens`, or both.

    `max_duration` is such a budget in seconds of audio, and with `same_shape` a batch's images need no padding.
    `data` is a dataset or a list of them. With `weights`, an epoch draws `epoch_size` samples in those proportions.
    `transform` takes and gives a sample, and `collate` a list of them; both run in the workers. With
    `transform_seed`, it also takes a seed that is the sample's own in this epoch. `columns` are numeric columns of the
    ledger to add. An `endless` loader goes on to the next epoch by itself. This is no torch DataLoader, so Accelerate
    and Lightning do not split it again.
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
        max_duration: float | None = None,
        same_shape: bool = False,
        transform_seed: bool = False,
        columns: Sequence[str] = (),
    ) -> None:
        self._datasets = list(data) if isinstance(data, Sequence) else [data]
        check_datasets(self._datasets)
        if batch_size is None and max_tokens is None and max_duration is None:
            raise UsageError("Say how large a batch is, with batch_size, max_tokens or both, or with max_duration.")
        check_whole(1, batch_size=batch_size, max_tokens=max_tokens, epoch_size=epoch_size)
        check_whole(0, seed=seed, num_workers=num_workers)
        lengths, budget = lengths_and_budget(self._datasets, max_tokens, max_duration)
        self.rank, self.world_size = rank_and_world(rank, world_size)
        self._finds_rank = rank is None and world_size is None
        self.num_workers, self._endless = num_workers, endless
        self._device = None if device is None else choose_device(device)
        self._batches = Batches(self._datasets, transform, collate, int(seed) if transform_seed else None, columns)
        self._starts = np.cumsum([0, *map(len, self._datasets)])
        parts, self._proportions = mix(self._datasets, weights, epoch_size)
        batching = Batching(batch_size and int(batch_size), budget, bool(shuffle), bool(drop_last))
        shapes = shapes_of(self._datasets) if same_shape else None
        self._epochs = Epochs(lengths, parts, batching, int(seed), self._proportions, shapes)
        per_epoch = [part.per_epoch for part in parts]
        self._settings = {**batching._asdict(), "seed": int(seed), "samples_per_epoch": per_epoch}
        self._settings |= {"max_tokens": None, "max_duration": float(max_duration)} if max_duration else {}
        self._settings |= {"same_shape": True} if same_shape else {}
        self._epochs_behind: int | None = None  # a trainer's count of them, once it has given one
        self._resumed_at_end = False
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
        self._join_ranks()
        return sum(stint.steps for stint in self._before) + self._plan(self.epoch, self._before).steps

    @property
    def dropped(self) -> int:
        """How many samples `drop_last` leaves out of the current epoch."""
        return self._plan(self.epoch, self._before).dropped

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Setting the epoch that was just loaded keeps the place in it."""
        check_whole(0, epoch=epoch)
        if epoch != self.epoch or not self._resuming:
            self._go_to(int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON, the same on every rank. A batch counts as consumed once it has been handed out."""
        state: dict[str, Any] = {
            "versions": [data.version for data in self._datasets],
            "datasets": [data.identity for data in self._datasets],
            "settings": copy.deepcopy(self._settings),
            "epoch": self.epoch,
            "world_size": self.world_size,
            "steps": self._steps,
            "before": [list(stint) for stint in self._before],
        }
        if self._epochs.proportions:
            state["proportions"] = list(self._epochs.proportions)
        if self._epochs.are_equal:
            state["equal_epochs"] = True
        if self._epochs_behind:
            state["epochs_behind"] = self._epochs_behind
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration goes on from there, at any world size and with any number of workers."""
        check_state(state, self.state_dict())
        self._join_ranks()
        proportions = saved_proportions(state, self._proportions)
        epochs = self._epochs._replace(proportions=proportions, are_equal="equal_epochs" in state)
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
        self._epochs, self._epochs_behind = epochs, state.get("epochs_behind")
        self._go_to(epoch, state["steps"], before, resuming=True)

    def __iter__(self) -> Iterator[Any]:
        self._join_ranks()
        if not self._resuming and not self._endless:
            if self._finished and self._epochs.batching.shuffle:
                warnings.warn("This epoch's order is used again. Call set_epoch before each epoch.", stacklevel=2)
            self._go_to(self.epoch)
        return self._run(self.epoch, self._steps, self._before)

    @property
    def sampler(self) -> Sampler:
        """For Lightning."""
        return Sampler(self._follow_trainer)

    @property
    def batch_sampler(self) -> BatchSampler:
        """For the Hugging Face Trainer, as are the three below."""
        return BatchSampler(self._steps_of_epoch, self.__len__, Sampler(self.set_epoch))

    @property
    def dataset(self) -> Samples:
        return Samples(self._batches, self._count_for_trainer)

    @property
    def prefetch_factor(self) -> int | None:
        return 2 if self.num_workers else None

    collate_fn = staticmethod(already_collated)

    def _steps_of_epoch(self) -> Iterator[Step]:
        return chain.from_iterable(self._windows(self.epoch, 0, ()))

    def _count_for_trainer(self) -> int:
        if not self._steps:
            self._epochs = self._epochs.made_equal()
        return sum(part.per_epoch for part in self._epochs.parts)

    def _follow_trainer(self, counted: int) -> None:
        """A trainer that is stopped within an epoch may count that as a whole one. The rest of it still comes first."""
        behind = self._epochs_behind = self._epochs_behind or 0
        if self._endless:
            return
        # Under max_steps, Lightning resumes from an epoch's end by taking one batch and naming the next epoch.
        self._resuming |= self._resumed_at_end and self._steps == 1
        self._resumed_at_end = self._resuming and self._steps == len(self)
        if self._resuming and 0 < self._steps < len(self):
            self._epochs_behind = counted - self.epoch
            if len(self) > self._epochs.plan(0, self.world_size).steps:
                raise UsageError(
                    f"The trainer would end epoch {self.epoch} before its {len(self)} steps are done. Resume at the "
                    "world size of the checkpoint, or from one at the end of an epoch."
                )
        elif not self._resuming or counted - behind != self.epoch:
            self._epochs = self._epochs.made_equal()
            self._go_to(max(counted - behind, 0))

    def _join_ranks(self) -> None:
        """Lightning starts torch.distributed after it has been given the Loader."""
        if self._finds_rank and is_distributed():
            self._finds_rank = False
            state = self.state_dict()
            self.rank, self.world_size = rank_and_world()
            if self._steps and self.world_size != state["world_size"]:
                self.load_state_dict(state)

    def _go_to(self, epoch: int, steps: int = 0, before: tuple[Stint, ...] = (), resuming: bool = False) -> None:
        self.epoch, self._steps, self._before = epoch, steps, before
        self._resuming, self._finished = resuming, False

    def _run(self, epoch: int, steps: int, before: tuple[Stint, ...]) -> Iterator[Any]:
        if self._epochs_behind is not None:  # Lightning makes its iterator before it names the epoch
            epoch, steps, before = self.epoch, self._steps, self._before
        seed = int(np.random.default_rng([self._epochs.seed, epoch, steps, self.rank]).integers(2**62))
        steps_ahead = fetched(self._datasets, self._windows(epoch, steps, before))
        workers = torch.utils.data.DataLoader(
            self._batches,
            batch_size=None,
            sampler=steps_ahead,
            num_workers=self.num_workers,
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
        which = epoch, before, self.world_size, epochs.proportions, epochs.are_equal and epoch > 0
        if self._planned is None or self._planned[0] != which:
            self._planned = which, epochs.plan(epoch, self.world_size, before)
        return self._planned[1]

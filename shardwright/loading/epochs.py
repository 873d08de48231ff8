"""Which samples each step of an epoch holds, also after a change of world size. It needs numpy alone."""

from collections.abc import Sequence
from typing import NamedTuple

from shardwright.loading.order import Indices, Part, epoch_order
from shardwright.loading.plan import Batching, Plan, plan_batches


class Stint(NamedTuple):
    """The steps of an epoch that ran at one world size."""

    world_size: int
    steps: int


class Epochs(NamedTuple):
    lengths: Indices
    """Of the datasets laid end to end."""
    parts: Sequence[Part]
    batching: Batching
    seed: int
    proportions: Sequence[float] | None = None
    """For a mix whose shares differ from epoch to epoch, because one is less than a sample."""

    def plan(self, epoch: int, world_size: int, before: Sequence[Stint] = ()) -> Plan:
        """The batches of what the stints `before` have left, as indices into `lengths`."""
        indices = epoch_order(self.parts, self.seed, epoch, self.batching.shuffle, self.proportions)
        sample_bytes = sum(part.bytes / part.samples * part.per_epoch for part in self.parts) / len(indices)

        def cut(world: int, stint: int) -> Plan:
            seed = [self.seed, epoch, stint, 2]
            return plan_batches(self.lengths[indices], sample_bytes, self.batching, world, seed)

        for number, stint in enumerate(before):
            indices = indices[cut(stint.world_size, number).remaining(stint.steps, len(indices))]
        plan = cut(world_size, len(before))
        return plan._replace(order=indices[plan.order])

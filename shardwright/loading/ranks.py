"""Which rank this is."""

import os

import torch

from shardwright.errors import UsageError


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def rank_and_world(rank: int | None = None, world_size: int | None = None) -> tuple[int, int]:
    """What is not given comes from torch.distributed, or before that has started, from torchrun's variables."""
    if is_distributed():
        found = torch.distributed.get_rank(), torch.distributed.get_world_size()
    elif "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        found = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    else:
        found = 0, 1
    world_size = found[1] if world_size is None else world_size
    if rank is None and world_size not in (1, found[1]):
        raise UsageError(f"world_size is {world_size}, but nothing says which rank this is. Give rank too.")
    rank = (0 if world_size == 1 else found[0]) if rank is None else rank
    if not 0 <= rank < world_size:
        raise UsageError(f"rank cannot be {rank} when world_size is {world_size}. Ranks count from 0.")
    return int(rank), int(world_size)

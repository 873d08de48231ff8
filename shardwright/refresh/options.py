"""How one run is to go, beside what its recipe says. These are the flags of `shardwright build`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import get_args

from shardwright.choices import Gate
from shardwright.errors import UsageError


@dataclass(frozen=True)
class Options:
    allow: Collection[str] = ()
    dry_run: bool = False
    remix: bool = False
    recheck: bool = False
    workers: int | None = None
    dask: str | None = None

    def __post_init__(self) -> None:
        gates = get_args(Gate)
        if unknown := set(self.allow) - set(gates):
            raise UsageError(f'There is no gate "{unknown.pop()}" to allow. Choose from {", ".join(gates)}.')
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"workers cannot be {self.workers}. Give 1 or more, or leave it out to use every core.")

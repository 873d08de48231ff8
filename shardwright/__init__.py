"""Raw audio and images in, validated WebDataset shards out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardwright.errors import ShardwrightError

if TYPE_CHECKING:
    from shardwright.loading.dataset import open_dataset
    from shardwright.loading.loader import Loader
    from shardwright.refresh.build import build

__all__ = ["Loader", "ShardwrightError", "build", "open_dataset"]

# Imported on first use, so that `--help` and the workers pay only for what they need.
_HOMES = {
    "Loader": "shardwright.loading.loader",
    "build": "shardwright.refresh.build",
    "open_dataset": "shardwright.loading.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shardwright' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

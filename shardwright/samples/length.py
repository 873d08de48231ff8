"""The length models, in integers: a float duration is off by one at patch boundaries."""

from collections.abc import Callable
from typing import NamedTuple

from shardwright.dataset.ledger import LedgerRow
from shardwright.errors import UsageError
from shardwright.recipe import Recipe


class Extent(NamedTuple):
    """What a sample's length and the filters depend on."""

    tokens: int = 0
    num_samples: int = 0
    ref_num_samples: int = 0
    width: int = 0
    height: int = 0
    source_side: int = 0
    frames: int = 0
    """What the recipe's encoder gave, which takes the place of a model's own count."""
    ref_frames: int = 0


def extent_of(row: LedgerRow) -> Extent:
    side = min(row.source_width or 0, row.source_height or 0)
    sizes = row.num_samples, row.ref_num_samples, row.width, row.height, side, row.num_frames, row.ref_num_frames
    return Extent(row.num_tokens or 0, *[size or 0 for size in sizes])


def _voxcpm(extent: Extent, recipe: Recipe) -> int:
    hop = 1 if extent.frames else round(recipe.audio.sample_rate / recipe.length.frames_per_second)
    clips = (extent.frames, extent.ref_frames) if extent.frames else (extent.num_samples, extent.ref_num_samples)
    target, reference = (-(-size // (hop * (recipe.length.patch_size or 1))) for size in clips)
    return extent.tokens + target + 2 + (reference + 2 if reference else 0)


def _funasr(extent: Extent, recipe: Recipe) -> int:
    return (extent.frames or extent.num_samples * 100 // recipe.audio.sample_rate) + extent.tokens * 6 // 5


def _samples(extent: Extent, recipe: Recipe) -> int:
    return extent.frames or extent.num_samples


def _patches(extent: Extent, recipe: Recipe) -> int:
    side = recipe.length.patch_size or 16
    return (extent.frames or -(-extent.height // side) * -(-extent.width // side)) + extent.tokens


# The first of each kind is its default.
_MODELS: dict[str, dict[str, Callable[[Extent, Recipe], int]]] = {
    "audio": {"voxcpm": _voxcpm, "funasr": _funasr, "samples": _samples},
    "image": {"patches": _patches},
}


def choose_model(recipe: Recipe, kind: str) -> str:
    default = next(iter(_MODELS[kind]))
    model = recipe.length.model or default
    if model not in _MODELS[kind]:
        raise UsageError(f"length.model cannot be {model} for {kind}. Choose {' or '.join(_MODELS[kind])}.")
    hop = recipe.audio.sample_rate / recipe.length.frames_per_second
    if model == "voxcpm" and not recipe.encoder and (hop < 1 or abs(hop - round(hop)) > 0.01):
        raise UsageError(
            f"audio.sample_rate / length.frames_per_second is {hop:g}, but an encoder's hop is a whole number of "
            "samples. Set length.frames_per_second to your encoder's."
        )
    return model


def measure(extent: Extent, recipe: Recipe) -> int | None:
    """`recipe` has its kind and its length model settled. With an encoder, there is no length until that has run."""
    if recipe.encoder and not extent.frames:
        return None
    return _MODELS[str(recipe.kind)][str(recipe.length.model)](extent, recipe)

"""The length models, in integers: a float duration is off by one at patch boundaries."""

from collections.abc import Callable
from typing import NamedTuple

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


def _voxcpm(extent: Extent, recipe: Recipe) -> int:
    per_patch = round(recipe.audio.sample_rate / recipe.length.frames_per_second) * (recipe.length.patch_size or 1)
    reference = -(-extent.ref_num_samples // per_patch) + 2 if extent.ref_num_samples else 0
    return extent.tokens + -(-extent.num_samples // per_patch) + 2 + reference


def _funasr(extent: Extent, recipe: Recipe) -> int:
    return extent.num_samples * 100 // recipe.audio.sample_rate + extent.tokens * 6 // 5


def _samples(extent: Extent, recipe: Recipe) -> int:
    return extent.num_samples


def _patches(extent: Extent, recipe: Recipe) -> int:
    side = recipe.length.patch_size or 16
    return -(-extent.height // side) * -(-extent.width // side) + extent.tokens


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
    if model == "voxcpm" and (hop < 1 or abs(hop - round(hop)) > 0.01):
        raise UsageError(
            f"audio.sample_rate / length.frames_per_second is {hop:g}, but an encoder's hop is a whole number of "
            "samples. Set length.frames_per_second to your encoder's."
        )
    return model


def measure(extent: Extent, recipe: Recipe) -> int:
    """`recipe` has its kind and its length model settled."""
    return _MODELS[str(recipe.kind)][str(recipe.length.model)](extent, recipe)

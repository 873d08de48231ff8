"""The recipe's limits. Each gives a verdict; counting and recording happen elsewhere."""

from collections.abc import Callable
from typing import NamedTuple

from shardwright.errors import Rejection, UsageError
from shardwright.recipe import Recipe
from shardwright.samples.length import Extent, measure

# An estimate rejects a row only if it is past the limit by this much.
_MARGIN = 0.1


class Limit(NamedTuple):
    key: str
    reason: str
    kinds: tuple[str, ...]
    value: Callable[[Extent, Recipe], float | None]
    wording: str


def _seconds(extent: Extent, recipe: Recipe) -> float:
    return extent.num_samples / recipe.audio.sample_rate


def _speed(extent: Extent, recipe: Recipe) -> float:
    return extent.tokens * recipe.audio.sample_rate / max(extent.num_samples, 1)


_LIMITS = (
    Limit("max_duration", "too_long", ("audio",), _seconds, "{:.6g} s"),
    Limit("min_duration", "too_short", ("audio",), _seconds, "{:.6g} s"),
    Limit("min_side", "too_small", ("image",), lambda extent, _: extent.source_side, "a side of {} pixels"),
    Limit("max_tokens_per_second", "too_fast", ("audio",), _speed, "{:.4g} tokens a second"),
    # Last, since they may have to wait for an encoder.
    Limit("max_length", "too_long", ("audio", "image"), measure, "length {}"),
    Limit("min_length", "too_short", ("audio", "image"), measure, "length {}"),
)
REASONS = tuple(dict.fromkeys(limit.reason for limit in _LIMITS))


def active_limits(recipe: Recipe) -> list[tuple[Limit, float]]:
    active = [(limit, bound) for limit in _LIMITS if (bound := getattr(recipe.filter, limit.key)) is not None]
    for limit, _ in active:
        if recipe.kind not in limit.kinds:
            raise UsageError(f"filter.{limit.key} does not apply to {recipe.kind}. Remove it from the recipe.")
    return active


def judge(
    extent: Extent, recipe: Recipe, limits: list[tuple[Limit, float]], estimated: bool = False
) -> Rejection | None:
    margin = _MARGIN if estimated else 0
    for limit, bound in limits:
        value, is_upper = limit.value(extent, recipe), limit.key.startswith("max")
        if value is not None and (value > bound * (1 + margin) if is_upper else value < bound * (1 - margin)):
            detail = (
                f"{limit.wording.format(value)} is {'over' if is_upper else 'under'} filter.{limit.key} ({bound:.10g})"
            )
            return Rejection(limit.reason, detail + ", estimated from the manifest's duration" * estimated)
    return None

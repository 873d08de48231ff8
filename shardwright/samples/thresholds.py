"""The recipe's limits. Each gives a verdict; counting and recording happen elsewhere."""

from collections.abc import Callable
from typing import NamedTuple

from shardwright.errors import UsageError
from shardwright.recipe import Recipe
from shardwright.samples.length import Extent, measure

# An estimate rejects a row only if it is past the limit by this much.
_MARGIN = 0.1


class Verdict(NamedTuple):
    reason: str
    detail: str
    rule: str
    """The recipe's key that the row fails."""


class Limit(NamedTuple):
    key: str
    reason: str
    kinds: tuple[str, ...]
    value: Callable[[Extent, Recipe], float | None]
    wording: str
    sql: str
    """The value again, from a ledger's row."""
    measured_by: tuple[str, ...] = ()
    """The settings that the value depends on."""

    @property
    def rule(self) -> str:
        return f"filter.{self.key}"

    def passes_in_sql(self, bound: float, rate: int, row: str = "") -> str:
        comparison = "<=" if self.key.startswith("max") else ">="
        return f"({self.sql.format(rate=rate, row=row)} {comparison} '{bound!r}'::DOUBLE)"


def _seconds(extent: Extent, recipe: Recipe) -> float:
    return extent.num_samples / recipe.audio.sample_rate


def _speed(extent: Extent, recipe: Recipe) -> float:
    return extent.tokens * recipe.audio.sample_rate / max(extent.num_samples, 1)


_TOKENS = ("text.tokenizer", "text.split_chinese", "text.unicode", "text.case", "text.collapse_whitespace")
_LENGTH = (*_TOKENS, "length", "encoder", "audio.sample_rate", "image.size", "image.crop")
_SIDE = "least({row}source_width, {row}source_height)"
_SPEED = "{row}num_tokens * {rate} / {row}num_samples"
LIMITS = (
    Limit("max_duration", "too_long", ("audio",), _seconds, "{:.6g} s", "{row}num_samples / {rate}"),
    Limit("min_duration", "too_short", ("audio",), _seconds, "{:.6g} s", "{row}num_samples / {rate}"),
    Limit("min_side", "too_small", ("image",), lambda extent, _: extent.source_side, "a side of {} pixels", _SIDE),
    Limit("max_tokens_per_second", "too_fast", ("audio",), _speed, "{:.4g} tokens a second", _SPEED, _TOKENS),
    # Last, since they may have to wait for an encoder.
    Limit("max_length", "too_long", ("audio", "image"), measure, "length {}", "{row}length", _LENGTH),
    Limit("min_length", "too_short", ("audio", "image"), measure, "length {}", "{row}length", _LENGTH),
)
REASONS = tuple(dict.fromkeys(limit.reason for limit in LIMITS))


def active_limits(recipe: Recipe) -> list[tuple[Limit, float]]:
    active = [(limit, bound) for limit in LIMITS if (bound := getattr(recipe.filter, limit.key)) is not None]
    for limit, _ in active:
        if recipe.kind not in limit.kinds:
            raise UsageError(f"filter.{limit.key} does not apply to {recipe.kind}. Remove it from the recipe.")
    return active


def judge(extent: Extent, recipe: Recipe, limits: list[tuple[Limit, float]], estimated: bool = False) -> Verdict | None:
    margin = _MARGIN if estimated else 0
    for limit, bound in limits:
        value, is_upper = limit.value(extent, recipe), limit.key.startswith("max")
        if value is not None and (value > bound * (1 + margin) if is_upper else value < bound * (1 - margin)):
            detail = f"{limit.wording.format(value)} is {'over' if is_upper else 'under'} {limit.rule} ({bound:.10g})"
            return Verdict(limit.reason, detail + ", estimated from the manifest's duration" * estimated, limit.rule)
    return None

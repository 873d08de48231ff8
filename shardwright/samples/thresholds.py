"""The bounds in a recipe's `filter`. A sample is judged by them here alone, in hand or by its row of a ledger."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from shardwright.errors import UsageError
from shardwright.recipe import Recipe
from shardwright.recipe.filters import Filter
from shardwright.recipe.scores import ALIGNMENT, Score
from shardwright.samples.length import Extent, measure

# An estimate rejects a row only if it is past the bound by this much.
_MARGIN = 0.1


class Verdict(NamedTuple):
    reason: str
    detail: str
    rule: str
    """The recipe's key that the row fails."""


class Quantity(NamedTuple):
    """What a threshold bounds."""

    kinds: tuple[str, ...]
    value: Callable[[Extent, Recipe], float | None]
    sql: str
    """The same value from a ledger, with {row} before each column."""
    wording: str
    settings: tuple[str, ...] = ()
    """Those that the value depends on."""


class Threshold(NamedTuple):
    key: str
    reason: str
    quantity: Quantity

    @property
    def rule(self) -> str:
        return f"filter.{self.key}"

    @property
    def is_upper(self) -> bool:
        return self.key.startswith("max")

    def passes(self, value: float, bound: float, margin: float = 0) -> bool:
        return value <= bound * (1 + margin) if self.is_upper else value >= bound * (1 - margin)

    def passes_in_sql(self, bound: float, rate: int, row: str = "") -> str:
        """It is NULL for a row that was not measured."""
        return f"({self.quantity.sql.format(rate=rate, row=row)} {'<=' if self.is_upper else '>='} '{bound!r}'::DOUBLE)"


def _seconds(extent: Extent, recipe: Recipe) -> float:
    return extent.num_samples / recipe.audio.sample_rate


def _side(extent: Extent, recipe: Recipe) -> float:
    return extent.source_side


def _pace(extent: Extent, recipe: Recipe) -> float:
    return extent.tokens * recipe.audio.sample_rate / max(extent.num_samples, 1)


_OF_TOKENS = ("text.tokenizer", "text.split_chinese", "text.unicode", "text.case", "text.collapse_whitespace")
_OF_LENGTH = (*_OF_TOKENS, "length", "encoder", "audio.sample_rate", "image.size", "image.crop")
DURATION = Quantity(("audio",), _seconds, "{row}num_samples / {rate}", "{:.6g} s")
SIDE = Quantity(("image",), _side, "least({row}source_width, {row}source_height)", "a side of {} pixels")
PACE = Quantity(
    ("audio",), _pace, "{row}num_tokens * {rate} / nullif({row}num_samples, 0)", "{:.4g} tokens a second", _OF_TOKENS
)
LENGTH = Quantity(("audio", "image"), measure, "{row}length", "length {}", _OF_LENGTH)
THRESHOLDS = (
    Threshold("max_duration", "too_long", DURATION),
    Threshold("min_duration", "too_short", DURATION),
    Threshold("min_side", "too_small", SIDE),
    Threshold("max_tokens_per_second", "too_fast", PACE),
    # Last, since they may have to wait for an encoder.
    Threshold("max_length", "too_long", LENGTH),
    Threshold("min_length", "too_short", LENGTH),
)
REASONS = tuple(dict.fromkeys(threshold.reason for threshold in THRESHOLDS))


class ScoreThreshold(NamedTuple):
    score: str
    is_upper: bool
    bound: float

    @property
    def rule(self) -> str:
        return f"filter.scores.{self.score}.{'max' if self.is_upper else 'min'}"

    def passes_in_sql(self, row: str = "") -> str:
        """On the column score_NAME. It is NULL for a row that was not measured."""
        return f"({row}score_{self.score} {'<=' if self.is_upper else '>='} '{self.bound!r}'::DOUBLE)"

    def judge(self, value: float) -> Verdict | None:
        if value <= self.bound if self.is_upper else value >= self.bound:
            return None
        level, side = ("high", "over") if self.is_upper else ("low", "under")
        shown = f"{value:.4g}" if f"{value:.4g}" != f"{self.bound:.4g}" else f"{value:.10g}"
        detail = f"its {self.score}, {shown}, is {side} {self.rule} ({self.bound:.10g})"
        return Verdict(f"{level}_{self.score}", detail, self.rule)


def score_thresholds(settings: Filter) -> list[ScoreThreshold]:
    return [
        ScoreThreshold(name, is_upper, bound)
        for name, bounds in sorted(settings.scores.items())
        for is_upper, bound in ((False, bounds.min), (True, bounds.max))
        if bound is not None
    ]


class Thresholds:
    """Those that hold for one source. The recipe has its kind and its length model settled."""

    def __init__(self, recipe: Recipe, settings: Filter, finite: Iterable[str] = ()) -> None:
        """`finite` names the scores that must be so."""
        self._recipe, self._finite, self.of_scores = recipe, sorted(finite), score_thresholds(settings)
        self._bounds = {one: bound for one in THRESHOLDS if (bound := getattr(settings, one.key)) is not None}
        for threshold in self._bounds:
            if recipe.kind not in threshold.quantity.kinds:
                raise UsageError(f"{threshold.rule} does not apply to {recipe.kind}. Remove it from the recipe.")

    @property
    def bound_sizes(self) -> bool:
        return bool(self._bounds)

    @property
    def count_tokens(self) -> bool:
        return any(threshold.quantity in (PACE, LENGTH) for threshold in self._bounds)

    def judge(self, extent: Extent, estimated: bool = False) -> Verdict | None:
        for threshold, bound in self._bounds.items():
            value = threshold.quantity.value(extent, self._recipe)
            if value is not None and not threshold.passes(value, bound, _MARGIN if estimated else 0):
                side = "over" if threshold.is_upper else "under"
                detail = f"{threshold.quantity.wording.format(value)} is {side} {threshold.rule} ({bound:.10g})"
                if estimated:
                    detail += ", estimated from the manifest's duration"
                return Verdict(threshold.reason, detail, threshold.rule)
        return None

    def judge_scores(self, values: Mapping[str, float | None]) -> Verdict | None:
        """A score that is None has not been measured yet."""
        if math.isnan(values.get(ALIGNMENT) or 0) and not self._recipe.all_scores.get(ALIGNMENT, Score()).function:
            values = {**values, ALIGNMENT: None}
        for name in self._finite:
            if (value := values[name]) is not None and not math.isfinite(value):
                return Verdict("not_finite", f"its {name} is {value}, which is not finite", f"scores.{name}")
        for threshold in self.of_scores:
            if (value := values[threshold.score]) is not None and (verdict := threshold.judge(value)):
                return verdict
        return None

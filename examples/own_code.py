"""A filter and a score of one's own, for `filter.function` and `scores`."""

from typing import Any

import numpy as np


def loud_enough(sample: dict[str, Any]) -> str | None:
    return "too_quiet" if np.sqrt(np.mean(sample["audio"] ** 2)) < 0.07 else None


def pauses(sample: dict[str, Any], level: float = 0.01) -> float:
    return float(np.mean(np.abs(sample["audio"]) < level))

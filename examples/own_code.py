"""A filter of one's own, for `filter.function`."""

from typing import Any

import numpy as np


def loud_enough(sample: dict[str, Any]) -> str | None:
    return "too_quiet" if np.sqrt(np.mean(sample["audio"] ** 2)) < 0.07 else None

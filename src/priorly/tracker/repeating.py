"""Whether a panel's seasonal shape repeats, or is only shocks that its series share.

Agreement between series cannot tell the two apart, since both have it. So the shape is set against the
difference between its odd and its even cycles, which holds as much of the shocks and none of the season.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from priorly._arrays import Floats, Ints

_CYCLE_SECONDS = {"hour": 3600, "day": 86_400, "week": 604_800, "year": 31_556_952}
_FEWEST_SLOTS = 4
_SURE = 3.0  # sds of the log of a ratio of variances
_SLOW_SLOTS = 10  # a shape that wanders is worth no more independent slots than this


def cycle_contrast(ratios: Floats, slots: Ints, size: int, dates: Any, name: str) -> Floats:
    """Odd less even cycles in each slot, with the sampling variance of the slot's mean. NaN without both."""
    odd = dates.astype("M8[s]").astype(np.int64) // _CYCLE_SECONDS[name] % 2
    counts, sums = (np.bincount(2 * slots + odd, one, 2 * size).reshape(size, 2) for one in (None, ratios))
    means = sums / np.where(counts > 0, counts, np.nan)
    return np.asarray((means[:, 1] - means[:, 0]) * np.sqrt(counts.prod(axis=1)) / counts.sum(axis=1).clip(1))


def repeats(shape: Floats, contrasts: Sequence[Floats], weights: Floats) -> bool:
    """By F tests of the shape and of its steps. With too few slots to test, it is taken to repeat."""
    known = ~np.isnan(contrasts)
    tested = weights @ known > 0.5 * weights.sum()
    if (count := int(np.count_nonzero(tested))) < _FEWEST_SLOTS:
        return True
    both = np.array([shape[tested], (weights @ np.nan_to_num(contrasts))[tested] / (weights @ known)[tested]])
    return any(
        season > chance * math.exp(_SURE * 2.0 / math.sqrt(slots + 3.0))
        for (season, chance), slots in (
            (both.var(axis=1), min(count, _SLOW_SLOTS)),
            (np.diff(both).var(axis=1), count),
        )
    )

"""Forecasting the end of a series from the rest, beside a naive forecast."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError
from priorly.tracker.outcome import Outcome


class Backtest(NamedTuple):
    """Mean absolute errors, and the share of readings inside the interval."""

    holdout_error: float
    holdout_coverage: float
    naive_error: float


def backtest(analyse: Callable[[Floats], Outcome], y: Floats, t: Floats, count: int) -> Backtest:
    """Hold out the last `count` readings. The naive forecast repeats the last one, or the last season."""
    observed = np.flatnonzero(~np.isnan(y))
    if len(observed) < count + 3:
        raise InputError(
            f"--holdout {count} needs at least {count + 3} readings, but there are {len(observed)}"
        )
    known, held = observed[:-count], observed[-count:]
    outcome = analyse(np.where(np.arange(len(y)) < held[0], y, np.nan))
    mean, lower, upper = (outcome.columns[f"predicted{end}"][held] for end in ("", "_lower", "_upper"))
    times, period, truth = t[known], min(outcome.periods, default=0.0), y[held]
    when = t[held] - period * np.ceil((t[held] - times[-1]) / period) if period else t[held]
    naive = y[known][np.minimum(np.searchsorted(times, when - 0.5), len(known) - 1)]
    inside = (lower <= truth) & (truth <= upper)
    return Backtest(*(float(np.mean(one)) for one in (abs(mean - truth), inside, abs(naive - truth))))

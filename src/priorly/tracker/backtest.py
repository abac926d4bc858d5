"""Forecasting the end of a series from the rest, beside a naive forecast."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from priorly.errors import InputError
from priorly.tracker.model import Readings
from priorly.tracker.outcome import Outcome


class Backtest(NamedTuple):
    """Mean absolute errors, and the share of readings inside the interval."""

    holdout_error: float
    holdout_coverage: float
    naive_error: float


def backtest(analyse: Callable[[Readings, Readings], Outcome], readings: Readings, count: int) -> Backtest:
    """Hold out the last `count` readings. The naive forecast repeats the last one, or the last season."""
    observed = np.flatnonzero(~np.isnan(readings.y))
    if len(observed) < count + 3:
        raise InputError(
            f"--holdout {count} needs at least {count + 3} readings, but there are {len(observed)}"
        )
    known, held = observed[:-count], observed[-count:]
    past = Readings(*(column[: held[0]] for column in readings))
    later = Readings(*(column[held] for column in readings))
    outcome = analyse(past, later._replace(y=np.full(count, np.nan)))
    mean, lower, upper = (outcome.columns[f"predicted{end}"][held[0] :] for end in ("", "_lower", "_upper"))
    times, period = readings.t[known], min(outcome.periods, default=0.0)
    when = later.t - period * np.ceil((later.t - times[-1]) / period) if period else later.t
    naive = readings.y[known][np.minimum(np.searchsorted(times, when - 0.5), len(known) - 1)]
    inside = (lower <= later.y) & (later.y <= upper)
    return Backtest(*(float(np.mean(one)) for one in (abs(mean - later.y), inside, abs(naive - later.y))))

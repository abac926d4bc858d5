"""Rolling-origin evaluation (Tashman 2000): forecasts of a series' end, beside naive forecasts."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.errors import InputError
from priorly.tracker.outcome import Outcome

FEWEST_READINGS = 3  # before an origin
_WEEKS_OF_A_YEAR = 364.0  # days, so that last year's day is the same weekday


class HeldOut(NamedTuple):
    """One entry for each reading that was held out: its row, the last row known, and its forecasts.

    `seasonal` repeats the last cycle of the `period` that did best. Without a season, it is `naive`.
    """

    rows: Ints
    origins: Ints
    horizons: Ints
    observed: Floats
    predicted: Floats
    lower: Floats
    upper: Floats
    naive: Floats
    seasonal: Floats
    period: float


def held_out(y: Floats, count: int, origins: int) -> list[Ints]:
    """For each origin, from the earliest, the rows of the `count` readings that follow it.

    Nothing that forecasts them may learn from the first of them or from any later row, in this series or in
    another. A short series has as many origins as it has room for.
    """
    observed = np.flatnonzero(~np.isnan(y))
    if len(observed) < count + FEWEST_READINGS:
        raise InputError(
            f"--holdout {count} needs at least {count + FEWEST_READINGS} readings, "
            f"but there are {len(observed)}"
        )
    origins = min(origins, (len(observed) - FEWEST_READINGS) // count)
    return list(observed[-origins * count :].reshape(origins, count))


def backtest(
    forecast: Callable[[int, int], Outcome],
    y: Floats,
    t: Floats,
    windows: Iterable[Ints],
    periods: Iterable[float] = (),
) -> HeldOut:
    """`forecast(cut, stop)` learns from the rows before `cut`, and predicts those up to `stop`.

    The seasonal naive forecast tries the calendar's `periods`, and those that the model finds.
    """
    windows, seen, found, tried = list(windows), ~np.isnan(y), [], set(periods)
    for held in windows:
        outcome = forecast(int(held[0]), int(held[-1]) + 1)
        tried.update(outcome.periods)
        found.append([outcome.columns[f"predicted{end}"][held] for end in ("", "_lower", "_upper")])
    known, rows = seen.nonzero()[0], np.concatenate(windows)
    sizes = list(map(len, windows))
    lasts = np.repeat(np.searchsorted(known, [held[0] for held in windows]) - 1, sizes)
    naive = best = y[known[lasts]]
    now, period, least = t[known[lasts]], 0.0, np.inf
    tried = {float(round(one)) for one in tried}
    for one in sorted(tried | ({_WEEKS_OF_A_YEAR} if 365.0 in tried else set())):
        if 2.0 <= one <= now[0] - t[known[0]] + 1.0:
            when = t[rows] - one * np.ceil((t[rows] - now) / one)
            repeated = y[known[np.minimum(np.searchsorted(t[known], when - 0.5), lasts)]]
            if (error := float(np.abs(repeated - y[rows]).mean())) < least:
                best, period, least = repeated, one, error
    horizons = np.concatenate([np.arange(1, size + 1) for size in sizes])
    predicted, lower, upper = np.hstack(found)
    return HeldOut(rows, known[lasts], horizons, y[rows], predicted, lower, upper, naive, best, period)

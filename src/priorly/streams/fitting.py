"""A model for one column of a stream, from the rows that its key has kept."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from priorly._arrays import Bools, Floats
from priorly.streams.occasions import OCCASION_COLUMNS
from priorly.tables.axis import TimeType, time_axis
from priorly.tables.notation.times import DAY, SECOND
from priorly.tables.spacing import MONTH
from priorly.tracker.follower import Follower, Pace
from priorly.tracker.follower_step import LONGEST_GAP
from priorly.tracker.readings import Readings, RegressionTerm, Settings
from priorly.tracker.regressors import MOST_CURVED, regressor_terms
from priorly.tracker.seasons import calendar_periods
from priorly.tracker.selection import learn

_ON_GRID, _ON_MONTHS = 0.05, 0.15  # how far from whole a gap may be
_ABSURD = 1e6  # times the spread of the readings


@dataclass(frozen=True)
class Recipe:
    """`periods` are in the unit of the times, which is microseconds if `dated`. None: they are found.

    A table of rows has the time, `width` readings, and then the `regressors`, of which the last two may be
    the codes of occasions.
    """

    level: float
    structure: str
    periods: Sequence[float] | None
    dated: bool
    width: int
    regressors: Sequence[str]


def provisional_follower(table: Floats, column: int, level: float) -> Follower:
    times, values = table[:, 0].tolist(), [y for y in table[:, 1 + column].tolist() if math.isfinite(y)]
    pace = Pace(times[0], (times[-1] - times[0]) / max(len(times) - 1, 1) or 1.0)
    moves = sorted(abs(later - earlier) for earlier, later in pairwise(values)) or [0.0]
    unit = min(math.hypot(*moves) / math.sqrt(len(moves)), 5.0 * moves[len(moves) // 2] or math.inf)
    centre = values[0] if values else 0.0
    return Follower.provisional(
        centre, max(unit or 1e-6 * abs(centre) or 1e-6, 1e-150), pace, level, len(values)
    )


def learned_followers(table: Floats, column: int, recipe: Recipe) -> list[Follower]:
    """The model of the readings; or of those above zero, and then of whether they are. Times are in order."""
    y, times = _without_absurd(table[:, 1 + column]), table[:, 0]
    if not np.nanmin(y, initial=math.inf) < np.nanmax(y, initial=-math.inf):
        return [provisional_follower(table, column, recipe.level)]
    pace = _pace(times, recipe.dated)
    gaps = np.minimum(np.diff(times, prepend=times[0]) / pace.step, LONGEST_GAP)
    whole = np.rint(gaps)
    t = np.cumsum(np.where((whole > 0) & (np.abs(gaps - whole) <= pace.slack), whole, gaps))
    periods = recipe.periods and tuple(max(period / pace.step, 2.0) for period in recipe.periods)
    if periods is None and recipe.structure != "auto":
        periods = ()
    calendar = calendar_periods(pace.step / SECOND if recipe.dated else None)
    settings = Settings(
        recipe.structure, None if periods is None else tuple(periods), calendar, further_terms=False
    )
    regressors = {
        name: (place, table[:, place] if name in OCCASION_COLUMNS else _without_absurd(table[:, place]))
        for place, name in enumerate(recipe.regressors, 1 + recipe.width)
    }
    try:
        with np.errstate(all="ignore"):
            terms = (
                term
                for name, (_, x) in regressors.items()
                for term in (
                    _occasion_terms(name, x, ~np.isnan(y))
                    if name in OCCASION_COLUMNS
                    else regressor_terms(name, x, t, ~np.isnan(y), curved=len(regressors) <= MOST_CURVED)
                )
            )
            posterior = learn(Readings(y, t, t, terms=tuple(terms)), settings)
            models = filter(None, (posterior.best, posterior.occurrence))
            return [Follower.of(model, pace, recipe.level, regressors, OCCASION_COLUMNS) for model in models]
    except (ArithmeticError, ValueError):
        # Stopping would be for good: each restart would come to the same rows.
        return [provisional_follower(table, column, recipe.level)]


def _occasion_terms(name: str, codes: Floats, seen: Bools) -> Iterator[RegressionTerm]:
    """An effect for each occasion that has readings, under one prior."""
    if len(known := np.unique(codes[seen & (codes > 0.0)])):
        yield RegressionTerm(name, 1.0 * (codes[:, None] == known), labels=tuple(map(str, known)), dated=True)


def _pace(times: Floats, dated: bool) -> Pace:
    axis = time_axis(TimeType("number"), times)
    months = round(axis.step / MONTH) if dated else 0
    gaps = np.diff(times)
    if months and abs(axis.step - months * MONTH) < 3 * DAY and np.ptp(gaps[gaps > 0]) > 0.5 * DAY:
        return Pace(times[0], months * MONTH, _ON_MONTHS)
    return Pace(times[0], float(axis.step), _ON_GRID if axis.on_grid else 0.0)


def _without_absurd(values: Floats) -> Floats:
    """A garbled reading such as 1e30 would set the resolution of all the others."""
    values = np.where(np.isinf(values), np.nan, values)
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return values
    low, high = ordered[len(ordered) // 20], ordered[-1 - len(ordered) // 20]
    reach = _ABSURD * (high - low)
    return np.clip(values, low - reach, high + reach) if reach else values

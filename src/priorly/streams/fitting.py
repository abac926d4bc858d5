"""A model for a stream, from the rows that it has kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from priorly._arrays import Floats
from priorly.streams.forward.causal import Follower
from priorly.streams.forward.learning import learn
from priorly.streams.forward.model import Readings, Settings
from priorly.streams.forward.scales import Scale
from priorly.streams.forward.seasons import calendar_periods
from priorly.streams.stepping import LONGEST_GAP, Pace, new_block, rescaled
from priorly.tables.axis import TimeType, time_axis
from priorly.tables.notation.times import DAY, SECOND

_NOISE_MEMORY = 300.0  # rows: however steady the noise has been, it may change
_MONTH = 30.436875 * DAY
_ON_GRID, _ON_MONTHS = 0.05, 0.15  # how far from whole a gap may be
_ABSURD = 1e6  # times the spread of the readings


@dataclass(frozen=True)
class Recipe:
    """`periods` are in the unit of the times, which is microseconds if `dated`. None: they are found."""

    level: float
    structure: str
    periods: Sequence[float] | None
    dated: bool


def provisional_block(times: list[float], values: list[float], level: float) -> Floats:
    step = (times[-1] - times[0]) / (len(times) - 1) or 1.0
    return rescaled(_provisional_pattern(level, len(values)), values[0], _usual_move(values), step)


@lru_cache
def _provisional_pattern(level: float, readings: int) -> Floats:
    follower = Follower.provisional(Scale(1.0, 0.0, 1.0))
    return new_block(follower, Pace(1.0, 0.0), level, readings, learned=False)


def _usual_move(values: list[float]) -> float:
    moves = sorted(abs(later - earlier) for earlier, later in pairwise(values))
    unit = min(math.hypot(*moves) / math.sqrt(len(moves)), 5.0 * moves[len(moves) // 2] or math.inf)
    return max(unit or 1e-6 * abs(values[0]) or 1e-6, 1e-150)


def learned_block(times: Floats, values: Floats, recipe: Recipe) -> Floats:
    pace = _pace(times, recipe.dated)
    gaps = np.minimum(np.diff(times, prepend=times[0]) / pace.step, LONGEST_GAP)
    whole = np.rint(gaps)
    t = np.cumsum(np.where((whole > 0) & (np.abs(gaps - whole) <= pace.slack), whole, gaps))
    periods = recipe.periods and tuple(max(period / pace.step, 2.0) for period in recipe.periods)
    calendar = calendar_periods(pace.step / SECOND if recipe.dated else None)
    settings = Settings(recipe.structure, None if periods is None else tuple(periods), calendar)
    try:
        with np.errstate(all="ignore"):
            follower = Follower.of(
                learn(Readings(_without_absurd(values), t, np.empty((len(t), 0))), settings)
            )
    except (ArithmeticError, ValueError):
        # Stopping would be for good: each restart would come to the same rows.
        follower = Follower.provisional(Scale(1.0, float(values[0]), _usual_move(values.tolist())))
    follower = follower.replace(memory=min(follower.memory, _NOISE_MEMORY))
    return new_block(follower, pace, recipe.level, len(values), learned=True)


def _pace(times: Floats, dated: bool) -> Pace:
    axis = time_axis(TimeType("number"), times)
    months = round(axis.step / _MONTH) if dated else 0
    gaps = np.diff(times)
    if months and abs(axis.step - months * _MONTH) < 3 * DAY and np.ptp(gaps[gaps > 0]) > 0.5 * DAY:
        return Pace(months * _MONTH, _ON_MONTHS)
    return Pace(float(axis.step), _ON_GRID if axis.on_grid else 0.0)


def _without_absurd(values: Floats) -> Floats:
    """A garbled reading such as 1e30 would set the resolution of all the others."""
    ordered = np.sort(values)
    low, high = ordered[len(values) // 20], ordered[-1 - len(values) // 20]
    reach = _ABSURD * (high - low)
    return np.clip(values, low - reach, high + reach) if reach else values

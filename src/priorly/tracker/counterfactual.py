"""What a series would have done after some time, from its rows before and from control series.

This is the structural approach of Brodersen and others (2015), with the tracker as its model. The whole
procedure is then run at earlier, placebo times, where there is no effect to find. If its errors there are
larger than it says, its intervals are widened to match.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Bools, Floats
from priorly.tracker.analysis import Request, analyse
from priorly.tracker.controls import Choice, Controls
from priorly.tracker.outcome import Outcome
from priorly.tracker.outlook import Outlook, outlook_of
from priorly.tracker.readings import Readings, Settings
from priorly.tracker.seasons import FEWEST_CYCLES
from priorly.tracker.selection import learn

FEWEST_BEFORE = 10  # readings
_PLACEBOS = 8
_KEPT = 0.4  # the share of the readings before the time that every placebo learns from
_SCALES = np.geomspace(1.0, 20.0, 121)  # by which intervals may be widened
_ODDS_OF_HONESTY, _TAILS = 1.1, 10.0
_DRAWS, _PLACEBO_DRAWS, _FEWEST_DRAWS, _DRAWS_IN_MEMORY = 4000, 400, 400, 10_000_000


class Placebo(NamedTuple):
    """The rows from `first` up to `stop`: their sum, its forecast, and the normal score of the miss."""

    first: int
    stop: int
    observed: float
    expected: float
    lower: float
    upper: float
    score: float


class Counterfactual(NamedTuple):
    """`draws` are the readings from the time on, as (row, draw). `outcome` has the rows before it."""

    outcome: Outcome
    draws: Floats
    placebos: list[Placebo]
    widening: float
    choice: Choice
    usable: Bools


def counterfactual(
    readings: Readings, y: Floats, start: int, others: Mapping[str, Floats], settings: Settings, level: float
) -> Counterfactual:
    """`readings` are blank from the row `start` on, and `y` is not. `others` are the controls."""
    controls, rng = None, np.random.default_rng(0)
    if others:
        values = np.column_stack([column[: len(y)] for column in others.values()])
        controls = Controls(list(others), values, learn(readings, settings).best)

    def forecast(first: int, stop: int, settings: Settings) -> tuple[Outcome, Outlook, Choice]:
        choice = controls.choose(first) if controls else Choice()
        known = np.where(np.arange(len(y)) < first, y, np.nan)
        rows = readings._replace(y=known, terms=readings.terms + choice.terms).take(slice(stop))
        outcome = analyse(rows, 0, settings, Request(level))
        return outcome, outlook_of(outcome), choice

    outcome, outlook, choice = forecast(start, len(y), settings)
    placebos = []
    for first, stop in _placebo_windows(y, start):
        span = readings.t[first] - readings.t[0]  # the search for seasons is slow, and is not repeated
        periods = tuple(one for one in outcome.periods if FEWEST_CYCLES * one <= span)
        paths = _paths(forecast(first, stop, replace(settings, periods=periods))[1], _PLACEBO_DRAWS, rng)[
            first - stop :
        ]
        placebos.append(_placebo(first, stop, y[first:stop], paths, level))
    widening = _widening(np.array([one.score for one in placebos]))
    draws = _paths(outlook, _DRAWS, rng, widening)[start - len(y) :]
    outcome.fit = None
    usable = controls.usable if controls else np.empty(0, dtype=bool)
    return Counterfactual(outcome, draws, placebos, widening, choice, usable)


def _paths(outlook: Outlook, draws: int, rng: np.random.Generator, widening: float = 1.0) -> Floats:
    """In antithetic pairs, so that the middle of their sum is nearly free of simulation error."""
    rows = len(outlook.lags)
    pairs = min(draws, max(_DRAWS_IN_MEMORY // rows, _FEWEST_DRAWS)) // 2
    scores = widening * outlook.scores(rng.standard_normal((rows, pairs)), rng)
    return outlook.readings(np.hstack([scores, -scores]))


def _placebo_windows(y: Floats, start: int) -> list[tuple[int, int]]:
    """As long as the real one where there is room, and overlapping by half at most."""
    seen = np.flatnonzero(~np.isnan(y[:start]))
    kept = max(round(_KEPT * len(seen)), FEWEST_BEFORE)
    room = len(seen) - kept
    length = min(int(np.count_nonzero(~np.isnan(y[start:]))), room // 2)
    if length < 1:
        return []
    count = min(_PLACEBOS, 1 + 2 * (room - length) // length, room - length + 1)
    firsts = np.linspace(kept, len(seen) - length, count).astype(np.int64)
    return [
        (int(seen[first]), int(seen[first + length - 1]) + 1)
        for first in firsts.tolist()
        if np.ptp(y[seen[:first]])
    ]


def _placebo(first: int, stop: int, y: Floats, paths: Floats, level: float) -> Placebo:
    seen, tail = ~np.isnan(y), 0.5 - 0.5 * level
    sums, observed = paths[seen].sum(axis=0), float(y[seen].sum())
    lower, upper, low, middle, high = np.quantile(sums, [tail, 1.0 - tail, 0.05, 0.5, 0.95]).tolist()
    sd = (high - middle if observed > middle else middle - low) / special.ndtri(0.95) or sums.std()
    score = (observed - middle) / sd if sd else math.copysign(_SCALES[-1], observed - middle)
    return Placebo(first, stop, observed, float(sums.mean()), lower, upper, score * (observed != middle))


def _widening(scores: Floats) -> float:
    """The posterior median of the scores' scale, which is 1 unless the placebos speak against that.

    Its prior has a mass at 1, and is otherwise a Pareto distribution. The scores have Student's tails, since
    one placebo may fall on an event of its own.
    """
    logs = -0.5 * (_TAILS + 1.0) * np.log1p((scores / _SCALES[:, None]) ** 2 / _TAILS).sum(axis=1)
    logs -= (len(scores) + 1.0) * np.log(_SCALES)
    logs[0] += math.log(_ODDS_OF_HONESTY * np.sum(1.0 / _SCALES[1:]))
    masses = np.exp(logs - logs.max()).cumsum()
    return float(_SCALES[np.searchsorted(masses, 0.5 * masses[-1])])

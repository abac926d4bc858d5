"""A coordinate whose velocity is an Ornstein-Uhlenbeck process, and learning its parameters.

This continuous-time correlated random walk (Johnson, London, Lea and Durban, 2008) runs from a random walk,
with a short time constant, to constant velocity, with a long one. In units of the time constant and of the
usual speed it has no parameters, so one model serves every path: the parameters only rescale the rows.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import LogNormal
from priorly.sequential import drivers
from priorly.sequential.posterior import find_mode
from priorly.sequential.unknowns import Unknown, WeakVariance
from priorly.statespace.motion import Motion
from priorly.statespace.noises import NOISE_START

STANDARD = Motion(A=[[0, 1], [0, -1]], L=[0, 1], H=[1, 0], process_density=2, P0=[np.inf, 1])

_WINDOWS, _WINDOW_ROWS = 8, 500  # what is learned from, in a long series
_TIME_CONSTANT = LogNormal(math.log(20.0), log_sd=3.0)  # in usual steps
# These keep exact data, such as a straight line, within what the arithmetic can resolve.
_LEAST_SPEED_VAR, _LEAST_NOISE_VAR = 1e-14, 1e-8  # relative to the square of a typical step
_SHORTEST, _LONGEST = 1e-3, 1e9  # time constants
_TOKEN_STEP = 1e-6  # relative to a position that never moves
_FARTHEST_START = 8.0  # the log ratio of a guess to its prior's centre, beyond which the search would stall


class VelocityModel(NamedTuple):
    """In the data's units and usual steps. If the readings never move, `exact`, the variances are tokens."""

    speed_var: float
    time_constant: float
    noise_var: float
    exact: bool = False

    @property
    def unit(self) -> float:
        """The length that is 1 in `STANDARD`."""
        return math.sqrt(self.speed_var) * self.time_constant

    def standardised(self, y: Floats, t: Floats) -> dict[str, Any]:
        """The arguments of `STANDARD.filter`."""
        return {
            "y": y / self.unit,
            "t": (t - t[0]) / self.time_constant,
            "R": np.full(len(t), self.noise_var / self.unit**2),
        }


class PathSegment(NamedTuple):
    """The readings of one coordinate between two jumps. None is missing."""

    y: Floats
    t: Floats


def fit_velocity(segments: Sequence[PathSegment], guess: VelocityModel | None) -> tuple[VelocityModel, float]:
    """The parameters that the segments share, and the log evidence."""
    y = np.concatenate([one.y - one.y[0] for one in segments])
    gaps = np.concatenate([np.diff(one.t, prepend=one.t[0]) for one in segments])
    ends = np.cumsum([0, *(len(one.y) for one in segments)])
    spans, steps = (
        np.column_stack([ends[:-1], ends[1:]]),
        np.concatenate([np.diff(one.y) for one in segments]),
    )
    moves = np.abs(steps[steps != 0])
    typical = (
        float(np.median(moves)) ** 2 if len(moves) else (_TOKEN_STEP * (abs(segments[0].y[0]) or 1.0)) ** 2
    )
    recursion = STANDARD.recursion_for({"y": 1, "t": 1, "u": 0, "R": 1}, None)

    def velocity_model(values: Floats) -> VelocityModel:
        speed_var, time_constant, noise_var = values.tolist()
        return VelocityModel(
            speed_var + _LEAST_SPEED_VAR * typical,
            min(max(time_constant, _SHORTEST), _LONGEST),
            noise_var + _LEAST_NOISE_VAR * typical,
        )

    def log_likelihood(values: Floats) -> Floats:
        candidates = [velocity_model(one) for one in values]
        rows = np.empty((len(values), len(y), 3))
        for block, one in zip(rows, candidates, strict=True):
            block[:, 0], block[:, 1], block[:, 2] = (
                y / one.unit,
                gaps / one.time_constant,
                one.noise_var / one.unit**2,
            )
        every = (spans + len(y) * np.arange(len(values))[:, None, None]).reshape(-1, 2)
        densities = drivers.run(recursion, rows.reshape(-1, 3), every, record=False).log_evidence
        units = np.array([one.unit for one in candidates])
        return np.asarray(densities.reshape(len(values), -1).sum(axis=1) - len(steps) * np.log(units))

    unknowns = [
        Unknown.under("speed_var", WeakVariance(typical, NOISE_START)),
        Unknown.under("time_constant", _TIME_CONSTANT),
        Unknown.under("noise_var", WeakVariance(typical, NOISE_START)),
    ]
    start = (
        None
        if guess is None
        else np.log(np.array(guess[:3]) / [one.value(0.0) for one in unknowns]).clip(
            -_FARTHEST_START, _FARTHEST_START
        )
    )
    mode = find_mode(log_likelihood, unknowns, start=start)
    return velocity_model(mode.values)._replace(exact=not len(moves)), mode.log_evidence


def segments_of(y: Floats, t: Floats, starts: Sequence[int]) -> list[PathSegment]:
    """A coordinate's readings, cut at the rows `starts`. Of a long series, only some windows."""
    rows = np.flatnonzero(~np.isnan(y))
    part = np.searchsorted(starts, rows, side="right")
    if len(rows) > _WINDOWS * _WINDOW_ROWS:
        firsts = np.linspace(0, len(rows) - _WINDOW_ROWS, _WINDOWS).astype(int)
        chosen = (firsts[:, None] + np.arange(_WINDOW_ROWS)).ravel()
        rows, part = rows[chosen], part[chosen] + np.repeat(np.arange(_WINDOWS), _WINDOW_ROWS)
    return [PathSegment(y[mine], t[mine]) for mine in np.split(rows, np.flatnonzero(np.diff(part)) + 1)]

"""Maximising log densities: a batched trust-region Newton method, and L-BFGS to bring it within reach."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from priorly._arrays import Bools, Floats, Ints

#: The gain in log density below which a mode counts as found: within 0.0005 posterior sds.
TOLERANCE = 1e-7

# Coordinates are logs, logits or multiples of a prior's spread, so one step is at most a factor of e³.
_LARGEST_RADIUS, _SMALLEST_RADIUS = 3.0, 1e-6
_MOST_STEPS = 200
_SAME_BASIN = 1.5  # posterior sds between two starts that are heading for one mode
_SECANT_GAIN = 0.3  # Fletcher and Xu's switch: after a smaller gain, BFGS is better than Fisher scoring
_POWELL_DAMPING = 0.2  # Nocedal and Wright, Numerical Optimization, procedure 18.2
_RIDGE = 1e-10  # relative; keeps a matrix solvable when one direction is 1e16 times steeper than another


class LocalQuadratic(NamedTuple):
    """A log density's second-order expansion at each of a batch of points.

    `curvature` is a positive definite stand-in for minus the Hessian. A value may be -inf.
    """

    value: Floats
    gradient: Floats
    curvature: Floats

    def take(self, index: Ints | Bools) -> "LocalQuadratic":
        return LocalQuadratic(self.value[index], self.gradient[index], self.curvature[index])


#: Takes points as rows, and the index of the problem to which each belongs.
Objective: TypeAlias = Callable[[Floats, Ints], LocalQuadratic]


class Optima(NamedTuple):
    """Where each of a batch of maximisations stands."""

    problems: Ints
    points: Floats
    local: LocalQuadratic
    shortfall: Floats  # the gain that is still expected where the steps ran out, and otherwise 0

    @classmethod
    def at(cls, objective: Objective, points: Floats, problems: Ints | None = None) -> "Optima":
        """The starting points, evaluated. By default each is a problem of its own."""
        problems = np.arange(len(points)) if problems is None else problems
        return cls(problems, points.copy(), objective(points, problems), np.zeros(len(points)))

    def take(self, index: Ints | Bools) -> "Optima":
        return Optima(self.problems[index], self.points[index], self.local.take(index), self.shortfall[index])

    def put(self, index: Ints, other: "Optima") -> None:
        self.points[index], self.shortfall[index] = other.points, other.shortfall
        for whole, part in zip(self.local, other.local, strict=True):
            whole[index] = part


def maximise(
    objective: Objective,
    optima: Optima,
    bounds: Floats,
    *,
    tolerance: float = TOLERANCE,
    secant: bool = True,
    starts: int = 1,
) -> Optima:
    """Advance `optima` in place, all together, until less than `tolerance` seems left to gain.

    Trust-region Newton steps within `bounds`, which has a row (lower, upper) per coordinate. With
    `secant`, the objective's curvature is the Fisher information, and BFGS takes over near the mode:
    the hybrid method of Fletcher and Xu (1987). Where each problem has several `starts` in consecutive
    rows, one that enters the basin of a higher one is stopped.
    """
    points, (value, gradient, curvature), (lower, upper) = optima.points, optima.local, bounds.T
    ridge = 1 + _RIDGE * np.eye(points.shape[1])
    active = np.flatnonzero(value > -np.inf)
    radius, gain = np.full(len(active), _LARGEST_RADIUS / 2), np.zeros(len(active))
    for _ in range(_MOST_STEPS):
        slopes = gradient[active]
        steps = np.linalg.solve(curvature[active] * ridge, slopes[..., None])[..., 0]
        gain = np.vecdot(steps, slopes) / 2
        going = (gain > tolerance) & (radius > _SMALLEST_RADIUS)
        if starts > 1:
            going &= ~_is_in_higher_basin(optima, active, starts)
        if np.count_nonzero(going) < max(len(active), 1):
            active, steps, gain, radius = active[going], steps[going], gain[going], radius[going]
            if not len(active):
                break
        length = np.abs(steps).max(axis=1)
        taken = np.minimum(length, radius)
        trials = np.minimum(np.maximum(points[active] + steps * (taken / length)[:, None], lower), upper)
        found = objective(trials, optima.problems[active])
        better, moved = found.value > value[active], active
        radius = np.minimum(np.maximum(2 * taken, radius), _LARGEST_RADIUS)
        if np.count_nonzero(better) < len(active):
            # By the finest tolerance, because a gradient can understate the gain on a rough surface.
            worthwhile = gain * taken / length > 2 * TOLERANCE
            radius = np.where(better, radius, worthwhile * taken / 4)
            moved, trials, found = active[better], trials[better], found.take(better)
        if secant:
            updated = _bfgs(curvature[moved], trials - points[moved], gradient[moved] - found.gradient)
            near = (found.value - value[moved] < _SECANT_GAIN) & np.isfinite(updated).all(axis=(1, 2))
            found.curvature[near] = updated[near]
        points[moved], value[moved], gradient[moved], curvature[moved] = trials, *found
    optima.shortfall[:] = 0.0
    optima.shortfall[active] = gain
    return optima


def lbfgs(value_and_gradient: Callable[[Floats], tuple[float, Floats]], start: Floats) -> Floats:
    """The highest point that SciPy's L-BFGS-B reaches from a feasible `start`. Values may be -inf.

    It needs no curvature, so it serves many dimensions; `maximise` or a Laplace fit can follow it.
    """
    from scipy.optimize import fmin_l_bfgs_b

    best, highest, first = start, -np.inf, None

    def loss(point: Floats) -> tuple[float, Floats]:
        nonlocal best, highest, first
        value, gradient = value_and_gradient(point)
        first = value if first is None else first  # the stopping rule is relative, so count from here
        if not math.isfinite(value + gradient @ gradient):
            # A line search cannot use infinity, so show it a steep bowl around the best point.
            away = point - best
            return first - highest + 100 * (1 + float(away @ away)), 200 * away
        if value > highest:
            best, highest = point.copy(), value
        return first - value, -gradient

    fmin_l_bfgs_b(loss, start, factr=1e6, pgtol=2e-3, maxfun=2000)
    return best


def _is_in_higher_basin(optima: Optima, active: Ints, starts: int) -> Bools:
    value, _, curvature = optima.local
    first = active - active % starts
    leaders = first + value[first[:, None] + np.arange(starts)].argmax(axis=1)
    gaps = (optima.points[active] - optima.points[leaders])[:, None]
    near = (gaps @ (curvature[active] + curvature[leaders]) @ gaps.mT)[:, 0, 0] < 2 * _SAME_BASIN**2
    following: Bools = near & (leaders != active)
    return following


def _bfgs(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = (curvature @ step[..., None])[..., 0]
    predicted, seen = np.vecdot(expected, step), np.vecdot(change, step)
    damped = (1 - _POWELL_DAMPING) * predicted / (predicted - seen)
    share = np.where(seen < _POWELL_DAMPING * predicted, damped, 1.0)[:, None]
    change = share * change + (1 - share) * expected
    added = change[:, :, None] * change[:, None, :] / np.vecdot(change, step)[:, None, None]
    removed = expected[:, :, None] * expected[:, None, :] / predicted[:, None, None]
    updated: Floats = curvature + added - removed
    return updated

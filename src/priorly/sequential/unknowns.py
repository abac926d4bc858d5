"""Parameters to be learned: their priors, and the unbounded coordinates in which they are sought."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.base import Distribution
from priorly.errors import ModelError
from priorly.numerics.transforms import Exp, Transform, transform_onto


@dataclass(frozen=True)
class WeakVariance:
    """The default prior of a variance: its square root is half-Cauchy with the median `sqrt(typical)`.

    That is nearly flat on the sd below the typical size, and has a heavy tail above it. The search
    starts at `start` times the typical size.
    """

    typical: float
    start: float = 1.0
    support = (0.0, math.inf)

    def logpdf(self, variance: Any) -> Any:
        ratio = variance / self.typical
        return -np.log(np.sqrt(ratio) * (1 + ratio)) - math.log(math.pi * self.typical)


Prior: TypeAlias = "Distribution | WeakVariance"


@dataclass(frozen=True)
class Unknown:
    """One number to be learned: its prior, and the transform that gives it from an unbounded coordinate."""

    name: str
    logpdf: Callable[[Floats], Floats]
    transform: Transform
    start: float = 0.0  # the coordinate at which a search begins

    @classmethod
    def under(cls, name: str, default: Prior, chosen: Any = None) -> "Unknown":
        """An unknown with the user's `chosen` prior, cut to the range of `default`; or else with that."""
        if chosen is None and isinstance(default, WeakVariance):
            return cls(name, default.logpdf, Exp(0.0, default.typical), math.log(default.start))
        prior: Any = default if chosen is None else chosen
        if np.ndim(prior.logpdf(0.5)) or not hasattr(prior, "support"):
            raise ModelError(f"the prior of {name} must be a distribution of one number")
        lower = max(float(prior.support[0]), float(default.support[0]))
        upper = min(float(prior.support[1]), float(default.support[1]))
        below, above = (float(prior.cdf(lower)), float(prior.cdf(upper))) if lower < upper else (0.0, 0.0)
        if not above > below:
            low, high = default.support
            raise ModelError(f"the prior of {name} gives no weight to its range, {low:g} to {high:g}")
        first, centre, third = prior.quantile(below + (above - below) * np.array([0.25, 0.5, 0.75]))
        start = 0.0
        if isinstance(default, WeakVariance) and not third - lower < 1e3 * (first - lower):
            centre = lower + default.typical * default.start  # so vague a prior's median says nothing
        if math.isfinite(lower) and math.isfinite(upper):
            share = min(max((centre - lower) / (upper - lower), 1e-6), 1 - 1e-6)
            start = math.log(share / (1 - share))
        if not math.isfinite(third - first) and not isinstance(default, WeakVariance):
            raise ModelError(f"the prior of {name} must be proper, or the evidence has no meaning")
        log_mass = math.log(above - below)
        transform = transform_onto(lower, upper, centre, third - first)
        return cls(name, lambda value: prior.logpdf(value) - log_mass, transform, start)

    def value(self, coordinate: Any) -> Any:
        return self.transform.constrain(coordinate)

    def log_prior(self, coordinate: Floats, value: Floats) -> Any:
        """The prior density of the coordinate, which gives `value`."""
        return self.logpdf(value) + self.transform.log_jacobian(coordinate)

    def quantiles(self, levels: Any) -> Floats:
        """Of the coordinate's prior, by inverting its distribution function on a fine grid."""
        grid = np.clip(self.start + 0.01 * np.sinh(np.linspace(-8.5, 8.5, 4001)), *self.transform.limits)
        with np.errstate(all="ignore"):
            density = np.nan_to_num(np.exp(self.log_prior(grid, self.value(grid))), posinf=0.0)
        mass = np.concatenate([[0.0], np.cumsum((density[1:] + density[:-1]) * np.diff(grid))])
        return np.asarray(np.interp(np.asarray(levels) * mass[-1], mass, grid))


def values_at(unknowns: Sequence[Unknown], points: Floats) -> Floats:
    """The unknowns' values, for coordinates along the last axis. Trailing unknowns may be left out."""
    values = np.empty(points.shape)
    for index in range(points.shape[-1]):
        values[..., index] = unknowns[index].transform.constrain(points[..., index])
    return values


def start_of(unknowns: Sequence[Unknown]) -> Floats:
    return np.array([unknown.start for unknown in unknowns])


def bounds_of(unknowns: Sequence[Unknown]) -> Floats:
    """The usable range of each coordinate, as rows (lower, upper)."""
    return np.array([unknown.transform.limits for unknown in unknowns]).reshape(-1, 2)


def step_variance(values: Floats) -> float:
    """The mean square of a series' steps about their mean: a scale that ignores offset and drift."""
    observed = values[~np.isnan(values)]
    if len(observed) < 2:
        return float(observed[0] ** 2) or 1.0 if len(observed) else 1.0
    steps = observed[1:] - observed[:-1]
    drift = float(steps.sum()) / len(steps)
    steps -= drift
    return max(float(steps @ steps) / len(steps), 1e-6 * drift**2) or float(observed[0] ** 2) or 1.0

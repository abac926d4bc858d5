"""The peak of a log density over a few unknowns, and the Gaussian that matches it there."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from priorly._arrays import Floats, Seed
from priorly.distributions import Beta, LogNormal, Normal
from priorly.distributions.base import Distribution
from priorly.errors import NumericalError
from priorly.sequential.unknowns import Unknown

#: Takes one set of the unknowns' values per row, and returns a log density for each; -inf is allowed.
LogDensity = Callable[[Floats], Floats]

_FORWARD_STEP = 1e-6
_CENTRAL_STEP = 5e-3
_FLAT = 1e-2  # the least curvature believed: an sd of 10 in the coordinate
_CLOSE_ENOUGH = 1e-7  # in the log density


@dataclass(frozen=True, eq=False)
class ParameterPosterior(Mapping[str, Distribution]):
    """A Gaussian over the unknowns' coordinates. By name, it gives each parameter's distribution."""

    unknowns: Sequence[Unknown]
    mode: Floats
    cov: Floats

    def sample(self, size: int, seed: Seed = None) -> dict[str, Floats]:
        """Joint draws, by name."""
        draws = np.random.default_rng(seed).multivariate_normal(self.mode, self.cov, size) if self else ()
        return {
            one.name: one.value(column)
            for one, column in zip(self.unknowns, np.transpose(draws), strict=True)
        }

    def __getitem__(self, name: str) -> Distribution:
        index = {unknown.name: index for index, unknown in enumerate(self.unknowns)}[name]
        unknown, mode, sd = self.unknowns[index], self.mode[index], math.sqrt(self.cov[index, index])
        if (unknown.lower, unknown.upper) == (0.0, math.inf):
            return LogNormal(math.log(unknown.value(mode)), log_sd=sd)
        nodes, weights = np.polynomial.hermite_e.hermegauss(31)
        values = unknown.value(mode + sd * nodes)
        mean = float(np.average(values, weights=weights))
        var = float(np.average((values - mean) ** 2, weights=weights))
        if (unknown.lower, unknown.upper) == (0.0, 1.0) and 0 < var < mean * (1 - mean):
            strength = mean * (1 - mean) / var - 1
            return Beta(mean * strength, (1 - mean) * strength)
        return Normal(mean, var=var)

    def __iter__(self) -> Iterator[str]:
        return (unknown.name for unknown in self.unknowns)

    def __len__(self) -> int:
        return len(self.unknowns)

    def __repr__(self) -> str:
        return f"ParameterPosterior({dict(self)})"


@dataclass(frozen=True, eq=False)
class Peak:
    values: Floats
    log_likelihood: float
    log_evidence: float  # Laplace's approximation; without priors, the likelihood
    posterior: ParameterPosterior
    shortfall: float  # how much higher the log density seems able to go


def find_peak(
    log_likelihood: LogDensity,
    unknowns: Sequence[Unknown],
    *,
    with_priors: bool = True,
    start: Floats | None = None,
    cheap: bool = False,
) -> Peak:
    """Climb from `start` (coordinates; by default each unknown's own) to the nearest peak.

    If evaluations are `cheap` beside a call, Newton's few large batches beat many small ones.
    """

    def values_at(points: Floats) -> Floats:
        values = np.empty(points.shape)
        for index, unknown in enumerate(unknowns):
            values[:, index] = unknown.value(points[:, index])
        return values

    def density(points: Floats) -> Floats:
        values = values_at(points)
        total = log_likelihood(values)
        for index, unknown in enumerate(unknowns if with_priors else ()):
            total = total + unknown.log_prior(points[:, index], values[:, index])
        total[np.isnan(total)] = -np.inf
        return total

    point = np.array([unknown.start for unknown in unknowns]) if start is None else start
    limits = np.array([unknown.limits for unknown in unknowns]).reshape(-1, 2)
    with np.errstate(all="ignore"):
        if len(unknowns):
            point = _feasible(density, point, limits)[0] if cheap else _climb(density, point, limits)
        point, height, cov, shortfall = _polish(density, point, limits)
    values = values_at(point[None])
    likelihood = float(log_likelihood(values)[0]) if with_priors else height
    evidence = height + 0.5 * np.linalg.slogdet(2 * np.pi * cov)[1] if with_priors else height
    return Peak(values[0], likelihood, float(evidence), ParameterPosterior(unknowns, point, cov), shortfall)


def _climb(density: LogDensity, start: Floats, limits: Floats) -> Floats:
    from scipy.optimize import fmin_l_bfgs_b

    stencil = np.vstack([np.zeros(len(start)), _FORWARD_STEP * np.eye(len(start))])
    start, base = _feasible(density, start, limits)
    best: list[Any] = [base, start]

    def descent(point: Floats) -> tuple[float, Floats]:
        heights = density(point + stencil)
        if heights.min() == -np.inf:
            # A line search cannot use infinity, so show it a slope that leads back to safe ground.
            away = point - best[1]
            return base - best[0] + 100 * (1 + float(away @ away)), 200 * away
        if heights[0] > best[0]:
            best[:] = heights[0], point.copy()
        return base - heights[0], (heights[0] - heights[1:]) / _FORWARD_STEP

    # Told of bounds on every variable, L-BFGS-B would take a first step as long as the gradient.
    fmin_l_bfgs_b(lambda point: descent(np.clip(point, *limits.T)), start, factr=1e6, pgtol=2e-3, maxfun=2000)
    return np.asarray(best[1])


def _feasible(density: LogDensity, start: Floats, limits: Floats) -> tuple[Floats, float]:
    """`start`, or the best of some points around it if the model fails there."""
    heights, points = density(start[None]), start[None]
    if heights[0] == -np.inf:
        points = np.clip(start + 2 * np.random.default_rng(0).standard_normal((64, len(start))), *limits.T)
        heights = density(points)
    if heights.max() == -np.inf:
        raise NumericalError("the data are impossible under every value of the parameters that was tried")
    return points[heights.argmax()], float(heights.max())


def _polish(density: LogDensity, point: Floats, limits: Floats) -> tuple[Floats, float, Floats, float]:
    """Take Newton steps. Returns the point, its height, the inverse curvature and the gain still expected."""
    lengths = np.array([16, 4, 1, 0.5, 0.25, 0.06, 0.01])[:, None]
    height, gradient, curvature = _derivatives(density, point)
    for _ in range(50):
        sizes, axes = np.linalg.eigh(curvature)
        step = axes @ (axes.T @ gradient / np.maximum(np.abs(sizes), 1e-8))
        free = (point > limits[:, 0]) & (point < limits[:, 1])
        shortfall = 0.5 * float(gradient[free] @ step[free])
        if shortfall < _CLOSE_ENOUGH:
            break
        if np.abs(step).max() < 0.5:  # near the peak, the plain step is nearly always the best
            nearer = np.clip(point + step, *limits.T)
            if (found := _derivatives(density, nearer))[0] > height + _CLOSE_ENOUGH:
                point, (height, gradient, curvature) = nearer, found
                continue
        trials = np.clip(point + lengths * step / max(1.0, np.abs(step).max() / 4), *limits.T)
        heights = density(trials)
        if not heights.max() > height + _CLOSE_ENOUGH:
            shortfall = 0.0  # rounding, or the edge of where the model works
            break
        point = trials[heights.argmax()]
        height, gradient, curvature = _derivatives(density, point)
    return point, height, (axes / np.maximum(np.abs(sizes), _FLAT)) @ axes.T, shortfall


def _derivatives(density: LogDensity, point: Floats) -> tuple[float, Floats, Floats]:
    """The height, the gradient and minus the Hessian, by central differences."""
    size, step = len(point), _CENTRAL_STEP
    stencil, rows, columns = _stencil(size)
    heights = density(point + step * stencil)
    while heights.min() == -np.inf and step > 1e-5:
        step /= 8
        heights = density(point + step * stencil)
    rises = np.where(heights > -np.inf, heights - heights[0], 0.0)
    up, down = rises[1:].reshape(2, -1)
    bends = -(up + down) / step**2
    curvature = np.diag(bends[:size])
    curvature[rows, columns] = curvature[columns, rows] = (bends[size:] - bends[rows] - bends[columns]) / 2
    return float(heights[0]), (up - down)[:size] / (2 * step), curvature


@cache
def _stencil(size: int) -> tuple[Floats, Any, Any]:
    rows, columns = np.triu_indices(size, 1)
    axes = np.eye(size)
    moves = np.vstack([axes, axes[rows] + axes[columns]])
    return np.vstack([np.zeros((1, size)), moves, -moves]), rows, columns

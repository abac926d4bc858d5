"""Laplace's approximation: the Gaussian that matches a log density at its mode (Tierney and Kadane, 1986)."""

from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Bools, Floats, Ints
from priorly.errors import NumericalError
from priorly.numerics.differences import LogDensity, central_differences, forward_differences
from priorly.numerics.optimise import LocalQuadratic, Objective, Optima, lbfgs, maximise

#: The least curvature believed: an sd of 10 in a log or logit, which is wider than any prior here.
LEAST_CURVATURE = 1e-2

_LEAST_NEWTON_CURVATURE = 1e-8  # only keeps a step finite; the trust region limits it
_GRADIENT_STEP = 2e-3  # of differences of a gradient that is itself good to about 1e-5
_RESCUE_POINTS, _RESCUE_SPREAD = 64, 2.0  # tried around a start at which the density vanishes


class LaplaceFit(NamedTuple):
    """One approximation, or a batch of them along the leading axes."""

    mode: Floats
    cov: Floats
    log_density: Any  # at the mode
    log_evidence: Any  # the log of the density's integral
    shortfall: Any = 0.0  # how much higher the log density seems able to go


def laplace(mode: Floats, log_density: Any, curvature: Floats, least: float = LEAST_CURVATURE) -> LaplaceFit:
    """From minus the Hessian at the mode. Its eigenvalues count by their size, and as `least` or more."""
    eigenvalues, axes = np.linalg.eigh(curvature)
    variances = 1 / np.maximum(np.abs(eigenvalues), least)
    log_volume = np.log(2 * np.pi * variances).sum(axis=-1) / 2
    return LaplaceFit(mode, axes * variances[..., None, :] @ axes.mT, log_density, log_density + log_volume)


def fit_laplace(
    log_density: LogDensity,
    start: Floats,
    bounds: Floats | None = None,
    *,
    newton_only: bool = False,
    least: float = LEAST_CURVATURE,
) -> LaplaceFit:
    """At the mode that is reached from `start`, for a density without derivatives and of few dimensions.

    L-BFGS comes first, unless `newton_only`: if evaluations are cheap beside a call, Newton's few large
    batches beat many small ones.
    """
    bounds = np.tile([-np.inf, np.inf], (len(start), 1)) if bounds is None else bounds
    lower, upper = bounds.T

    def inside(point: Floats) -> Any:
        return np.minimum(np.maximum(point, lower), upper)

    def objective(points: Floats, _: Ints) -> LocalQuadratic:
        value, gradient, curvature = central_differences(log_density, points[0])
        if value == -np.inf:
            return LocalQuadratic(np.array([value]), np.zeros(points.shape), np.eye(len(start))[None])
        eigenvalues, axes = np.linalg.eigh(curvature)
        definite = axes * np.maximum(np.abs(eigenvalues), _LEAST_NEWTON_CURVATURE) @ axes.T
        return LocalQuadratic(np.array([value]), gradient[None], definite[None])

    with np.errstate(all="ignore"):
        if len(start):
            start = _feasible(log_density, start, bounds)
        if len(start) and not newton_only:
            # Told of bounds on every variable, L-BFGS-B would take a first step as long as the gradient.
            start = inside(lbfgs(lambda point: forward_differences(log_density, inside(point)), start))
        found = maximise(objective, Optima.at(objective, start[None]), bounds, secant=False)
    fitted = laplace(found.points[0], float(found.local.value[0]), found.local.curvature[0], least)
    return fitted._replace(shortfall=float(found.shortfall[0]))


def laplace_at(objective: Objective, optima: Optima) -> tuple[LaplaceFit, Bools]:
    """At each of a batch of modes, with the Hessian from differences of the gradient.

    Also returns where that Hessian shows a clear peak. Elsewhere the objective's own curvature is used.
    """
    count, size = optima.points.shape
    curvature, peaked = optima.local.curvature, np.ones(count, bool)
    if size:
        around = (optima.points[:, None] + _GRADIENT_STEP * np.eye(size)).reshape(-1, size)
        found = objective(around, np.repeat(optima.problems, size))
        change = (optima.local.gradient[:, None] - found.gradient.reshape(count, size, size)) / _GRADIENT_STEP
        feasible = np.asarray((found.value.reshape(count, size) > -np.inf).all(axis=1))
        curvature = np.where(feasible[:, None, None], (change + change.mT) / 2, 0.0)
        peaked = np.linalg.eigvalsh(curvature)[:, 0] > LEAST_CURVATURE
    if not peaked.all():
        curvature[~peaked] = objective(optima.points[~peaked], optima.problems[~peaked]).curvature
    return laplace(optima.points, optima.local.value, curvature)._replace(shortfall=optima.shortfall), peaked


def _feasible(log_density: LogDensity, start: Floats, bounds: Floats) -> Floats:
    """`start`, or the best of some points around it if the density vanishes there."""
    if log_density(start[None])[0] > -np.inf:
        return start
    offsets = np.random.default_rng(0).normal(0, _RESCUE_SPREAD, (_RESCUE_POINTS, len(start)))
    points: Floats = np.clip(start + offsets, *bounds.T)
    values = log_density(points)
    if values.max() == -np.inf:
        raise NumericalError("the data are impossible under every value of the parameters that was tried")
    return np.asarray(points[values.argmax()])

"""Derivatives by finite differences, with all the points of a stencil evaluated in one call."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from priorly._arrays import Floats, Ints

#: Takes points as rows, and returns a log density for each; -inf is allowed.
LogDensity: TypeAlias = Callable[[Floats], Floats]

# For coordinates of order 1, and log densities that are sums with rounding errors near 1e-12.
_FORWARD_STEP, _CENTRAL_STEP, _SMALLEST_CENTRAL_STEP = 1e-6, 5e-3, 1e-5


def forward_differences(log_density: LogDensity, point: Floats) -> tuple[float, Floats]:
    """The value and the gradient, from 1 + d evaluations."""
    values = log_density(point + _forward_stencil(len(point)))
    return float(values[0]), (values[1:] - values[0]) / _FORWARD_STEP


def central_differences(
    log_density: LogDensity, point: Floats, step: float = _CENTRAL_STEP
) -> tuple[float, Floats, Floats]:
    """The value, the gradient and minus the Hessian, from 1 + d + d² evaluations.

    Next to where the density vanishes the step shrinks, and what still falls outside counts as flat.
    """
    size = len(point)
    stencil, rows, columns = _central_stencil(size)
    values = log_density(point + step * stencil)
    while (outside := values.min() == -np.inf) and values[0] > -np.inf and step > _SMALLEST_CENTRAL_STEP:
        step /= 8
        values = log_density(point + step * stencil)
    rises = np.where(values > -np.inf, values - values[0], 0.0) if outside else values - values[0]
    up, down = rises[1:].reshape(2, -1)
    second = (up + down) / -(step**2)
    curvature = np.diag(second[:size])
    curvature[rows, columns] = curvature[columns, rows] = (second[size:] - second[rows] - second[columns]) / 2
    return float(values[0]), (up - down)[:size] / (2 * step), curvature


@cache
def _forward_stencil(size: int) -> Floats:
    return _FORWARD_STEP * np.eye(size + 1, size, k=-1)


@cache
def _central_stencil(size: int) -> tuple[Floats, Ints, Ints]:
    rows, columns = np.triu_indices(size, 1)
    axes = np.eye(size)
    moves = np.vstack([axes, axes[rows] + axes[columns]])
    return np.vstack([np.zeros((1, size)), moves, -moves]), rows, columns

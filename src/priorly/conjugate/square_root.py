"""A Gaussian belief about p weights in square-root information form (Bierman, 1977), safe from rounding.

The state is an upper triangular matrix [[R, R m], [0, r]] of order p + 1, flattened, and then a shape. R'R is
the precision, m the mean, and r² twice the rate of the noise's Gamma. A zero pivot is a flat direction.
"""

import math
from typing import Any

import numpy as np
from scipy import linalg

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean, lean_kernel
from priorly.distributions.domains import to_correlation

_ROUNDING = 1e-13  # relative; some hundreds of float64 roundings


@inlined
def order_of(state: Floats) -> int:
    """p + 1."""
    return int(math.sqrt(len(state)))


@inlined
def _is_rounding(state: Floats, order: int, column: int, value: float) -> bool:
    size = 0.0
    for row in range(column):
        size += abs(state[row * order + column])
    return abs(value) <= _ROUNDING * size


@lean
def rotate_in(state: Floats, row: Floats) -> None:
    """Add the equation row[:p] . weights = row[p], of unit noise, by Givens rotations. `row` is spent."""
    order = order_of(state)
    for pivot in range(order):
        kept, new = state[pivot * (order + 1)], row[pivot]
        if new == 0 or (kept == 0 and pivot < order - 1 and _is_rounding(state, order, pivot, new)):
            continue
        length = math.sqrt(kept * kept + new * new)
        cos, sin, upper = kept / length, new / length, state[pivot * order :]
        for column in range(pivot, order):
            upper[column], row[column] = (
                cos * upper[column] + sin * row[column],
                cos * row[column] - sin * upper[column],
            )


@lean
def blend(state: Floats, keep: float, other: Floats, weight: float, work: Floats) -> None:
    order = order_of(state)
    for index in range(order * order):
        state[index] *= math.sqrt(keep)
    for row in range(order):
        for column in range(order):
            work[column] = math.sqrt(weight) * other[row * order + column]
        rotate_in(state, work)
    state[-1] = keep * state[-1] + weight * other[-1]


@lean_kernel
def blend_all(states: Floats, others: Floats, work: Floats) -> None:
    for index in range(len(states)):
        blend(states[index], 1.0, others[index], 1.0, work)


@lean
def project(state: Floats, x: Floats) -> tuple[float, float]:
    """Overwrite x with R'^-1 x. Returns the mean and the variance of x . weights, at unit noise."""
    order, mean, var = order_of(state), 0.0, 0.0
    for pivot in range(order - 1):
        kept, value, size = state[pivot * (order + 1)], x[pivot], 0.0
        for row in range(pivot):
            value -= state[row * order + pivot] * x[row]
            size += abs(state[row * order + pivot] * x[row])
        if kept == 0 and abs(value) > _ROUNDING * size:
            mean, var = math.nan, math.inf
        x[pivot] = value / kept if kept else 0.0
        mean += x[pivot] * state[pivot * order + order - 1]
        var += x[pivot] ** 2
    return mean, var


@lean
def solve(state: Floats, x: Floats) -> None:
    """Overwrite x with R^-1 x."""
    order = order_of(state)
    for pivot in range(order - 2, -1, -1):
        for column in range(pivot + 1, order - 1):
            x[pivot] -= state[pivot * order + column] * x[column]
        x[pivot] = x[pivot] / state[pivot * (order + 1)] if state[pivot * (order + 1)] else 0.0


@lean
def unit(vector: Floats, size: int, index: int) -> None:
    for other in range(size):
        vector[other] = 1.0 if other == index else 0.0


@lean
def describe(state: Floats, work: Floats, out: Floats) -> None:
    size = order_of(state) - 1
    for index in range(size):
        unit(work, size, index)
        out[index], out[size + index] = project(state, work)


def triangle(equations: Floats) -> Any:
    """The square upper triangle R with R'R = equations' equations."""
    order = equations.shape[1]
    if len(equations) > 20 * order:
        gram = equations.T @ equations
        units = np.sqrt(np.diag(gram))
        if (
            units.all() and np.linalg.eigvalsh(gram / units / units[:, None])[0] > 1e-3
        ):  # squaring is harmless
            return np.linalg.cholesky(gram).T
    upper = linalg.qr(equations, mode="raw", check_finite=False)[1] if len(equations) else equations
    return np.concatenate([upper, np.zeros((order - len(upper), order))])


def pack(mean: Floats, cov: Floats, shape: Any, rate: Any) -> Floats:
    """The state of this belief. An infinite variance is flat."""
    correlation, units = to_correlation(cov)
    size, plate = mean.shape[-1], np.broadcast_shapes(mean.shape[:-1], cov.shape[:-2])
    root = (
        np.linalg.inv(np.linalg.cholesky(correlation[..., ::-1, ::-1])[..., ::-1, ::-1]) / units[..., None, :]
    )
    upper = np.zeros((*plate, size + 1, size + 1))
    upper[..., :size, :size] = root = np.triu(root)
    upper[..., :size, size] = (root @ mean[..., None])[..., 0]
    upper[..., size, size] = np.sqrt(2 * rate)
    return np.concatenate([upper.reshape(*plate, -1), np.full((*plate, 1), float(shape))], axis=-1)


def unpack(states: Floats) -> tuple[Floats, Floats, Any]:
    """The mean, R^-1 with flat pivots taken as 1, and which pivots are flat."""
    order = math.isqrt(states.shape[-1])
    upper = states[..., :-1].reshape(*states.shape[:-1], order, order)[..., :-1, :]
    flat = np.diagonal(upper, axis1=-2, axis2=-1) == 0
    inverse = np.linalg.inv(upper[..., :-1] + flat[..., None] * np.eye(order - 1))
    return (inverse @ upper[..., -1:])[..., 0], inverse, flat


def moments(states: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance at unit noise. What a flat direction moves has infinite variance."""
    mean, inverse, flat = unpack(states)
    cov = inverse @ inverse.mT
    if flat.any():
        loose = (abs(inverse) * flat[..., None, :]).sum(axis=-1) > _ROUNDING
        cov = np.where(
            loose[..., None] | loose[..., None, :], np.where(np.eye(flat.shape[-1]), np.inf, 0), cov
        )
    return mean, cov

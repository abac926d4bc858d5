"""The most probable parameters, by Fisher scoring on their logarithms, and the evidence there."""

import math

from priorly._arrays import Floats, Ints
from priorly._numba.jit import lean, lean_kernel
from priorly._numba.simd import VECTOR, Pointer, at, copy, dot, pointer
from priorly.statespace.kernels.factors import cholesky
from priorly.streams.forward.filtering import IS_SPIKE, MEAN, PARAMETERS, VAR, Y, sweep

# The rows of `priors`. With a SPREAD of 0 the square root is half-Cauchy, and else the log is normal.
CENTRE, SPREAD, LOWEST, HIGHEST = range(4)

_TOLERANCE, _CARELESSNESS = 0.15, 0.15  # in the log density; as a share of the distance to the bar
_NUDGE = 1e-4
_LONGEST_STEP = 2.5
_LEAST_CURVATURE = 0.35  # of a vanishing variance, about which the Fisher information says nothing


@lean_kernel
def climb(
    theta: Floats,
    free: Ints,
    priors: Floats,
    shapes: Floats,
    n: int,
    rows: Floats,
    loadings: Floats,
    work: Floats,
    predictions: Floats,
    link: Floats,
    slopes: Floats,
    root: Floats,
    bar: float,
) -> float:
    """Move the `free` entries of `theta` to the peak, and return the log evidence.

    `root` gets the triangular factor of the curvature, and three more rows to work in. `slopes` has
    a row for each free parameter and two more, each with two padded numbers per row of data.
    The further below `bar` it is, the less the exact peak matters, and the sooner it stops.
    """
    size, count, length = len(free), len(rows), slopes.shape[1]
    base, misfit, factor = (
        pointer(slopes[size], VECTOR),
        pointer(slopes[size + 1], VECTOR),
        pointer(root, VECTOR),
    )
    step, best = at(factor, size * PARAMETERS), at(factor, (size + 1) * PARAMETERS)
    height, reach, evaluations, tolerance = -math.inf, 1.0, 0, _TOLERANCE
    while evaluations < 60:
        evaluations += 1
        sweep(theta, shapes, n, rows, loadings, work, predictions, link, link[:0])
        found = _log_likelihood(rows, predictions)
        for slot in range(size):
            found += _prior(priors, free[slot], theta[free[slot]])[0]
        if found > height:
            gained, height, reach = found - height, found, min(1.0, 2.0 * reach)
            copy(best, pointer(theta, VECTOR), PARAMETERS)
            tolerance = max(_TOLERANCE, _CARELESSNESS * (bar - height))
            if gained < 0.1 * tolerance:
                break
            for index in range(count):
                used = not (math.isnan(rows[index, Y]) or rows[index, IS_SPIKE])
                scale = 1.0 / math.sqrt(predictions[index, VAR]) if used else 0.0
                base[2 * index], base[2 * index + 1] = predictions[index, MEAN], scale
                error = (rows[index, Y] - predictions[index, MEAN]) * scale if used else 0.0
                misfit[2 * index], misfit[2 * index + 1] = error, (error * error - 1.0) * math.sqrt(0.5)
            for slot in range(size):
                which, slope = free[slot], pointer(slopes[slot], VECTOR)
                theta[which] *= 1.0 + _NUDGE
                sweep(theta, shapes, n, rows, loadings, work, predictions, link, link[:0])
                theta[which] = best[which]
                for index in range(count):
                    scale = base[2 * index + 1]
                    growth = predictions[index, VAR] * scale * scale - 1.0 if scale else 0.0
                    slope[2 * index] = (predictions[index, MEAN] - base[2 * index]) * scale / _NUDGE
                    slope[2 * index + 1] = growth * math.sqrt(0.5) / _NUDGE
                _, gradient, curvature = _prior(priors, which, theta[which])
                step[slot] = gradient + dot(slope, misfit, 0, length)
                pinned = (
                    theta[which] <= priors[LOWEST, which]
                    if step[slot] < 0.0
                    else (theta[which] >= priors[HIGHEST, which])
                )
                if pinned:
                    step[slot] = 0.0
                    for index in range(2 * count):
                        slope[index] = 0.0
                for other in range(slot + 1):
                    shared = dot(slope, pointer(slopes[other], VECTOR), 0, length)
                    root[slot, other] = root[other, slot] = shared
                root[slot, slot] += curvature
            if not cholesky(factor, size, PARAMETERS, at(best, PARAMETERS)):
                return -math.inf
            expected = 0.5 * _solve(factor, size, step)
        else:
            reach, expected = 0.3 * reach, math.inf
            if reach < 0.01 or height == -math.inf:
                break
        longest = _LONGEST_STEP
        for slot in range(size):
            longest = max(longest, abs(step[slot]))
        for slot in range(size):
            which = free[slot]
            value = best[which] * math.exp(reach * step[slot] * _LONGEST_STEP / longest)
            theta[which] = min(max(value, priors[LOWEST, which]), priors[HIGHEST, which])
        if expected < tolerance:  # so small a step needs no check
            copy(best, pointer(theta, VECTOR), PARAMETERS)
            height += 0.5 * reach * expected
            break
    if height > -math.inf:
        copy(pointer(theta, VECTOR), best, PARAMETERS)
        for slot in range(size):
            height += 0.5 * math.log(2.0 * math.pi) - math.log(root[slot, slot])
    return height


@lean
def _log_likelihood(rows: Floats, predictions: Floats) -> float:
    total, product = 0.0, 1.0
    for index in range(len(rows)):
        if not (math.isnan(rows[index, Y]) or rows[index, IS_SPIKE]):
            total += (rows[index, Y] - predictions[index, MEAN]) ** 2 / predictions[index, VAR]
            product *= 2.0 * math.pi * predictions[index, VAR]
            if not 1e-200 < product < 1e200:
                total, product = total + math.log(product), 1.0
    return -0.5 * (total + math.log(product))


@lean
def _prior(priors: Floats, which: int, value: float) -> tuple[float, float, float]:
    """The log density of the log of a parameter, its gradient, and a curvature."""
    ratio, spread = value / priors[CENTRE, which], priors[SPREAD, which]
    if spread:
        distance = math.log(ratio) / spread
        return (
            -0.5 * distance**2 - math.log(spread * math.sqrt(2 * math.pi)),
            -distance / spread,
            spread**-2.0,
        )
    return math.log(math.sqrt(ratio) / (1.0 + ratio) / math.pi), 0.5 - ratio / (1.0 + ratio), _LEAST_CURVATURE


@lean
def _solve(factor: Pointer, size: int, vector: Pointer) -> float:
    """Solve factor' factor x = vector in place. Returns vector . x."""
    squares = 0.0
    for row in range(size):
        for earlier in range(row):
            vector[row] -= factor[earlier * PARAMETERS + row] * vector[earlier]
        vector[row] /= factor[row * PARAMETERS + row]
        squares += vector[row] ** 2
    for row in range(size - 1, -1, -1):
        for later in range(row + 1, size):
            vector[row] -= factor[row * PARAMETERS + later] * vector[later]
        vector[row] /= factor[row * PARAMETERS + row]
    return squares

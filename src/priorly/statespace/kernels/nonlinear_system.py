"""A nonlinear model's numbers, as the sigma-point and particle steps read them."""

import math
from typing import NamedTuple

from priorly._numba.jit import inlined, lean
from priorly._numba.simd import Pointer, at, copy
from priorly.statespace.kernels.callbacks import ENTRY_SIZE, EVALUATE, RESULT_SIZE, call
from priorly.statespace.kernels.factors import cholesky
from priorly.statespace.kernels.workspace import HEADER, SENSORS

# After the header. Then come Q, R, a 1 for each state and reading that is an angle, the matrices of
# linear sensors, and the functions: Q's, and then a pair (function, Jacobian) for f and each sensor.
(SIZE, CONTROLS, NOISE_IN_ROW, TAKES_GAP, NOISE_READS_STATE, SENSOR_COUNT) = range(HEADER, HEADER + 6)
# The points lie SPREAD sds out. KAPPA_SHARE is kappa / (n + kappa).
(EXTENDED, SPREAD, KAPPA_SHARE, BETA, SEED, PARTICLES, NUMBERS) = range(HEADER + 6, HEADER + 13)

# Faults that are not a function's. Those of functions are their outcomes, which are never positive.
NO_FAULT, NOT_A_STEP, NOT_A_COVARIANCE, NO_PARTICLE_FITS, NOISELESS = 1.0, 2.0, 3.0, 4.0, 5.0

PAIR = 2 * ENTRY_SIZE


class Parts(NamedTuple):
    params: Pointer
    n: int
    m: int
    controls: int
    y: Pointer
    inputs: Pointer  # the gap, and then the controls
    process_cov: Pointer
    sensor_cov: Pointer
    angles: Pointer  # n + m
    matrices: Pointer  # m by n
    noise_function: Pointer
    motion: Pointer  # f's pair, which those of the sensors follow


@inlined
def parts_of(params: Pointer, row: Pointer) -> Parts:
    n, m = int(params[SIZE]), int(params[SENSORS])
    angles = at(params, NUMBERS + n * n + m * m)
    functions = at(angles, n + m + m * n)
    return Parts(
        params=params,
        n=n,
        m=m,
        controls=int(params[CONTROLS]),
        y=row,
        inputs=at(row, m),
        process_cov=at(params, NUMBERS),
        sensor_cov=at(params, NUMBERS + n * n),
        angles=angles,
        matrices=at(angles, n + m),
        noise_function=functions,
        motion=at(functions, ENTRY_SIZE),
    )


@inlined
def wrap(angle: float) -> float:
    """The same angle between -pi and pi."""
    return (
        angle - 2.0 * math.pi * math.floor(angle / (2.0 * math.pi) + 0.5) if abs(angle) > math.pi else angle
    )


@lean
def evaluate(parts: Parts, pair: Pointer, first: int, points: Pointer, count: int, results: Pointer) -> bool:
    """`call`, or for a linear sensor whose readings start at `first`, its matrix."""
    if pair[EVALUATE]:
        return call(pair, points, count, parts.inputs, parts.controls, results)
    n, size = parts.n, int(pair[RESULT_SIZE])
    for entry in range(count * size):
        point, row, value = at(points, entry // size * n), at(parts.matrices, (first + entry % size) * n), 0.0
        for column in range(n):
            value += row[column] * point[column]
        results[1 + entry] = value
    return True


@lean
def process_factor(parts: Parts, point: Pointer, root: Pointer, results: Pointer) -> float:
    """Write Q's factor: for a unit of time, or if Q is a function, for this gap. Returns a fault."""
    n = parts.n
    if not parts.noise_function[EVALUATE]:
        copy(root, parts.process_cov, n * n)
    elif call(parts.noise_function, point, 1, parts.inputs, parts.controls, results):
        copy(root, at(results, 1), n * n)
    else:
        return float(results[0])
    return NO_FAULT if cholesky(root, n, n, results) else NOT_A_COVARIANCE


@inlined
def noise_scale(parts: Parts) -> float:
    return 1.0 if parts.noise_function[EVALUATE] else math.sqrt(parts.inputs[0])


@inlined
def is_a_step(parts: Parts) -> bool:
    """An f that is not told the gap can only cover a gap of 1."""
    return bool(parts.params[TAKES_GAP] != 0.0 or abs(parts.inputs[0] - 1.0) < 1e-6)

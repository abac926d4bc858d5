"""The forward and backward passes of the square-root smoother, which `statespace.smoother` describes.

A tape has a page per step. Its rows are the mean, the shocks that the state depends on, the shocks that the
step dropped, and H. Past the n-th column, the rows give the previous step's shocks in terms of these.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean_kernel
from priorly._numba.simd import (
    VECTOR,
    Pointer,
    add_scaled,
    at,
    clear,
    combine_into,
    copy,
    dot,
    pointer,
    store,
    width,
    zeros,
)
from priorly.statespace.kernels.blocked import BOTH_UPPER, DENSE, FEWEST_TILED, UPPER, multiply, reflect_panel
from priorly.statespace.kernels.diffuse import cancelling_dot
from priorly.statespace.kernels.factors import qr_update
from priorly.statespace.kernels.moments import mark_infinite, write_covariance, write_signal, write_variance
from priorly.statespace.kernels.workspace import CONVERGENCE, NOISE_GIVEN, NOISE_USED, TRANSIENT, workspace_of

_FEWEST_TILED_SENSORS = 4  # fewer would leave most of a vector empty


@cache
def forward_pass(step: Callable[..., float]) -> Callable[..., bool]:
    """A kernel that filters with `step` and records the tape. It returns False if a step fails."""

    def record(params: Floats, work: Floats, rows: Floats, noise: Floats, shocks: int, tape: Floats) -> bool:
        space = workspace_of(params, work, VECTOR, 0)
        n, m, stride = space.n, space.m, space.stride
        kept, dropped = (1 + shocks) * stride, (tape.shape[1] - 1 - shocks - m) * stride
        for index in range(len(rows)):
            for row in range(1 + shocks):
                clear(at(space.mean, row * stride + n), stride - n)
            for row in range(shocks):
                space.factor[row * stride + n + row] = 1.0
            clear(at(space.pre_array, n * stride), dropped - n * stride)
            space.status[CONVERGENCE] = TRANSIENT
            if len(noise):
                space.status[NOISE_GIVEN] = 1.0
                copy(at(space.readings, NOISE_USED * m), pointer(noise[index], VECTOR), m)
            if step(params, work, rows[index], rows[index], VECTOR, 0) == np.inf:
                return False
            page = pointer(tape[index], VECTOR)
            copy(page, space.mean, kept)
            copy(at(page, kept), space.pre_array, dropped)
            copy(at(page, kept + dropped), space.sensors, m * stride)
        return True

    return lean_kernel(record)


@lean_kernel
def backward_pass(
    tape: Floats,
    n: int,
    m: int,
    shocks: int,
    work: Floats,
    means: Floats,
    covariances: Floats,
    signals: Floats,
    full: bool,
) -> None:
    """`work` starts with the smoothed mean, factor and diffuse rows of the last page's shocks."""
    stride, diffuse_rows = tape.shape[2], shocks - n
    dropped, tiled = tape.shape[1] - 1 - shocks - m, n >= FEWEST_TILED
    mean = pointer(work, VECTOR)
    factor, flat = at(mean, stride), at(mean, (2 * n + 1) * stride)
    rows = at(flat, n * stride)  # 3 n + m: the shocks' rows, and those of the dropped shocks
    spare = at(rows, (3 * n + m) * stride)
    cov = at(spare, stride)  # n + 1 rows, and room for the signal's projections
    for index in range(len(tape) - 1, -1, -1):
        page = pointer(tape[index], VECTOR)
        coefficients = at(page, stride)
        combine_into(spare, at(mean, n), 1, coefficients, stride, shocks, 0, stride)
        if tiled:
            shape = UPPER if diffuse_rows else BOTH_UPPER
            multiply(
                rows, at(factor, n), stride, 1, coefficients, shocks, shocks, n + shocks, stride, shape, False
            )
        for row in range(0 if tiled else shocks):
            line, weights = at(rows, row * stride), at(factor, row * stride + n + row)
            first = 0
            while not diffuse_rows and first + width(line) <= row:  # a product of triangles is one too
                store(line, first, zeros(line))
                first += width(line)
            combine_into(
                line, weights, 1, at(coefficients, row * stride), stride, shocks - row, first, stride
            )
        copy(mean, page, stride)
        add_scaled(mean, 1.0, spare, stride)
        for row in range(diffuse_rows):
            line = at(flat, row * stride)
            for column in range(stride):
                spare[column] = cancelling_dot(
                    at(line, 2 * n), 1, at(coefficients, n * stride + column), stride, n
                )
            copy(line, spare, stride)

        copy(pointer(means[index], VECTOR), mean, n)
        if full:
            write_covariance(rows, shocks, n, stride, cov)
        else:
            write_variance(rows, shocks, n, stride, cov)
        if diffuse_rows:
            mark_infinite(flat, n, stride, cov, full)
        copy(pointer(covariances[index], VECTOR), cov, covariances.shape[1])
        sensors, signal = at(coefficients, (shocks + dropped) * stride), pointer(signals[index], VECTOR)
        if tiled and not diffuse_rows and _FEWEST_TILED_SENSORS <= m <= n:
            _write_tiled_signal(mean, rows, sensors, n, m, stride, at(rows, n * stride), signal)
        else:
            write_signal(mean, rows, shocks, flat, diffuse_rows, sensors, n, m, stride, cov, signal)

        copy(at(rows, shocks * stride), at(coefficients, shocks * stride), dropped * stride)
        clear(factor, shocks * stride)
        if not tiled:
            qr_update(factor, rows, shocks + dropped, n, n + shocks, stride, spare)
        column = n
        while tiled and column < n + shocks:
            stop = min((column + width(rows)) & -width(rows), n + shocks)
            reflect_panel(
                at(factor, (column - n) * stride), rows, shocks + dropped, column, stop, stride, cov
            )
            column = stop


@inlined
def _write_tiled_signal(
    mean: Pointer,
    rows: Pointer,
    sensors: Pointer,
    n: int,
    m: int,
    stride: int,
    scratch: Pointer,
    out: Pointer,
) -> None:
    """`write_signal` for a triangular factor. `scratch` has room for 2 n rows."""
    transposed, projected = scratch, at(scratch, n * stride)
    for sensor in range(m):
        out[sensor] = dot(mean, at(sensors, sensor * stride), 0, n)
        for state in range(n):
            transposed[state * stride + sensor] = sensors[sensor * stride + state]
    multiply(projected, rows, stride, 1, transposed, n, n, m, stride, UPPER, False)
    multiply(transposed, projected, 1, stride, projected, m, n, m, stride, DENSE, False)
    for sensor in range(m):
        copy(at(out, m + sensor * m), at(transposed, sensor * stride), m)


@lean_kernel
def backward_sample(
    tape: Floats, n: int, shocks: int, drawn: Floats, normals: Floats, spare: Floats, path: Floats
) -> None:
    """One path, back from the last page's shocks in `drawn`. `normals` are draws of the dropped shocks."""
    for index in range(len(tape) - 1, -1, -1):
        page = tape[index]
        for column in range(n + shocks):
            value = page[0, column]
            for row in range(shocks):
                value += drawn[row] * page[1 + row, column]
            for row in range(normals.shape[1] if column >= n else 0):
                value += normals[index, row] * page[1 + shocks + row, column]
            spare[column] = value
        for column in range(n):
            path[index, column] = spare[column]
        for row in range(shocks):
            drawn[row] = spare[n + row]

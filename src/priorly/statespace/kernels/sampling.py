"""Ancestral sampling of the states and readings of a linear-Gaussian model."""

from collections.abc import Callable
from functools import cache

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import lean_kernel
from priorly._numba.simd import VECTOR, add_scaled, at, clear, copy, dot, pointer
from priorly.statespace.kernels.factors import cholesky
from priorly.statespace.kernels.filtering import predict_mean
from priorly.statespace.kernels.workspace import workspace_of


@cache
def ancestral_sampler(step: Callable[..., float]) -> Callable[..., int]:
    """A kernel for rows without readings. It returns the row at which the step failed, or -1.

    `states` (draw, time, n) and `readings` (draw, time, m) come in as standard shocks. The draws share each
    step's matrices: started from a covariance of zero, the step leaves the factor of its own noise.
    """

    def draw_series(params: Floats, work: Floats, rows: Floats, states: Floats, readings: Floats) -> int:
        space = workspace_of(params, work, VECTOR, 0)
        n, m, stride, first_mean = space.n, space.m, space.stride, space.cov
        for index in range(len(rows)):
            if step(params, work, rows[index], rows[index], VECTOR, 0) == np.inf:
                return index
            copy(space.sensor_factor, space.sensor_cov, m * m)
            if not cholesky(space.sensor_factor, m, m, at(space.readings, m)):
                return index
            copy(first_mean, space.mean, n)
            for draw in range(len(states)):
                state, reading = states[draw, index], readings[draw, index]
                if index:
                    copy(space.mean, pointer(states[draw, index - 1], VECTOR), n)
                    predict_mean(space)
                else:
                    copy(space.mean, first_mean, n)
                for row in range(n):
                    add_scaled(space.mean, state[row], at(space.factor, row * stride), stride)
                copy(pointer(state, VECTOR), space.mean, n)
                for sensor in range(m - 1, -1, -1):
                    value = dot(space.mean, at(space.sensors, sensor * stride), 0, n)
                    for row in range(sensor + 1):
                        value += reading[row] * space.sensor_factor[row * m + sensor]
                    reading[sensor] = value
            clear(space.factor, n * stride)
        return -1

    return lean_kernel(draw_series)

"""States and readings drawn from a linear-Gaussian model."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import lean_kernel
from priorly._numba.simd import VECTOR, add_scaled, at, clear, copy, dot, padded, pointer
from priorly.sequential import drivers
from priorly.sequential.data import Data
from priorly.statespace.kernels.factors import cholesky
from priorly.statespace.kernels.workspace import NOTHING, core_of

if TYPE_CHECKING:
    from priorly.statespace.model import StateSpaceModel


def simulate(model: "StateSpaceModel", data: Data, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The states (time, n) and readings (time, m) for rows without readings. A diffuse start is its mean."""
    n, m, count = model.state_size(data.widths), model.observation_size, len(data.rows)
    recursion = model.laid_out(data.widths, NOTHING, padded(n))
    work = drivers.aligned_zeros(len(recursion.flat_state) + recursion.scratch)
    work[: len(recursion.flat_state)] = recursion.flat_state
    state = recursion.name_state(work[: len(recursion.flat_state)])
    state["diffuse"][...] = state["is_diffuse"][...] = 0.0
    states, readings = rng.standard_normal((count, n)), rng.standard_normal((count, m))
    if model.noise_df is not None:
        readings = rng.standard_t(model.noise_df, (count, m))
    failed_at = _driver(recursion.step)(recursion.flat_params, work, data.rows.copy(), states, readings)
    if failed_at >= 0:
        raise model.failure(failed_at, data.rows[failed_at], state)
    return states, readings


@cache
def _driver(step: Callable[..., float]) -> Callable[..., int]:
    def draw_series(params: Floats, work: Floats, rows: Floats, states: Floats, readings: Floats) -> int:
        """`states` and `readings` come in as standard shocks."""
        core = core_of(params, work, VECTOR, 0)
        n, m, stride = core.n, core.m, core.stride
        for index in range(len(rows)):
            if step(params, work, rows[index], rows[index], VECTOR, 0) == np.inf:
                return index
            for row in range(n):
                add_scaled(core.mean, states[index, row], at(core.factor, row * stride), stride)
            clear(core.factor, n * stride)
            copy(pointer(states[index], VECTOR), core.mean, n)
            copy(core.sensor_factor, core.sensor_cov, m * m)
            if not cholesky(core.sensor_factor, m, m, at(core.readings, m)):
                return index
            for sensor in range(m - 1, -1, -1):
                value = dot(core.mean, at(core.sensors, sensor * stride), 0, n)
                for row in range(sensor + 1):
                    value += readings[index, row] * core.sensor_factor[row * m + sensor]
                readings[index, sensor] = value
        return -1

    return lean_kernel(draw_series)

"""The step of a structural model: the system for this row's gap and time, and then the shared cycle."""

import math

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean
from priorly._numba.simd import Pointer, add_scaled, at, pointer
from priorly.sequential.recursion import FAILED
from priorly.statespace.components import AUTOREGRESSION, REGRESSION, SEASON, TREND
from priorly.statespace.dynamics import FOREVER, autoregression_move, fading_move, trend_move, write_waves
from priorly.statespace.kernels.factors import cholesky
from priorly.statespace.kernels.filtering import cycle, survey
from priorly.statespace.kernels.workspace import (
    DIFFUSE_EVIDENCE,
    GAP,
    HEADER,
    IS_DIFFUSE,
    LOADED,
    SETTLED,
    TIME,
    Core,
    core_of,
)

# After the header. The table has four numbers per component: kind, first state, size, first number.
NOISE_VAR, OWN_START, ANCHOR, READS_TIME, COMPONENTS, TABLE = range(HEADER, HEADER + 6)
_FIRST_ROW = -1.0  # in place of a gap


@inlined
def step(params: Floats, work: Floats, row: Floats, out: Floats, lanes: tuple[int, ...], fixed: int) -> float:
    core, numbers, y = core_of(params, work, lanes, fixed), pointer(params, lanes), pointer(row, lanes)
    status, gap = core.status, row[1]
    if math.isnan(status[TIME]):
        status[TIME], gap = (0.0, _FIRST_ROW) if params[OWN_START] else (gap, gap)
    else:
        status[TIME] += gap
    if gap != status[GAP] or not status[LOADED]:
        if gap != status[GAP]:
            status[GAP], status[SETTLED] = gap, 0.0
        if not _load_dynamics(core, numbers, gap):
            return FAILED
    if params[READS_TIME] or status[IS_DIFFUSE]:
        _load_reading(core, numbers, y)
        y = core.extra
    return cycle(core, params, y, pointer(out, lanes))


@lean
def _load_dynamics(core: Core, params: Pointer, gap: float) -> bool:
    stride, starting, gap = core.stride, gap == _FIRST_ROW, max(gap, 0.0)
    core.status[LOADED] = 0.0
    for component in range(int(params[COMPONENTS])):
        entry = at(params, TABLE + 4 * component)
        kind, first, size, numbers = entry[0], int(entry[1]), int(entry[2]), at(params, int(entry[3]))
        move, noise = at(core.transition, first * (stride + 1)), at(core.noise, first * (stride + 1))
        core.sensors[first] = 1.0
        if kind == TREND:
            carried, left, level, shared, slope = trend_move(gap, numbers[2])
            if starting and numbers[2] < 1.0:
                slope = -0.5 / math.log(numbers[2])
            move[0], move[stride], move[stride + 1] = 1.0, carried, left
            noise[0] = numbers[0] * gap + numbers[1] * level
            noise[1] = noise[stride] = numbers[1] * shared
            noise[stride + 1] = numbers[1] * slope
        elif kind == AUTOREGRESSION:
            steps, work = FOREVER if starting else gap / numbers[1], at(core.extra, 1)
            whole = math.floor(steps + 0.5)
            if abs(steps - whole) < 1e-6:
                autoregression_move(whole, at(numbers, 2), size, work)
            elif size == 1 and numbers[2] >= 0.0:
                work[0], work[1] = fading_move(steps, numbers[2])
            else:
                return False
            for row in range(size):
                for column in range(size):
                    move[column * stride + row] = work[row * size + column]
                    upper = min(row, column) * size + max(row, column)
                    noise[row * stride + column] = numbers[0] * work[size * size + upper]
        else:
            for state in range(size):
                move[state * (stride + 1)], noise[state * (stride + 1)] = 1.0, math.sqrt(numbers[0] * gap)
            continue
        if not cholesky(noise, size, stride, core.spare):
            return False
    core.sensor_cov[0], core.status[LOADED] = params[NOISE_VAR], 1.0
    survey(core)
    return True


@lean
def _load_reading(core: Core, params: Pointer, row: Pointer) -> None:
    """Write H, and leave the reading in `extra`. It is missing if a regressor is."""
    core.extra[0], core.status[SETTLED] = row[0], 0.0
    for component in range(int(params[COMPONENTS])):
        entry = at(params, TABLE + 4 * component)
        loadings, size = at(core.sensors, int(entry[1])), int(entry[2])
        if entry[0] == SEASON:
            write_waves(core.status[TIME], params[int(entry[3]) + 1], size, loadings)
        elif entry[0] == REGRESSION:
            for column in range(size):
                loadings[column] = row[2 + column]
                if math.isnan(row[2 + column]):
                    core.extra[0] = math.nan
    level = int(params[ANCHOR])
    if level >= 0 and not core.status[DIFFUSE_EVIDENCE] and not math.isnan(core.extra[0]):
        # The mean of a flat level is arbitrary. At the first reading, an offset costs no digits.
        add_scaled(core.mean, row[0] - core.mean[level], at(core.diffuse, level * core.stride), core.stride)

"""The step of the extended and unscented filters.

Both find how each source of doubt (a row of the factor) shows in a function's value: by the Jacobian,
or from the points on either side of the mean. The unscented filter also gets the function's curvature,
which shifts the mean and adds rows of doubt. Those rows are mixed so that no weight is negative and
nothing is ever subtracted from a covariance.

The core's state is z and then the noise-free readings h(z). Its sensors just read that last part, so
the linear update and the smoother serve as they are.
"""

import math

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean
from priorly._numba.simd import Pointer, at, clear, copy, padded, pointer
from priorly.sequential.recursion import FAILED
from priorly.statespace.kernels import workspace as layout
from priorly.statespace.kernels.callbacks import ENTRY_SIZE, EVALUATE, RESULT_SIZE, call
from priorly.statespace.kernels.exact_readings import EPSILON, doubt_in, drop_certain, measure_terms
from priorly.statespace.kernels.factors import merge
from priorly.statespace.kernels.filtering import note_sensors, update, write_belief
from priorly.statespace.kernels.moments import write_covariance, write_signal
from priorly.statespace.kernels.nonlinear_system import (
    BETA,
    EXTENDED,
    KAPPA_SHARE,
    NO_FAULT,
    NOISE_IN_ROW,
    NOT_A_STEP,
    PAIR,
    SENSOR_COUNT,
    SPREAD,
    Parts,
    evaluate,
    is_a_step,
    noise_scale,
    parts_of,
    process_factor,
    wrap,
)
from priorly.statespace.kernels.workspace import (
    COVARIANCE,
    LOADED,
    NOISE_DF,
    PREDICTION,
    REPORT,
    Core,
    core_of,
)
from priorly.statespace.noises import pick_noise

#: This filter never settles, so that entry of the state is free to say why a step failed.
FAULT, FAULT_NAME = layout.SPREAD, "spread"

_WIDEST_ANGLE = 0.5 * math.pi  # of a point from the mean; further out it could pass for a nearer one
_THIN, _STRAIGHT = 1e-4, 1e-6  # relative sizes


def scratch_size(n: int, m: int) -> int:
    return 2 * n * padded(2 * (n + m)) + n * n + m * (n + 4) + (2 * n + 1) * (n + max(n, m)) + 1


@inlined
def step(params: Floats, work: Floats, row: Floats, out: Floats, lanes: tuple[int, ...], fixed: int) -> float:
    parts = parts_of(pointer(params, lanes), pointer(row, lanes))
    return _step(core_of(params, work, lanes, fixed), parts, params[REPORT], pointer(out, lanes))


@lean
def _step(core: Core, parts: Parts, report: float, out: Pointer) -> float:
    n, m, size, stride = parts.n, parts.m, core.n, core.stride
    readings = at(core.extra, 2 * n * stride + n * n)  # then room for `drop_certain`
    points = at(readings, m * (n + 4))
    results = at(points, (2 * n + 1) * n)
    if not core.status[LOADED]:
        for index in range(m):
            core.sensors[index * stride + n + index] = 1.0
    given = at(parts.inputs, 1 + parts.controls)
    if pick_noise(core.sensor_cov, parts.sensor_cov, given, parts.params[NOISE_IN_ROW] != 0.0, m * m):
        note_sensors(core)
    fault = _move(core, parts, points, results)
    if fault == NO_FAULT:
        fault = _sense(core, parts, readings, points, results)
    core.status[FAULT], core.status[LOADED] = fault, 1.0
    if fault != NO_FAULT:
        return FAILED
    if report == PREDICTION:
        write_signal(
            core.mean,
            core.factor,
            size,
            core.diffuse,
            0,
            core.sensors,
            size,
            m,
            stride,
            core.effects,
            at(out, m),
        )
    for index in range(m):
        predicted, reading = core.mean[n + index], parts.y[index]
        error = wrap(reading - predicted) if parts.angles[n + index] else reading - predicted
        readings[index] = predicted + error if parts.angles[n + index] else reading
        if report == PREDICTION:
            out[index] = error
    if not drop_certain(core, n, readings):
        return FAILED
    density = update(core, readings, parts.params[NOISE_DF], False)
    _wrap_mean(core, parts)
    if report == PREDICTION:
        write_belief(core, report, False, at(out, m))
    elif report == COVARIANCE:
        write_covariance(core.factor, n, n, stride, core.cov)
        copy(out, core.mean, n)
        copy(at(out, n), core.cov, n * n)
    return density


@lean
def _move(core: Core, parts: Parts, points: Pointer, results: Pointer) -> float:
    """Carry z over the gap, and let go of the last readings. Returns a fault."""
    n, stride, moved = parts.n, core.stride, core.moved
    bends, root = core.extra, at(core.extra, 2 * n * stride)
    moving = parts.inputs[0] != 0.0
    copy(moved, core.factor, core.n * stride)
    for row in range(core.n):
        clear(at(moved, row * stride + n), parts.m)
    if not core.status[LOADED] and not parts.noise_function[EVALUATE]:
        process_factor(parts, core.mean, root, results)
    if moving:
        if not is_a_step(parts):
            return NOT_A_STEP
        if parts.noise_function[EVALUATE]:
            fault = process_factor(parts, core.mean, root, results)
            if fault != NO_FAULT:
                return fault
        clear(bends, n * stride)
        copy(points, core.mean, n)
        reach = _place_points(core, parts, parts.params[SPREAD], points)
        if not _linearise(core, parts, parts.motion, 0, moved, reach, points, results):
            return float(results[0])
        _sharpen(core, parts, parts.motion, 0, moved, reach, points, results)
    clear(core.factor, core.n * stride)
    if moving:
        scale = noise_scale(parts)
        for row in range(n):
            for column in range(row, n):
                core.factor[row * stride + column] = scale * root[row * n + column]
        if not parts.params[EXTENDED]:
            merge(core.factor, bends, n, 0, n, stride, core.spare)
    merge(core.factor, moved, n, 0, n, stride, core.spare)
    _wrap_mean(core, parts)
    return NO_FAULT


@lean
def _sense(core: Core, parts: Parts, readings: Pointer, points: Pointer, results: Pointer) -> float:
    """Fill in the columns of the noise-free readings. Returns a fault."""
    n, stride, bends = parts.n, core.stride, core.extra
    clear(bends, n * stride)
    copy(points, core.mean, n)
    column, reach = n, _place_points(core, parts, parts.params[SPREAD], points)
    for sensor in range(int(parts.params[SENSOR_COUNT])):
        pair = at(parts.motion, (1 + sensor) * PAIR)
        if not _linearise(core, parts, pair, column, core.factor, reach, points, results):
            return float(results[0])
        _sharpen(core, parts, pair, column, core.factor, reach, points, results)
        column += int(pair[RESULT_SIZE])
    if not parts.params[EXTENDED]:
        merge(at(core.factor, n * stride), bends, n, n, core.n, stride, core.spare)
    _wrap_mean(core, parts)
    return NO_FAULT if measure_terms(core, parts, reach, readings, points, results) else float(results[0])


@lean
def _sharpen(
    core: Core,
    parts: Parts,
    pair: Pointer,
    first: int,
    slopes: Pointer,
    reach: float,
    points: Pointer,
    results: Pointer,
) -> None:
    """A thin belief or a precise sensor feels the rounding in narrow differences.

    Wide ones take their place wherever two widths agree, which shows that the function is straight.
    """
    if not (parts.params[EXTENDED] and pair[EVALUATE]) or pair[ENTRY_SIZE + EVALUATE]:
        return
    n, stride, stop = parts.n, core.stride, first + int(pair[RESULT_SIZE])
    wide, narrower, thin = core.extra, at(core.extra, n * stride), False
    for column in range(n):
        thin |= core.factor[column * (stride + 1)] < _THIN * doubt_in(core, n, column)
    for column in range(max(first, n), stop):
        thin |= math.sqrt(core.sensor_cov[(column - n) * (parts.m + 1)]) < _THIN * doubt_in(core, n, column)
    if not thin:
        return
    found = True
    for half in range(2):
        width = _place_points(core, parts, 1.0 - 0.5 * half, points)
        found &= _linearise(core, parts, pair, first, narrower if half else wide, width, points, results)
    for column in range(first, stop if found else first):
        size = gap = 0.0
        for entry in range(column, n * stride, stride):
            size, gap = size + abs(wide[entry]), gap + abs(wide[entry] - narrower[entry])
        for entry in range(column, n * stride if gap <= _STRAIGHT * size else column, stride):
            slopes[entry] = wide[entry]
    _place_points(core, parts, reach, points)


@lean
def _place_points(core: Core, parts: Parts, reach: float, points: Pointer) -> float:
    """After the first point, write a pair about `reach` sds along each source. Returns how far exactly."""
    n, stride = parts.n, core.stride
    if parts.params[EXTENDED]:
        # Close in, unless the rounding of a large mean would drown the differences.
        for column in range(n):
            doubt = doubt_in(core, n, column)
            if doubt:
                reach = max(reach, min(1.0, 1e9 * EPSILON * abs(points[column]) / doubt))
    for column in range(n):
        for row in range(column + 1 if parts.angles[column] else 0):
            effect = abs(core.factor[row * stride + column])
            if reach * effect > _WIDEST_ANGLE:
                reach = _WIDEST_ANGLE / effect
    for row in range(n):
        for column in range(n):
            shift = reach * core.factor[row * stride + column]
            points[(1 + row) * n + column] = points[column] + shift
            points[(1 + n + row) * n + column] = points[column] - shift
    return float(reach)


@lean
def _linearise(
    core: Core,
    parts: Parts,
    pair: Pointer,
    first: int,
    slopes: Pointer,
    reach: float,
    points: Pointer,
    results: Pointer,
) -> bool:
    """From column `first` on, write a function's mean, each source's effect, and the rows of curvature."""
    n, stride, size, values = parts.n, core.stride, int(pair[RESULT_SIZE]), at(results, 1)
    jacobian, extended = at(pair, ENTRY_SIZE), parts.params[EXTENDED] != 0.0
    exact = jacobian[EVALUATE] != 0.0 or not pair[EVALUATE]
    if not evaluate(parts, pair, first - n, points, 1 if exact else 2 * n + 1, results):
        return False
    copy(at(core.mean, first), values, size)
    if exact:
        if pair[EVALUATE] and not call(jacobian, points, 1, parts.inputs, parts.controls, results):
            return False
        matrix = values if pair[EVALUATE] else at(parts.matrices, (first - n) * n)
        for entry in range(n * size):
            row, index, effect = entry // size, entry % size, 0.0
            for column in range(row, n):
                effect += core.factor[row * stride + column] * matrix[index * n + column]
            slopes[row * stride + first + index] = effect
        return True
    # These mixed rows have the covariance of the scaled unscented transform, about its own mean.
    mix = (
        math.sqrt(max(reach * reach * parts.params[KAPPA_SHARE] + n * parts.params[BETA], 0.0)) - reach
    ) / n
    half, bends = 0.5 / reach, at(core.extra, first)
    for index in range(size):
        centre, shift = values[index], 0.0
        for row in range(n):
            up, down = (
                values[(1 + row) * size + index] - centre,
                values[(1 + n + row) * size + index] - centre,
            )
            if parts.angles[first + index]:
                up, down = wrap(up), wrap(down)
            slopes[row * stride + first + index] = half * (up - down)
            if not extended and abs(up + down) > 4.0 * EPSILON * (abs(centre) + abs(up)):
                bends[row * stride + index] = half * (up + down)
                shift += half * (up + down) / reach
        core.mean[first + index] = centre + shift
        for row in range(n if shift else 0):
            bends[row * stride + index] += mix * shift
    return True


@inlined
def _wrap_mean(core: Core, parts: Parts) -> None:
    for index in range(core.n):
        if parts.angles[index]:
            core.mean[index] = wrap(core.mean[index])

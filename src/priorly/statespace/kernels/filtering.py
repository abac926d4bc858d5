"""One predict-and-update cycle of the square-root filter, on the system that a model has loaded."""

import math

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean
from priorly._numba.simd import (
    Pointer,
    add_scaled,
    at,
    clear,
    combine,
    combine_into,
    copy,
    dot,
    fma,
    from_lane,
    load,
    store,
    width,
)
from priorly.sequential.recursion import FAILED
from priorly.statespace.kernels.diffuse import exact_dot, isolate, move_diffuse, resolve
from priorly.statespace.kernels.factors import absorb, cholesky, condition, project
from priorly.statespace.kernels.moments import mark_infinite, write_covariance, write_signal, write_variance
from priorly.statespace.kernels.workspace import (
    CORRELATED,
    COVARIANCE,
    DIFFUSE_EVIDENCE,
    GAINS_KEPT,
    IS_DIFFUSE,
    NOISE_DF,
    NOISE_GIVEN,
    PREDICTION,
    REJECTED,
    REPORT,
    SETTLED,
    SPREAD,
    VARIANCE,
    WHITENED,
    Core,
)
from priorly.statespace.student import weigh

_LOG_2PI = math.log(2 * math.pi)
_CONVERGED = 1e-14
_MOVING, _NEARLY, _STEADY = 0.0, 1.0, 2.0
_PATIENCE = 5  # rows that heavy tails may explain away in succession

# The parts of `core.readings`, each with one number per sensor.
SEEN, WHITE, PRECISION, LOG_SCALE, NOISE = range(5)


@inlined
def cycle(core: Core, params: Floats, y: Pointer, out: Pointer) -> float:
    """Predict, and update on the m readings at `y`. Returns their log density.

    A model that changes the system sets `status[SETTLED]` to zero first. Otherwise the covariance
    recursion is skipped once it has converged, until a reading is missing.
    """
    status, report, size = core.status, params[REPORT], core.n * core.stride
    for index in range(core.m):
        if math.isnan(y[index]):
            status[SETTLED] = _MOVING
    settled = status[SETTLED]
    steady = settled == _STEADY and status[GAINS_KEPT] != 0.0 and report != PREDICTION
    move_mean(core)
    if not steady:
        if settled != _MOVING:
            copy(core.before, core.factor, size)
        move_factor(core)
        if report == PREDICTION:
            _write_prediction(core, out)
    density = update(core, y, params[NOISE_DF], steady)
    if not steady:
        _watch_convergence(core, params[NOISE_DF])
    write_belief(core, report, steady, out)
    return density


@lean
def survey(core: Core) -> None:
    """Note the zeros of a new transition, so that they cost nothing."""
    n, lanes = core.n, width(core.mean)
    reach = 0
    for column in range(n):
        first, stop = n, 0
        for row in range(n):
            if core.transition[row * core.stride + column] != 0.0:
                first, stop = min(first, row), row + 1
        reach = max(reach, stop)
        core.bands[column] = reach  # the rows of factor F' that have begun by this column
        block = n + 2 * (column // lanes)
        if column % lanes:
            first, stop = min(first, int(core.bands[block])), max(stop, int(core.bands[block + 1]))
        core.bands[block], core.bands[block + 1] = first, stop


@inlined
def move_mean(core: Core) -> None:
    _transform(core, core.mean, 0, core.spare)
    block = 0
    while block < core.stride:
        store(core.mean, block, fma(1.0, load(core.shift, block), load(core.spare, block)))
        block += width(core.mean)


@inlined
def move_factor(core: Core) -> None:
    n, stride = core.n, core.stride
    for row in range(n):
        _transform(core, at(core.factor, row * stride), row, at(core.moved, row * stride))
    copy(core.factor, core.noise, n * stride)
    for column in range(n):
        count = int(core.bands[column]) if width(core.mean) > 1 else n
        absorb(at(core.factor, column * stride), core.moved, count, column, stride, core.spare)
    if core.status[IS_DIFFUSE]:
        move_diffuse(core)


@inlined
def _transform(core: Core, row: Pointer, first: int, target: Pointer) -> None:
    """`row`, which is zero before `first`, times F'. Columns that ride along are copied."""
    n, stride, lanes = core.n, core.stride, width(row)
    block = 0
    if lanes > 1 and n >= 4 * lanes and core.bands[0] == n:  # dense, so there are no bands to follow
        block = n & -lanes
        rows = at(core.transition, first * stride)
        combine_into(target, at(row, first), 1, rows, stride, n - first, 0, block)
    while block < stride:
        value = from_lane(load(row, block), n - block)
        if block < n:
            start, stop = first, n
            if lanes > 1:
                band = at(core.bands, n + 2 * (block // lanes))
                start, stop = max(first, int(band[0])), int(band[1])
            moved = combine(
                at(row, start), 1, at(core.transition, start * stride + block), stride, stop - start
            )
            value = fma(1.0, moved, value) if lanes > 1 else moved
        store(target, block, value)
        block += lanes


@inlined
def update(core: Core, y: Pointer, df: float, steady: bool) -> float:
    """Take in the readings one at a time. With `steady`, the gains are those of the last update."""
    n, m, stride, status = core.n, core.m, core.stride, core.status
    sensors, noises, readings = core.sensors, core.sensor_cov, y
    if status[CORRELATED]:
        if not _whiten(core, y):
            return FAILED
        sensors, noises, readings = core.white_sensors, core.sensor_factor, at(core.readings, WHITE * m)
    precisions, log_scales = at(core.readings, PRECISION * m), at(core.readings, LOG_SCALE * m)
    density = 0.0
    for index in range(m):
        sensor, gain = at(sensors, index * stride), at(core.gains, index * stride)
        if math.isnan(readings[index]):
            precisions[index] = math.nan
            continue
        error = readings[index] - dot(core.mean, sensor, 0, n)
        if not steady:
            noise, pivot, exact = noises[index * (m + 1)], -1, math.nan
            doubt = project(core.factor, sensor, n, stride, core.effects)
            if status[IS_DIFFUSE] != 0.0 or df != 0.0 or not noise > 0.0:
                noise, pivot, exact = _look_closer(core, index, sensor, readings[index], doubt, noise, df)
                if exact == FAILED:
                    return FAILED
            precisions[index] = precision = condition(core.factor, n, stride, core.effects, noise, gain)
            if pivot >= 0:
                resolve(core, pivot, index, precision)
                log_scales[index] = math.nan
            elif math.isnan(exact):
                log_scales[index] = 0.5 * (math.log(precision) - _LOG_2PI)
            else:
                log_scales[index] = exact + 0.5 * error * error * precision
        add_scaled(core.mean, error, gain, stride)
        term = log_scales[index] - 0.5 * error * error * precisions[index]
        if math.isnan(log_scales[index]):
            density = _bank(core, density, math.nan)
        elif math.isnan(density):
            density = _bank(core, term, density)
        elif math.isnan(term):
            return FAILED  # the numbers overflowed
        else:
            density += term
    return density


@lean
def _bank(core: Core, term: float, undefined: float) -> float:
    """A row that a flat prior leaves unpredicted has no surprise, but its other readings are evidence."""
    if not math.isnan(term):
        core.status[DIFFUSE_EVIDENCE] += term
    return undefined


@lean
def _look_closer(
    core: Core, index: int, sensor: Pointer, reading: float, doubt: float, noise: float, df: float
) -> tuple[float, int, float]:
    """Flat priors, exact sensors and heavy tails.

    Returns the noise to use, the flat row that the reading pins down (or -1), and the log density
    unless it is the usual one (NaN).
    """
    n, status, used = core.n, core.status, at(core.readings, NOISE * core.m)
    if not noise >= 0.0:
        return noise, -1, FAILED
    if status[NOISE_GIVEN]:
        noise = used[index]
    used[index] = noise
    pivot = isolate(core, sensor) if status[IS_DIFFUSE] else -1
    error = reading - dot(core.mean, sensor, 0, n)
    if noise == 0.0:
        doubt, size = 0.0, abs(reading)
        for row in range(n):
            core.effects[row] = exact_dot(at(core.factor, row * core.stride), 1, sensor, 1, n)
            doubt += core.effects[row] ** 2
            size += abs(core.mean[row] * sensor[row])
        if pivot < 0 and doubt < 1e-290:
            return noise, pivot, 0.0 if abs(error) <= 1e-9 * size else FAILED
    elif df != 0.0 and pivot < 0 and not status[NOISE_GIVEN]:
        density, used[index] = weigh(error, doubt, noise, df)
        side = math.copysign(1.0, error) if core.m == 1 else 1.0
        far = error * error > 16.0 * (doubt + noise)
        status[REJECTED] = side * (max(side * status[REJECTED], 0.0) + 1.0) if far else 0.0
        if abs(status[REJECTED]) >= _PATIENCE * core.m and doubt > 0.0:
            # The belief is wrong, not the readings: widen it until this one is no surprise.
            widen = abs(error) / math.sqrt(doubt)
            for entry in range(n * core.stride):
                core.factor[entry] *= widen
            for row in range(n):
                core.effects[row] *= widen
            status[REJECTED], used[index] = 0.0, noise
        return used[index], pivot, density
    return noise, pivot, math.nan


@lean
def _whiten(core: Core, y: Pointer) -> bool:
    """Take from each reading what the noise of the earlier ones says of it. False if R is no covariance.

    Leaves R's unit triangular factor in `sensor_factor`, with the remaining variances on the diagonal.
    """
    m, stride, factor = core.m, core.stride, core.sensor_factor
    seen, white = at(core.readings, SEEN * m), at(core.readings, WHITE * m)
    for index in range(m):
        present = 0.0 if math.isnan(y[index]) else 1.0
        if seen[index] != present:
            seen[index], core.status[WHITENED] = present, 0.0
    if not core.status[WHITENED]:
        for row in range(m):
            for column in range(m):
                factor[row * m + column] = core.sensor_cov[row * m + column] * seen[row] * seen[column]
        if not cholesky(factor, m, m, white):
            return False
        copy(core.white_sensors, core.sensors, m * stride)
        for row in range(m):
            pivot, sensor = factor[row * m + row], at(core.white_sensors, row * stride)
            factor[row * m + row] = pivot * pivot
            for later in range(row + 1, m):
                factor[row * m + later] = share = factor[row * m + later] / pivot if pivot else 0.0
                add_scaled(at(core.white_sensors, later * stride), -share, sensor, stride)
        core.status[WHITENED] = 1.0
    copy(white, y, m)
    for row in range(m):
        if seen[row]:
            for later in range(row + 1, m):
                white[later] -= factor[row * m + later] * white[row]
    return True


@lean
def note_sensors(core: Core) -> None:
    """Call this after changing H or R."""
    core.status[WHITENED] = core.status[CORRELATED] = 0.0
    for row in range(core.m):
        for column in range(core.m):
            if row != column and core.sensor_cov[row * core.m + column] != 0.0:
                core.status[CORRELATED] = 1.0


@inlined
def _watch_convergence(core: Core, df: float) -> None:
    status, spread = core.status, core.readings[PRECISION * core.m]
    if status[SETTLED] != _MOVING:
        _compare_factors(core)
    elif abs(spread - status[SPREAD]) <= _CONVERGED * spread and df == 0.0 and not status[IS_DIFFUSE]:
        status[SETTLED] = _NEARLY
        for index in range(core.m):
            if not core.readings[PRECISION * core.m + index] > 0.0:
                status[SETTLED] = _MOVING
    status[SPREAD] = spread


@lean
def _compare_factors(core: Core) -> None:
    n, stride = core.n, core.stride
    core.status[SETTLED] = _NEARLY
    for row in range(n):
        for column in range(row, n):
            new, old = core.factor[row * stride + column], core.before[row * stride + column]
            if abs(new - old) > _CONVERGED * (abs(old) + core.before[column * stride + column]):
                return
    # Keep the factor that led to these gains, so that a loaded state finds them again to the last bit.
    copy(core.factor, core.before, n * stride)
    core.status[SETTLED], core.status[GAINS_KEPT] = _STEADY, 1.0


@inlined
def write_belief(core: Core, report: float, steady: bool, out: Pointer) -> None:
    n, full = core.n, report == COVARIANCE
    if full or report == VARIANCE:
        if not steady:
            if full:
                write_covariance(core.factor, n, n, core.stride, core.cov)
            else:
                write_variance(core.factor, n, n, core.stride, core.cov)
            if core.status[IS_DIFFUSE]:
                mark_infinite(core.diffuse, n, core.stride, core.cov, full)
        copy(out, core.mean, n)
        if full:
            copy(at(out, n), core.cov, n * n)
        else:
            copy(at(out, n), core.cov, n)
    elif report == PREDICTION:
        _write_update(core, out)


@lean
def _write_prediction(core: Core, out: Pointer) -> None:
    flat = core.n if core.status[IS_DIFFUSE] else 0
    n, m, stride = core.n, core.m, core.stride
    write_signal(core.mean, core.factor, n, core.diffuse, flat, core.sensors, n, m, stride, core.effects, out)


@lean
def _write_update(core: Core, out: Pointer) -> None:
    """After the prediction: the signal, R, the noise used, H, and the gain of all the readings together."""
    n, m, stride, joint = core.n, core.m, core.stride, core.joint_gains
    _write_prediction(core, at(out, m + m * m))
    out = at(out, 2 * (m + m * m))
    copy(out, core.sensor_cov, m * m)
    copy(at(out, m * m), at(core.readings, NOISE * m), m)
    out = at(out, m * m + m)
    correlated = core.status[CORRELATED] != 0.0
    sensors, white = core.white_sensors if correlated else core.sensors, at(core.readings, WHITE * m)
    for source in range(m):
        # Replay the update on an error of 1 in this sensor alone.
        clear(joint, stride)
        clear(white, m)
        white[source] = 1.0
        for index in range(source, m):
            if not math.isnan(core.readings[PRECISION * m + index]):
                error = white[index] - dot(joint, at(sensors, index * stride), 0, n)
                add_scaled(joint, error, at(core.gains, index * stride), stride)
                for later in range(index + 1, m if correlated else 0):
                    white[later] -= core.sensor_factor[index * m + later] * white[index]
        for column in range(n):
            out[source * n + column] = core.sensors[source * stride + column]
            out[m * n + column * m + source] = joint[column]

"""The step of the bootstrap particle filter."""

import math
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean
from priorly._numba.simd import SCALAR, Pointer, at, clear, copy, pointer
from priorly.sequential.recursion import FAILED, Recursion, Shape
from priorly.statespace.kernels.callbacks import RESULT_SIZE
from priorly.statespace.kernels.factors import cholesky
from priorly.statespace.kernels.nonlinear_system import (
    NO_FAULT,
    NO_PARTICLE_FITS,
    NOISE_IN_ROW,
    NOISE_READS_STATE,
    NOISELESS,
    NOT_A_STEP,
    PAIR,
    PARTICLES,
    SEED,
    SENSOR_COUNT,
    Parts,
    evaluate,
    is_a_step,
    noise_scale,
    parts_of,
    process_factor,
    wrap,
)
from priorly.statespace.kernels.workspace import COVARIANCE, NOISE_DF, PREDICTION, REPORT
from priorly.statespace.noises import pick_noise

#: Reports beyond those of the core: every particle, and what every particle predicted.
CLOUD, PREDICTED_CLOUD = PREDICTION + 1, PREDICTION + 2

_FAULT, _DRAWS, _PARTICLES = range(3)
_GOLDEN, _FIRST_MIX, _SECOND_MIX = (
    np.uint64(number) for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def particle_recursion(
    params: Floats, particles: Floats, m: int, state_shape: Shape, report: int
) -> Recursion:
    (count, n), readings = particles.shape, () if m == 1 else (m,)
    fields: dict[int, dict[str, Shape]] = {
        COVARIANCE: {"mean": state_shape, "cov": (n, n), "effective_size": ()},
        PREDICTION: {
            "error": readings,
            "predicted_mean": readings,
            "predicted_signal_cov": (m, m),
            "signal_mean": readings,
            "signal_cov": (m, m),
            "sensor_cov": (m, m),
            "predicted_var": readings,
        },
        CLOUD: {"particles": (count, *state_shape), "weights": (count,)},
        PREDICTED_CLOUD: {"_earlier_weights": (count,), "_signals": (count, m)},
    }
    state = {"fault": NO_FAULT, "draws": 0.0, "particles": particles, "weights": np.full(count, 1 / count)}
    scratch = count * (m + 1 + max(n, m)) + 2 * (n * n + m * m + m) + n + 2
    return Recursion(step, params, state, fields.get(report, {}), scratch=scratch)


class _Cloud(NamedTuple):
    size: int
    state: Pointer
    particles: Pointer
    weights: Pointer
    signals: Pointer  # each particle's noise-free readings
    scores: Pointer  # one for each particle
    root: Pointer  # n by n
    sensor_cov: Pointer
    sensor_root: Pointer
    spare: Pointer  # 2 m + n
    results: Pointer


@lean
def step(params: Floats, work: Floats, row: Floats, out: Floats) -> float:
    parts, state = parts_of(pointer(params, SCALAR), pointer(row, SCALAR)), pointer(work, SCALAR)
    n, m, size, report, written = (
        parts.n,
        parts.m,
        int(params[PARTICLES]),
        params[REPORT],
        pointer(out, SCALAR),
    )
    weights = at(state, _PARTICLES + size * n)
    root = at(weights, size * (m + 2))
    spare = at(root, n * n + 2 * m * m)
    cloud = _Cloud(
        size,
        state,
        at(state, _PARTICLES),
        weights,
        at(weights, size),
        at(weights, size * (m + 1)),
        root,
        at(root, n * n),
        at(root, n * n + m * m),
        spare,
        at(spare, 2 * m + n),
    )
    given = at(parts.inputs, 1 + parts.controls)
    pick_noise(cloud.sensor_cov, parts.sensor_cov, given, params[NOISE_IN_ROW] != 0.0, m * m)
    state[_FAULT] = _move(cloud, parts) if parts.inputs[0] else NO_FAULT
    if state[_FAULT] != NO_FAULT or not _sense(cloud, parts):
        return FAILED
    reading_angles = at(parts.angles, n)
    if report == PREDICTION:
        _write_moments(cloud, cloud.signals, m, reading_angles, at(written, m))
        for index in range(m):
            error = row[index] - out[m + index]
            out[index] = wrap(error) if reading_angles[index] else error
            out[m * (3 * m + 3) + index] = out[2 * m + index * (m + 1)] + cloud.sensor_cov[index * (m + 1)]
    elif report == PREDICTED_CLOUD:
        copy(written, cloud.weights, size * (1 + m))
    density = _weigh(cloud, parts)
    if report == PREDICTION:
        _write_moments(cloud, cloud.signals, m, reading_angles, at(written, m * (m + 2)))
        copy(at(written, m * (2 * m + 3)), cloud.sensor_cov, m * m)
    elif report == COVARIANCE:
        _write_moments(cloud, cloud.particles, n, parts.angles, written)
        out[n + n * n] = _effective_size(cloud)
    elif report == CLOUD:
        copy(written, cloud.particles, size * (n + 1))
    return density


@lean
def _move(cloud: _Cloud, parts: Parts) -> float:
    """Resample if few particles carry the weight, and move each. Returns a fault."""
    n, particles, scale = parts.n, cloud.particles, noise_scale(parts)
    if not is_a_step(parts):
        return NOT_A_STEP
    if _effective_size(cloud) < 0.5 * cloud.size:
        _resample(cloud, parts)
    if not evaluate(parts, parts.motion, 0, particles, cloud.size, cloud.results):
        return float(cloud.results[0])
    moved, key = at(cloud.results, 1), _mix(np.uint64(parts.params[SEED]))
    draws, shock, spare_shock = int(cloud.state[_DRAWS]), 0.0, math.nan
    for index in range(cloud.size):
        particle, target = at(particles, index * n), at(moved, index * n)
        if not index or parts.params[NOISE_READS_STATE]:
            fault = process_factor(parts, particle, cloud.root, at(moved, cloud.size * n))
            if fault != NO_FAULT:
                return fault
        for row in range(n):
            if math.isnan(spare_shock):
                shock, spare_shock, draws = _normal_pair(key, draws)
            else:
                shock, spare_shock = spare_shock, math.nan
            for column in range(row, n):
                target[column] += scale * shock * cloud.root[row * n + column]
        for column in range(n):
            particle[column] = wrap(target[column]) if parts.angles[column] else target[column]
    cloud.state[_DRAWS] = draws
    return NO_FAULT


@lean
def _resample(cloud: _Cloud, parts: Parts) -> None:
    """Systematic resampling: one random offset, and then even strides through the weights."""
    n, size, chosen = parts.n, cloud.size, cloud.results
    offset = _uniform(_mix(np.uint64(parts.params[SEED])), int(cloud.state[_DRAWS]))
    cloud.state[_DRAWS] += 1
    source, total = 0, cloud.weights[0]
    for index in range(size):
        while total * size <= index + offset and source < size - 1:
            source += 1
            total += cloud.weights[source]
        copy(at(chosen, index * n), at(cloud.particles, source * n), n)
    copy(cloud.particles, chosen, size * n)
    for index in range(size):
        cloud.weights[index] = 1.0 / size


@lean
def _sense(cloud: _Cloud, parts: Parts) -> bool:
    first = 0
    for sensor in range(int(parts.params[SENSOR_COUNT])):
        pair = at(parts.motion, (1 + sensor) * PAIR)
        size = int(pair[RESULT_SIZE])
        if not evaluate(parts, pair, first, cloud.particles, cloud.size, cloud.results):
            cloud.state[_FAULT] = cloud.results[0]
            return False
        for index in range(cloud.size):
            copy(at(cloud.signals, index * parts.m + first), at(cloud.results, 1 + index * size), size)
        first += size
    return True


@lean
def _weigh(cloud: _Cloud, parts: Parts) -> float:
    """Weigh each particle by the readings, and return their log density."""
    m, df, root, errors = parts.m, parts.params[NOISE_DF], cloud.sensor_root, cloud.spare
    seen = 0
    for entry in range(m * m):
        row, column = entry // m, entry % m
        present = not math.isnan(parts.y[row] + parts.y[column])
        root[entry] = cloud.sensor_cov[entry] if present else (1.0 if row == column else 0.0)
        seen += present and row == column
    if not seen:
        return 0.0
    constant = -0.5 * math.log(2 * math.pi)
    if df:
        constant = math.lgamma(0.5 * (df + 1)) - math.lgamma(0.5 * df) - 0.5 * math.log(df * math.pi)
    density, best = seen * constant, -math.inf
    if cholesky(root, m, m, errors):
        for row in range(m):
            density -= math.log(root[row * (m + 1)])
    else:
        density = math.nan
    if not math.isfinite(density):
        cloud.state[_FAULT] = NOISELESS
        return FAILED
    for index in range(cloud.size):
        score = 0.0 if cloud.weights[index] else -math.inf
        for row in range(m):
            error = 0.0 if math.isnan(parts.y[row]) else parts.y[row] - cloud.signals[index * m + row]
            error = wrap(error) if parts.angles[parts.n + row] else error
            for earlier in range(row):
                error -= root[earlier * m + row] * errors[earlier]
            errors[row] = error = error / root[row * (m + 1)]
            score -= 0.5 * ((df + 1) * math.log1p(error * error / df) if df else error * error)
        cloud.scores[index], best = score, max(best, score)
    total = 0.0
    for index in range(cloud.size):
        cloud.weights[index] *= math.exp(cloud.scores[index] - best)
        total += cloud.weights[index]
    if not total > 0.0:
        cloud.state[_FAULT] = NO_PARTICLE_FITS
        return FAILED
    for index in range(cloud.size):
        cloud.weights[index] /= total
    return density + best + math.log(total)


@lean
def _effective_size(cloud: _Cloud) -> float:
    squares = 0.0
    for index in range(cloud.size):
        squares += cloud.weights[index] ** 2
    return 1.0 / squares


@lean
def _write_moments(cloud: _Cloud, values: Pointer, size: int, angles: Pointer, out: Pointer) -> None:
    """The weighted mean of `size` values per particle, and their covariance. Angles are unwrapped first."""
    cov, offsets, centre = at(out, size), cloud.spare, cloud.results
    clear(out, size + size * size)
    for column in range(size):
        cos = sin = 0.0
        for index in range(cloud.size if angles[column] else 0):
            cos += cloud.weights[index] * math.cos(values[index * size + column])
            sin += cloud.weights[index] * math.sin(values[index * size + column])
        centre[column] = math.atan2(sin, cos) if angles[column] else values[column]
        for index in range(cloud.size):
            offset = values[index * size + column] - centre[column]
            out[column] += cloud.weights[index] * (wrap(offset) if angles[column] else offset)
    for index in range(cloud.size):
        for row in range(size):
            offset = values[index * size + row] - centre[row]
            offsets[row] = (wrap(offset) if angles[row] else offset) - out[row]
            for column in range(row + 1):
                cov[row * size + column] += cloud.weights[index] * offsets[row] * offsets[column]
    for row in range(size):
        out[row] = wrap(out[row] + centre[row]) if angles[row] else out[row] + centre[row]
        for column in range(row):
            cov[column * size + row] = cov[row * size + column]


# A step has only floats for its state, so random numbers come from a count of draws (SplitMix64).


@inlined
def _mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    return bits ^ (bits >> np.uint64(31))


@inlined
def _uniform(key: Any, draw: int) -> float:
    return float(np.int64(_mix(key + np.uint64(draw + 1) * _GOLDEN) >> np.uint64(11))) * 2.0**-53


@inlined
def _normal_pair(key: Any, draws: int) -> tuple[float, float, int]:
    """Marsaglia's polar method. Also returns the new count of draws."""
    while True:
        first, second = 2.0 * _uniform(key, draws) - 1.0, 2.0 * _uniform(key, draws + 1) - 1.0
        square, draws = first * first + second * second, draws + 2
        if 0.0 < square < 1.0:
            stretch = math.sqrt(-2.0 * math.log(square) / square)
            return first * stretch, second * stretch, draws

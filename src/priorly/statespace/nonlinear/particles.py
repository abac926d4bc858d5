"""The step of the bootstrap particle filter (Gordon, Salmond and Smith, 1993)."""

import math
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean
from priorly.sequential.drivers import copy_into
from priorly.sequential.recursion import FAILED, Recursion, Shape
from priorly.statespace.kernels.factors import cholesky_in_place
from priorly.statespace.kernels.nonlinear_system import (
    GAP_NOT_COVERED,
    NO_FAULT,
    NO_PARTICLE_FITS,
    NOISE_READS_STATE,
    NOISELESS,
    PARTICLES,
    SEED,
    SENSOR_COUNT,
    NonlinearSystem,
    angles_of,
    apply_sensor,
    apply_transition,
    covers_gap,
    noise_scale,
    process_factor_at,
    select_sensor_cov,
    system_of,
    wrap,
)
from priorly.statespace.kernels.workspace import COVARIANCE, NOISE_DF, PREDICTION, REPORT
from priorly.statespace.nonlinear.splitmix import key_of, normal_pair, uniform

#: Reports beyond those of the Kalman filter: the particles; what each predicted; all that the smoother needs.
CLOUD, PREDICTED_CLOUD, GENEALOGY = range(PREDICTION + 1, PREDICTION + 4)

_FAULT, _DRAWS, _PARTICLES = range(3)  # the start of the state
_RESAMPLE_BELOW = 0.5  # the effective sample size, as a share of the particles (Doucet and Johansen, 2011)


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
        GENEALOGY: {
            "transition_means": (count, n),
            "noise_factors": (count if params[NOISE_READS_STATE] else 1, n, n),
            "earlier_weights": (count,),
            "particles": (count, n),
            "weights": (count,),
            "signals": (count, m),
            "ancestors": (count,),
        },
    }
    state = {"fault": NO_FAULT, "draws": 0.0, "particles": particles, "weights": np.full(count, 1 / count)}
    scratch = count * (m + 2 + max(n, m)) + 2 * (n * n + m * m + m) + n + 2
    return Recursion(step, params, state, fields.get(report, {}), scratch=scratch)


class _Cloud(NamedTuple):
    """Views of the step's work array, in their order there."""

    particles: Floats
    weights: Floats
    signals: Floats  # each particle's noise-free readings
    ancestors: Floats  # each particle's position before this step
    log_likelihoods: Floats
    noise_factor: Floats
    sensor_cov: Floats  # row after row
    sensor_factor: Floats
    spare: Floats  # 2 m + n
    results: Floats  # of a function: its outcome, and then its values


@inlined
def _cloud_in(work: Floats, count: int, n: int, m: int) -> _Cloud:
    particles, rest = _split(work[_PARTICLES:], count * n)
    weights, rest = _split(rest, count)
    signals, rest = _split(rest, count * m)
    ancestors, rest = _split(rest, count)
    log_likelihoods, rest = _split(rest, count)
    noise_factor, rest = _split(rest, n * n)
    sensor_cov, rest = _split(rest, m * m)
    sensor_factor, rest = _split(rest, m * m)
    spare, results = _split(rest, 2 * m + n)
    return _Cloud(
        particles.reshape((count, n)),
        weights,
        signals.reshape((count, m)),
        ancestors,
        log_likelihoods,
        noise_factor,
        sensor_cov,
        sensor_factor.reshape((m, m)),
        spare,
        results,
    )


@inlined
def _split(array: Floats, size: int) -> tuple[Floats, Floats]:
    return array[:size], array[size:]


@lean
def step(params: Floats, work: Floats, row: Floats, out: Floats) -> float:
    system, count, report = system_of(params, row), int(params[PARTICLES]), params[REPORT]
    n, m, cloud = system.n, system.m, _cloud_in(work, count, system.n, system.m)
    state_angles, reading_angles = _split(angles_of(system), n)
    select_sensor_cov(system, cloud.sensor_cov)
    factor_count = count if params[NOISE_READS_STATE] else 1
    moves, out = _split(out, (count + factor_count * n) * n if report == GENEALOGY else 0)
    for index in range(count if report == GENEALOGY else 0):
        cloud.ancestors[index] = index
    work[_FAULT] = _propagate(cloud, system, params, work, moves) if row[m] else NO_FAULT
    if work[_FAULT] == NO_FAULT:
        work[_FAULT] = _predict_readings(cloud, system, int(params[SENSOR_COUNT]))
    if work[_FAULT] != NO_FAULT:
        return FAILED

    if report == PREDICTION:
        _write_moments(cloud, cloud.signals, reading_angles, out[m:])
    elif report == PREDICTED_CLOUD:
        copy_into(out, work[_PARTICLES + count * n :], len(out))
    elif report == GENEALOGY:
        copy_into(out, cloud.weights, count)
    density, work[_FAULT] = _reweight(cloud, row, reading_angles, params[NOISE_DF])
    if report == PREDICTION:
        _write_update(cloud, row, reading_angles, out)
    elif report == COVARIANCE:
        _write_moments(cloud, cloud.particles, state_angles, out)
        out[n + n * n] = _effective_size(cloud.weights)
    elif report == CLOUD:
        copy_into(out, work[_PARTICLES:], len(out))
    elif report == GENEALOGY:
        copy_into(out[count:], work[_PARTICLES:], len(out) - count)
    return density


@lean
def _propagate(cloud: _Cloud, system: NonlinearSystem, params: Floats, work: Floats, moves: Floats) -> float:
    """Resample if few particles carry the weight, and draw each one's next state. Returns a fault.

    `moves`, unless it is empty, gets the mean of each draw and then the factors of their noise.
    """
    (count, n), particles, factor = cloud.particles.shape, cloud.particles, cloud.noise_factor
    key, draws, scale = key_of(params[SEED]), int(work[_DRAWS]), noise_scale(system)
    if not covers_gap(system):
        return GAP_NOT_COVERED
    if _effective_size(cloud.weights) < _RESAMPLE_BELOW * count:
        _resample(cloud, uniform(key, draws))
        draws += 1
    if not apply_transition(system, particles, cloud.results):
        return float(cloud.results[0])
    means, spare = _split(cloud.results[1:], count * n)
    copy_into(moves, means, min(len(moves), len(means)))
    angles, shock, spare_shock = angles_of(system), 0.0, math.nan
    for index in range(count):
        if not index or params[NOISE_READS_STATE]:
            fault = process_factor_at(system, particles[index], factor, spare)
            if fault != NO_FAULT:
                return fault
            for entry in range(n * n if len(moves) else 0):
                moves[(count + index * n) * n + entry] = scale * factor[entry]
        state = means[index * n :]
        for row in range(n):
            if math.isnan(spare_shock):
                shock, spare_shock, draws = normal_pair(key, draws)
            else:
                shock, spare_shock = spare_shock, math.nan
            for column in range(row, n):
                state[column] += scale * shock * factor[row * n + column]
        for column in range(n):
            particles[index, column] = wrap(state[column]) if angles[column] else state[column]
    work[_DRAWS] = draws
    return NO_FAULT


@inlined
def _resample(cloud: _Cloud, offset: float) -> None:
    """Systematic resampling (Kitagawa, 1996): one random offset, then even strides through the weights."""
    (count, n), chosen = cloud.particles.shape, cloud.results
    source, total = 0, cloud.weights[0]
    for index in range(count):
        while total * count <= index + offset and source < count - 1:
            source += 1
            total += cloud.weights[source]
        cloud.ancestors[index] = source
        for column in range(n):
            chosen[index * n + column] = cloud.particles[source, column]
    for index in range(count):
        cloud.weights[index] = 1.0 / count
        for column in range(n):
            cloud.particles[index, column] = chosen[index * n + column]


@inlined
def _predict_readings(cloud: _Cloud, system: NonlinearSystem, sensors: int) -> float:
    """Returns a fault."""
    first = system.n - system.n  # a literal 0 would compile `evaluate` twice
    for sensor in range(sensors):
        size = apply_sensor(system, sensor, first, cloud.particles, cloud.results)
        if not size:
            return float(cloud.results[0])
        for index in range(len(cloud.weights)):
            for column in range(size):
                cloud.signals[index, first + column] = cloud.results[1 + index * size + column]
        first += size
    return NO_FAULT


@lean
def _reweight(cloud: _Cloud, y: Floats, angles: Floats, df: float) -> tuple[float, float]:
    """Weight each particle by its likelihood. Returns the readings' log density, and a fault."""
    (count, m), factor, white, weights = cloud.signals.shape, cloud.sensor_factor, cloud.spare, cloud.weights
    seen = 0
    for row in range(m):
        seen += not math.isnan(y[row])
        for column in range(m):
            missing = math.isnan(y[row] + y[column])
            factor[row, column] = 1.0 * (row == column) if missing else cloud.sensor_cov[row * m + column]
    if not seen:
        return 0.0, NO_FAULT
    constant = -0.5 * math.log(2 * math.pi)
    if df:
        constant = math.lgamma(0.5 * (df + 1)) - math.lgamma(0.5 * df) - 0.5 * math.log(df * math.pi)
    density = seen * constant if cholesky_in_place(factor, white) else math.nan
    for row in range(m):
        if not (factor[row, row] > 0.0 and math.isfinite(density)):
            return FAILED, NOISELESS
        density -= math.log(factor[row, row])
    best = -math.inf
    for index in range(count):
        log_likelihood = 0.0 if weights[index] else -math.inf
        for row in range(m):
            error = 0.0 if math.isnan(y[row]) else y[row] - cloud.signals[index, row]
            error = wrap(error) if angles[row] else error
            for earlier in range(row):
                error -= factor[earlier, row] * white[earlier]
            white[row] = error = error / factor[row, row]
            log_likelihood -= 0.5 * ((df + 1) * math.log1p(error * error / df) if df else error * error)
        cloud.log_likelihoods[index], best = log_likelihood, max(best, log_likelihood)
    total = 0.0
    for index in range(count):
        weights[index] *= math.exp(cloud.log_likelihoods[index] - best)
        total += weights[index]
    if not total > 0.0:
        return FAILED, NO_PARTICLE_FITS
    for index in range(count):
        weights[index] /= total
    return density + best + math.log(total), NO_FAULT


@lean
def _effective_size(weights: Floats) -> float:
    squares = 0.0
    for index in range(len(weights)):
        squares += weights[index] ** 2
    return 1.0 / squares


@inlined
def _write_update(cloud: _Cloud, y: Floats, angles: Floats, out: Floats) -> None:
    """The fields of the report PREDICTION, around the predicted moments that are there already."""
    m = len(angles)
    innovation, rest = _split(out, m)
    predicted_mean, rest = _split(rest, m)
    predicted_signal_cov, rest = _split(rest, m * m)
    signal_moments, rest = _split(rest, m + m * m)
    sensor_cov, predicted_var = _split(rest, m * m)
    _write_moments(cloud, cloud.signals, angles, signal_moments)
    copy_into(sensor_cov, cloud.sensor_cov, m * m)
    for index in range(m):
        difference = y[index] - predicted_mean[index]
        innovation[index] = wrap(difference) if angles[index] else difference
        predicted_var[index] = predicted_signal_cov[index * (m + 1)] + sensor_cov[index * (m + 1)]


@lean
def _write_moments(cloud: _Cloud, values: Floats, angles: Floats, out: Floats) -> None:
    """The weighted mean of each particle's values, and their covariance. Angles are unwrapped first."""
    (count, size), weights, offsets, centre = values.shape, cloud.weights, cloud.spare, cloud.results
    mean, cov = _split(out, size)
    for column in range(size):
        cos = sin = total = 0.0
        for index in range(count if angles[column] else 0):
            cos += weights[index] * math.cos(values[index, column])
            sin += weights[index] * math.sin(values[index, column])
        centre[column] = math.atan2(sin, cos) if angles[column] else values[0, column]
        for index in range(count):
            offset = values[index, column] - centre[column]
            total += weights[index] * (wrap(offset) if angles[column] else offset)
        mean[column] = total
    for entry in range(size * size):
        cov[entry] = 0.0
    for index in range(count):
        for row in range(size):
            offset = values[index, row] - centre[row]
            offsets[row] = (wrap(offset) if angles[row] else offset) - mean[row]
            for column in range(row + 1):
                cov[row * size + column] += weights[index] * offsets[row] * offsets[column]
    for row in range(size):
        mean[row] = wrap(mean[row] + centre[row]) if angles[row] else mean[row] + centre[row]
        for column in range(row):
            cov[column * size + row] = cov[row * size + column]

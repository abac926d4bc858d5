"""The tracker's structural model, and its forward pass.

The states are a level and its damped slope, a fading disturbance and its slope, and then the
amplitudes of waves and the weights of regressors. The search runs this filter hundreds of times, so
it keeps the covariance itself: drift in every amplitude then costs n squared per row, where a
square-root form costs n cubed. That is safe because the data are standardised, every prior is
proper and the noise has a floor.
"""

import math
from typing import NamedTuple

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean, lean_kernel
from priorly._numba.simd import (
    VECTOR,
    Pointer,
    add_scaled,
    at,
    clear,
    combine,
    copy,
    dot,
    fma,
    load,
    padded,
    pointer,
    store,
    times,
    width,
)
from priorly.statespace.components.trend import trend_move

LEVEL, SLOPE, DISTURBANCE, DISTURBANCE_SLOPE, HEAD = range(5)

# The parameters. The slope and both parts of the disturbance have long-run variances and time scales.
NOISE_VAR, LEVEL_VAR, SLOPE_VAR, SLOPE_SCALE, ROUGH_VAR, SMOOTH_VAR, FADE_SCALE = range(7)
EVEN_DRIFT, SHAPED_DRIFT, AMPLITUDE, PARAMETERS = range(7, 11)

# The rows of `shapes`: per state, the prior variance (fixed, and per unit of AMPLITUDE) and the drifts.
FIXED_PRIOR, WAVE_PRIOR, EVEN, SHAPED = range(4)

# The columns of `rows`. A jump is a known shift, with a variance that lets the data correct it.
Y, GAP, NOISE_WEIGHT, DRIFT_WEIGHT, IS_SPIKE, LEVEL_JUMP, LEVEL_DOUBT, SLOPE_JUMP, SLOPE_DOUBT, COLUMNS = (
    range(10)
)

# The columns of `predictions`.
MEAN, VAR, SIGNAL_MEAN, SIGNAL_VAR = range(4)


class Belief(NamedTuple):
    n: int
    stride: int
    mean: Pointer
    cov: Pointer
    # The move over one gap. The transition is upper bidiagonal, and the identity past the head.
    kept: Pointer
    carried: Pointer
    noise: Pointer  # per state, and then the head's two covariances
    gap: Pointer  # the one that these are for, plus 1
    spare: Pointer


def belief_size(n: int) -> int:
    """The mean and the covariance come first, and take `(n + 1) * padded(n)` numbers."""
    return (n + 3) * padded(n) + 40


@inlined
def belief_at(work: Pointer, n: int) -> Belief:
    stride = (n + 7) & -8
    rest = at(work, (n + 1) * stride)
    noise = at(rest, 24)
    return Belief(
        n,
        stride,
        work,
        at(work, stride),
        at(rest, 8),
        at(rest, 16),
        noise,
        at(rest, 4),
        at(noise, stride + 8),
    )


@lean
def start(belief: Belief, theta: Pointer, shapes: Pointer) -> None:
    n, stride, cov = belief.n, belief.stride, belief.cov
    clear(belief.mean, (n + 1) * stride + 8)
    for state in range(n):
        prior = shapes[FIXED_PRIOR * stride + state] + theta[AMPLITUDE] * shapes[WAVE_PRIOR * stride + state]
        cov[state * (stride + 1)] = prior
    cov[SLOPE * (stride + 1)] = theta[SLOPE_VAR]
    first, shared, second = _long_run(theta)
    cov[2 * stride + 2], cov[3 * stride + 3] = first, second
    cov[2 * stride + 3] = cov[3 * stride + 2] = shared


@lean
def _long_run(theta: Pointer) -> tuple[float, float, float]:
    """The disturbance's covariance. Its rough part is an AR(1), and its smooth part has a double pole."""
    rate, smooth = 1.0 / theta[FADE_SCALE], theta[SMOOTH_VAR]
    return theta[ROUGH_VAR] + smooth, smooth * rate, 2.0 * smooth * rate * rate


@lean
def prepare_move(belief: Belief, theta: Pointer, shapes: Pointer, gap: float) -> None:
    noise, stride = belief.noise, belief.stride
    for lane in range(8):
        belief.kept[lane], belief.carried[lane] = 1.0, 0.0
    for state in range(HEAD, belief.n):
        even, shaped = shapes[EVEN * stride + state], shapes[SHAPED * stride + state]
        noise[state] = gap * (theta[EVEN_DRIFT] * even + theta[SHAPED_DRIFT] * shaped)
    carried, kept, level, shared, slope = trend_move(gap, math.exp(-1.0 / theta[SLOPE_SCALE]))
    drift = 2.0 * theta[SLOPE_VAR] / theta[SLOPE_SCALE]
    belief.carried[LEVEL], belief.kept[SLOPE] = carried, kept
    noise[LEVEL], noise[SLOPE], noise[stride] = (
        theta[LEVEL_VAR] * gap + drift * level,
        drift * slope,
        drift * shared,
    )
    kept = math.exp(-gap / theta[FADE_SCALE])
    first, shared, second = _long_run(theta)
    belief.kept[DISTURBANCE] = belief.kept[DISTURBANCE_SLOPE] = kept
    belief.carried[DISTURBANCE] = kept * gap
    noise[DISTURBANCE] = first - kept * kept * (first + gap * (2.0 * shared + gap * second))
    noise[DISTURBANCE_SLOPE] = second * (1.0 - kept * kept)
    noise[stride + 1] = shared - kept * kept * (shared + gap * second)
    belief.gap[0] = gap + 1.0


@inlined
def move(belief: Belief, theta: Pointer, shapes: Pointer, gap: float, weight: float) -> None:
    """Let `gap` pass, with all drift scaled by `weight`."""
    if belief.gap[0] != gap + 1.0:
        prepare_move(belief, theta, shapes, gap)
    n, stride, cov, noise = belief.n, belief.stride, belief.cov, belief.noise
    for row in range(n + 1):  # the mean, and then the covariance
        line, lane = at(belief.mean, row * stride), 0
        while lane < HEAD:
            moved = times(load(belief.kept, lane), load(line, lane))
            store(line, lane, fma(load(belief.carried, lane), load(line, lane + 1), moved))
            lane += width(line)
    block = 0
    while block < stride:
        for row in (LEVEL, DISTURBANCE):
            upper, lower = load(cov, row * stride + block), load(cov, (row + 1) * stride + block)
            store(cov, row * stride + block, fma(belief.carried[row], lower, times(belief.kept[row], upper)))
            store(cov, (row + 1) * stride + block, times(belief.kept[row + 1], lower))
        block += width(cov)
    for state in range(n):
        cov[state * (stride + 1)] += weight * noise[state]
    cov[1] = cov[stride] = cov[1] + weight * noise[stride]
    cov[2 * stride + 3] = cov[3 * stride + 2] = cov[2 * stride + 3] + weight * noise[stride + 1]


@inlined
def multiply(matrix: Pointer, vector: Pointer, n: int, stride: int, product: Pointer) -> None:
    block = 0
    while block < stride:
        store(product, block, combine(vector, 1, at(matrix, block), stride, n))
        block += width(matrix)


@inlined
def learn(belief: Belief, link: Pointer, error: float, precision: float) -> None:
    """Take in a reading, whose covariance with the states is `link`."""
    stride = belief.stride
    add_scaled(belief.mean, error * precision, link, stride)
    for row in range(belief.n):
        add_scaled(at(belief.cov, row * stride), -link[row] * precision, link, stride)


@lean
def sweep(
    theta: Floats,
    shapes: Floats,
    n: int,
    rows: Floats,
    loadings: Floats,
    work: Floats,
    predictions: Floats,
    links: Floats,
    signal_links: Floats,
) -> None:
    """Predict each row from those before it. Arrays that are one row long serve for every row.

    `signal_links` is empty, unless the disturbance is noise and not signal.
    """
    belief = belief_at(pointer(work, VECTOR), n)
    numbers, shape, stride = pointer(theta, VECTOR), pointer(shapes, VECTOR), belief.stride
    start(belief, numbers, shape)
    all_rows, all_out = pointer(rows, VECTOR), pointer(predictions, VECTOR)
    sensor, link = pointer(loadings, VECTOR), pointer(links, VECTOR)
    for index in range(len(rows)):
        row, out = at(all_rows, index * COLUMNS), at(all_out, index * 4)
        move(belief, numbers, shape, row[GAP], row[DRIFT_WEIGHT])
        if row[LEVEL_DOUBT] + row[SLOPE_DOUBT] > 0.0:
            belief.mean[LEVEL] += row[LEVEL_JUMP]
            belief.mean[SLOPE] += row[SLOPE_JUMP]
            belief.cov[0] += row[LEVEL_DOUBT]
            belief.cov[stride + 1] += row[SLOPE_DOUBT]
        multiply(belief.cov, sensor, n, stride, link)
        mean, doubt = dot(belief.mean, sensor, 0, n), max(dot(link, sensor, 0, n), 0.0)
        variance = doubt + numbers[NOISE_VAR] * row[NOISE_WEIGHT]
        out[MEAN], out[VAR], out[SIGNAL_MEAN], out[SIGNAL_VAR] = mean, variance, mean, doubt
        if len(signal_links):
            signal_link = at(pointer(signal_links, VECTOR), index * stride)
            copy(signal_link, link, stride)
            add_scaled(signal_link, -1.0, at(belief.cov, DISTURBANCE * stride), stride)
            out[SIGNAL_MEAN] -= belief.mean[DISTURBANCE]
            out[SIGNAL_VAR] -= link[DISTURBANCE] + signal_link[DISTURBANCE]
        if not (math.isnan(row[Y]) or row[IS_SPIKE]):
            learn(belief, link, row[Y] - mean, 1.0 / variance)
        sensor = at(sensor, stride if len(loadings) > 1 else 0)
        link = at(link, stride if len(links) > 1 else 0)


@lean
def write_loadings(time: float, frequencies: Pointer, count: int, loadings: Pointer) -> None:
    """How a reading sees the head and the waves. Regressors follow."""
    loadings[LEVEL] = loadings[DISTURBANCE] = 1.0
    for wave in range(count):
        turns = time * frequencies[wave]
        angle = 2.0 * math.pi * (turns - math.floor(turns))
        loadings[HEAD + 2 * wave], loadings[HEAD + 2 * wave + 1] = math.cos(angle), math.sin(angle)


@lean_kernel
def fill_loadings(t: Floats, frequencies: Floats, loadings: Floats) -> None:
    for index in range(len(loadings)):
        write_loadings(
            t[index], pointer(frequencies, VECTOR), len(frequencies), pointer(loadings[index], VECTOR)
        )

"""How the structural components move over a gap of any length, and how the seasons are read."""

import math

from priorly._numba.jit import lean
from priorly._numba.simd import Pointer, at, clear, copy

FOREVER = 2.0**40  # a gap after which a stationary component has forgotten its start


@lean
def trend_move(gap: float, damping: float) -> tuple[float, float, float, float, float]:
    """A level that integrates a slope, which decays by `damping` per unit of time and drifts by 1.

    Returns what the slope adds to the level, what is left of it, and the noise's three covariances.
    """
    x = -math.log(damping) * gap if damping < 1.0 else 0.0
    mean, square = (-math.expm1(-x) / x, -math.expm1(-2 * x) / (2 * x)) if x > 0.0 else (1.0, 1.0)
    if x > 0.02:
        cubic = (1.0 - 2.0 * mean + square) / (x * x)
    else:  # the same, without the cancellation
        cubic = 1 / 3 + x * (-1 / 4 + x * (7 / 60 + x * (-1 / 24 + x * (31 / 2520 - x / 320))))
    return gap * mean, 1.0 - x * mean, gap**3 * cubic, 0.5 * (gap * mean) ** 2, gap * square


@lean
def fading_move(steps: float, coefficient: float) -> tuple[float, float]:
    """An AR(1) over any number of steps: what is left, and the noise in units of one step's."""
    left = coefficient**steps
    return left, (1.0 - left * left) / (1.0 - coefficient * coefficient)


@lean
def write_waves(time: float, period: float, size: int, loadings: Pointer) -> None:
    """cos and sin of each harmonic in turn. An odd `size` ends with the cos at half the period."""
    angle = 2.0 * math.pi * (time % period) / period
    first_cos, first_sin = math.cos(angle), math.sin(angle)
    cos, sin = 1.0, 0.0
    for index in range(0, size, 2):
        cos, sin = cos * first_cos - sin * first_sin, sin * first_cos + cos * first_sin
        loadings[index] = cos if abs(cos) > 1e-13 else 0.0  # a flat prior would notice the rounding
        if index + 1 < size:
            loadings[index + 1] = sin if abs(sin) > 1e-13 else 0.0


@lean
def autoregression_move(steps: int, coefficients: Pointer, order: int, work: Pointer) -> None:
    """Leave the transition over `steps` at `work`, and then the noise's covariance for a variance of 1.

    Both come by repeated squaring. `work` has room for 6 matrices of this order.
    """
    size = order * order
    base, spare = at(work, 2 * size), at(work, 4 * size)
    clear(work, 4 * size)
    for row in range(order):
        work[row * order + row], base[row] = 1.0, coefficients[row]
        if row:
            base[row * order + row - 1] = 1.0
    base[size] = 1.0
    while steps:
        if steps & 1:
            _follow(work, base, order, spare)
        steps >>= 1
        if steps:
            _follow(base, base, order, spare)


@lean
def _follow(move: Pointer, then: Pointer, order: int, spare: Pointer) -> None:
    """Extend a transition and its noise by another pair."""
    size = order * order
    clear(spare, 2 * size)
    for entry in range(2 * size):
        matrix, row, column = entry // size * size, entry % size // order, entry % order
        for inner in range(order):
            spare[entry] += then[row * order + inner] * move[matrix + inner * order + column]
    for entry in range(size):
        noise = then[size + entry]
        for inner in range(order):
            noise += spare[size + entry // order * order + inner] * then[entry % order * order + inner]
        move[size + entry] = noise
    copy(move, spare, size)

"""Predictive log densities for compiled steps: quick for small counts, and accurate for huge ones."""

import math

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean
from priorly.distributions import special
from priorly.distributions.special import LOG_2PI

_stirling_series = inlined(special.stirling_series)
_deviance_series = inlined(special.deviance_series)

_SMALL = 500.0  # below this, differences of log-gammas are good to 1e-12


@lean
def log_gamma_ratio(a: float, step: float) -> float:
    """log Gamma(a + step) - log Gamma(a)."""
    if a < 16:
        return math.lgamma(a + step) - math.lgamma(a)
    errors: float = _stirling_series(a + step) - _stirling_series(a)
    return (a - 0.5) * math.log1p(step / a) + step * (math.log(a + step) - 1) + errors


@lean
def _log_poisson(x: float, mean: float) -> float:
    """By Loader's saddle-point expansion (2000), whose terms do not cancel."""
    if x == 0:
        return -mean
    if x < 16:
        return x * math.log(mean) - mean - math.lgamma(x + 1)
    near = abs(x - mean) < 0.05 * (x + mean)
    deviance: float = _deviance_series(x, mean) if near else x * math.log(x / mean) + mean - x
    error: float = _stirling_series(x)
    return -error - deviance - (LOG_2PI + math.log(x)) / 2


@lean
def log_negative_binomial(run: float, stops: float, odds: float) -> float:
    """`odds` are those of going on, so the mean is `stops * odds`."""
    if run == 0:
        return -stops * math.log1p(odds)
    if run < _SMALL:
        ways = log_gamma_ratio(stops, run) - math.lgamma(run + 1)
        return ways + run * math.log(odds) - (stops + run) * math.log1p(odds)
    n = stops + run
    both = _log_poisson(stops, n / (1 + odds)) + _log_poisson(run, n * odds / (1 + odds))
    return both - _log_poisson(n, n) - math.log1p(run / stops)


@lean
def log_beta_binomial(successes: float, failures: float, alpha: float, beta: float) -> float:
    total = alpha + beta
    odds = (successes + failures) / total
    both = log_negative_binomial(successes, alpha, odds) + log_negative_binomial(failures, beta, odds)
    return both - log_negative_binomial(successes + failures, total, odds)


@lean
def log_student(squared: float, dimension: float, shape: float, log_determinant: float) -> float:
    """The density c (1 + squared)^-(shape + dimension / 2), where `squared` is x' S^-1 x."""
    half = dimension / 2
    scale = (dimension * math.log(math.pi) + log_determinant) / 2
    return log_gamma_ratio(shape, half) - scale - (shape + half) * math.log1p(squared)


@inlined
def log_student_1d(error: float, shape: float, spread: float) -> float:
    """`log_student` in one dimension, where S is `spread`, with two logarithms and no log-gamma."""
    raised, above, below = shape, 1.0, 1.0
    while raised < 10:  # from here on, the series for Gamma(a + 1/2) / (Gamma(a) sqrt(a)) is good to 1e-13
        raised, above, below = raised + 1, above * raised, below * (raised + 0.5)
    inverse, squared = 1 / raised, error * error / spread
    s = inverse * inverse
    series = inverse * (-1 / 8 + s * (1 / 192 + s * (-1 / 640 + s * (17 / 14336 - s * (31 / 18432)))))
    peak = series + math.log(raised * above * above / (math.pi * spread * below * below)) / 2
    return peak - (shape + 0.5) * (math.log(1 + squared) if shape < 1e3 else math.log1p(squared))


@inlined
def over(numerator: float, denominator: float) -> float:
    """A moment that exists only if the denominator is positive."""
    return numerator / denominator if denominator > 0 else math.inf


@lean
def cholesky(matrix: Floats, order: int) -> float:
    """Overwrite the lower triangle of a flat matrix with its root. Returns the log determinant."""
    log_determinant = 0.0
    for row in range(order):
        for column in range(row + 1):
            value = matrix[row * order + column]
            for inner in range(column):
                value -= matrix[row * order + inner] * matrix[column * order + inner]
            if column < row:
                matrix[row * order + column] = value / matrix[column * order + column]
            else:
                matrix[row * order + row] = math.sqrt(value)
                log_determinant += math.log(value)
    return log_determinant


@lean
def whiten(root: Floats, order: int, vector: Floats, stride: int) -> float:
    """Solve with a root from `cholesky`, in place, on every `stride`th entry. Returns the squared length."""
    squared = 0.0
    for row in range(order):
        value = vector[row * stride]
        for column in range(row):
            value -= root[row * order + column] * vector[column * stride]
        vector[row * stride] = value = value / root[row * order + row]
        squared += value * value
    return squared

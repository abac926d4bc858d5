"""Log densities that stay accurate for huge counts, where differences of log-gammas lose every digit.

The method is the saddle-point form of Loader (2000): Stirling's formula is taken out of each factorial, and
what is left is small and adds without cancelling. Callers turn floating-point warnings off.
"""

import math
from typing import Any

import numpy as np
from scipy import special

LOG_2PI = math.log(2 * math.pi)


def stirling_series(n: Any) -> Any:
    """`stirling_error` for n > 15."""
    r = 1 / (n * n)
    return (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - r / 1188) * r) * r) * r) / n


def stirling_error(n: Any) -> Any:
    """log n! - (n log n - n + log(2 pi n) / 2), for real n > 0."""
    direct = special.gammaln(n + 1) - (n + 0.5) * np.log(n) + n - LOG_2PI / 2
    return np.where(n > 15, stirling_series(n), direct)


def deviance_series(x: Any, mean: Any) -> Any:
    """`deviance` for x within a tenth of the mean."""
    v = (x - mean) / (x + mean)
    s = v * v
    odd_powers = v * s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s / 13)))))
    return (x - mean) * v + 2 * x * odd_powers


def deviance(x: Any, mean: Any) -> Any:
    """x log(x / mean) + mean - x."""
    return np.where(abs(x - mean) < 0.05 * (x + mean), deviance_series(x, mean), special.kl_div(x, mean))


def log_factorial(k: Any) -> Any:
    """log k! for whole k >= 0. Many small counts are looked up."""
    if np.size(k) > 256 and (largest := k.max()) < k.size / 2:
        return special.gammaln(np.arange(1.0, largest + 2)).take(k.astype(np.intp), mode="clip")
    return special.gammaln(k + 1.0)


def log_poisson(x: Any, mean: Any) -> Any:
    """log(mean^x exp(-mean) / x!), for real x >= 0."""
    return np.where(x == 0, -mean, -stirling_error(x) - deviance(x, mean) - (LOG_2PI + np.log(x)) / 2)


def log_binomial(successes: Any, failures: Any, p: Any, q: Any) -> Any:
    """The log binomial mass, for real counts. `q` is 1 - p."""
    n = successes + failures
    return log_poisson(successes, n * p) + log_poisson(failures, n * q) - log_poisson(n, n)


def log_negative_binomial(run: Any, stops: Any, stop: Any, go: Any) -> Any:
    """The log mass of `run` trials that go on before `stops` that stop, with these chances."""
    return log_binomial(stops, run, stop, go) - np.log1p(run / stops)


def log_dirichlet_multinomial(counts: Any, alpha: Any) -> Any:
    """Independent negative binomials, given their sum. Any chance cancels; this one keeps each term small."""
    n, total = counts.sum(axis=-1), alpha.sum(axis=-1)
    stop, go = total / (total + n), n / (total + n)
    parts = log_negative_binomial(counts, alpha, stop[..., None], go[..., None]).sum(axis=-1)
    return parts - log_negative_binomial(n, total, stop, go)


def log_multinomial(counts: Any, p: Any) -> Any:
    n = counts.sum(axis=-1)
    return log_poisson(counts, n[..., None] * p).sum(axis=-1) - log_poisson(n, n)


def log_gamma_ratio(a: Any, step: Any) -> Any:
    """log Gamma(a + step) - log Gamma(a)."""
    b = a + step
    return (a - 0.5) * np.log1p(step / a) + step * (np.log(b) - 1) + stirling_error(b) - stirling_error(a)


def log_multigamma(a: Any, dimension: int) -> Any:
    halves = np.asarray(a)[..., None] - np.arange(dimension) / 2
    return special.gammaln(halves).sum(axis=-1) + dimension * (dimension - 1) / 4 * math.log(math.pi)


def gamma_entropy(shape: Any) -> Any:
    """The entropy of Gamma(shape, rate=1)."""
    r = 1 / shape
    series = (LOG_2PI + 1 + np.log(shape)) / 2 - r * (1 / 3 + r * (1 / 12 + r * (1 / 90 - r / 120)))
    return np.where(
        shape > 250, series, shape + special.gammaln(shape) + (1 - shape) * special.digamma(shape)
    )

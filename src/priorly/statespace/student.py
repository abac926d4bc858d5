"""Student-t sensor noise, as Gaussian noise whose variance is unknown for each reading."""

import math
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import kernel, lean
from priorly.distributions import Mixture, Normal


@lean
def weigh(error: float, doubt: float, noise: float, df: float) -> tuple[float, float]:
    """The log density of `error`, and the Gaussian noise that would move the mean exactly as far.

    `doubt` is the variance of the signal and `noise` the squared scale. The trapezoid rule over the
    log of the reading's precision is accurate to about 1e-6.
    """
    half, step = 0.5 * df, min(0.6, 1.2 / math.sqrt(df + 1.0))
    node = math.log1p(20.0 / half + math.sqrt(40.0 / half))
    mode = math.log(min(1.0, noise / (noise + error * error / df)))
    peak, mass, precision, share = -math.inf, 0.0, 0.0, 0.0
    while True:
        weight = math.exp(node)
        inverse = weight / (doubt * weight + noise)
        height = half * (node - weight) - 0.5 * error * error * inverse
        if height > peak:
            shrink, peak = math.exp(peak - height), height
            mass, precision, share = mass * shrink, precision * shrink, share * shrink
        term = math.exp(height - peak) * math.sqrt(inverse)
        mass += term
        precision += term * inverse
        share += term * noise / (doubt * weight + noise)
        if not (node > mode or term > 1e-9 * mass):
            break
        node -= step
    constant = half * math.log(half) - math.lgamma(half) - 0.5 * math.log(2 * math.pi)
    return constant + peak + math.log(mass * step), share / precision


@kernel
def reweigh(errors: Floats, doubts: Floats, used: Floats, noise: Floats, df: float) -> Floats:
    """Each reading's effective noise, judged against what all the other readings say of the signal.

    `errors` and `doubts` come from a smoother that gave the readings the noise `used`.
    """
    better = used.copy()
    for index in range(len(used)):
        left = 1.0 - doubts[index] / used[index]
        if left > 1e-9 and not math.isnan(errors[index]):
            better[index] = weigh(errors[index] / left, doubts[index] / left, noise[index], df)[1]
    return better


def heavy_tailed(mean: Floats, doubt: Floats, noise: Floats, df: float) -> Any:
    """A Gaussian signal plus Student-t noise, as a mixture over the noise's precision."""
    half, step = 0.5 * df, min(0.6, 1.2 / math.sqrt(df + 1.0))
    reach = 20.0 / half + math.sqrt(40.0 / half)
    nodes = np.arange(math.log1p(reach), -reach, -step)
    weights = np.exp(half * (nodes - np.expm1(nodes)))
    variances = doubt[..., None] + noise[..., None] * np.exp(-nodes)
    return Mixture.unchecked(weights / weights.sum(), Normal.unchecked(mean[..., None], var=variances))

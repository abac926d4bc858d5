"""Intervals in the data's own units, within the values that the readings can take."""

from typing import NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.streams.forward.scales import Numbers, Scale


class Band(NamedTuple):
    centre: Floats
    lower: Floats
    upper: Floats


def reach(level: float, readings: int) -> float:
    """How many standard deviations an interval spans on each side, given that they were estimated."""
    return float(special.stdtrit(max(readings - 1, 1), 0.5 + 0.5 * level))


def calibration(scores: Floats, level: float, worth: float = 1.0) -> float:
    """How much wider intervals must be to hold `level` of these standardised errors.

    A few errors say little. Each is `worth` this share of an independent one.
    """
    sizes = np.sort(np.abs(scores[~np.isnan(scores)]))
    beyond = len(sizes) * (1.0 - level) * worth
    if beyond < 2 * worth:
        return 1.0
    ratio = sizes[int(level * len(sizes))] / special.ndtri(0.5 + 0.5 * level)
    return float(min(max(1.0 + (ratio - 1.0) * beyond / (beyond + 6.0), 0.8), 2.0))


def signal_band(scale: Scale, numbers: Numbers, mean: Floats, var: Floats, sds: float) -> Band:
    half = sds * np.sqrt(var)
    values = scale.original(np.array([mean, mean - half, mean + half]))
    if numbers.floored:
        values = np.clip(values, 0.0, 1.0 if numbers.kind == "binary" else None)
    return Band(*values)


def reading_band(scale: Scale, numbers: Numbers, mean: Floats, var: Floats, sds: float) -> Band:
    """For small counts and 0/1 values the centre is the expected value, and the ends are whole."""
    band = signal_band(scale, numbers, mean, var, sds)
    rate, tail = band.centre, special.ndtr(-sds)
    if numbers.kind == "binary":
        known = np.where(np.isnan(rate), np.nan, 1.0)
        return Band(rate, known * (rate > 1 - 2 * tail), known * (rate > 2 * tail))
    if numbers.kind != "count":
        return band
    # A negative binomial with the same mean and variance, unless doubt about the rate reaches further.
    spread = var * scale.unit**2
    rate = np.maximum(rate, 0.2 * np.minimum(np.sqrt(spread), spread) + 1e-9)
    share = rate / np.maximum(spread, 1.0001 * rate)
    with np.errstate(invalid="ignore"):
        lower, upper = np.ceil(
            special.nbdtrik([[tail], [1 - tail]], rate * share / (1 - share), share) - 1e-9
        )
    return Band(
        band.centre, np.minimum(lower, np.floor(band.centre)) + 0.0, np.maximum(upper, np.ceil(band.centre))
    )


def blend(band: Band, other: Band, share: float) -> Band:
    """Give another view a share. As in a mixture, each end lies nearer to the one that reaches further."""
    lower, upper, far, near = other.lower - band.lower, other.upper - band.upper, share**0.5, share**2
    return Band(
        band.centre + share * (other.centre - band.centre),
        band.lower + lower * np.where(lower < 0, far, near),
        band.upper + upper * np.where(upper > 0, far, near),
    )

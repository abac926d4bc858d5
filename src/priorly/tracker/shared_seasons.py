"""Seasonal shapes that the series of a panel share, and how much of one a series borrows.

Shapes are logs of ratios to a moving average, as in the classical decomposition, by the calendar's own
phases. A series takes a multiple of the panel's shape, which is near 1 unless its readings say otherwise.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats, Ints
from priorly.tracker.priors import SharedShape
from priorly.tracker.readings import Readings, Settings
from priorly.tracker.repeating import cycle_contrast, repeats
from priorly.tracker.seasons import FEWEST_CYCLES, Seasonality

_FEWEST_CYCLES, _ENOUGH_CYCLES = 1.5, 10.0  # to lend a shape; to have no need of one
_MOST_SLOTS = 2016  # a week of five minutes
_WEEKLY_HARMONICS = 26  # of a year
_FEWEST_LENDERS = 4
_UNLIKE = 0.1  # the prior share of series that have none of the panel's shape
_LEAST_SPREAD = 0.15  # the sd of the multiple
_SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}


class SlotMeans(NamedTuple):
    """One series' mean log ratio in each slot of a season (NaN if it has none), and their variance."""

    season: Seasonality
    means: Floats
    var: float
    contrast: Floats


def slot_means(readings: Readings, settings: Settings) -> list[SlotMeans]:
    """For each season of the calendar in turn, less the shorter ones."""
    seen, found = ~np.isnan(readings.y), list[SlotMeans]()
    y, t = readings.y[seen], readings.t[seen]
    if readings.dates is None or len(y) < 6 or y.min() < 0 or not y.max():
        return found
    for period, name in sorted(settings.calendar.items()):
        if name == "minute" or t[-1] - t[0] < _FEWEST_CYCLES * period:
            continue
        season = Seasonality(period, name)
        slots, size = _slots(season, readings)
        slots, trend = slots[seen], _moving_average(y, t, period) + 0.02 * y.mean()
        ratios, counts = (y + 0.02 * y.mean()) / trend, np.bincount(slots, minlength=size)
        means = np.bincount(slots, ratios, size) / np.maximum(counts, 1)
        left = ratios - means[slots]
        var = left @ left / max(len(y) - np.count_nonzero(counts), 1) * np.count_nonzero(counts) / len(y)
        contrast = cycle_contrast(ratios, slots, size, readings.dates[seen], name)
        found.append(SlotMeans(season, np.where(counts > 0, means, np.nan), var + 1e-9, contrast))
        y = y / means[slots]
    return found


def pooled_shapes(lenders: Sequence[Sequence[SlotMeans]]) -> list[SharedShape]:
    by_season = defaultdict[Seasonality, list[SlotMeans]](list)
    for own in lenders:
        for one in own:
            by_season[one.season].append(one)
    shapes = (_pooled(own) for _, own in sorted(by_season.items()) if len(own) >= _FEWEST_LENDERS)
    return [shape for shape in shapes if shape is not None]


def _pooled(lenders: Sequence[SlotMeans]) -> SharedShape | None:
    """A random-effects mean, whose harmonics are each shrunk by their own sampling variance."""
    means, errors = np.array([one.means for one in lenders]) - 1.0, np.array([one.var for one in lenders])
    known, means = ~np.isnan(means), np.nan_to_num(means)
    weights = 1.0 / (errors + np.median(errors))
    shape = np.zeros(means.shape[1])
    for _ in range(3):  # series that stray from the shape count for less
        shape = weights @ means / (weights @ known + 1e-300)
        strays = ((means - shape) ** 2 * known).sum(axis=1) / known.sum(axis=1)
        weights = 1.0 / (np.maximum(strays, errors) + np.median(strays))
    if not repeats(shape, [one.contrast for one in lenders], weights):
        return None
    spectrum = np.fft.rfft(shape)
    noise = weights**2 @ np.abs(np.fft.rfft((means - shape) * known)) ** 2 / weights.sum() ** 2
    noise *= len(lenders) / (len(lenders) - 2.0)
    spectrum *= np.maximum(1.0 - 1.5 * noise / (np.abs(spectrum) ** 2 + 1e-300), 0.0)
    spectrum[0] = 0.0
    shape = np.fft.irfft(spectrum, len(shape))
    if not shape @ shape > 2.0 * noise[1:].sum() / len(shape):
        return None
    sizes = known @ shape**2 + 1e-300
    multiples, variances = means @ shape / sizes, errors / sizes
    scatter = np.average((multiples - 1.0) ** 2 - variances, weights=(variances + 0.25) ** -2)
    season = lenders[0].season
    return SharedShape(
        season.period, season.name, np.log(np.maximum(1.0 + shape, 0.02)), max(scatter, _LEAST_SPREAD**2)
    )


def borrowed_seasons(readings: Readings, shapes: Sequence[SharedShape]) -> dict[Seasonality, Floats]:
    """The log factor that each of the panel's seasons puts on each row of this series."""
    seen, found = ~np.isnan(readings.y), dict[Seasonality, Floats]()
    y, t = readings.y[seen], readings.t[seen]
    if readings.dates is None or y.min() < 0:
        return found
    floor = 0.02 * y.mean()
    for period, name, shape, spread in shapes:
        season = Seasonality(period, name)
        if name == "year" and t[-1] - t[0] > FEWEST_CYCLES * period:
            # It can learn its own dates, and the panel's would repeat each past Easter on a fixed day.
            shape = np.fft.irfft(np.fft.rfft(shape)[: _WEEKLY_HARMONICS + 1], len(shape))
        logs = shape[_slots(season, readings)[0]]
        if t[-1] - t[0] < _ENOUGH_CYCLES * period:
            ratios = (y + floor) / (_moving_average(y, t, period) + floor) - 1.0
            expected = np.exp(logs[seen])
            expected = expected / _moving_average(expected, t, period) - 1.0
            if multiple := _multiple(ratios, expected, spread):
                found[season] = multiple * logs
                y = y / np.exp(found[season][seen])
    return found


def _multiple(ratios: Floats, expected: Floats, spread: float) -> float:
    """The posterior mean of a slope that is 0 or N(1, spread). Differences keep drift out of it."""
    moves, pattern = np.diff(ratios), np.diff(expected)
    size = float(pattern @ pattern) + 1e-12
    slope = float(moves @ pattern) / size
    left = moves - (slope if len(moves) > 6 else 0.0) * pattern
    var = (
        1.5 * (float(left @ left) + size / max(len(moves), 1)) / (len(moves) + 1.0) / size + 1e-9
    )  # neighbours correlate
    odds = 0.5 * (slope**2 / var - (slope - 1.0) ** 2 / (var + spread) - math.log1p(spread / var))
    alike = float(special.expit(odds + math.log((1.0 - _UNLIKE) / _UNLIKE)))
    multiple = alike * (slope * spread + var) / (var + spread)
    return multiple if multiple > 0.15 else 0.0


def _slots(season: Seasonality, readings: Readings) -> tuple[Ints, int]:
    """Each row's place in the calendar's cycle, and the number of places."""
    size, dates = min(round(season.period), _MOST_SLOTS), readings.dates
    if season.name != "year":
        cycles = dates.astype("M8[s]").astype(np.int64) / _SECONDS[season.name]
        size = 7 if season.name == "week" and size == 5 else size  # business days
    elif size <= 12:
        cycles = dates.astype("M8[M]").astype(np.int64) / 12
    else:
        size, cycles = min(size, 365), Seasonality(365.0, "year").cycles(readings)
    return (np.floor(cycles * size + 1e-6) % size).astype(np.int64), size


def _moving_average(y: Floats, t: Floats, period: float) -> Floats:
    """Over one period around each row. Near the ends it is that of the first or the last whole period."""
    edges = np.append(t - 0.5, t[-1] + 0.5)
    width = min(period, edges[-1] - edges[0])
    starts = np.clip(t - 0.5 * width, edges[0], edges[-1] - width)
    sums, counts = (
        np.interp(starts + width, edges, totals) - np.interp(starts, edges, totals)
        for totals in (np.append(0.0, np.cumsum(y)), np.arange(len(y) + 1.0))
    )
    return np.asarray(sums / np.maximum(counts, 1e-9))

"""Which patterns repeat: periods from the calendar and the spectrum, and the harmonics worth keeping."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from priorly._arrays import Bools, Floats, Ints

MOST_WAVES = 60
_LONGEST_GRID = 2**17
_LONGEST_COMB = 340
_SHORT = 32  # a period up to this keeps all its harmonics
_SLIP = 0.012  # cycles per cycle: a peak this near a season's harmonic is only that season drifting
_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
_CYCLES = {"minute": 60.0, "hour": 3600.0, "day": _DAY, "week": 7 * _DAY, "year": _YEAR}


class Waves(NamedTuple):
    """Harmonics: cycles per step, the variance of each amplitude, and the season that each is part of."""

    periods: tuple[float, ...] = ()
    frequencies: Floats = np.empty(0)
    variances: Floats = np.empty(0)
    seasons: Ints = np.empty(0, np.int64)


class Proposal(NamedTuple):
    period: float
    doubt: float  # how much evidence the model must gain from it; -inf if the spectrum leaves no doubt
    unrounded: float | None = None  # to be tried too, if the period was rounded by enough to matter


def calendar_periods(seconds: float | None, *, weekdays_only: bool = False) -> dict[float, str]:
    """The cycles of the clock and calendar, in steps of this length, with their names."""
    periods = {}
    for name, length in _CYCLES.items() if seconds else ():
        period = length / (seconds or 1.0)
        if period >= 2 and not (weekdays_only and length <= _DAY):
            periods[float(round(period)) if abs(period - round(period)) < 1e-4 * period else period] = name
    return periods


class Spectrum:
    """The periodogram of a series' steps, beside the smooth floor that noise alone would give."""

    def __init__(self, values: Floats, t: Floats) -> None:
        """`values` has no gaps, and no spike or step large enough to swamp the rest."""
        self.span = span = min(int(t[-1] - t[0]) + 1, _LONGEST_GRID, 20 * len(t))
        if span != len(t) or t[-1] - t[0] != span - 1:
            values = np.interp(t[-1] - np.arange(span - 1, -1, -1), t, values)
        steps = values[1:] - values[:-1]
        self.size = size = 8 * 2 ** math.ceil(math.log2(max(span, 8)) - 0.5)
        transform = np.fft.rfft(steps - steps.sum() / max(len(steps), 1), size)
        self.power = transform.real**2 + transform.imag**2 + 1e-20
        # The mean log of an exponential is Euler's constant below the log of its mean.
        sums = np.cumsum(np.log(self.power))
        bins = np.arange(len(sums))
        reach = np.maximum(bins // 5, 7 * size // max(span, 8))
        low, high = np.maximum(bins - reach, 0), np.minimum(bins + reach, len(sums) - 1)
        self.floor = np.exp((sums[high] - sums[low]) / (high - low) + np.euler_gamma)
        self.ratio = self.power / self.floor

    def propose(self, calendar: Sequence[float]) -> list[Proposal]:
        """Likely seasons. Each is judged on the harmonics that those before it do not have."""
        proposals: list[Proposal] = []
        for period in sorted(calendar):
            if self.span >= 1.75 * period + 2:
                support = self._support(period, [one.period for one in proposals])
                if support > 1.0 or (self.span < 8 * period and period <= 60):  # a short spectrum says little
                    proposals.append(Proposal(period, self._doubt(period, support, 1.0)))
        search = math.log(max(self.span, 2)) + (4.0 if calendar else 0.0)
        for _ in range(3):
            known = [one.period for one in proposals]
            peak, (whole, comb) = self._strongest(known), self._best_comb(known)
            period = self._snap(peak) if peak else whole
            support = self._support(period, known) if peak else -math.inf
            if comb > support + 3.0:
                period, support = whole, self._support(whole, known)
            if not support > search:
                break
            slip = abs(peak / period - 1.0) * self.span / period if peak else 0.0  # in cycles
            unrounded = peak if 0.03 < slip < 0.3 else None
            doubt = search if known else self._doubt(period, support, search)  # it may be their leakage
            proposals.append(Proposal(period, doubt, unrounded))
            # It may be part of a longer pattern: most often, as a day is of a week.
            longer = {self._snap(period * times): 3.0 if times == 7 else 6.0 for times in range(2, 8)}
            gains = {
                one: self._support(one, [*known, period]) - longer[one]
                for one in longer
                if 3 * one <= self.span and all(abs(one / other - 1) > _SLIP for other in known)
            }
            if gains and gains[best := max(gains, key=gains.__getitem__)] > 0.0:
                proposals.append(Proposal(best, self._doubt(best, gains[best], longer[best])))
        return proposals

    def _doubt(self, period: float, support: float, cost: float) -> float:
        return -math.inf if support > cost + 40.0 and self.span > 4 * period else cost

    def _best_comb(self, others: Sequence[float]) -> tuple[float, float]:
        """The whole period with the most support from all its harmonics, as a sharp pattern has; and that.

        If one of its divisors holds most of its power, that is the period, and the rest is a season apart.
        """
        periods, frequencies = _combs(min(self.span // 3, _LONGEST_COMB))
        if not len(periods):
            return 2.0, -math.inf
        bins, new = self._bins(frequencies), self._apart(frequencies, others, slip=_SLIP)
        supports = np.bincount(periods, new * _log_odds(self.ratio[bins]))
        clear = np.bincount(periods, new & (self.ratio[bins] > 4.0))
        supports[clear < np.maximum(4, np.arange(len(clear)) / 8)] = -np.inf  # a few peaks fit some long comb
        best = 2 + int(supports[2:].argmax())
        powers = np.bincount(
            periods, new * (self.power - self.floor)[bins] / np.sin(np.pi * frequencies) ** 2
        )
        parts = [part for part in range(3, best) if best % part == 0 and powers[part] > 0.7 * powers[best]]
        part = max(parts, key=lambda part: self._support(part, others) / math.sqrt(part), default=best)
        return float(part), float(supports[best]) - math.log(best)

    def waves(self, periods: Sequence[float], most: int = MOST_WAVES) -> Waves:
        if not periods:
            return Waves()
        periods, parts = sorted(periods), []
        for index, period in enumerate(periods):
            frequencies = self._harmonics(period, periods[:index])
            ratios = self.ratio[self._bins(frequencies)]
            order = np.arange(len(ratios))
            last = int(np.argmax(np.cumsum(_log_odds(ratios) - 0.1))) if len(ratios) else 0
            keep = (period <= _SHORT) | (order < 2) | (ratios > 7.0) | (order <= last) & (ratios > 1.5)
            parts.append(np.column_stack([frequencies, np.full(len(ratios), index)])[keep])
        frequencies, seasons = np.concatenate(parts).T
        bins = self._bins(frequencies)
        # Differencing scales a wave by 2 sin(pi f). Its power is shared between a cosine and a sine.
        excess = np.maximum(self.power[bins] - self.floor[bins], 0.0) + 0.5 * self.floor[bins]
        variances = 2.0 * excess / (2.0 * np.sin(np.pi * frequencies) * max(self.span - 1, 1)) ** 2
        first = (seasons == 0) & (periods[0] <= _SHORT)
        kept = np.sort(
            np.argsort(-np.where(first, np.inf, variances * self.ratio[bins]), kind="stable")[:most]
        )
        return Waves(tuple(periods), frequencies[kept], variances[kept], seasons[kept].astype(np.int64))

    def _bins(self, frequencies: Floats) -> Ints:
        return np.asarray(np.minimum(frequencies * self.size + 0.5, len(self.power) - 1), np.int64)

    def _harmonics(self, period: float, others: Sequence[float]) -> Floats:
        """The frequencies of `period` that the data can tell from those of the `others`."""
        frequencies = np.arange(1, min(max(int(period / 2 + 1e-6), 1), 200) + 1) / period
        return np.compress(self._apart(frequencies, others), frequencies)

    def _apart(
        self, frequencies: Floats, others: Sequence[float], cycles: float = 0.7, slip: float = 0.0
    ) -> Bools:
        """Which frequencies differ from every harmonic of the `others` by this many cycles over the span."""
        apart = np.ones(len(frequencies), dtype=bool)
        for other in others:
            multiples = frequencies * other
            least = np.maximum(cycles * other / self.span, slip * np.minimum(multiples, 4.0))
            apart &= np.abs(multiples - np.maximum(np.rint(multiples), 1.0)) > least
        return apart

    def _support(self, period: float, others: Sequence[float]) -> float:
        """The log Bayes factor for the best number of harmonics."""
        odds = _log_odds(self.ratio[self._bins(self._harmonics(period, others))])
        return float((np.cumsum(odds) - np.log(np.arange(1, len(odds) + 1))).max(initial=-np.inf))

    def _strongest(self, others: Sequence[float]) -> float | None:
        """The period of the clearest peak that is no harmonic of the `others`."""
        first = math.ceil(2.8 * self.size / self.span)
        if first >= len(self.ratio) or self.ratio[first:].max() < 4.0:
            return None
        frequencies = np.arange(first, len(self.ratio)) / self.size
        ratios = self.ratio[first:] * self._apart(frequencies, others, 2.5, _SLIP)
        if ratios.max() < 4.0:
            return None
        # Of the clear peaks, the largest wave is the likeliest to be the fundamental.
        clear = ratios > max(4.0, min(0.5 * ratios.max(), math.log(self.span) + 6.0))
        peak = first + int(np.argmax(clear * self.power[first:] / np.sin(np.pi * frequencies)))
        near = slice(peak - 3, peak + 4)
        peak += int(np.argmax(self.power[near])) - 3
        left, middle, right = np.log(self.power[[peak - 1, peak, min(peak + 1, len(self.power) - 2)]])
        bend = left - 2 * middle + right
        shift = min(max(0.5 * (left - right) / bend, -0.5), 0.5) if bend < 0 else 0.0
        return max(float(self.size / (peak + shift)), 2.0)

    def _snap(self, period: float) -> float:
        """The whole number of steps that fits best, if the pattern would then slip only a little."""
        slack = 0.2 * period**2 / self.span
        wholes = [float(whole) for whole in range(math.ceil(period - slack), math.floor(period + slack) + 1)]
        if len(wholes) > 40:
            return float(round(period))
        return max(wholes, key=lambda whole: self._support(whole, ()), default=period)


@lru_cache(16)
def _combs(longest: int) -> tuple[Ints, Floats]:
    """Each harmonic of each whole period up to `longest`: the period, and the frequency."""
    harmonics, periods = np.nonzero(2 * np.arange(1, longest + 1)[:, None] <= np.arange(longest + 1))
    return periods, (harmonics + 1) / periods


def _log_odds(ratios: Floats) -> Floats:
    """For a harmonic being there, from its power over the floor: half are absent, and sizes vary widely."""
    ratios = np.minimum(ratios, 200.0)
    return np.log(0.5 + 0.3 / 4 * np.exp(0.75 * ratios) + 0.2 / 31 * np.exp(30 / 31 * ratios))

"""A fitted series by the calendar day: what is usual in its week, and how far each day departs from that."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from priorly._arrays import Bools, Floats, Ints
from priorly.tables.notation.times import DAY
from priorly.tracker.likelihoods import PowerGaussian
from priorly.tracker.model import Model
from priorly.tracker.readings import Readings
from priorly.tracker.standardising import middle

HOLIDAYS, EVENTS, RECURRING = "holidays", "events", "recurring days"
_MOST_SLOTS = 288  # in a day
_USUAL_DAYS = 364  # the latest, from which the usual week is taken
_NEIGHBOURS = 9  # days or weeks, whose median is the course that one of them departs from
_CLOSED = 0.05  # of the mean weight
#: A logarithm cannot reach zero. On a marked day it stands for this share of the usual reading.
ALMOST_NOTHING = 0.01


class Week(NamedTuple):
    """By row. An effect in proportion to the usual reading is a multiple of `weight`, on the model's scale.

    `rest` is what would turn the row's day into the least typical one of the week, as a holiday does.
    `shape` is the usual week itself.
    """

    weight: Floats
    rest: Floats | None
    shape: Floats


class Departures(NamedTuple):
    """By day, or by row where rows are longer: the first day, the departure in sds, and the mean `Week`."""

    day: Ints
    score: Floats
    weight: Floats
    rest: Floats | None

    def take(self, kept: Bools) -> "Departures":
        rest = None if self.rest is None else self.rest[kept]
        return Departures(self.day[kept], self.score[kept], self.weight[kept], rest)


def step_in_days(readings: Readings) -> float:
    last = readings.past - 1
    span = (readings.dates[last] - readings.dates[0]) / np.timedelta64(1, "D")
    return float(span / (readings.t[last] - readings.t[0] or np.inf))


def easter(years: Ints) -> Any:
    """Western Easter Sunday, by the anonymous Gregorian algorithm (Meeus 1991)."""
    golden, (century, year) = years % 19, divmod(years, 100)
    moon = (19 * golden + century - century // 4 - (century - (century + 8) // 25 + 1) // 3 + 15) % 30
    sunday = (32 + 2 * (century % 4) + 2 * (year // 4) - moon - year % 4) % 7
    after = moon + sunday - 7 * ((golden + 11 * moon + 22 * sunday) // 451)
    return ((years - 1970) * 12 + 2).astype("M8[M]").astype("M8[D]") + 21 + after


class Days:
    """For a model whose readings have dates. `day` counts from 1970, and a row `covers` so many days."""

    def __init__(self, model: Model, step: float) -> None:
        self.model, self.step = model, step
        self.day, self.time = np.divmod(model.readings.dates.view(np.int64), DAY)
        self.covers = 1 if step < 1.5 else round(step)
        self.seen = (~np.isnan(model.y)).nonzero()[0]
        self.span = int(self.day[self.seen[-1]] - self.day[self.seen[0]])

    @cached_property
    def week(self) -> Week:
        model, seen, likelihood = self.model, self.seen, self.model.likelihood
        per_day = min(max(round(1.0 / self.step), 1), _MOST_SLOTS)
        slot = (self.day + 3) % 7 * per_day + self.time * per_day // DAY
        if self.covers > 1:
            per_day, slot = 1, np.zeros(len(slot), np.int64)
        recent = seen[self.day[seen] > self.day[seen[-1]] - _USUAL_DAYS]
        block = (self.day[seen[-1]] - self.day) // (7 if self.covers == 1 else 52 * 7)
        signal = model.cavity()[0] - model.regression.dated_effect[: len(model.y)]
        level = _means(block[recent], signal[recent])[block[recent]]
        table = _means(slot[recent], signal[recent] - level, 7 * per_day)

        weight = growth = np.ones(len(slot))
        if isinstance(likelihood, PowerGaussian) and likelihood.power and likelihood.floor == 0.0:
            usual = likelihood.original(signal)
            usual += 1e-6 * usual.mean() + 1e-300
            share = _means(slot[recent], usual[recent], 7 * per_day, usual[recent].mean())[slot]
            level = _means(block[seen], usual[seen]) / _means(block[seen], share[seen], empty=1.0)
            growth = np.clip(level[block.clip(0, len(level) - 1)], 0.02, 50.0) ** likelihood.power
            weight = growth * (share / share[recent].mean()) ** likelihood.power

        rest, by_day = None, table.reshape(7, per_day)
        if self.covers == 1 and any(season.name == "week" for season in (*model.seasons, *model.borrowed)):
            away = ((by_day - np.median(by_day, axis=0)) ** 2).mean(axis=1)
            change = by_day[away.argmax()] - by_day
            if size := float(np.sqrt(np.median((change**2).mean(axis=1)))):
                rest = change.ravel()[slot] * growth / size
        return Week(weight, rest, table[slot] * growth)

    @cached_property
    def departures(self) -> Departures:
        """From the median of the neighbours, so a peak shows whatever the model has made of it.

        Closed days are left out.
        """
        model, seen, (weight, rest, shape) = self.model, self.seen, self.week
        likelihood, regression = model.likelihood, model.regression
        if likelihood.of_rate:
            usual = likelihood.original(ndimage.median_filter(model.cavity()[0] - shape[: len(model.y)], 9))
            usual *= np.exp(likelihood.unit * shape[: len(usual)])
            values = (np.sqrt(model.y + 0.375) - np.sqrt(usual + 0.375))[seen]
        else:
            sites = model.sites
            if isinstance(likelihood, PowerGaussian) and likelihood.power == 0.0:
                sites = np.maximum(sites, model.cavity()[0] + np.log(ALMOST_NOTHING) / likelihood.unit)
            years = sum(one[seen] for season, one in model.borrowed.items() if season.name == "year")
            values = sites[seen] - regression.term_effect[seen] - shape[seen] - years
        days = np.maximum.accumulate(self.day[seen])
        starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
        counts = np.diff(starts, append=len(days))

        def by_day(by_row: Floats) -> Floats:
            return np.asarray(np.add.reduceat(by_row, starts) / counts)

        kept = (weights := by_day(weight[seen])) > _CLOSED
        days, values = days[starts][kept], by_day(values)[kept]
        values -= ndimage.median_filter(values, _NEIGHBOURS, mode="mirror")
        spread = np.full(len(values), float(np.sort(np.abs(values))[int(0.75 * len(values))]) / 1.15)
        if not likelihood.of_rate and self.step > 0.9:
            spread = np.maximum(spread, middle(model.smoothed["cavity_var"]) ** 0.5)
        # Some weekdays, and some seasons, are more restless than others.
        sizes = np.minimum(np.abs(values) / np.maximum(spread, 1e-3), 3.0) / 0.8
        spread *= np.maximum(_means(days % 7, sizes)[days % 7], 1.0)
        spread *= np.maximum(ndimage.uniform_filter1d(sizes, 7 * _NEIGHBOURS), 1.0)
        rests = None if rest is None else by_day(rest[seen])[kept]
        return Departures(days, values / np.maximum(spread, 1e-3), weights[kept], rests)


def _means(groups: Ints, values: Floats, size: int = 0, empty: float = 0.0) -> Floats:
    counts = np.bincount(groups, minlength=size)
    return np.where(counts > 0, np.bincount(groups, values, size) / np.maximum(counts, 1), empty)

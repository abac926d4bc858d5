"""A series of a table as the tracker's readings, and the options as its settings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError
from priorly.tables.axis import TimeAxis
from priorly.tables.batches import Series
from priorly.tables.notation.times import DAY, SECOND
from priorly.tracker.readings import Readings, Settings
from priorly.tracker.regressors import MOST_CURVED, regressor_terms
from priorly.tracker.seasons import calendar_periods

_MOST_SEASONS = 8
_CYCLE_NAMES = {"hourly": "hour", "daily": "day", "weekly": "week", "yearly": "year", "annual": "year"}


def readings_of(series: Series, y: Floats, ahead: int, regressors: Sequence[str]) -> Readings:
    """`y` are the series' values, or fewer of them. `ahead` rows without a reading follow."""
    axis = series.axis
    t = clock = np.append(axis.t, axis.future(ahead))
    dates = None
    if axis.type.kind in ("date", "stamp", "zoned"):
        stored, offsets = axis.extended(ahead)
        dates = (stored if offsets is None else stored + offsets * SECOND).view("M8[us]")
        if offsets is not None and axis.unit == "stored" and axis.step < DAY:
            clock = t + (offsets - offsets[0]) * (SECOND / axis.step)
    y, curved = np.append(y, np.full(ahead, np.nan)), len(regressors) <= MOST_CURVED
    terms = (
        term
        for name in regressors
        for term in regressor_terms(name, series.extra[name], t, ~np.isnan(y), curved=curved)
    )
    return Readings(y, t, clock, dates, tuple(terms))


def with_absent_rows(series: Series) -> Series:
    """With a blank row at each step that has none."""
    if not series.axis.absent:
        return series
    axis, rows = series.axis.filled()

    def spread(column: Floats) -> Floats:
        filled = np.full((len(axis.t), *column.shape[1:]), np.nan)
        filled[rows] = column
        return filled

    extra = {name: spread(column) for name, column in series.extra.items()}
    return replace(series, values=spread(series.values), axis=axis, extra=extra)


def settings_for(axis: TimeAxis, model: str, seasons: tuple[str, ...] | None, sensitivity: float) -> Settings:
    return _settings(axis.seconds, axis.unit == "business day", axis.word, model, seasons, sensitivity)


@lru_cache(64)
def _settings(
    seconds: float | None,
    weekdays_only: bool,
    step: str,
    model: str,
    seasons: tuple[str, ...] | None,
    sensitivity: float,
) -> Settings:
    calendar = calendar_periods(seconds, weekdays_only=weekdays_only)
    periods: tuple[float, ...] | None = None if model == "auto" else ()
    if seasons is not None:
        if len(seasons) > _MOST_SEASONS:
            raise InputError(f"there are {len(seasons)} seasons; the limit is {_MOST_SEASONS}")
        periods = tuple({_period(text, calendar) for text in seasons if text.lower() not in ("none", "0")})
    return Settings(model, periods, calendar, sensitivity, step)


def _period(text: str, calendar: dict[float, str]) -> float:
    named = {name: period for period, name in calendar.items()}
    try:
        period = named.get(_CYCLE_NAMES.get(text.lower(), text.lower())) or float(text)
    except ValueError:
        period = math.nan
    if not 2 <= period < math.inf:
        choices = "".join(f"{name}, " for name in named)
        raise InputError(f"--season is {text!r}, but must be {choices}none, or a number of steps, at least 2")
    return next((known for known in calendar if abs(period / known - 1) < 1e-3), period)

"""`impact`: did the launch, law or deploy at this time change the metric, and by how much?"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any, Unpack

import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError
from priorly.jobs.impact.results import Impact
from priorly.jobs.impact.window import window
from priorly.jobs.sources import open_source
from priorly.jobs.track.inputs import checked_calendar, prepared, readings_of, settings_for
from priorly.tables.batches import Series
from priorly.tables.options import Reading, listed
from priorly.tables.series import SeriesView, series_view
from priorly.tables.sql.dataset import Dataset
from priorly.tracker.counterfactual import FEWEST_BEFORE, counterfactual

MOST_ROWS_AFTER = 100_000
_WILDCARDS = set("*?")


def impact(
    data: Any,
    *,
    at: Any,
    value: Any = None,
    until: Any = None,
    controls: Any = None,
    time: Any = None,
    season: Any = None,
    holidays: str | None = None,
    events: Any = None,
    timezone: str | None = None,
    level: float = 0.95,
    **reading: Unpack[Reading],
) -> Impact:
    """Compare a series after some time with what its earlier rows and its controls say it would have been.

    Args:
        data: A path, a glob, a data frame, a dictionary of columns, or a list or array of values.
        at: The time from which the series may have been affected. Without times, a row's number, from 1.
        value: The column of the series. It may be left out if there is only one besides the controls.
        until: The last time to count; by default, the last row's.
        controls: Columns of series that move with this one and were not affected. A name may be a
            pattern, such as "store_*"; "*" is every other numeric column.
        time: The column of times. Left out, it is found.
        season, holidays, events, timezone: As in `track`.
        level: The probability that an interval holds.
    """
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level is {level!r}, but must be between 0 and 1")
    calendar = checked_calendar(holidays, events, timezone, reading)
    plain = [name for name in listed(controls) if not _WILDCARDS & set(name)]
    with open_source(data, (time, value, plain), None, reading) as dataset:
        view = series_view(dataset, time, value, extra=_control_names(dataset, controls, time, value))
        series = prepared(_only_series(view), 0, fill=False, zone=calendar.zone)
        start, stop = window(series.axis, at, until, reading.get("date_order") or view.clock.date_order)
        notes, source, paths = view.notes, dataset.name, dataset.paths
    y = series.values[:stop]
    stop = _checked_stop(series, y, start)
    before = np.where(np.arange(len(series.values)) < start, series.values, np.nan)
    found = counterfactual(
        readings_of(series, before, 0, (), calendar).take(slice(stop)),
        y[:stop],
        start,
        series.extra,
        settings_for(series.axis, "auto", None if season is None else tuple(listed(season)), 1.0),
        level,
    )
    return Impact.of(series, start, found, level, source, view.time_name, notes, paths)


def _control_names(dataset: Dataset, controls: Any, time: Any, value: Any) -> list[str]:
    """Patterns match the numeric columns that are neither the value nor the time."""
    known, own = {one.name for one in dataset.fields}, dataset.several(value, "--value")
    patterns = [name for name in listed(controls) if _WILDCARDS & set(name) and name not in known]
    named = dataset.several([name for name in listed(controls) if name not in patterns], "--control")
    for field in set(named) & set(own):
        raise InputError(f"{field.name!r} is the value, so it cannot be its own control")
    numeric: Sequence[str] = series_view(dataset, time, by=[]).layout.values if patterns else ()
    names = [field.name for field in named]
    for pattern in patterns:
        others = (name for name in numeric if name not in [field.name for field in own])
        matched = [name for name in others if fnmatchcase(name, pattern.replace("[", "[[]"))]
        if not matched:
            raise InputError(f"--control {pattern} matches no numeric column. {dataset.contents}")
        names += matched
    return sorted(set(names))


def _only_series(view: SeriesView) -> Series:
    if len(view.values) > 1:
        names = ", ".join(view.layout.values[:8])
        raise InputError(f"impact is about one series, so --value must name one of {names}")
    if view.size > 1:
        keys = " and ".join(repr(one.name) for one in view.keys)
        raise InputError(
            f"{view.dataset.name} has {view.size:,} series, told apart by {keys}; "
            "impact needs the series and its controls side by side, in a column each"
        )
    [series] = view
    if series.fault:
        raise InputError(series.fault)
    for name, column in series.extra.items():
        if column.dtype.kind != "f":
            raise InputError(f"the control {name!r} must hold numbers, but it holds text")
    return series


def _checked_stop(series: Series, y: Floats, start: int) -> int:
    """The row after the last reading that counts."""
    seen, time = np.flatnonzero(~np.isnan(y)), series.axis.label(start)
    before = seen[seen < start]
    if len(before) < FEWEST_BEFORE:
        raise InputError(
            f"impact needs at least {FEWEST_BEFORE} readings before {time} to learn from, "
            f"but there are {len(before)}"
        )
    if len(before) == len(seen):
        raise InputError(f"{series.column!r} has no reading from {time} on")
    if not np.ptp(y[before]):
        raise InputError(
            f"the readings before {time} are all {y[before[0]]:g}, so they show no noise to compare with"
        )
    if seen[-1] - before[-1] > MOST_ROWS_AFTER:
        raise InputError(
            f"there are over {MOST_ROWS_AFTER:,} rows from {time} on, which is the limit; use --until"
        )
    return int(seen[-1]) + 1

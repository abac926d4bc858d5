"""`track`: what a signal is really doing, what comes next, what was odd and when it changed."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.resources import as_file, files
from numbers import Integral, Real
from typing import Any, Unpack

import numpy as np

from priorly.errors import InputError
from priorly.jobs.running import Progress, run_series
from priorly.jobs.sources import open_series
from priorly.jobs.track.inputs import checked_calendar
from priorly.jobs.track.results import Tracking
from priorly.jobs.track.work import MOST_PICTURES, TrackWork, checked_model
from priorly.storage import FilePath
from priorly.tables.axis import check_forecast
from priorly.tables.options import Reading, listed
from priorly.tracker.regressors import MOST_REGRESSORS

EXAMPLES = ("nile", "co2")
MOST_QUANTILES = 999


def track(
    data: Any = None,
    *,
    time: Any = None,
    value: Any = None,
    by: Any = None,
    forecast: int = 0,
    season: Any = None,
    model: str = "auto",
    lat: Any = None,
    lon: Any = None,
    regressors: Any = None,
    holidays: str | None = None,
    events: Any = None,
    timezone: str | None = None,
    sensitivity: float = 1.0,
    holdout: int = 0,
    level: float = 0.95,
    quantiles: Any = None,
    fill: bool = False,
    example: str | None = None,
    out: "FilePath | None" = None,
    save_state: "FilePath | None" = None,
    keep_rows: bool = True,
    keep_pictures: bool | None = None,
    cluster: Any = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Tracking:
    """Estimate the signal in each series, with intervals, a forecast, anomalies and changes.

    Args:
        data: A path, a glob, a data frame, a dictionary of columns, or a list or array of values.
        time: The column of times. Left out, it is found; without one, rows are evenly spaced.
        value: The column or columns to track. Left out, every numeric one.
        by: The column or columns that tell series apart.
        forecast: How many usual steps to forecast.
        season: Periods, each in usual steps or as "hour", "day", "week" or "year"; or "none".
            Left out, they are found.
        model: "auto"; "level" or "trend" for a fixed structure, which is quicker; or an adaptive learner.
            "motion" tracks the value columns together, as one path.
        lat, lon: The columns of latitude and longitude in degrees, for "motion", which they imply.
        regressors: Columns of numbers or text that help to explain the value (`--with`). Rows that have
            them and no value give their future; without such rows they are forecast too.
        holidays: A country, or a part of one, whose public holidays may matter: "US", "DE-BY".
        events: Your own events, past and future: a file or frame with a name, a start and perhaps an end,
            or a dictionary of names and their dates.
        timezone: The clock that seasons follow, such as "Europe/Berlin", where the times do not say.
        sensitivity: Above 1, weaker anomalies and changes are flagged; below 1, only stronger ones.
        holdout: Also forecast the last this many readings from the rest, and report the errors.
        level: The probability that an interval holds.
        quantiles: Probabilities, such as `[0.1, 0.9]`, for which the predicted reading gets a column each.
        fill: Whether each step at which a series has no row gets one, without a reading.
        example: "nile" or "co2", in place of `data`.
        out: A file that gets the rows as they are made.
        save_state: A file that gets the state from which `watch` carries on after the last row.
        keep_rows: Whether the result holds the rows. Without them, memory does not grow with the data.
        keep_pictures: Whether the result holds what `plot` and `report` need; by default, with the rows.
        cluster: A Dask scheduler's address, a `distributed.Client`, or "local".
        progress: Called with the number of series done, and the number in all.
    """
    _check(forecast, holdout, level, sensitivity)
    if (data is None) == (example is None):
        raise InputError("track needs either data, such as a file's name, or --example nile or co2")
    if example is not None and example not in EXAMPLES:
        raise InputError(f"there is no example {example!r}; the examples are {' and '.join(EXAMPLES)}")
    if len(listed(regressors)) > MOST_REGRESSORS:
        raise InputError(f"there are {len(listed(regressors))} regressors; the limit is {MOST_REGRESSORS}")
    calendar = checked_calendar(holidays, events, timezone, reading)
    structural = listed(season) + listed(regressors) + ["occasions"] * bool(calendar.occasions)
    moving = model.lower() == "motion" or lat is not None or lon is not None
    if moving:
        from priorly.jobs.track import motion, motion_results

        value = motion.checked_columns(model, lat, lon, value, structural)
    work = TrackWork(
        "motion" if moving else checked_model(model, structural),
        None if season is None else tuple(listed(season)),
        tuple(listed(regressors)),
        int(forecast),
        int(holdout),
        level,
        sensitivity,
        keep_rows if keep_pictures is None else keep_pictures,
        _checked_quantiles(quantiles),
        fill,
        calendar,
    )
    with (
        _saving(save_state, work) as save,
        as_file(files("priorly") / "data") as folder,
        open_series(
            folder / f"{example}.csv" if example else data,
            time=time,
            value=value,
            by=by,
            extra=regressors,
            together=moving,
            cluster=cluster,
            **reading,
        ) as view,
    ):
        if view.size <= MOST_PICTURES:  # the summary of a few series tells of each
            work = replace(work, pictures=True)
        if moving:
            work = motion.path_work(work, view.layout.values, on_globe=lat is not None)
        whole = run_series(view, work, out=out, keep_rows=keep_rows, progress=progress)
        save(view)
        source = example or view.dataset.name
        kind = motion_results.PathTracking if moving else Tracking
        return kind.of(whole, work, source, view.time_name, view.notes, view.dataset.paths)


def _saving(path: "FilePath | None", work: TrackWork) -> AbstractContextManager[Any]:
    if path is None:
        return nullcontext(lambda view: None)
    from priorly.jobs.watch.history import saving_state

    return saving_state(path, work)


def _checked_quantiles(quantiles: Any) -> tuple[float, ...]:
    given = (
        []
        if quantiles is None
        else quantiles.split(",")
        if isinstance(quantiles, str)
        else np.ravel(quantiles)
    )
    try:
        levels = tuple(dict.fromkeys(map(float, given)))
    except (TypeError, ValueError):
        levels = (0.0,)
    if not all(0 < level < 1 for level in levels) or len(levels) > MOST_QUANTILES:
        raise InputError(
            f"--quantiles is {quantiles!r}, but must be up to {MOST_QUANTILES} numbers between 0 and 1, "
            "such as 0.1,0.9"
        )
    return levels


def _check(forecast: int, holdout: int, level: float, sensitivity: float) -> None:
    for name, count in (("--forecast", forecast), ("--holdout", holdout)):
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"{name} is {count!r}, but must be a whole number, at least 0")
    check_forecast(forecast)
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level is {level!r}, but must be between 0 and 1")
    if not (isinstance(sensitivity, Real) and 0.01 <= sensitivity <= 10):
        raise InputError(f"--sensitivity is {sensitivity!r}, but must be between 0.01 and 10")

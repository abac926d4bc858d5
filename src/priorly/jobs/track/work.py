"""Tracking one batch of series: the rows of output, and what the summary and the pictures need."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError
from priorly.jobs.running import Piece
from priorly.tables.axis import TimeAxis
from priorly.tables.batches import Series, timeline
from priorly.tables.frames import Table
from priorly.tracker.analysis import analyse
from priorly.tracker.backtest import backtest
from priorly.tracker.learning import STRUCTURES
from priorly.tracker.model import Readings, Settings
from priorly.tracker.outcome import Outcome
from priorly.tracker.seasons import calendar_periods

MOST_PICTURES = 12
_MOST_SEASONS = 8
_CYCLE_NAMES = {"hourly": "hour", "daily": "day", "weekly": "week", "yearly": "year", "annual": "year"}


class Detail(NamedTuple):
    """All that is known of one series."""

    attention: float
    name: str
    axis: TimeAxis
    outcome: Outcome


class Found(NamedTuple):
    """What a batch adds to the result: a row per series, a row per event, and its most notable series."""

    overview: Table
    events: Table
    details: list[Detail]


@dataclass(frozen=True)
class TrackWork:
    model: str
    seasons: tuple[str, ...] | None
    regressors: tuple[str, ...]
    forecast: int
    holdout: int
    level: float
    sensitivity: float
    pictures: bool

    def __call__(self, series: Sequence[Series]) -> Piece:
        outcomes, overview = zip(*map(self._track, series), strict=True)
        columns = {
            name: np.concatenate([one.columns[name] for one in outcomes]) for name in outcomes[0].columns
        }
        rows = timeline(series, self.forecast, columns)
        starts = np.cumsum([0, *(len(one.values) + self.forecast for one in series)]).tolist()
        events = [
            (start + event.row, event)
            for start, one in zip(starts, outcomes, strict=False)
            for event in one.events
        ]
        places = rows.take(np.array([row for row, _ in events], dtype=np.int64))
        kinds = np.array([event.kind for _, event in events], dtype=object)
        sizes, chances = np.array([event[2:] for _, event in events]).reshape(-1, 2).T
        listing = {"series": places["series"], "time": places["time"], "kind": kinds}
        details = [
            Detail(row["attention"], one.name, one.axis, outcome)
            for row, one, outcome in zip(overview, series, outcomes, strict=True)
            if self.pictures
        ]
        summary = {name: [row[name] for row in overview] for name in overview[0]}
        found = Found(
            Table(summary | {name: np.array(summary[name], dtype=object) for name in ("series", "model")}),
            Table(listing | {"size": sizes, "probability": chances}, places.zones),
            most_notable(details),
        )
        return Piece(rows, [found])

    def _track(self, series: Series) -> tuple[Outcome, dict[str, Any]]:
        axis, x = series.axis, self._regressors(series)
        unknown = np.isnan(x.sum(axis=1))
        readings = Readings(
            np.where(unknown, np.nan, series.values), axis.t, np.where(unknown[:, None], 0.0, x)
        )
        count = len(axis.t) - np.count_nonzero(np.isnan(readings.y))
        if not count:
            raise InputError("it has no readings" + " with all the regressors" * bool(unknown.any()))
        future = Readings(
            np.full(self.forecast, np.nan), axis.future(self.forecast), np.empty((self.forecast, 0))
        )
        if self.model in STRUCTURES:
            settings = settings_for(self, axis.seconds, axis.unit == "business day", axis.word)
            follow: Callable[[Readings, Readings], Outcome] = partial(
                analyse, settings=settings, level=self.level
            )
        else:
            from priorly.learners.catalogue import SERIES_LEARNERS
            from priorly.tracker.borrowed import follow_learner

            follow = partial(follow_learner, SERIES_LEARNERS[self.model](), level=self.level)
        outcome = follow(readings, future)
        columns, last = outcome.columns, len(axis.t) - 1
        if unknown.any():
            columns["observed"][:] = series.values
            for name in ("estimate", "lower", "upper", "predicted", "predicted_lower", "predicted_upper"):
                columns[name][unknown] = np.nan
        changes = sum(event.kind != "spike" for event in outcome.events)
        overview = {
            "series": series.name,
            "readings": count,
            "estimate": columns["estimate"][last],
            "lower": columns["lower"][last],
            "upper": columns["upper"][last],
            "anomalies": len(outcome.events) - changes,
            "changes": changes,
            "attention": _attention(outcome, last),
            "model": outcome.words,
        }
        return outcome, overview | (
            backtest(follow, readings, self.holdout)._asdict() if self.holdout else {}
        )

    def _regressors(self, series: Series) -> Floats:
        """Standardised, so that one prior suits them all."""
        if not self.regressors:
            return np.empty((len(series.values), 0))
        x = np.ma.masked_invalid(np.column_stack([series.extra[name] for name in self.regressors]))
        sd = x.std(axis=0).filled(0.0)
        return np.asarray(((x - x.mean(axis=0)) / np.where(sd > 0, sd, 1.0)).filled(np.nan))


def most_notable(details: Sequence[Detail]) -> list[Detail]:
    return heapq.nlargest(MOST_PICTURES, details, key=lambda detail: detail.attention)


def checked_model(name: str, structural_options: Sequence[str]) -> str:
    """The model's full name."""
    if name in STRUCTURES:
        return name
    from priorly.learners.catalogue import SERIES_LEARNERS, full_name

    name = full_name(name, [*STRUCTURES, *SERIES_LEARNERS])
    if name in SERIES_LEARNERS and structural_options:
        raise InputError(f"--model {name} has neither seasons nor regressors")
    return name


@lru_cache(64)
def settings_for(work: TrackWork, seconds: float | None, weekdays_only: bool, step: str) -> Settings:
    calendar = calendar_periods(seconds, weekdays_only=weekdays_only)
    periods: tuple[float, ...] | None = None if work.model == "auto" else ()
    if work.seasons is not None:
        if len(work.seasons) > _MOST_SEASONS:
            raise InputError(f"there are {len(work.seasons)} seasons; the limit is {_MOST_SEASONS}")
        periods = tuple(
            {_period(text, calendar) for text in work.seasons if text.lower() not in ("none", "0")}
        )
    return Settings(work.model, periods, calendar, work.sensitivity, step)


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


def _attention(outcome: Outcome, last: int) -> float:
    """Changes count for more than spikes, and late events for more than early ones."""
    return sum(
        (1.0 if event.kind == "spike" else 3.0)
        * event.probability
        * 0.1 ** (2 * (1 - event.row / max(last, 1)))
        for event in outcome.events
    )

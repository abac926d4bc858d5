"""Tracking one batch of series: the rows of output, and what the summary and the pictures need."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError
from priorly.jobs.running import Piece
from priorly.jobs.track.inputs import (
    NO_CALENDAR,
    Calendar,
    blank_regressors,
    prepared,
    readings_of,
    settings_for,
)
from priorly.tables.axis import TimeAxis
from priorly.tables.batches import Series, timeline
from priorly.tables.frames import Table
from priorly.tracker.analysis import Request, analyse
from priorly.tracker.backtest import backtest
from priorly.tracker.outcome import ANOMALIES, Outcome
from priorly.tracker.priors import STRUCTURES

MOST_PICTURES = 12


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
    quantiles: tuple[float, ...] = ()
    fill: bool = False
    calendar: Calendar = NO_CALENDAR

    def __call__(self, series: Sequence[Series]) -> Piece:
        return self._piece(
            [prepared(one, self.forecast, fill=self.fill, zone=self.calendar.zone) for one in series]
        )

    def _piece(self, series: Sequence[Series]) -> Piece:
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
        ends = rows.take(np.array([row + event.length - 1 for row, event in events], dtype=np.int64))
        numbers = np.array([event[2:6] for _, event in events]).reshape(-1, 4).T
        listing = {
            "series": places["series"],
            "time": places["time"],
            "kind": np.array([event.kind for _, event in events], dtype=object),
            **dict(zip(("size", "probability", "lower", "upper"), numbers, strict=True)),
            "end": ends["time"],
        }
        zones = {**places.zones, "end": ends.zones["time"]} if ends.zones else {}
        details = [
            Detail(row["attention"], one.name, one.axis, outcome)
            for row, one, outcome in zip(overview, series, outcomes, strict=True)
            if self.pictures
        ]
        summary = {name: [row[name] for row in overview] for name in overview[0]}
        found = Found(
            Table(summary | {name: np.array(summary[name], dtype=object) for name in ("series", "model")}),
            Table(listing, zones),
            most_notable(details),
        )
        return Piece(rows, [found])

    def _track(self, series: Series) -> tuple[Outcome, dict[str, Any]]:
        last, count = len(series.values) - 1, np.count_nonzero(~np.isnan(series.values))
        if not count:
            raise InputError("it has no readings")
        outcome = self._analyse(series, series.values, self.forecast, parts=self.pictures)
        outcome.blank_regressors = blank_regressors(series, self.forecast)
        anomalies = sum(event.kind in ANOMALIES for event in outcome.events)
        overview = {
            "series": series.name,
            "readings": count,
            **{name: outcome.columns[name][last] for name in ("estimate", "lower", "upper")},
            "anomalies": anomalies,
            "changes": len(outcome.events) - anomalies,
            "attention": _attention(outcome, last),
            "model": outcome.words,
            "absent": series.axis.absent,
            "blank_regressors": outcome.blank_regressors,
        }
        if self.holdout:
            forecast = partial(self._analyse, series, ahead=0, parts=False)
            overview |= backtest(forecast, series.values, series.axis.t, self.holdout)._asdict()
        return outcome, overview

    def _analyse(self, series: Series, y: Floats, ahead: int, *, parts: bool) -> Outcome:
        readings, request = (
            readings_of(series, y, ahead, self.regressors, self.calendar),
            Request(self.level, self.quantiles, parts),
        )
        if self.model in STRUCTURES:
            settings = settings_for(series.axis, self.model, self.seasons, self.sensitivity)
            return analyse(readings, ahead, settings, request)
        from priorly.learners.catalogue import SERIES_LEARNERS
        from priorly.tracker.borrowed import follow_learner

        return follow_learner(SERIES_LEARNERS[self.model](), readings, ahead, request)


def most_notable(details: Sequence[Detail]) -> list[Detail]:
    return heapq.nlargest(MOST_PICTURES, details, key=lambda detail: detail.attention)


def checked_model(name: str, structural_options: Sequence[str]) -> str:
    """The model's full name."""
    if name in STRUCTURES:
        return name
    from priorly.learners.catalogue import SERIES_LEARNERS, full_name

    name = full_name(name, [*STRUCTURES, *SERIES_LEARNERS])
    if name in SERIES_LEARNERS and structural_options:
        raise InputError(f"--model {name} has neither seasons nor regressors, holidays or events")
    return name


def _attention(outcome: Outcome, last: int) -> float:
    """Changes and incidents count for more than spikes, and late events for more than early ones."""
    return sum(
        (1.0 if event.kind == "spike" else 3.0)
        * event.probability
        * 0.1 ** (2 * (1 - (event.row + event.length - 1) / max(last, 1)))
        for event in outcome.events
    )

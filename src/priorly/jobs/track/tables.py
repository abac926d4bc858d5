"""The tables of a batch besides its rows. `starts` are where each series begins in those rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.tables.batches import Series
from priorly.tables.frames import Table
from priorly.tracker.backtest import HeldOut
from priorly.tracker.effects import Effect
from priorly.tracker.outcome import Outcome
from priorly.tracker.words import steps

NAIVE = "naive"
_SCORES = ("series", "forecasts", "error", "bias", "coverage", "naive_error", "naive", "seasonal")


def from_rows(names: Sequence[str], rows: Sequence[Sequence[Any]], texts: Collection[str]) -> Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return Table(
        {
            name: np.array(column, dtype=object if name in texts else None)
            for name, column in zip(names, columns, strict=True)
        }
    )


def events(rows: Table, starts: Sequence[int], outcomes: Sequence[Outcome]) -> Table:
    placed = [
        (start + event.row, event)
        for start, one in zip(starts, outcomes, strict=False)
        for event in one.events
    ]
    numbers = np.array([event[2:6] for _, event in placed]).reshape(-1, 4).T
    return _timed(
        rows,
        [row for row, _ in placed],
        {
            "kind": np.array([event.kind for _, event in placed], dtype=object),
            **dict(zip(("size", "probability", "lower", "upper"), numbers, strict=True)),
            "end": None,
        },
        end=[row + event.length - 1 for row, event in placed],
    )


def effects(names: Sequence[str], found: Sequence[Sequence[Effect]]) -> Table:
    rows = [(name, *one[:-1]) for name, own in zip(names, found, strict=True) for one in own]
    return from_rows(("series", *Effect._fields[:-1]), rows, texts=("series", "name", "kind"))


def components(rows: Table, starts: Sequence[int], parts: Sequence[Mapping[str, Floats]]) -> Table:
    """A part that a series lacks is zero."""
    columns = {name: np.zeros(rows.height) for own in parts for name in own}
    for start, own in zip(starts, parts, strict=False):
        for name, values in own.items():
            columns[name][start : start + len(values)] = values
    return Table({"series": rows["series"], "time": rows["time"], **columns}, rows.zones)


def trials(rows: Table, starts: Sequence[int], found: Sequence[HeldOut]) -> Table:
    """`origin` is the time of the last reading that the forecast knew."""

    def joined(field: str) -> Any:
        return np.concatenate([getattr(one, field) for one in found])

    shifts = np.repeat(starts[:-1], [len(one.rows) for one in found])
    columns = {
        "origin": None,
        "horizon": joined("horizons"),
        **{name: joined(name) for name in ("observed", "predicted")},
        **{f"predicted_{end}": joined(end) for end in ("lower", "upper")},
        "naive": joined("naive"),
        "seasonal_naive": joined("seasonal"),
    }
    return _timed(rows, shifts + joined("rows"), columns, origin=shifts + joined("origins"))


def scores(series: Sequence[Series], found: Sequence[HeldOut]) -> Table:
    """A row for each series. `naive` names the better naive forecast, and `seasonal` the seasonal one."""
    rows = []
    for one, trial in zip(series, found, strict=True):
        misses = trial.predicted - trial.observed
        inside = (trial.lower <= trial.observed) & (trial.observed <= trial.upper)
        naive, seasonal = (
            np.abs(forecast - trial.observed).mean() for forecast in (trial.naive, trial.seasonal)
        )
        name = f"seasonal naive of {steps(trial.period, one.axis.word)}" if trial.period else NAIVE
        better = (seasonal, name) if seasonal < naive else (naive, NAIVE)
        rows.append(
            (one.name, len(misses), np.abs(misses).mean(), misses.mean(), inside.mean(), *better, name)
        )
    return from_rows(_SCORES, rows, texts=("series", "naive", "seasonal"))


def _timed(rows: Table, places: Any, columns: Mapping[str, Any], **times: Any) -> Table:
    """The series and times at these `places`, then `columns`, of which `times` are the times at others."""
    places = np.asarray(places, dtype=np.int64)
    taken = {name: np.asarray(one, dtype=np.int64) for name, one in ({"time": places} | times).items()}
    filled = {name: rows["time"][one] for name, one in taken.items()}
    zone = rows.zones.get("time")
    zones = {name: zone._replace(offsets=zone.offsets[one]) for name, one in taken.items()} if zone else {}
    return Table({"series": rows["series"][places], "time": None, **columns} | filled, zones)

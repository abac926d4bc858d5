"""Sums of forecasts over series and calendar periods, from joint draws.

Series are added one at a time and in order, and a sum's draws are dropped when its last series has come. So
neither the memory nor the result depends on how the work was shared out.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.errors import InputError
from priorly.jobs.track.groups import KeyGroups
from priorly.tables.axis import TimeAxis
from priorly.tables.batches import Series
from priorly.tables.frames import Column, Table, Zone
from priorly.tables.notation.times import DAY, HOUR, SECOND
from priorly.tracker.outcome import Outcome
from priorly.tracker.outlook import Outlook, outlook_of
from priorly.tracker.shocks import SharedShocks

WHOLE = "all"
MOST_STEPS = 100_000
#: The greatest length of each period, in seconds.
_PERIODS = {"hour": 3600.0} | {
    name: 86_400.0 * days
    for name, days in (("day", 1), ("week", 7), ("month", 31), ("quarter", 92), ("year", 366))
}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MOST_DRAWS, _FEWEST_DRAWS, _DRAWS_IN_MEMORY = 2000, 400, 30_000_000
_SLACK = 0.1  # of a step, between times that count as the same
_COLUMNS = ("series", "time", "mean", "lower", "upper", "observed", "complete")


class Future(NamedTuple):
    """One series for `Totals`. `past` ends at the last reading, and has estimates for blanks."""

    name: str
    key: str
    column: str
    axis: TimeAxis
    ahead: int
    observed: Floats
    past: Floats
    outlook: Outlook


def future_of(series: Series, ahead: int, outcome: Outcome) -> Future:
    outlook = outlook_of(outcome)
    rows = slice(len(series.values) + ahead - len(outlook.lags))
    observed = series.values[rows]
    past = np.where(np.isnan(observed), outcome.columns["estimate"][rows], observed)
    past[: int(np.isnan(observed).argmin())] = 0.0  # it had not begun
    return Future(series.name, series.key, series.column, series.axis, ahead, observed, past, outlook)


def checked_period(per: Any) -> str | None:
    name = per if per is None else str(per).lower()
    if name not in (None, WHOLE, *_PERIODS):
        raise InputError(f"--per is {per!r}, but must be {', '.join(_PERIODS)} or {WHOLE}")
    return name


class Sums(NamedTuple):
    by: list[str]
    per: str | None
    table: Table

    def labels(self, rows: Table) -> list[str]:
        """The periods of these rows, for a person to read."""
        times = rows.local("time")
        if times.dtype.kind == "M":
            unit = {"month": "M", "year": "Y"}.get(self.per or "", "auto")
            texts = [one.replace("T", " ") for one in np.datetime_as_string(times, unit).tolist()]  # type: ignore[call-overload]
        else:
            texts = list(map(str, times.tolist()))
        return [f"from {one}" if self.per in (WHOLE, "week", "quarter") else one for one in texts]


@dataclass
class _Period:
    """`time` is as stored, and `offset` its zone's. `covered` counts the series that reach its end."""

    time: Any
    offset: int
    draws: Floats | float = 0.0
    mean: float = 0.0
    observed: float = 0.0
    covered: int = 0


@dataclass
class _Sum:
    """`start` is the first period that lies after every series' last reading."""

    first: str
    axis: TimeAxis
    size: int
    added: int = 0
    start: float = -math.inf
    periods: dict[int, _Period] = field(default_factory=dict)


class Totals:
    def __init__(self, groups: KeyGroups, per: str | None, level: float, steps: int) -> None:
        if steps > MOST_STEPS:
            raise InputError(f"a total is of at most {MOST_STEPS:,} steps, but the forecast has {steps:,}")
        self._groups, self._per, self._sizes = groups, per, groups.sizes()
        self._levels = 0.5 + 0.5 * level * np.array([-1.0, 1.0])
        draws = _DRAWS_IN_MEMORY // (max(steps, 1) * (1 if per == WHOLE else groups.most_open()))
        self._shocks = SharedShocks(min(max(draws, _FEWEST_DRAWS), _MOST_DRAWS), seed=0)
        self._open: dict[str, _Sum] = {}
        self._done: dict[str, Table | None] = {}  # in the order in which the sums began

    def add(self, future: Future) -> None:
        name = self._groups.name(future.name, future.key, future.column)
        if name not in self._open:
            self._open[name], self._done[name] = (
                _Sum(future.name, future.axis, self._sizes.get(name, 1)),
                None,
            )
        total = self._open[name]
        if len(future.outlook.lags) and (len(future.axis.t) > 1 or total.size == 1):  # one row has no step
            if not total.periods:
                total.first, total.axis = future.name, future.axis
            self._add(total, future)
        total.added += 1
        if total.added == total.size:
            self._done[name] = self._table(name, self._open.pop(name))

    def finish(self) -> Sums:
        """A sum is still open if one of its series had no result."""
        self._done |= {name: self._table(name, total) for name, total in self._open.items()}
        tables = [table for table in self._done.values() if table is not None]
        if not tables:
            raise InputError("totals need --forecast, or rows with the regressors' future and a blank value")
        return Sums(self._groups.by, self._per, Table.concat(tables))

    def _add(self, total: _Sum, future: Future) -> None:
        axis, count = future.axis, len(future.past)
        stored, offsets = axis.extended(future.ahead + 1)  # the last step shows whether a period goes on
        offsets = np.zeros(len(stored), np.int64) if offsets is None else offsets
        _check_step(total, future)
        keys, times = self._periods(total, future, stored, offsets)
        firsts = np.append(0, 1 + np.diff(keys[count:-1]).nonzero()[0])
        draws = np.add.reduceat(self._shocks.paths(future.name, future.outlook), firsts)
        means = np.add.reduceat(future.outlook.means, firsts)
        total.start = max(total.start, keys[count])
        for index, row in enumerate((count + firsts).tolist()):
            key = int(keys[row])
            period = total.periods.get(key) or total.periods.setdefault(
                key, _Period(times[row], offsets[row])
            )
            begun = keys[:count] == key if self._per in _PERIODS and not index else slice(0)
            known = float(future.past[begun].sum())
            period.draws += draws[index] + known
            period.mean += means[index] + known
            period.observed += float(np.nansum(future.observed[begun])) if not index else 0.0
            period.covered += times[row] == period.time if self._per == WHOLE else keys[-1] != key

    def _periods(self, total: _Sum, future: Future, stored: Column, offsets: Ints) -> tuple[Ints, Column]:
        """For each row, a number that tells its period, and the time that names it."""
        axis, per = future.axis, self._per
        if per == WHOLE:
            return np.zeros(len(stored), np.int64), stored
        if per is None or (per == "year" and axis.type.kind == "year"):
            return _steps(total, future, stored, offsets), stored
        if axis.type.kind not in ("date", "stamp", "zoned"):
            raise InputError(f"--per {per} needs a column of dates; --per {WHOLE} sums the whole forecast")
        if (axis.step / SECOND if axis.unit in ("stored", "local") else _length(axis)) > _PERIODS[per]:
            raise InputError(
                f"--per {per} is shorter than the step of {future.name!r}, which is {_step(axis)}"
            )
        local = stored + offsets * SECOND
        if per in _MONTHS:
            months = local.view("M8[us]").astype("M8[M]").view(np.int64)
            starts = (months - months % _MONTHS[per]).view("M8[M]").astype("M8[us]").view(np.int64)
        else:
            size, shift = {"hour": (HOUR, 0), "day": (DAY, 0), "week": (7 * DAY, 3 * DAY)}[per]
            starts = local - (local + shift) % size  # 1970 began on a Thursday, and weeks begin on Monday
        starts -= offsets * SECOND * (per == "hour")  # an hour may come twice on the local clock
        return starts, starts

    def _table(self, name: str, total: _Sum) -> Table | None:
        periods = [period for key, period in sorted(total.periods.items()) if key >= total.start]
        if not periods:
            return None
        kind, stored = total.axis.type, np.array([one.time for one in periods])
        dated = self._per in _PERIODS and self._per != "hour" and kind.kind != "year"
        columns = (
            np.full(len(periods), name, dtype=object),
            (stored // DAY).view("M8[D]") if dated else kind.shown(stored),
            np.array([one.mean for one in periods]),
            *np.quantile(np.array([one.draws for one in periods]), self._levels, axis=1),
            np.array([one.observed for one in periods]),
            np.array([one.covered == total.size for one in periods]),
        )
        zoned = kind.kind == "zoned" and not dated
        zones = {"time": Zone(np.array([one.offset for one in periods]), kind.zone)} if zoned else {}
        return Table(dict(zip(_COLUMNS, columns, strict=True)), zones)


def _length(axis: TimeAxis) -> float:
    """Of a step on the calendar, in seconds."""
    return 86_400.0 if axis.unit == "business day" else axis.seconds or 0.0


def _step(axis: TimeAxis) -> str:
    word = f"{axis.step:g}" if axis.word == "step" else axis.word
    return word if word[0].isdigit() else f"one {word}"


def _check_step(total: _Sum, future: Future) -> None:
    first, other = total.axis, future.axis
    if not math.isclose(first.seconds or first.step, other.seconds or other.step, rel_tol=0.5 * _SLACK):
        raise InputError(
            f"a total needs series on one time grid, but the step of {total.first!r} is {_step(first)} and "
            f"that of {future.name!r} is {_step(other)}"
        )


def _steps(total: _Sum, future: Future, stored: Column, offsets: Ints) -> Ints:
    """Each row's place on the grid of the sum's first series."""
    if total.size == 1:
        return np.arange(len(stored))
    first, count = total.axis, len(future.past)
    anchor = _places(first, first.stored[-1:], 0 if first.offsets is None else first.offsets[-1:])
    places = _places(future.axis, stored, offsets) - anchor
    steps = np.rint(places).astype(np.int64)
    if np.abs(places - steps)[count:].max() > _SLACK:
        raise InputError(
            f"a total needs series on one time grid, but {future.name!r} has a step at "
            f"{future.axis.label(count)}, between those of {total.first!r}; --per sums over longer periods"
        )
    return np.asarray(steps)


def _places(axis: TimeAxis, stored: Column, offsets: Ints | int) -> Floats:
    """Times in steps, from a start that all series share."""
    if axis.unit == "stored":
        return np.asarray(stored / axis.step)
    local = stored + offsets * SECOND
    if axis.unit == "local":
        return np.asarray(local / axis.step)
    days = (local // DAY).view("M8[D]")
    if axis.unit == "month":
        return np.asarray(days.astype("M8[M]").view(np.int64) / axis.step)
    return np.asarray(np.busday_count(np.datetime64(0, "D"), days), dtype=np.float64)

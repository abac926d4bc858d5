"""Readings one at a time: from any sensor, at any time, and late within a window."""

import bisect
import dataclasses
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly.distributions.base import Distribution
from priorly.errors import InputError
from priorly.motion.sensors import slot_of
from priorly.sequential.clock import Clock, as_time_unit
from priorly.sequential.data import Data, prepare
from priorly.sequential.live import Live
from priorly.sequential.recursion import Widths
from priorly.sequential.trace import Outputs

if TYPE_CHECKING:
    from priorly.motion.base import SensedModel

_NUMBERS = (float, int, np.float64, np.int64)
_SPARE_ROWS = 32  # rows leave the window in batches, of at least this many


class _Anchor(NamedTuple):
    """Where things stood before the rows of the window."""

    state: Floats
    time: float | None  # None for a prior that holds at the first reading, whichever that proves to be
    seen: int
    log_densities: float
    controls: Floats


class TimedLive(Live):
    """The live form of `Motion` and `NonlinearKalman`. After an error the belief is as it was.

    The rows of the last `window` of time are kept. A late reading takes its place among them and they
    are filtered again, so the belief is the one that the same readings give in order.
    """

    model: "SensedModel"

    def __init__(self, model: "SensedModel", window: Any = 0.0) -> None:
        super().__init__(model)
        self._window = _as_duration(window, "window")
        self._keeps_rows = bool(self._window)
        self._time: float | None = None  # as in `Clock.last`, which only the checked paths move

    @property
    def window(self) -> Any:
        return self._window

    def update(  # type: ignore[override]
        self,
        y: Any,
        *,
        t: Any = None,
        sensor: str | None = None,
        R: Any = None,
        u: Any = None,
        t0: Any = None,
    ) -> float:
        """Learn from one reading, and return its surprise.

        Args:
            y: A whole row, the reading of `sensor`, a dictionary of readings by name, or None.
            t: Its time. By default it is one usual gap after the latest.
            R: Its noise, in place of the sensor's.
            u: The control since the time before. Left out, the control stays as it was.
            t0: With the first reading, the time of the prior.
        """
        self._has_last = False
        if self._widths is None or (self._time is None and not self.count):
            return self._begin(y, t, sensor, R, u, t0)
        if not self._write_plain(y, sensor, R, u):
            self._row[:] = self._checked(y, sensor, R, u, {}).rows[0]
        if t0 is not None:
            raise InputError("t0 is the time of the prior, and can be given only at the start")
        clock, now = self._clock, self._time or 0.0
        if type(t) in _NUMBERS and clock.ticks == "number" and math.isfinite(t):
            time = float(t)
        else:
            time, clock = self._when(t)
        if time < now:
            return self._fold_in(time, clock, t)
        gap = (time - now) / clock.unit
        if clock.usual_gap is None and gap and t is not None:
            clock = dataclasses.replace(clock, usual_gap=gap)
        return self._take(time, gap, clock)

    def predict(self, t: Any = None, *, u: Any = None) -> Distribution:
        """The belief about the state at time `t`, given all the readings so far. Nothing changes.

        A time in the past must lie within the window. `u` is the control until `t`, by default the last.
        """
        if self._time is None:
            trial = TimedLive(self.model)
            trial.update(None, t=t, u=u)
            return trial.belief
        time, clock = self._when(t)
        if time < self._time:
            return self._hindsight(time, f"t is {t}")
        row = self._blank.copy() if u is None else self._checked(None, None, None, u, {}).rows[0]
        start = self._anchor._replace(
            state=self._state, time=self._time, seen=self.count, controls=self._held
        )
        states = self._replay(start, self._data(start, [time], [row], clock)).run.states
        return self.model.belief(self._recursion.name_state(states[0]))

    def smoothed(self, lag: Any) -> Distribution:
        """Fixed-lag smoothing: the belief about the state `lag` before the latest reading."""
        if self._time is None:
            raise InputError("there is no reading to smooth yet")
        ticks = self._in_ticks(_as_duration(lag, "lag"))
        return self._hindsight(self._time - ticks, f"the lag is {lag}") if ticks else self.belief

    def resume(
        self, widths: Widths, state: Floats | None, clock: Clock, seen: int, log_evidence: float
    ) -> None:
        self._take_up(widths, state, clock, seen, log_evidence)
        self._held = np.full(widths["u"], np.nan)
        densities = log_evidence - self._recursion.diffuse_evidence(self._state)
        self._anchor = _Anchor(self._state.copy(), clock.last, seen, float(densities), self._held)
        self._times: list[float] = []
        self._rows: list[Floats] = []
        self._capacity = _SPARE_ROWS

    def to_record(self) -> dict[str, Any]:
        record = super().to_record() | {"window": self._window}
        if self._widths is None:
            return record
        record["controls"] = self._held
        if self._keeps_rows:
            record["anchor"] = self._anchor._asdict() | {
                "state": self._recursion.name_state(self._anchor.state)
            }
            record["recent"] = {"times": np.array(self._times), "rows": np.array(self._rows)}
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        live = super().from_record(record)
        live._window = _as_duration(record["window"], "window")
        live._keeps_rows = bool(live._window)
        if "controls" in record:
            live._held = np.array(record["controls"], float).reshape(live._held.shape)
        if "anchor" in record:
            state = live._state.copy()
            for name, view in live._recursion.name_state(state).items():
                view[...] = record["anchor"]["state"][name]
            live._anchor = _Anchor(**record["anchor"] | {"state": state})
            live._times = record["recent"]["times"].tolist()
            live._rows = list(record["recent"]["rows"].reshape(len(live._times), len(live._row)))
        return live

    # Writing a row.

    def _take_up(
        self, widths: Widths, state: Floats | None, clock: Clock, seen: int, log_evidence: float
    ) -> None:
        """Rows always have room for an R, because any reading may bring one."""
        m = widths["y"]
        super().resume({**widths, "R": m * m}, state, clock, seen, log_evidence)
        self._time, self._blank = clock.last, np.full(len(self._row), np.nan)
        self._controls, self._gap = slice(m + 1, m + 1 + widths["u"]), m
        noise = self._row[-m * m :].reshape(m, m)
        self._noises: dict[str | None, tuple[Floats, Floats]] = {None: (noise, np.eye(m))}
        for name, slot in self.model.slots.items():
            if name:
                self._columns[f"y of {name}"] = self._row[slot.columns]
                self._noises[name] = noise[slot.columns, slot.columns], np.eye(slot.size)

    def _write_plain(self, y: Any, sensor: str | None, R: Any, u: Any) -> bool:
        self._row[:] = self._blank
        if y is not None and not self._write("y" if sensor is None else f"y of {sensor}", y):
            return False
        if R is not None:
            if type(R) not in _NUMBERS or not 0 <= R < math.inf or y is None:
                return False
            block, identity = self._noises[sensor]
            np.multiply(identity, R, out=block)
        return u is None or (self._write("u", u) and not math.isnan(self._row[self._controls].sum()))

    def _checked(self, y: Any, sensor: str | None, R: Any, u: Any, times: Mapping[str, Any]) -> Data:
        """One row, by the checks that a batch gets."""
        model, controls = self.model, 0 if self._widths is None else self._widths["u"]
        if sensor is not None:
            y = {sensor: y}
        if isinstance(y, Mapping):
            y = {name: _one_row(value, slot_of(model.slots, name).size) for name, value in y.items()}
        else:
            y = _one_row(y, model.observation_size)
        noise = {name: [value] for name, value in R.items()} if isinstance(R, Mapping) else [R]
        inputs = {
            "t": [0.0],
            "R": noise,
            "u": [u] if u is not None else [np.zeros(controls)] if controls else None,
        }
        y, inputs = model.merged(y, inputs)
        data = prepare(model, y, inputs | dict(times), widths=self._widths if self.count else None)
        if u is None:
            data["u"][:] = np.nan
        return data

    # Moving on.

    def _begin(self, y: Any, t: Any, sensor: str | None, R: Any, u: Any, t0: Any) -> float:
        self._widths = None
        data = self._checked(y, sensor, R, u, {"t": t if t is None else [t], "t0": t0})
        clock, gap = data.clocks[0], float(data["t"][0, 0])
        time = clock.last or 0.0
        self.resume(data.widths, None, Clock(), 0, 0.0)
        if t is None or t0 is not None:
            self._anchor = self._anchor._replace(time=0.0 if t is None else clock.position(t0))
        self._in_ticks(self._window, clock)
        self._row[:] = data.rows[0]
        return self._take(time, gap, clock)

    def _when(self, t: Any) -> tuple[float, Clock]:
        clock = self._clock
        if t is None:
            return (self._time or 0.0) + (clock.usual_gap or 1.0) * clock.unit, clock
        if clock.ticks == "row":
            clock = dataclasses.replace(clock, ticks="number")
        return float(t) if type(t) is float and math.isfinite(
            t
        ) and clock.ticks == "number" else clock.position(t), clock

    def _take(self, time: float, gap: float, clock: Clock) -> float:
        """Step on the row that has been written."""
        row, controlled = self._row, len(self._held)
        if self._keeps_rows:
            if len(self._rows) >= self._capacity:
                self._retire()
            kept = row.copy()
        if controlled and math.isnan(row[self._controls.start]):
            row[self._controls] = _known(self._held)
        row[self._gap] = gap
        surprise = self._step(clock)
        self._time = time
        if controlled:
            self._held = row[self._controls].copy()
        if self._keeps_rows:
            self._times.append(time)
            self._rows.append(kept)
        return surprise

    def _current_clock(self) -> Clock:
        return dataclasses.replace(self._clock, last=self._time)

    # The window.

    def _fold_in(self, time: float, clock: Clock, given: Any) -> float:
        self._check_within_window(time, f"t is {given}")
        if np.isinf(self._row).any():
            raise self._failure()
        place = bisect.bisect_right(self._times, time)
        times = [*self._times[:place], time, *self._times[place:]]
        rows = [*self._rows[:place], self._row.copy(), *self._rows[place:]]
        anchor, data = self._anchor, self._data(self._anchor, times, rows, clock)
        run = self._replay(anchor, data).run
        self._jump(run.states[0], anchor.seen + len(rows), anchor.log_densities + float(run.log_evidence[0]))
        self._times, self._rows, self._clock, self._held = times, rows, clock, data["u"][-1].copy()
        return 0.0 - float(run.log_densities[place])

    def _hindsight(self, time: float, subject: str) -> Distribution:
        times, rows = list(self._times), list(self._rows)
        slack = self._slack()
        place = bisect.bisect_right(times, time + slack)
        if place and times[place - 1] >= time - slack:
            time, place = times[place - 1], place - 1
            self._check_within_window(time, subject)
        else:
            self._check_within_window(time, subject)
            if not place and self._anchor.time is None:
                raise InputError(f"{subject}, which is before the first reading")
            blank = self._blank.copy()  # with the control of the gap that it splits
            blank[self._controls] = rows[min(place, len(rows) - 1)][self._controls]
            times.insert(place, time)
            rows.insert(place, blank)
        data = self._data(self._anchor, times, rows, self._clock)
        moments = self.model.smoother(data, start=self._anchor.state).moments(full=True)
        return self.model.state_belief(moments["mean"][place], moments["cov"][place])

    def _retire(self) -> None:
        """Move the anchor up to the edge of the window."""
        edge = self._times[-1] - self._in_ticks(self._window) - 2 * self._slack()
        count, anchor = bisect.bisect_left(self._times, edge), self._anchor
        if count:
            data = self._data(anchor, self._times[:count], self._rows[:count], self._clock)
            run = self._replay(anchor, data).run
            densities = anchor.log_densities + float(np.nansum(run.log_densities))
            time, controls = self._times[count - 1], data["u"][-1].copy()
            self._anchor = _Anchor(run.states[0], time, anchor.seen + count, densities, controls)
            del self._times[:count], self._rows[:count]
        self._capacity = len(self._rows) + max(_SPARE_ROWS, len(self._rows) // 4)

    def _data(self, start: _Anchor, times: list[float], rows: list[Floats], clock: Clock) -> Data:
        """Rows with their gaps, and with the controls that they keep from the rows before."""
        table = np.array(rows)
        table[:, self._gap] = times
        table[1:, self._gap] -= table[:-1, self._gap].copy()
        table[0, self._gap] -= times[0] if start.time is None else start.time
        table[:, self._gap] /= clock.unit
        if len(start.controls):
            controls = np.vstack([start.controls, table[:, self._controls]])
            latest = np.maximum.accumulate(np.arange(len(controls)) * ~np.isnan(controls[:, 0]))
            table[:, self._controls] = _known(controls[latest[1:]])
        return Data(table, self._widths or {}, np.array([[0, len(table)]]), [clock])

    def _replay(self, start: _Anchor, data: Data) -> Outputs:
        return Outputs(self.model, data, start.state[None], start.seen, self._recursion)

    def _check_within_window(self, time: float, subject: str) -> None:
        behind, start = (self._time or 0.0) - time, self._anchor.time
        if not self._keeps_rows or behind > self._in_ticks(self._window) + self._slack():
            raise InputError(
                f"{subject}, which is {behind / self._clock.unit:g} earlier than the latest time; the window "
                f"is {self._window}, so start with a longer one: online(window=...)"
            )
        if start is not None and time < start:
            raise InputError(f"{subject}, which is before this live state began")

    def _slack(self) -> float:
        """The rounding in a difference of times."""
        return 4 * math.ulp(abs(self._time or 0.0) + self._in_ticks(self._window))

    def _in_ticks(self, duration: Any, clock: Clock | None = None) -> float:
        clock = clock or self._clock
        if isinstance(duration, float):
            return duration * clock.unit
        unit = clock.time_unit
        if unit is None or duration.dtype != np.timedelta64(unit).dtype:
            raise InputError(
                f"{duration} does not fit these times; give a number, in the model's unit of time"
            )
        return float(duration.astype(np.int64))


def _as_duration(value: Any, name: str) -> Any:
    if hasattr(value, "days") or isinstance(value, np.timedelta64):
        return as_time_unit(value) if value else 0.0
    number = as_finite(value, name)
    if number.ndim or number < 0:
        raise InputError(f"{name} is {value!r}, but must be a length of time: a number or a timedelta")
    return float(number)


def _one_row(value: Any, size: int) -> Any:
    if value is None:
        return np.full((1, size), np.nan)
    return value.reshape(1, -1) if isinstance(value, np.ndarray) else [value]


def _known(controls: Floats) -> Floats:
    if math.isnan(controls.sum()):
        raise InputError("there is no earlier control to keep, so this reading needs u=")
    return controls

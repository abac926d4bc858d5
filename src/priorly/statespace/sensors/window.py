"""The recent rows of a live state, each with the state that it led to."""

import bisect
import math
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly.errors import InputError
from priorly.sequential.clock import Clock, as_time_unit

_ROUNDING = 1e-15  # of a difference of times, relative to their size


class Checkpoint(NamedTuple):
    """A row, and where things stood after it."""

    time: float | None  # None for a prior that holds at the first reading, whichever that proves to be
    row: Floats
    keeps_controls: bool  # the row brought none, and took those of the row before
    state: Floats
    seen: int
    log_densities: float


class LagWindow:
    """Checkpoints in order of time. The first is the start, or the last one that is too old to matter."""

    def __init__(self, length: Any) -> None:
        self.length = as_duration(length, "window")
        self.checkpoints: list[Checkpoint] = []
        self._ticks, self._unit = 0.0, 1.0

    def measure_by(self, clock: Clock) -> None:
        self._ticks, self._unit = in_ticks(self.length, clock), clock.unit

    def add(self, checkpoint: Checkpoint, time: float) -> None:
        checkpoints, edge = self.checkpoints, time - self._ticks - 2 * _ROUNDING * (abs(time) + self._ticks)
        checkpoints.append(checkpoint)
        while (checkpoints[1].time or 0.0) < edge:
            del checkpoints[0]

    def place_of(self, time: float, now: float, subject: str) -> int:
        """How many checkpoints are not later than `time`, which must be within reach."""
        start = self.checkpoints[0].time
        if not self._ticks or now - time > self._ticks + self._slack(now):
            raise InputError(
                f"{subject}, which is {(now - time) / self._unit:g} earlier than the latest time; the window "
                f"is {self.length}, so start with a longer one: online(window=...)"
            )
        if start is not None and time < start:
            raise InputError(f"{subject}, which is before this live state began")
        return bisect.bisect_right(self.checkpoints, time, 1, key=attrgetter("time"))

    def snapped(self, time: float, now: float) -> float:
        """A row's time, if `time` differs from it only by rounding."""
        slack = self._slack(now)
        place = bisect.bisect_right(self.checkpoints, time + slack, 1, key=attrgetter("time"))
        near = self.checkpoints[place - 1].time
        return near if near is not None and near >= time - slack else time

    def _slack(self, now: float) -> float:
        return _ROUNDING * (abs(now) + self._ticks)


def as_duration(value: Any, name: str) -> Any:
    if isinstance(value, float) and 0 <= value < math.inf:
        return float(value)
    if hasattr(value, "days") or isinstance(value, np.timedelta64):
        return as_time_unit(value) if value else 0.0
    number = as_finite(value, name)
    if number.ndim or number < 0:
        raise InputError(f"{name} is {value!r}, but must be a length of time: a number or a timedelta")
    return float(number)


def in_ticks(duration: Any, clock: Clock) -> float:
    """A checked duration, in the terms of `clock.last`."""
    if isinstance(duration, float):
        return duration * clock.unit
    unit = clock.time_unit
    if unit is None or duration.dtype != np.timedelta64(unit).dtype:
        raise InputError(f"{duration} does not fit these times; give a number, in the model's unit of time")
    return float(duration.astype(np.int64))

"""Where one key has got to in time, and so whether a row is new, late or seen before."""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from priorly._arrays import Floats

_LEAP = 1000.0  # mean gaps
_FEW_TIMES = 8  # too few to tell a leap by
_MOST_STRAYS = 32


class Verdict(IntEnum):
    NEW = 0
    LATE = 1
    REPLAYED = 2
    LEAP = 3  # far ahead, so to be held until the next row shows whether time really moved on
    CONFIRMS = 4  # the held row is to be learned, and then this one judged again
    STRAY = 5  # at a time that has proved false


class Mark:
    """`count` rows came at the time `last`, and `ticks` later times came after the `first`.

    One garbled year would make every later row late for good. So a row that leaps ahead is `held`.
    If the stream then carries on from where it was, that time is a stray, and is never used.
    """

    NUMBERS = ("last", "count", "first", "ticks")
    __slots__ = (*NUMBERS, "_horizon", "_owed", "held", "strays")

    def __init__(self) -> None:
        self.last, self.first = -math.inf, -math.inf
        self.count: float = 0
        self.ticks: float = -1
        self.held: Sequence[float] = ()  # the time, and the values
        self.strays: Sequence[float] = ()
        self._horizon = -math.inf  # a later time up to this needs no further thought
        self._owed: float = 0  # the rows at `last`, and the held one, that a replay has yet to repeat

    def start_from(self, times: Floats) -> None:
        """Begin after rows at these times, which are in order."""
        self.first, self.last = float(times[0]), float(times[-1])
        self.count, self.ticks = int((times == times[-1]).sum()), int((times[1:] > times[:-1]).sum())

    def expect_replay(self) -> None:
        self._owed, self._horizon = self.count + bool(self.held), -math.inf

    def admit(self, time: float) -> Verdict | None:
        """Judge a row, and move on if it is new. None is `NEW`, for speed."""
        if not self.last < time <= self._horizon:
            return self._judge(time) or None
        self.last, self.count = time, 1
        self.ticks += 1
        self._horizon = time + _LEAP * (time - self.first) / self.ticks
        return None

    def admit_all(self, times: Floats) -> bool:
        """Move on past these rows, if `admit` would plainly find each one new and at a time of its own."""
        if self._horizon == -math.inf:
            return False
        gaps, ticks = np.diff(times, prepend=self.last), self.ticks + len(times)
        if not (gaps.min() > 0 and gaps.max() < 0.5 * _LEAP * (self.last - self.first) / ticks):
            return False
        self.ticks = ticks - 1
        self._move_to(float(times[-1]))
        return True

    def release(self) -> Sequence[float]:
        """Accept the held row, and return it."""
        held, self.held = self.held, ()
        self._move_to(held[0])
        return held

    def _judge(self, time: float) -> Verdict:
        if self._owed:
            if time < self.last or time in self.strays:
                return Verdict.REPLAYED
            if time == self.last:
                self._owed -= self._owed > bool(self.held)
                return Verdict.REPLAYED
            self._owed = 0
            if self.held and time == self.held[0]:
                return Verdict.REPLAYED
        if time < self.last or (time == self.last and self.held):
            return Verdict.LATE
        if time in self.strays:
            return Verdict.STRAY
        if self.held:
            if time > max(self._limit(), 0.5 * (self.last + self.held[0])):
                return Verdict.CONFIRMS
            self.strays, self.held = (*self.strays, self.held[0]), ()
        if time > self._limit():
            return Verdict.LEAP
        self._move_to(time)
        return Verdict.NEW

    def hold(self, time: float, values: Sequence[float]) -> None:
        self.held, self._horizon = (time, *values), -math.inf

    def _limit(self) -> float:
        if self.ticks < _FEW_TIMES or len(self.strays) >= _MOST_STRAYS:
            return math.inf
        return self.last + _LEAP * (self.last - self.first) / self.ticks

    def _move_to(self, time: float) -> None:
        if time > self.last:
            self.first = time if self.ticks < 0 else self.first
            self.last, self.count, self.ticks = time, 0, self.ticks + 1
        self.count += 1
        if self.strays:
            self.strays = tuple(stray for stray in self.strays if stray > time)
        self._horizon = -math.inf if self.strays or self.ticks < _FEW_TIMES else self._limit()

"""One watched series: its recent readings, when to learn from them again, and its incidents.

Every decision depends on the rows alone, never on the wall clock or on how they arrived.
"""

import math
from array import array
from dataclasses import dataclass

import numpy as np

from priorly._arrays import Floats
from priorly.streams import stepping as s
from priorly.streams.fitting import Recipe, learned_block, provisional_block
from priorly.streams.stepping import advance
from priorly.tables.rows.numbers import LARGEST

HISTORY = 4096  # readings kept to learn from
WARM_UP = 64  # readings before the first learning

_FIRST_LOOK, _REVIEW = 4, 256  # readings
_LONGEST_WAIT, _CALM = 2**18, 2**14
_MISFIT = 0.35  # the change in the mean log density at which a model is out of date
_SOON = 16  # readings
# Slow statistics linger, which must not hide the next incident: evidence this much above the peak is news.
_ESCALATION = 1.3


@dataclass(frozen=True)
class Policy:
    """What all the series of a stream share. `enough` is the evidence that raises an alarm."""

    recipe: Recipe
    enough: float


class Series:
    """`block` is None until there is a model. After loading it may be `saved`, until it is needed."""

    #: `due` is the count of readings at which to learn next. Waits grow with the age since `epoch`.
    #: `incident_row` is the last with enough evidence, and `incident_peak` the fading peak as of that row.
    NUMBERS = ("readings", "due", "epoch", "fit", "low", "high", "alarm_row", "incident_row", "incident_peak")
    __slots__ = (*NUMBERS, "_next_review", "block", "policy", "saved", "times", "values")

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.times, self.values = array("d"), array("d")
        self.block: Floats | None = None
        self.saved: Floats | None = None
        self.readings: float = 0
        self.due: float = _FIRST_LOOK
        self.epoch = self.fit = self.incident_peak = 0.0
        self.low, self.high = -LARGEST, LARGEST
        self.alarm_row = self.incident_row = -math.inf
        self._next_review = 0.0

    def take(self, time: float, y: float, out: Floats, slot: int) -> None:
        """Learn from a reading, and fill a row of `out`. NaN is missing, and infinity is invalid."""
        block = self.block
        if block is None or not self.low <= y <= self.high:
            if not math.isfinite(y):
                return self.peek(time, y, out, slot)
            block = self._woken()
            if not self.low <= y <= self.high:  # such as the first negative value, so learn anew soon
                self.low, self.high, self.epoch = -LARGEST, LARGEST, self.readings
                self.due, self._next_review = min(self.due, self.readings + _SOON), 0.0
        self.times.append(time)
        self.values.append(y)
        self.readings += 1
        if block is None:
            out[slot, s.ESTIMATE], out[slot, s.STATUS] = y, s.WARMING_UP
        elif (evidence := advance(block, time, y, out, slot)) >= self.policy.enough:
            self._note_incident(evidence, self.readings, out[slot])
        if self.readings >= self._next_review:
            self._review()
        return None

    def take_all(self, times: Floats, values: Floats, out: Floats, slot: int, spacing: int) -> None:
        """Exactly as `take` on each, with rows of `out` that are `spacing` apart."""
        start = 0
        while start < len(values):
            stop = start + max(int(self._next_review - self.readings), 1)
            when, some, first = times[start:stop], values[start:stop], slot + start * spacing
            start = stop
            if self.block is None or not (self.low <= some.min() <= some.max() <= self.high):
                for index, (time, y) in enumerate(zip(when.tolist(), some.tolist(), strict=True)):
                    self.take(time, y, out, first + index * spacing)
                continue
            s.advance_many(self.block, when, some, out, first, spacing)
            rows = out[first::spacing][: len(some)]
            for index in np.flatnonzero(rows[:, s.EVIDENCE] >= self.policy.enough).tolist():
                self._note_incident(rows[index, s.EVIDENCE], self.readings + index + 1, rows[index])
            self.times.frombytes(when.tobytes())
            self.values.frombytes(some.tobytes())
            self.readings += len(some)
            if self.readings >= self._next_review:
                self._review()

    def peek(self, time: float, y: float, out: Floats, slot: int) -> None:
        """Fill a row of `out` as `take` would, and learn nothing."""
        if math.isinf(y):
            out[slot, s.STATUS] = s.INVALID
            return
        block = self._woken()
        if block is None:
            out[slot, s.ESTIMATE], out[slot, s.STATUS] = y, s.WARMING_UP
        elif (evidence := advance(block.copy(), time, y, out, slot)) >= self.policy.enough:
            self._flag(evidence, self.readings + 1, out[slot])
        if math.isnan(y):
            out[slot, s.OBSERVED], out[slot, s.STATUS] = y, s.MISSING

    def start_from(self, times: Floats, values: Floats) -> None:
        """Begin with these readings behind it."""
        self.times, self.values = array("d", times[-HISTORY:]), array("d", values[-HISTORY:])
        self.readings = len(values)
        if self.readings >= _FIRST_LOOK:
            self._learn()

    def to_save(self) -> Floats:
        """While all the readings are kept, the model alone is enough: they restore the rest."""
        if self.block is None:
            return np.empty(0) if self.saved is None else self.saved
        return self.block if self.readings > HISTORY else s.model_of(self.block)

    def restore(self, saved: Floats) -> None:
        if len(saved):
            s.check_saved(saved, whole=self.readings > HISTORY)
            self.saved = saved

    def _flag(self, evidence: float, reading: float, row: Floats) -> None:
        worse = reading - self.alarm_row > s.QUIET and evidence > _ESCALATION * self._faded_peak(reading)
        new = worse or reading - self.incident_row > s.QUIET
        row[s.IS_ANOMALY], row[s.IS_REPEAT] = new, not new

    def _note_incident(self, evidence: float, reading: float, row: Floats) -> None:
        self._flag(evidence, reading, row)
        if row[s.IS_ANOMALY]:
            self.alarm_row, self.incident_peak = reading, evidence
        else:
            self.incident_peak = max(self._faded_peak(reading), evidence)
        self.incident_row = reading

    def _faded_peak(self, reading: float) -> float:
        enough = self.policy.enough
        return enough + (self.incident_peak - enough) * math.exp((self.incident_row - reading) / s.QUIET)

    def _review(self) -> None:
        if len(self.values) > HISTORY + _REVIEW:
            del self.times[:-HISTORY], self.values[:-HISTORY]
        settled = self.readings - self.epoch >= _CALM if self.epoch else self.readings > HISTORY
        if self.block is not None and not self.readings % _REVIEW:
            change = abs(s.recent_fit(self.block) - self.fit)
            if math.isnan(change) or (settled and change > _MISFIT):
                self.epoch, self.due = self.readings - _REVIEW, self.readings
        if self.readings >= self.due:
            self._learn()
        self._next_review = min(self.due, self.readings - self.readings % _REVIEW + _REVIEW)

    def _learn(self) -> None:
        age, recipe = self.readings - self.epoch, self.policy.recipe
        if self.readings < WARM_UP:
            self._rehearse(provisional_block(self.times.tolist(), self.values.tolist(), recipe.level))
            self.due = min(4 * self.readings, WARM_UP)
            return
        values = np.array(self.values[-HISTORY:])
        block = learned_block(np.array(self.times[-HISTORY:]), values, recipe)
        evidence = self._rehearse(block)
        if self.due <= WARM_UP and evidence >= self.policy.enough:  # what was so from the start is no news
            self.alarm_row, self.incident_row, self.incident_peak = self.readings, self.readings, evidence
        self.fit = s.recent_fit(block)
        low, high = s.possible_values(block) if np.ptp(values) else (self.values[-1], self.values[-1])
        self.low, self.high = max(low, -LARGEST), min(high, LARGEST)
        self.due = self.readings + min(age if age < HISTORY and not self.epoch else 3 * age, _LONGEST_WAIT)

    def _rehearse(self, block: Floats) -> float:
        """Run a fresh block over the kept readings, and use it from now on. Returns the last evidence."""
        self.block = block
        return s.advance_many(block, self.times[-HISTORY:], self.values[-HISTORY:], _UNREAD, 0, 0)

    def _woken(self) -> Floats | None:
        if self.saved is not None:
            self.block, self.saved = s.whole_block(self.saved), None
            if self.readings <= HISTORY:
                self._rehearse(self.block)
        return self.block


_UNREAD = s.blank_rows(1)

"""All the series of a stream: rows go in, and one result comes out for each row and value column."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.streams import stepping as s
from priorly.streams.fitting import Recipe
from priorly.streams.marks import Mark, Verdict
from priorly.streams.results import Results
from priorly.streams.series import Policy, Series
from priorly.streams.setup import DEFAULT_LEVEL, DEFAULT_THRESHOLD, Setup
from priorly.tables.rows.reader import RowBatch

MAX_SERIES = 1_000_000
_FEW_ROWS = 16  # more rows of one key are quicker taken together


class Key(NamedTuple):
    mark: Mark
    series: list[Series]  # one for each value column


class Engine:
    """`keys` are in the order of their first rows. `setup` is complete once a row has been read."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.keys: dict[str, Key] = {}
        self._policy: Policy | None = None
        self._row_numbers: dict[str, float] = {}  # in this run, for a stream without times
        self._from_start = False

    @property
    def policy(self) -> Policy:
        if self._policy is None:
            setup = self.setup
            setup.level, setup.threshold = setup.level or DEFAULT_LEVEL, setup.threshold or DEFAULT_THRESHOLD
            recipe = Recipe(setup.level, setup.structure, setup.periods, setup.clock not in (None, "number"))
            self._policy = Policy(recipe, s.evidence_for(setup.threshold))
        return self._policy

    def resume(self, *, from_start: bool) -> None:
        """Expect rows that were seen before. Without times, that is only so if the input is `from_start`."""
        self._from_start = from_start
        for key in self.keys.values() if from_start or self.setup.time else ():
            key.mark.expect_replay()

    def add(self, name: str) -> Key:
        key = self.keys[name] = Key(Mark(), [Series(self.policy) for _ in self.setup.value or ()])
        return key

    def run(self, batch: RowBatch) -> Results:
        values = np.array(batch.values)
        out = s.blank_rows(values.size)
        out[:, s.OBSERVED] = values.T.ravel()
        times = self._count_rows(batch) if batch.times is None else batch.times
        name, count = batch.keys[0], len(times)
        key = self.keys.get(name) if name is not None and count > _FEW_ROWS else None
        if key and batch.keys.count(name) == count and key.mark.admit_all(plain_times := np.array(times)):
            for column, series in enumerate(key.series):
                series.take_all(plain_times, values[column], out, column, len(values))
        else:
            self._run_each(batch, times, out)
        return Results(out, self._names(batch), batch, self.setup.threshold or DEFAULT_THRESHOLD)

    def _run_each(self, batch: RowBatch, times: list[float], out: Floats) -> None:
        width, keys = len(batch.values), self.keys
        slot = 0
        for name, time, values in zip(batch.keys, times, zip(*batch.values, strict=True), strict=True):
            key = keys.get(name) if time == time else None  # type: ignore[arg-type]
            if key is None:
                key = self._new_key(name, time, batch, slot // width)
            if key is None:
                out[slot : slot + width, s.STATUS] = s.INVALID
            elif verdict := key.mark.admit(time):
                self._unusual(verdict, key, time, values, out[slot : slot + width], batch, slot // width)
            elif width == 1:
                key.series[0].take(time, values[0], out, slot)
            else:
                _take(key, time, values, out[slot : slot + width])
            slot += width

    def _new_key(self, name: str | None, time: float, batch: RowBatch, row: int) -> Key | None:
        if name is None or math.isnan(time):
            return None
        if self._is_full():
            batch.faults.append((row, f"the key {name!r} would pass the limit of {MAX_SERIES:,} series"))
            return None
        return self.add(name)

    def _is_full(self) -> bool:
        return (len(self.keys) + 1) * len(self.setup.value or ()) > MAX_SERIES

    def _unusual(
        self,
        verdict: Verdict,
        key: Key,
        time: float,
        values: Sequence[float],
        out: Floats,
        batch: RowBatch,
        row: int,
    ) -> None:
        if verdict is Verdict.CONFIRMS:
            held_time, *held = key.mark.release()
            _take(key, held_time, held, s.blank_rows(len(held)))
            verdict = key.mark.admit(time) or Verdict.NEW
        if verdict is Verdict.NEW:
            _take(key, time, values, out)
        elif verdict is Verdict.LEAP:
            key.mark.hold(time, values)
            for slot, (series, value) in enumerate(zip(key.series, values, strict=True)):
                series.peek(time, value, out, slot)
        elif verdict is Verdict.STRAY:
            batch.faults.append((row, "its time came up before, far out of sequence, and is not trusted"))
            out[:, s.STATUS] = s.INVALID
        else:
            out[:, s.STATUS] = s.LATE if verdict is Verdict.LATE else s.REPLAYED

    def _count_rows(self, batch: RowBatch) -> list[float]:
        """Each key's rows are numbered from 1, and the numbers serve as times."""
        numbers, times = self._row_numbers, []
        for name in batch.keys:
            if name in numbers:
                numbers[name] = number = numbers[name] + 1.0
            elif name is None or (name not in self.keys and self._is_full()):
                number = math.nan if name is None else 1.0
            else:
                mark = (self.keys.get(name) or self.add(name)).mark
                numbers[name] = number = 1.0 if self._from_start else max(mark.last, 0.0) + 1.0
            times.append(number)
        batch.labels = ["" if math.isnan(time) else str(int(time)) for time in times]
        return times

    def _names(self, batch: RowBatch) -> list[str]:
        columns = self.setup.value or []
        if not self.setup.by:
            return columns * len(batch.keys)
        if len(columns) == 1:
            return [key or "" for key in batch.keys]
        return [f"{key or ''}/{column}" for key in batch.keys for column in columns]


def _take(key: Key, time: float, values: Sequence[float], out: Floats) -> None:
    for slot, (series, value) in enumerate(zip(key.series, values, strict=True)):
        series.take(time, value, out, slot)

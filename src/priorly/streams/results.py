"""What `watch` says about each row: as tuples for Python, and as CSV or JSON Lines."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from priorly._arrays import Floats, Ints
from priorly.streams import stepping as s
from priorly.streams.forward.bands import reading_band
from priorly.streams.forward.scales import Numbers, Scale
from priorly.tables.rows.reader import RowBatch
from priorly.tables.writing import spreadsheet_safe


class Row(NamedTuple):
    """One result of `watch`. A number that is not known is NaN."""

    series: str
    time: Any
    observed: float
    estimate: float
    lower: float
    upper: float
    predicted: float
    predicted_lower: float
    predicted_upper: float
    anomaly_score: float
    is_anomaly: bool
    change_probability: float
    is_change: bool
    status: str


CSV_HEADER = ",".join(Row._fields) + "\n"
_JSON_ROW = "{" + ",".join(f'"{name}":%s' for name in Row._fields) + "}"
_FLAGS = np.array(["false", "true"], dtype=object)
_STATUSES = np.array(s.STATUSES, dtype=object)


class Results:
    """`out` has a row for each row of `batch` and value column."""

    def __init__(self, out: Floats, names: list[str], batch: RowBatch, threshold: float) -> None:
        self.out, self.names, self.batch = out, names, batch
        self._width = len(batch.values)
        if s.finish(out, threshold):
            _whole_ends(out)

    def count(self) -> Ints:
        """The number of results with each status, and then of alarms."""
        statuses = np.bincount(self.out[:, s.STATUS].astype(np.intp), minlength=len(s.STATUSES) + 1)
        statuses[-1] = np.count_nonzero(self.out[:, s.IS_ANOMALY])
        return statuses

    def complaints(self) -> list[tuple[int, str]]:
        """Why rows were not used, by their numbers. A replayed row was reported the first time."""
        statuses = self.out[:: self._width, s.STATUS]
        late = [
            (row, "it is late: a later time came before it")
            for row in np.flatnonzero(statuses == s.LATE).tolist()
        ]
        found = sorted(fault for fault in self.batch.faults + late if statuses[fault[0]] != s.REPLAYED)
        return [(self.batch.numbers[row], cause) for row, cause in found]

    def rows(self, times: Sequence[Any] | None = None) -> Iterator[Row]:
        """`times` are as the caller gave them; without them, a time is its text."""
        each = self._for_each_column(self.batch.labels if times is None else times)
        for name, time, row in zip(self.names, each, self.out.tolist(), strict=True):
            *numbers, chance, anomaly, change, _, _, status = row
            yield Row._make((name, time, *numbers, anomaly > 0, chance, change > 0, s.STATUSES[int(status)]))

    def text(self, *, as_json: bool, plain_times: bool, alarms_only: bool) -> str:
        """`plain_times` says that they are numbers, which JSON leaves without quotes."""
        out, names, times = self.out, self.names, self._for_each_column(self.batch.labels)
        if alarms_only:
            kept = np.flatnonzero(out[:, s.IS_ANOMALY]).tolist()
            out, names, times = out[kept], [names[row] for row in kept], [times[row] for row in kept]
        if not names:
            return ""
        anomaly, change, status = out[:, [s.IS_ANOMALY, s.IS_CHANGE, s.STATUS]].T.astype(np.intp)
        chance = _printed(out[:, s.CHANGE_PROBABILITY])[1:-1].split(",")
        last = [_FLAGS[anomaly].tolist(), chance, _FLAGS[change].tolist()]
        if not as_json:
            numbers = _printed(out[:, : s.CHANGE_PROBABILITY])[2:-2].replace("null", "").split("],[")
            cells = zip(map(_csv_cell, names), times, numbers, *last, _STATUSES[status].tolist(), strict=True)
            return "\n".join(map(",".join, cells)) + "\n"
        columns = [column.split(",") for column in _printed(out.T[: s.CHANGE_PROBABILITY])[2:-2].split("],[")]
        quoted = [(time if plain_times else f'"{time}"') if time else "null" for time in times]
        words = map(_json_cell, _STATUSES[status].tolist())
        cells = zip(map(_json_cell, names), quoted, *columns, *last, words, strict=True)
        return "\n".join(map(_JSON_ROW.__mod__, cells)) + "\n"

    def _for_each_column(self, items: Sequence[Any]) -> Sequence[Any]:
        return items if self._width == 1 else [item for item in items for _ in range(self._width)]


def _whole_ends(out: Floats) -> None:
    for code, kind in list(enumerate(s.KINDS))[1:]:
        rows = np.flatnonzero(out[:, s.KIND] == code)
        if len(rows):
            mean, var, sds = out[rows, s.PREDICTED : s.PREDICTED_UPPER + 1].T
            band = reading_band(Scale(1.0, 0.0, 1.0), Numbers(kind, 1.0, True, True), mean, var, sds)
            out[rows, s.PREDICTED_LOWER], out[rows, s.PREDICTED_UPPER] = band.lower, band.upper


def _printed(numbers: Floats) -> str:
    """The shortest digits that read back exactly, and `null` for what is not finite."""
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY).decode()


@lru_cache(2**17)
def _csv_cell(text: str) -> str:
    text = spreadsheet_safe(text)
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',"\r\n') else text


@lru_cache(2**17)
def _json_cell(text: str) -> str:
    return orjson.dumps(text.encode(errors="backslashreplace").decode()).decode()

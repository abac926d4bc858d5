"""What `watch` says about each row: as tuples for Python, and as CSV or JSON Lines."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from priorly._arrays import Floats, Ints
from priorly.streams import records as r
from priorly.tables.rows.reader import RowBatch
from priorly.tables.writing import spreadsheet_safe
from priorly.tracker.kernels.layout import Records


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
    incident: str


CSV_HEADER = ",".join(Row._fields) + "\n"
_JSON_ROW = "{" + ",".join(f'"{name}":%s' for name in Row._fields) + "}"
_FLAGS = np.array(["false", "true"], dtype=object)
_STATUSES, _INCIDENTS = np.array(r.STATUSES, dtype=object), np.array(r.INCIDENTS, dtype=object)
_CELLS = itemgetter(*map((r.RESULT.names or ()).index, Row._fields[2:]))


class Results:
    """`out` has a record for each row of `batch` and value column, and among them any for silent keys."""

    def __init__(self, out: Records, names: list[str], batch: RowBatch) -> None:
        self.out, self.names, self.batch, self._answers = out.ravel(), names, batch, out
        self._sources: list[int] | None = None  # the row of the batch that gives each record its time

    def add_silences(self, rows: list[int], names: list[str]) -> None:
        """After each of the `rows` comes the alarm for one key, whose series have the next `names`."""
        width = self._answers.shape[1]
        added = r.blank_results(np.full((len(rows), 1 + width), np.nan), width)
        added["status"], added["incident"], added["anomaly_score"] = r.ABSENT, r.SILENT, 1.0
        added["is_news"] = added["is_anomaly"][:, 0] = 1.0
        sources = np.append(np.arange(len(self._answers)), rows).repeat(width)
        order, names = sources.argsort(kind="stable"), self.names + names
        self.out, self._sources = np.append(self.out, added)[order], sources[order].tolist()
        self.names = [names[place] for place in order.tolist()]

    def count(self) -> Ints:
        """The number of results with each status, and then of alarms."""
        statuses = np.bincount(self.out["status"].astype(np.intp), minlength=len(r.STATUSES) + 1)
        statuses[-1] = np.count_nonzero(self.out["is_anomaly"])
        return statuses

    def complaints(self) -> list[tuple[int, str]]:
        """Why rows were not used, by their numbers. A replayed row was reported the first time."""
        statuses = self._answers["status"][:, 0]
        late = [
            (row, "it is late: a later time came before it")
            for row in np.flatnonzero(statuses == r.LATE).tolist()
        ]
        found = sorted(fault for fault in self.batch.faults + late if statuses[fault[0]] != r.REPLAYED)
        return [(self.batch.numbers[row], cause) for row, cause in found]

    def rows(self, times: Sequence[Any] | None = None) -> Iterator[Row]:
        """`times` are as the caller gave them; without them, a time is its text."""
        each = self._for_each_record(self.batch.labels if times is None else times)
        for name, time, cells in zip(self.names, each, map(_CELLS, self.out.tolist()), strict=True):
            *numbers, anomaly, chance, change, status, incident = cells
            words = r.STATUSES[int(status)], r.INCIDENTS[int(incident)]
            yield Row._make((name, time, *numbers, anomaly > 0, chance, change > 0, *words))

    def text(self, *, as_json: bool, plain_times: bool, only: str | None, incidents: bool) -> str:
        """`plain_times` are numbers, which JSON leaves without quotes. `only` names a flag that rows need."""
        out, names, times = self.out, self.names, self._for_each_record(self.batch.labels)
        if only:
            kept = np.flatnonzero(out[only]).tolist()
            out, names, times = out[kept], [names[row] for row in kept], [times[row] for row in kept]
        if not names:
            return ""
        numbers = out.view(np.float64).reshape(len(out), -1)[:, : r.PRINTED]
        anomaly, change, status, incident = (
            out[name].astype(np.intp) for name in ("is_anomaly", "is_change", "status", "incident")
        )
        score, chance = (
            _printed(out[name])[1:-1].split(",") for name in ("anomaly_score", "change_probability")
        )
        flags = [score, _FLAGS[anomaly].tolist(), chance, _FLAGS[change].tolist()]
        words = [_STATUSES[status].tolist(), _INCIDENTS[incident].tolist()][: 1 + incidents]
        if not as_json:
            printed = _printed(numbers)[2:-2].replace("null", "").split("],[")
            cells = zip(map(_csv_cell, names), times, printed, *flags, *words, strict=True)
            return "\n".join(map(",".join, cells)) + "\n"
        columns = [column.split(",") for column in _printed(numbers.T)[2:-2].split("],[")]
        quoted = [(time if plain_times else f'"{time}"') if time else "null" for time in times]
        texts = (map(_json_cell, one) for one in words)
        cells = zip(map(_json_cell, names), quoted, *columns, *flags, *texts, strict=True)
        return "\n".join(map(_JSON_ROW.__mod__, cells)) + "\n"

    def _for_each_record(self, items: Sequence[Any]) -> Sequence[Any]:
        if self._sources:
            return [items[row] for row in self._sources]
        width = self._answers.shape[1]
        return items if width == 1 else [item for item in items for _ in range(width)]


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

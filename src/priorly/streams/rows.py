"""Rows of cells, whatever they came from, as the keys, times and numbers that the engine takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from priorly.streams.columns import Places, joined_time, place_columns
from priorly.streams.setup import Setup
from priorly.streams.times import TimeReader
from priorly.streams.values import ValueReader
from priorly.tables.notation.numbers import is_missing, is_number
from priorly.tables.sql.dataset import BLANK_KEY

MAX_KEY_LENGTH = 1000


@dataclass
class Batch:
    """Some rows, by column. A row whose key is None cannot be used at all.

    `times` is None if the stream has no time column. `faults` says, by position, what was wrong.
    """

    numbers: Sequence[int]  # of the rows, as a user would look them up
    keys: list[str | None]
    times: list[float] | None
    labels: list[str]
    values: list[list[float]]
    faults: list[tuple[int, str]] = field(default_factory=list)


class RowReader:
    """Made when the first row is seen. `notes` tell the user how the columns were chosen."""

    def __init__(
        self, names: list[str], first: Sequence[Any], setup: Setup, source: str, separator: str
    ) -> None:
        self.names, cells, fresh = names, [as_text(cell).strip() for cell in first], setup.header is None
        self.places: Places = place_columns(names, cells, setup, source)
        self._time_names = [names[place] for place in self.places.time]
        self._times = TimeReader(setup, " ".join(self._time_names))
        self._values = ValueReader(setup, separator)
        used = {place for places in self.places for place in places}
        self.notes = [
            f"the column {names[place]!r} is not used. If it tells series apart, give --by {names[place]}"
            for place, cell in enumerate(cells)
            if fresh and not setup.by and place not in used and not (is_missing(cell) or is_number(cell))
        ][:1]

    def read(
        self, columns: Sequence[Sequence[Any]], numbers: Sequence[int], broken: dict[int, str], *, text: bool
    ) -> Batch:
        """There is a column for each name, all of strings if `text`. `broken` rows are just blanks."""
        places = self.places

        def texts(place: int) -> Sequence[str]:
            cells = columns[place]
            return cells if text or set(map(type, cells)) == {str} else list(map(as_text, cells))

        batch = Batch(numbers, [""] * len(numbers), None, [], [], list(broken.items()))
        if places.by:
            parts = [[cell.strip() or BLANK_KEY for cell in texts(place)] for place in places.by]
            keys = parts[0] if len(parts) == 1 else list(map("/".join, zip(*parts, strict=True)))
            batch.keys = [*keys]
            for row, key in enumerate(keys) if max(map(len, keys)) > MAX_KEY_LENGTH else ():
                if len(key) > MAX_KEY_LENGTH:
                    batch.keys[row] = None
                    batch.faults.append(
                        (row, f"the key is longer than the limit of {MAX_KEY_LENGTH:,} characters")
                    )
        for row in broken:
            batch.keys[row] = None
        if places.time:
            cells = joined_time(self._time_names, [texts(place) for place in places.time])
            batch.times, batch.labels, faults = self._times.read(cells)
            self._add_faults(batch, faults, " + ".join(self._time_names), cells)
        numeric = self._values.read([columns[place] for place in places.value])
        for place, (values, faults) in zip(places.value, numeric, strict=True):
            batch.values.append(values)
            self._add_faults(batch, faults, self.names[place], columns[place])
        return batch

    def _add_faults(self, batch: Batch, faults: dict[int, str], name: str, cells: Sequence[Any]) -> None:
        batch.faults += [
            (row, f"column {name!r}: {as_text(cells[row])[:60]!r} {cause}")
            for row, cause in faults.items()
            if batch.keys[row] is not None
        ]


class RecordReader:
    """For rows that name their own cells: JSON objects and dictionaries. A name left out is missing."""

    def __init__(self, setup: Setup, source: str) -> None:
        self._setup, self._source = setup, source
        self.rows: RowReader | None = None
        self._names: list[Any] = []

    def read(
        self, records: Sequence[Mapping[Any, Any]], numbers: Sequence[int], broken: dict[int, str]
    ) -> Batch:
        """A broken record is empty. The first call must have one that is not."""
        if self.rows is None:
            self._start(next(filter(None, records), {}))
        assert self.rows
        columns = [[record.get(name) for record in records] for name in self._names]
        return self.rows.read(columns, numbers, broken, text=False)

    def times_of(self, records: Sequence[Mapping[Any, Any]], batch: Batch) -> Sequence[Any]:
        """Each row's time as it was given; or its number, or the text of a time in several parts."""
        assert self.rows
        places = self.rows.places.time
        if len(places) == 1:
            return [record.get(self._names[places[0]]) for record in records]
        return batch.labels if places else [int(label) if label else None for label in batch.labels]

    def _start(self, first: Mapping[Any, Any]) -> None:
        setup, self._names = self._setup, list(first)
        known = {str(name).casefold() for name in first}
        absent = [name for name in setup.value or () if name.casefold() not in known and "," not in name]
        # With several value columns, a row may have only some; with none of them, the name is mistaken.
        resumed = setup.header is not None and set(first) <= set(setup.header)
        self._names += absent if resumed or len(absent) < len(setup.value or ()) else []
        names = list(map(str, self._names))
        self.rows = RowReader(names, list(map(first.get, self._names)), setup, self._source, ",")
        setup.header = names if setup.header is None else setup.header


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return "" if math.isnan(cell) else float.__repr__(cell).removesuffix(".0")
    if isinstance(cell, date):
        return cell.isoformat()
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)

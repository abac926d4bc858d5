"""A table as time series, read in bounded batches and in the order of the output."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from priorly._arrays import Ints
from priorly.errors import InputError
from priorly.tables.batches import Batch, BatchLayout, Series
from priorly.tables.database import explained
from priorly.tables.frames import Column
from priorly.tables.options import listed
from priorly.tables.sql.across import turn_if_across
from priorly.tables.sql.codes import without_codes
from priorly.tables.sql.columns import choose_key, choose_time, choose_values
from priorly.tables.sql.dataset import Dataset, Field, fetch, key_order, key_text
from priorly.tables.sql.numbers import NOT_A_NUMBER, NumericColumn, read_numbers, require_numbers
from priorly.tables.sql.times import TimeColumn, read_clock

BATCH_CELLS = 2_000_000


@dataclass
class SeriesView:
    """The series of a table. Iterating gives each `Series`; `batches` gives many at a time."""

    dataset: Dataset
    clock: TimeColumn
    keys: Sequence[Field]
    values: Sequence[NumericColumn]
    extra: Mapping[str, NumericColumn]
    labels: Mapping[str, Field]
    together: bool

    @property
    def notes(self) -> list[str]:
        """How the table was read, in plain words."""
        own = (note for numbers in (*self.values, *self.extra.values()) for note in numbers.notes)
        return list(dict.fromkeys([*self.dataset.notes, *own]))

    @property
    def time_name(self) -> str:
        return " + ".join(one.name for one in self.clock.fields) or "row"

    @property
    def layout(self) -> BatchLayout:
        return BatchLayout(
            self.clock.type,
            tuple(numbers.field.name for numbers in self.values),
            bool(self.keys),
            self.together,
        )

    @property
    def size(self) -> int:
        """The number of series."""
        return len(self.index[0]) * self.layout.series_per_key

    @property
    def cells(self) -> int:
        """The number of values, missing ones included."""
        return int(self.index[1][-1]) * len(self.values)

    @cached_property
    def index(self) -> tuple[Column, Ints]:
        """The keys in order, and the bounds of their rows once sorted."""
        found = self._spellings
        firsts = np.flatnonzero(np.diff(found["k"], prepend=-1))
        return found["key"][firsts], np.concatenate([[0], np.cumsum(np.add.reduceat(found["n"], firsts))])

    @cached_property
    def _spellings(self) -> dict[str, Column]:
        """Each way in which a key is spelled, with its rows `n`, the tidy `key` and its place `k`."""
        columns = ", ".join([*(one.sql for one in self.keys), "count(*) AS n"])
        raw = "".join(f", {one.sql}::VARCHAR AS raw_{one.sql}" for one in self.keys)
        return self.dataset.ask_arrays(
            f"""SELECT {key_text(self.keys)} AS key, n{raw}
            FROM (SELECT {columns} FROM {self.dataset.rows} GROUP BY ALL)""",
            f"""SELECT *, (dense_rank() OVER (ORDER BY {key_order("key")}) - 1)::INTEGER AS k
            FROM (SELECT * EXCLUDE (n), sum(n)::BIGINT AS n FROM parts GROUP BY ALL) ORDER BY k""",
        )

    @cached_property
    def faults(self) -> dict[tuple[str, str | None], str]:
        """The first cell that cannot be used, for each key and value column that has one."""
        faults: dict[tuple[str, str | None], str] = {}
        for numbers in (*self.values, *self.extra.values()):
            if numbers.faulty:
                found = self.dataset.ask(
                    f"""SELECT {key_text(self.keys)} AS key, min(r) AS r, arg_min({numbers.field.text},
                    r) AS cell
                    FROM {self.dataset.rows} WHERE {numbers.fault} GROUP BY 1""",
                    "SELECT key, min(r), arg_min(cell, r) FROM parts GROUP BY 1 ORDER BY 2",
                )
                column = numbers.field.name if numbers in self.values and not self.together else None
                for place, (key, row, cell) in enumerate(found):
                    # Finding a row's line takes a pass over the file.
                    where = (
                        self.dataset.about_cell(numbers.field, row, cell, NOT_A_NUMBER)
                        if place < 20
                        else f"{cell!r} {NOT_A_NUMBER}"
                    )
                    faults.setdefault((key, column), where)
        return faults

    @cached_property
    def selection(self) -> str:
        """A query for all that batches hold, unsorted, with each key's place in `index` as `k`."""
        columns = [f"{self.clock.sql} AS time", "r"]
        columns += [f"({self.clock.offset})::INTEGER AS ahead"] * (self.clock.type.kind == "zoned")
        columns += [f"{numbers.sql} AS v{place}" for place, numbers in enumerate(self.values)]
        others = [numbers.sql for numbers in self.extra.values()] + [one.text for one in self.labels.values()]
        columns += [f"{sql} AS x{place}" for place, sql in enumerate(others)]
        if not self.keys:
            return f"SELECT 0 AS k, {', '.join(columns)} FROM {self.clock.rows}"
        # Tidying a key is slow, so rows are matched by the key as it is spelled.
        spellings = {name: column for name, column in self._spellings.items() if name not in ("key", "n")}
        same = " AND ".join(
            f"{one.sql}::VARCHAR IS NOT DISTINCT FROM raw_{one.sql}::VARCHAR" for one in self.keys
        )
        return (
            f"SELECT k, {', '.join(columns)} FROM {self.clock.rows} "
            f"JOIN {self.dataset.lookup(spellings)} ON {same}"
        )

    @property
    def assembly(self) -> "Assembly":
        return Assembly(self.layout, (*self.extra, *self.labels), self.faults)

    def spans(self, cells: int) -> list[int]:
        """Places in `index` that cut it into runs of about `cells` cells."""
        bounds = self.index[1]
        rows = max(1, cells // (len(self.values) + len(self.extra) + len(self.labels) + 1))
        cuts = np.searchsorted(bounds, np.arange(0, bounds[-1], rows), side="right") - 1
        return [*np.unique(cuts).tolist(), len(bounds) - 1]

    def batches(self, cells: int | None = None) -> Iterator[Batch]:
        (keys, bounds), spans, assembly = self.index, self.spans(cells or BATCH_CELLS), self.assembly
        connection, ordered = (
            self.dataset.connection,
            f"SELECT * EXCLUDE (k, r) FROM ({self.selection}) ORDER BY k, time, r",
        )
        with explained(f"cannot read {self.dataset.name}"):
            if len(spans) > 2:
                connection.execute(f"CREATE OR REPLACE TEMP TABLE ordered AS {ordered}")
            for start, stop in pairwise(spans):
                part = f"SELECT * FROM ordered WHERE rowid >= {bounds[start]} AND rowid < {bounds[stop]}"
                columns = fetch(connection, part if len(spans) > 2 else ordered)
                yield assembly.batch(keys[start:stop], bounds[start : stop + 1], columns)

    def __iter__(self) -> Iterator[Series]:
        return (series for batch in self.batches() for series in batch)


@dataclass(frozen=True)
class Assembly:
    """Makes a batch from the sorted result of `SeriesView.selection`."""

    layout: BatchLayout
    extra: tuple[str, ...]
    faults: Mapping[tuple[str, str | None], str]

    def batch(self, keys: Column, bounds: Ints, columns: Mapping[str, Column]) -> Batch:
        if bounds[-1] - bounds[0] != len(columns["time"]):
            raise InputError("the data changed while they were being read")
        return Batch(
            self.layout,
            keys,
            bounds - bounds[0],
            columns["time"],
            columns["ahead"].astype(np.int64) if "ahead" in columns else None,
            {name: columns[f"v{place}"] for place, name in enumerate(self.layout.values)},
            {name: columns[f"x{place}"] for place, name in enumerate(self.extra)},
            self.faults,
        )


def series_view(
    dataset: Dataset,
    time: Any = None,
    value: Any = None,
    by: Any = None,
    extra: Any = None,
    labels: Any = None,
    together: bool = False,
) -> SeriesView:
    """See a table as series. Each column argument is a name or several.

    Left out, `time`, `value` and `by` are found; `time=[]` keeps the order of the rows and `by=[]`
    means no key. `extra` names further numeric columns and `labels` further columns of text. With
    `together`, the value columns form one series, in the order given.
    """
    if time is None and not listed(value):
        by = turn_if_across(dataset, listed(by)) or by
    keys = dataset.several(by, "--by")
    named = dataset.several(value, "--value")
    others = {name: dataset.column(name, "a further column") for name in listed(extra)}
    texts = {name: dataset.column(name, "a further column") for name in listed(labels)}
    taken = {*keys, *named, *others.values(), *texts.values()}
    clock = read_clock(
        dataset, choose_time(dataset, taken, keys) if time is None else dataset.several(time, "--time")
    )
    taken.update(clock.fields)
    if by is None:
        keys = choose_key(dataset, clock, taken, bool(named))
    values = [read_numbers(dataset, one) for one in named] or choose_values(
        dataset, {*taken, *keys}, bool(clock.fields)
    )
    if not together:
        values.sort(key=lambda numbers: numbers.field.name)
    cleaned = without_codes(dataset, [*values, *(read_numbers(dataset, one) for one in others.values())])
    for numbers in cleaned:
        if not keys or numbers.unreadable > numbers.count:
            require_numbers(dataset, numbers)
    return SeriesView(
        dataset,
        clock,
        keys,
        cleaned[: len(values)],
        dict(zip(others, cleaned[len(values) :], strict=True)),
        texts,
        together,
    )

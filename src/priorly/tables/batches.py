"""Series in memory: a bounded batch of them, and each one as a job sees it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.tables.axis import TimeAxis, TimeType, time_axis
from priorly.tables.frames import Column, Table, Zone

LARGEST_GROUP = 100  # value columns that are compared with one another


@dataclass(slots=True)
class Series:
    """One series, sorted by time. Rows with the same time keep the order that they had.

    `values` has NaN for missing; it is (time, columns) for columns read together. `extra` holds
    further columns, under the names that the job asked for. If `fault` is set, a cell could not be
    used and the series should not be. `peers` are the value columns of its key and group, its own included.
    """

    name: str
    key: str
    column: str
    values: Floats
    axis: TimeAxis
    extra: Mapping[str, Column]
    fault: str | None = None
    peers: Mapping[str, Floats] = field(default_factory=dict)


def group_size(columns: int) -> int:
    """Neighbouring columns form groups of about one size, so that many cost in proportion to their number."""
    return -(-columns // -(-columns // LARGEST_GROUP))


def timeline(series: Sequence[Series], ahead: int, columns: Mapping[str, Column]) -> Table:
    """Output rows: `series`, `time`, then `columns`. Each series ends with `ahead` future rows."""
    axes = {id(one.axis): one.axis for one in series}
    extended = {key: axis.extended(ahead) for key, axis in axes.items()}
    times, offsets = zip(*(extended[id(one.axis)] for one in series), strict=True)
    names = np.repeat(np.array([one.name for one in series], dtype=object), list(map(len, times)))
    type = series[0].axis.type
    zones = {"time": Zone(np.concatenate(offsets), type.zone)} if type.kind == "zoned" else {}
    return Table({"series": names, "time": type.shown(np.concatenate(times)), **columns}, zones)


@dataclass(frozen=True)
class BatchLayout:
    """What the columns of a batch mean."""

    time: TimeType
    values: tuple[str, ...]
    keyed: bool
    together: bool = False

    @property
    def series_per_key(self) -> int:
        return 1 if self.together else len(self.values)


@dataclass(frozen=True)
class Batch:
    """The rows of some keys. Key `i` has the rows from `bounds[i]` to `bounds[i + 1]`."""

    layout: BatchLayout
    keys: Column
    bounds: Ints
    times: Column
    offsets: Ints | None
    values: Mapping[str, Floats]
    extra: Mapping[str, Column]
    faults: Mapping[tuple[str, str | None], str] = field(default_factory=dict)  # by key and value column
    groups: Mapping[str, Mapping[str, Floats]] | None = None  # of each column, once the others are split off

    @property
    def size(self) -> int:
        """The number of series."""
        return len(self.keys) * (1 if self.layout.together else len(self.values))

    @property
    def cells(self) -> int:
        return len(self.times) * len(self.values)

    def split(self, cells: int) -> tuple["Batch", "Batch | None"]:
        """About `cells` values, but at least one series; and the rest, if there is any."""
        keys = max(1, int(np.searchsorted(self.bounds, cells // len(self.values), side="right")) - 1)
        if keys < len(self.keys):
            return self._keys(0, keys).with_own_faults(), self._keys(keys, len(self.keys))
        columns = max(1, cells // len(self.times))
        if columns >= len(self.values) or self.layout.together:
            return self, None
        items, groups = list(self.values.items()), self._groups()
        first, rest = (
            replace(self, values=dict(some), groups={name: groups[name] for name, _ in some})
            for some in (items[:columns], items[columns:])
        )
        return first, rest

    def _groups(self) -> Mapping[str, Mapping[str, Floats]]:
        if self.groups is not None:
            return self.groups
        items, size = list(self.values.items()), group_size(len(self.values))
        groups = (dict(items[first : first + size]) for first in range(0, len(items), size))
        return {name: group for group in groups for name in group}

    def with_own_faults(self) -> "Batch":
        """Without the faults of other batches, which would be sent to a worker each time."""
        places = product(self.keys.tolist() if self.faults else (), [None, *self.values])
        return replace(self, faults={place: self.faults[place] for place in places if place in self.faults})

    def _keys(self, start: int, stop: int) -> "Batch":
        rows = slice(self.bounds[start], self.bounds[stop])
        return Batch(
            self.layout,
            self.keys[start:stop],
            self.bounds[start : stop + 1] - self.bounds[start],
            self.times[rows],
            None if self.offsets is None else self.offsets[rows],
            {name: column[rows] for name, column in self.values.items()},
            {name: column[rows] for name, column in self.extra.items()},
            self.faults,
        )

    def __iter__(self) -> Iterator[Series]:
        layout, bounds = self.layout, self.bounds.tolist()
        columns = (
            {"+".join(self.values): np.column_stack(list(self.values.values()))}
            if layout.together
            else self.values
        )
        groups = {} if layout.together else self._groups()
        known: tuple[bytes, TimeAxis] | None = None
        for key, start, stop in zip(self.keys.tolist(), bounds, bounds[1:], strict=False):
            times = np.arange(1, stop - start + 1) if layout.time.kind == "row" else self.times[start:stop]
            offsets = None if self.offsets is None else self.offsets[start:stop]
            signature = times.tobytes() + (b"" if offsets is None else offsets.tobytes())
            if known is None or known[0] != signature:
                known = signature, time_axis(layout.time, times, offsets)
            extra = {name: column[start:stop] for name, column in self.extra.items()}
            peers: Mapping[str, Floats] = {}
            for column, values in columns.items():
                if column not in peers and len(groups.get(column, ())) > 1:
                    peers = {name: one[start:stop] for name, one in groups[column].items()}
                name = (
                    column if not layout.keyed else key if layout.series_per_key == 1 else f"{key}/{column}"
                )
                fault = (
                    self.faults.get((key, column)) or self.faults.get((key, None)) if self.faults else None
                )
                yield Series(
                    name,
                    key,
                    column,
                    values[start:stop],
                    known[1],
                    extra,
                    fault,
                    peers if column in peers else {},
                )

"""A small immutable table of NumPy columns: what traces and jobs hand back."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from priorly.errors import InputError, PriorlyError
from priorly.storage import FilePath

Column: TypeAlias = NDArray[Any]

_SHOWN_ROWS = 10


class Table(Mapping[str, Column]):
    """Named columns of one length, in order. `table["mean"]` is a read-only array.

    A missing entry is NaN, NaT, or None in a column of objects. `zones` names the time zone of each
    datetime column that has one; such a column holds UTC. As in any mapping, `len` counts the
    columns; `height` counts the rows.
    """

    def __init__(self, columns: Mapping[str, Any], zones: Mapping[str, str] | None = None) -> None:
        self._columns = {name: _read_only(values) for name, values in columns.items()}
        self._zones = {name: zone for name, zone in (zones or {}).items() if name in self._columns}
        shapes = {column.shape for column in self._columns.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            found = ", ".join(f"{name} {column.shape}" for name, column in self._columns.items())
            raise InputError(f"a table's columns must be flat and of one length, but they are: {found}")

    @staticmethod
    def concat(tables: Iterable["Table"]) -> "Table":
        """The rows of tables that have the same columns."""
        parts = list(tables)
        if not parts:
            return Table({})
        return Table(
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, parts[0].zones
        )

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    @property
    def height(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    @property
    def zones(self) -> Mapping[str, str]:
        return MappingProxyType(self._zones)

    def take(self, rows: Any) -> "Table":
        """The rows picked by a slice, a mask or an array of positions."""
        return Table({name: column[rows] for name, column in self._columns.items()}, self._zones)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each row as a dictionary of Python values."""
        for values in zip(*(column.tolist() for column in self._columns.values()), strict=True):
            yield dict(zip(self._columns, values, strict=True))

    def to_pandas(self) -> Any:
        frame = _optional("pandas").DataFrame(self._columns)
        for name, zone in self._zones.items():
            frame[name] = frame[name].dt.tz_localize("UTC").dt.tz_convert(zone)
        return frame

    def to_polars(self) -> Any:
        polars = _optional("polars")
        series = []
        for name, column in self._columns.items():
            if column.dtype.kind == "M" and np.datetime_data(column.dtype)[0] not in ("D", "ms", "us", "ns"):
                column = column.astype("datetime64[us]")
            one = polars.Series(name, column.tolist() if column.dtype.kind in "OT" else column)
            if name in self._zones:
                one = one.dt.replace_time_zone("UTC")
                # Polars knows zones by name only; a fixed offset such as +02:00 stays UTC.
                one = one if self._zones[name][0] in "+-" else one.dt.convert_time_zone(self._zones[name])
            series.append(one.fill_nan(None) if column.dtype.kind == "f" else one)
        return polars.DataFrame(series)

    def write(self, path: FilePath) -> None:
        """Write CSV, Parquet or JSON Lines, by the ending of `path`. `-` is CSV on standard output."""
        from priorly.tables.writing import writing  # DuckDB is slow to import

        with writing(path) as write:
            write(self)

    def __getitem__(self, name: str) -> Column:
        try:
            return self._columns[name]
        except KeyError:
            raise KeyError(f"no column {name!r}; the columns are {', '.join(self._columns)}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        return (self.columns, self._zones) == (other.columns, other._zones) and all(
            np.array_equal(
                ours, other[name], equal_nan={ours.dtype.kind, other[name].dtype.kind} <= set("fM")
            )
            for name, ours in self._columns.items()
        )

    def __repr__(self) -> str:
        shown = [[name, *map(_cell, column[:_SHOWN_ROWS])] for name, column in self._columns.items()]
        aligned = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in shown]
        lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
        if self.height > _SHOWN_ROWS:
            lines.append(f"... {self.height:,} rows in all")
        return "\n".join(lines)


def _read_only(values: Any) -> Column:
    column: Column = np.asarray(values).view()
    column.flags.writeable = False
    return column


def _cell(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _optional(library: str) -> Any:
    try:
        return import_module(library)
    except ImportError:
        raise PriorlyError(f"this needs {library}: pip install {library}") from None

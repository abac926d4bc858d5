"""Data in memory: data frames, dictionaries, records and arrays."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import as_floats
from priorly.errors import InputError
from priorly.tables.database import Connection
from priorly.tables.frames import Column
from priorly.tables.notation.names import distinct
from priorly.tables.notation.numbers import float_text
from priorly.tables.options import ReadOptions
from priorly.tables.sources.indexes import without_index, zone_name
from priorly.tables.sources.scans import Scan, attach, describe
from priorly.tables.sql.dataset import Dataset, Field, check_width, in_blocks


class _Scannable(NamedTuple):
    """`select` gives some of the columns, which it knows as c0, c1, ..., in a form that DuckDB scans."""

    names: list[str]
    zones: list[str | None]
    select: Callable[[list[str]], Any]


def read_memory(connection: Connection, data: Any, options: ReadOptions) -> Dataset:
    def place(row: int) -> str:
        return f"row {row} (counting from 0)"

    scan = memory_scan(connection, data)
    return attach(Dataset("the data", connection, scan.fields, "", options, place), scan, "place AS r")


def memory_scan(connection: Connection, data: Any) -> Scan:
    """Columns that DuckDB can scan are not copied."""
    names, zones, select = _frame(data) or _arrays(_as_columns(data))
    if not names:
        raise InputError("the data have no columns")
    check_width("the data", len(names))
    fields: list[Field] = []
    views = {}
    for block in in_blocks(list(zip(distinct(names), zones, strict=True))):
        view, columns = f"given{len(fields)}", [f"c{len(fields) + place}" for place in range(len(block))]
        connection.register(view, select(columns))
        for (name, zone), (sql, kind) in zip(block, describe(connection, view), strict=True):
            fields.append(Field(name, sql, kind, zone))
            views[sql] = view

    def rows(wanted: Sequence[Field]) -> str:
        cells = ", ".join(f"{one.sql}{'::VARCHAR' * (one.kind == 'text')} AS {one.sql}" for one in wanted)
        source = " POSITIONAL JOIN ".join(dict.fromkeys(views[one.sql] for one in wanted))
        return f"(SELECT {cells}, 0 AS part, row_number() OVER () - 1 AS place FROM {source})"

    return Scan(fields, rows)


def as_frame(data: Any) -> Any:
    """A data frame or a series of any library as a Narwhals frame, or None if it is neither."""
    if isinstance(data, Mapping | np.ndarray | list | tuple | range):
        return None
    import narwhals

    frame = narwhals.from_native(without_index(data), allow_series=True, pass_through=True)
    if isinstance(frame, narwhals.Series):
        return frame.alias(frame.name or "value").to_frame()
    if isinstance(frame, narwhals.LazyFrame):
        return frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        return frame
    if hasattr(data, "schema") and hasattr(data, "__arrow_c_stream__"):  # a record batch, or a stream of them
        import pyarrow

        return narwhals.from_native(pyarrow.table(data))
    return None


def _frame(data: Any) -> _Scannable | None:
    if (frame := as_frame(data)) is None:
        return None
    renamed = frame.rename({name: f"c{place}" for place, name in enumerate(frame.columns)})
    if frame.implementation.is_pandas():
        native = renamed.to_native()
        zones = [getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) for dtype in native.dtypes]
        named = [zone_name(zone and str(zone)) for zone in zones]
        return _Scannable(frame.columns, named, lambda columns: _plain(native[columns]))
    zones = [zone_name(getattr(dtype, "time_zone", None)) for dtype in frame.schema.values()]
    return _Scannable(frame.columns, zones, lambda columns: _Stream(renamed.select(columns).to_native()))


def _plain(frame: Any) -> Any:
    """DuckDB refuses some of pandas' types, and guesses that of a column of objects from a sample."""
    import pandas

    changed = {}
    for name, dtype in frame.dtypes.items():
        labels = dtype.categories if isinstance(dtype, pandas.CategoricalDtype) else None
        if isinstance(dtype, pandas.SparseDtype) or dtype == np.float16:
            changed[name] = _scannable_column(frame[name].to_numpy(), name)
        elif (
            dtype.kind in "Oc"
            and pandas.api.types.infer_dtype(frame[name] if labels is None else labels) != "string"
        ):
            changed[name] = pandas.Series(list(map(_cell_text, frame[name].tolist())), dtype=object)
    return frame.assign(**changed)


def _arrays(columns: dict[str, Any]) -> _Scannable:
    arrays = [_scannable_column(values, name) for name, values in columns.items()]
    if len(set(map(len, arrays))) > 1:
        lengths = ", ".join(f"{name} has {len(array)}" for name, array in zip(columns, arrays, strict=True))
        raise InputError(f"the columns differ in length: {lengths}")
    known = {f"c{place}": array for place, array in enumerate(arrays)}
    return _Scannable(
        list(columns), [None] * len(columns), lambda names: {name: known[name] for name in names}
    )


class _Stream:
    """Only the Arrow stream of a frame, so that DuckDB does not go through PyArrow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._frame.__arrow_c_stream__(requested_schema)


def _as_columns(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping):
        return {str(name): values for name, values in data.items()}
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return {
            str(key): [row.get(key) for row in data]
            for key in dict.fromkeys(key for row in data for key in row)
        }
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise InputError("the data have rows of different lengths") from None
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2):
        raise InputError(
            "the data must be a path, a data frame, "
            f"a dictionary of columns or an array of one or two axes, not {type(data).__name__}"
        )
    return (
        {"value": data}
        if array.ndim == 1
        else {f"column{place}": column for place, column in enumerate(array.T, start=1)}
    )


def _scannable_column(values: Any, name: str) -> Column:
    if isinstance(values, np.ma.MaskedArray):
        return as_floats(values, name)
    zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    array = np.asarray(values, dtype=object if zoned else None)
    if array.ndim != 1 or array.dtype.kind in "cV":
        raise InputError(f"the column {name!r} must be a flat list of numbers, times or text")
    match array.dtype.kind:
        case "M" | "m":
            return array.astype(f"{array.dtype.kind}8[us]")
        case "f":
            return np.ascontiguousarray(array, dtype=np.float64)
        case "b" | "i" | "u":
            return np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("="))
        case "U" | "S" | "T":
            return array.astype(str if array.dtype.kind == "S" else array.dtype).astype(object)
    return np.array(
        [cell if type(cell) is str else _cell_text(cell) for cell in array.tolist()], dtype=object
    )


def _cell_text(cell: Any) -> str | None:
    if cell is None or str(cell) in ("nan", "NaT", "<NA>"):
        return None
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds())
    if isinstance(cell, bool):
        return str(cell).lower()
    return (
        cell.isoformat()
        if isinstance(cell, date)
        else float_text(cell)
        if isinstance(cell, float)
        else str(cell)
    )

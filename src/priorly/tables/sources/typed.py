"""Sources whose columns have types: Parquet files, data frames, dictionaries and arrays."""

import base64
import re
import sys
import zoneinfo
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from glob import escape
from pathlib import Path
from typing import Any

import numpy as np

from priorly._arrays import as_floats
from priorly.errors import InputError
from priorly.tables.database import Connection, literal
from priorly.tables.frames import Column
from priorly.tables.notation.names import distinct, folded
from priorly.tables.options import ReadOptions
from priorly.tables.sql.dataset import ROWS_PER_PART, Dataset, Field, Kind

_KINDS: dict[str, Kind] = {
    'VARCHAR|ENUM|UUID|TIME$|"?NULL': "text",
    "BOOLEAN": "flag",
    "DATE": "date",
    "TIMESTAMP WITH|TIMESTAMPTZ": "zoned",
    "TIMESTAMP": "stamp",
    "INTERVAL": "elapsed",
    r"\w*INT|FLOAT|DOUBLE|DECIMAL": "number",
}


def read_parquet(
    connection: Connection, name: str, files: Mapping[str, Path], options: ReadOptions
) -> Dataset:
    labels = list(files)
    fields, rows = parquet_scan(connection, list(files.values()), any("=" in label for label in labels))
    selection = f"* EXCLUDE (file, place), file * {ROWS_PER_PART} + place AS r"
    if len(files) > 1 and "file" not in (folded(one.name) for one in fields):
        fields.append(Field("file", "origin"))
        selection += f", [{', '.join(map(literal, labels))}][file + 1] AS origin"

    def place(row: int) -> str:
        return f"{labels[row // ROWS_PER_PART]}, row {row % ROWS_PER_PART + 1}"

    return Dataset(
        name,
        connection,
        fields,
        f"(SELECT {selection} FROM {rows})",
        options,
        place,
        parquet=True,
        part_count=len(files),
    )


def parquet_scan(connection: Connection, paths: Sequence[Path], partitioned: bool) -> tuple[list[Field], str]:
    """The fields, and a table expression that also has each row's `file` and its `place` there."""
    connection.execute("SET VARIABLE files = ?", [[escape(str(path)) for path in paths]])
    hive = "true, hive_types_autocast = false" if partitioned else "false"
    scan = f"read_parquet(getvariable('files'), union_by_name = true, hive_partitioning = {hive})"
    fields, selection = describe(connection, scan, _parquet_zone(connection, paths[0]))
    return fields, f"(SELECT {selection}, file_index::BIGINT AS file, file_row_number AS place FROM {scan})"


def describe(connection: Connection, scan: str, zone: str | None = None) -> tuple[list[Field], str]:
    """The fields of a table expression, and a select list that gives them our names, by position."""
    described = connection.execute(f"DESCRIBE SELECT * FROM {scan}").fetchall()
    fields, selection = [], []
    for place, (name, (_, stored, *_)) in enumerate(
        zip(distinct(row[0] for row in described), described, strict=True)
    ):
        nested = stored.endswith("]")
        kind: Kind = next(
            (kind for start, kind in _KINDS.items() if re.match(start, stored) and not nested), "other"
        )
        fields.append(Field(name, f"c{place}", kind, zone if kind == "zoned" else None))
        selection.append(f"#{place + 1}{'::VARCHAR' if kind == 'text' else ''} AS c{place}")
    return fields, ", ".join(selection)


def _parquet_zone(connection: Connection, path: Path) -> str | None:
    """Parquet stores instants. Writers built on Arrow leave the zone's name in their copy of the schema."""
    query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'ARROW:schema'"
    for (schema,) in connection.execute(query, [escape(str(path))]).fetchall():
        names = set(re.findall(rb"\0([A-Z][a-z]+/[\w/+-]+|[+-]\d\d:\d\d)\0", base64.b64decode(schema)))
        zones = [
            name
            for name in map(bytes.decode, names)
            if name[0] in "+-" or name in zoneinfo.available_timezones()
        ]
        return zones[0] if len(zones) == 1 else None
    return None


def read_memory(connection: Connection, data: Any, options: ReadOptions) -> Dataset:
    fields, scan = memory_scan(connection, data)
    rows = f"(SELECT * EXCLUDE (place), place AS r FROM {scan})"
    return Dataset("the data", connection, fields, rows, options, lambda row: f"row {row} (counting from 0)")


def memory_scan(connection: Connection, data: Any) -> tuple[list[Field], str]:
    """The fields, and a table expression that also has each row's `place`. The data are not copied."""
    names, zones, scannable = _scannable(data)
    if not names:
        raise InputError("the data have no columns")
    connection.register("given", scannable)
    found, selection = describe(connection, "given")
    fields = [
        Field(name, one.sql, one.kind, zone)
        for name, one, zone in zip(distinct(names), found, zones, strict=True)
    ]
    return fields, f"(SELECT {selection}, row_number() OVER () - 1 AS place FROM given)"


def _scannable(data: Any) -> tuple[list[str], list[str | None], Any]:
    """Column names, their time zones, and the data in a form that DuckDB scans."""
    if not isinstance(data, Mapping | np.ndarray | list | tuple | range):
        import narwhals

        frame = narwhals.from_native(without_index(data), allow_series=True, pass_through=True)
        if isinstance(frame, narwhals.Series):
            frame = frame.alias(frame.name or "value").to_frame()
        if isinstance(frame, narwhals.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, narwhals.DataFrame):
            zones = [zone_name(getattr(dtype, "time_zone", None)) for dtype in frame.schema.values()]
            renamed = frame.rename({name: f"c{place}" for place, name in enumerate(frame.columns)})
            return (
                list(frame.columns),
                zones,
                renamed.to_native() if frame.implementation.is_pandas() else _Stream(renamed.to_native()),
            )
    columns = _as_columns(data)
    arrays = {
        f"c{place}": _scannable_column(values, name) for place, (name, values) in enumerate(columns.items())
    }
    if len(set(map(len, arrays.values()))) > 1:
        lengths = ", ".join(
            f"{name} has {len(array)}" for name, array in zip(columns, arrays.values(), strict=True)
        )
        raise InputError(f"the columns differ in length: {lengths}")
    return list(columns), [None] * len(columns), arrays


class _Stream:
    """Only the Arrow stream of a frame, so that DuckDB does not go through PyArrow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._frame.__arrow_c_stream__(requested_schema)


def zone_name(zone: str | None) -> str | None:
    return zone and re.sub(r"^UTC(?=[+-])|^dateutil/|^tzfile\('.*zoneinfo/|'\)$|^tzutc\(\)$", "", zone)


def without_index(data: Any) -> Any:
    """A pandas object with text for names, and its index as columns if that is named or holds times."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.Series | pandas.DataFrame):
        return data
    frame = (
        data.to_frame("value" if data.name is None else data.name)
        if isinstance(data, pandas.Series)
        else data
    )
    if isinstance(frame.index, pandas.DatetimeIndex | pandas.PeriodIndex | pandas.TimedeltaIndex):
        frame = frame.rename_axis(frame.index.name or "time")
    frame = frame.reset_index(drop=all(name is None or name in frame.columns for name in frame.index.names))
    frame.columns = distinct(map(str, frame.columns))
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pandas.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
    return frame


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
    return cell.isoformat() if isinstance(cell, date | datetime) else str(cell)

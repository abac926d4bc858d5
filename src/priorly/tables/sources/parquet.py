"""Parquet files, with what Arrow and pandas leave in their metadata: zones, periods and the index."""

import re
from collections.abc import Sequence
from contextlib import suppress
from glob import escape
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from priorly.tables.database import Connection, literal
from priorly.tables.decisions.sample import DATED_KINDS, Kind
from priorly.tables.notation.names import distinct, folded
from priorly.tables.notation.times import DAY, HOUR, MONTHS, SECOND
from priorly.tables.options import ReadOptions
from priorly.tables.sources.indexes import index_names, zone_name
from priorly.tables.sources.listing import Listed
from priorly.tables.sources.scans import Scan, attach, describe
from priorly.tables.sql.dataset import ROWS_PER_PART, Dataset, Field

_MICROSECONDS = {
    "D": DAY,
    "h": HOUR,
    "H": HOUR,
    "min": 60 * SECOND,
    "T": 60 * SECOND,
    "s": SECOND,
    "S": SECOND,
}
_MICROSECONDS |= {"ms": 1000, "us": 1}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_WEEK_ZERO = -10  # the first day of pandas' week 0, if weeks end on Sunday


class _Stored(NamedTuple):
    name: str
    sql: str
    kind: Kind
    zone: str | None = None


def read_parquet(connection: Connection, name: str, files: Sequence[Listed], options: ReadOptions) -> Dataset:
    labels = [file.label for file in files]
    scan = parquet_scan(connection, [file.path for file in files], any("=" in label for label in labels))
    fields, numbering = scan.fields, f"part * {ROWS_PER_PART} + place AS r"
    if len(files) > 1 and "file" not in (folded(one.name) for one in fields):
        fields = [*fields, Field("file", "origin")]
        numbering += f", [{', '.join(map(literal, labels))}][part + 1] AS origin"

    def place(row: int) -> str:
        return f"{labels[row // ROWS_PER_PART]}, row {row % ROWS_PER_PART + 1}"

    dataset = Dataset(name, connection, fields, "", options, place, parquet=files, part_count=len(files))
    return attach(dataset, scan, numbering)


def parquet_scan(connection: Connection, paths: Sequence[Path], partitioned: bool) -> Scan:
    """If `partitioned`, folders named `key=value` give columns."""
    connection.execute("SET VARIABLE files = ?", [[escape(str(path)) for path in paths]])
    hive = "true, hive_types_autocast = false" if partitioned else "false"
    reader = f"read_parquet(getvariable('files')%s, union_by_name = true, hive_partitioning = {hive})"
    rows, numbering = reader % "", ("file_index::BIGINT", "file_row_number")
    described = describe(connection, rows)
    if {"file_index", "file_row_number"} & {name.casefold() for name, _ in described}:
        # The user's columns hide DuckDB's own of these names.
        numbering = ('"priorly part"', '"priorly place"')
        each = (
            f"SELECT *, {part}::BIGINT AS {numbering[0]}, row_number() OVER () - 1 AS {numbering[1]} "
            f"FROM {reader % f'[{part + 1}]'}"
            for part in range(len(paths))
        )
        rows = f"({' UNION ALL BY NAME '.join(each)})"
    columns = [_Stored(name, '"' + name.replace('"', '""') + '"', kind) for name, kind in described]
    columns = _as_written(columns, paths, numbering[1])
    fields = {
        Field(name, f"c{place}", one.kind, one.zone): one.sql + "::VARCHAR" * (one.kind == "text")
        for place, (name, one) in enumerate(zip(distinct(one.name for one in columns), columns, strict=True))
    }

    def selected(wanted: Sequence[Field]) -> str:
        cells = "".join(f"{fields[one]} AS {one.sql}, " for one in wanted)
        return f"(SELECT {cells}{numbering[0]} AS part, {numbering[1]} AS place FROM {rows} AS stored)"

    return Scan(list(fields), selected)


def _as_written(columns: list[_Stored], paths: Sequence[Path], place: str) -> list[_Stored]:
    """The columns as they were in the frame that the first file was written from."""
    import pyarrow
    import pyarrow.parquet

    try:
        schema = pyarrow.parquet.read_schema(paths[0])
        pandas = schema.pandas_metadata or {}
    except (pyarrow.ArrowException, OSError, ValueError):  # DuckDB could read it, and that is enough
        return columns
    # DuckDB renames the second of two columns that differ only in letter case.
    columns = [
        one._replace(name=name) if name and re.fullmatch(rf"{re.escape(name)}_\d+", one.name) else one
        for one, name in zip_longest(columns, schema.names[: len(columns)])
    ]
    types = {one.name: one.type for one in schema}
    dtypes = {one.get("field_name"): str(one.get("numpy_type")) for one in pandas.get("columns", ())}
    typed = {}
    for one in columns:
        stored, cell = types.get(one.name), f"stored.{one.sql}"
        if stored is not None and pyarrow.types.is_duration(stored):
            scale = {"s": f"* {SECOND}", "ms": "* 1000", "us": "", "ns": "// 1000"}[stored.unit]
            typed[one.name] = one._replace(sql=f"to_microseconds({cell} {scale})", kind="elapsed")
        elif period := re.fullmatch(r"period\[\d*([A-Za-z]+)-?(\w*)\]", dtypes.get(one.name, "")):
            start = _period_start(cell, period[1], period[2])
            typed[one.name] = one._replace(sql=start or cell, kind="stamp" if start else "other")
        else:
            typed[one.name] = one._replace(sql=cell, zone=zone_name(getattr(stored, "tz", None)))
    levels = [_level(level, typed, place, len(paths)) for level in pandas.get("index_columns", ())]
    index = [level for level in levels if level]
    timed = [level.kind in (*DATED_KINDS, "elapsed") for level in index]
    names = index_names([level.name or None for level in index], timed, typed)
    return [level._replace(name=name) for level, name in zip(index, names, strict=True) if name] + list(
        typed.values()
    )


def _level(level: Any, columns: dict[str, _Stored], place: str, files: int) -> _Stored | None:
    """Take one level of a pandas index out of `columns`. A range is not stored, but described."""
    if isinstance(level, str):
        found = columns.pop(level, None)
        return found and found._replace(name=re.sub(r"^__(index_level_\d+|null_dask_index)__$", "", level))
    with suppress(KeyError, TypeError, ValueError):
        if level["name"] is not None and files == 1:
            return _Stored(
                str(level["name"]), f"{int(level['start'])} + {int(level['step'])} * {place}", "number"
            )
    return None


def _period_start(ordinal: str, unit: str, anchor: str) -> str | None:
    """pandas counts periods from the one that ends in or holds 1970. `anchor` is its last month or day."""
    if months := {"Y": 12, "A": 12, "Q": 3, "M": 1}.get(unit):
        shift = MONTHS.get(anchor.lower(), 12) - 12
        return f"(TIMESTAMP '1970-01-01' + to_months(({ordinal} * {months} + {shift})::INTEGER))"
    if unit == "W":
        return f"make_timestamp(({ordinal} * 7 + {_WEEK_ZERO + _WEEKDAYS.index(anchor or 'SUN')}) * {DAY})"
    return f"make_timestamp({ordinal} * {_MICROSECONDS[unit]})" if unit in _MICROSECONDS else None

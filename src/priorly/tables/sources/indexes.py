"""A pandas index as columns, the same way for a frame in memory and for one in a Parquet file."""

import re
import sys
from collections.abc import Collection, Sequence
from typing import Any

from priorly.tables.notation.names import distinct

_TIME_TYPES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta", "time")


def index_names(levels: Sequence[Any], timed: Sequence[bool], columns: Collection[Any]) -> list[str | None]:
    """The column that each level becomes. None for one that only numbers the rows, or is a column already."""
    names: list[str | None] = []
    for place, (level, holds_times) in enumerate(zip(levels, timed, strict=True)):
        if level is None and holds_times and "time" not in columns and "time" not in names:
            names.append("time")
        elif level is None:
            names.append(f"level_{place}" if any(timed) else None)
        else:
            names.append(None if level in columns else str(level))
    return names


def without_index(data: Any) -> Any:
    """A pandas object as a frame with text for names, periods as their starts, and its index as columns."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.Series | pandas.DataFrame):
        return data
    if isinstance(data, pandas.Series):
        data = data.to_frame("value" if data.name is None else data.name)
    levels = [data.index.get_level_values(place) for place in range(data.index.nlevels)]
    timed = [pandas.api.types.infer_dtype(level) in _TIME_TYPES for level in levels]
    names = index_names(data.index.names, timed, data.columns)
    index = {name: level.array for name, level in zip(names, levels, strict=True) if name}
    frame = data.reset_index(drop=True).set_axis(list(map(str, data.columns)), axis=1)
    frame = pandas.concat([pandas.DataFrame(index), frame], axis=1) if index else frame
    frame.columns = distinct(frame.columns)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pandas.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
    return frame


def zone_name(zone: str | None) -> str | None:
    return zone and re.sub(r"^UTC(?=[+-])|^dateutil/|^tzfile\('.*zoneinfo/|'\)$|^tzutc\(\)$", "", zone)

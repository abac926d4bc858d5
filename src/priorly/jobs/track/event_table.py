"""`--events`: the user's named dates or spans, read from a file, a frame or a dictionary."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from priorly.errors import InputError
from priorly.tables.decisions.columns import choose_time
from priorly.tables.notation.times import DAY, SECOND
from priorly.tables.options import Reading, ReadOptions
from priorly.tables.sources.opening import open_table
from priorly.tables.sql.dataset import Dataset, Field
from priorly.tables.sql.times import read_clock
from priorly.tracker.occasions import Span

_END = re.compile(r"(^|[^a-z])(end|ends|stop|until|to|last|finish)($|[^a-z])")
_NAME = re.compile(r"name|event|holiday")
_UNNAMED = "event"
_MOST_ROWS = 100_000


def read_events(source: Any, reading: Reading) -> tuple[Span, ...]:
    """A table has a date, and may have a name and an inclusive end. A dictionary may map names to dates."""
    if source is None:
        return ()
    if isinstance(source, Mapping) and all(map(_are_dates, source.values())) and not _is_table(source):
        pairs = [(str(name), str(date)) for name, dates in source.items() for date in np.ravel(dates)]
        source = {"name": [name for name, _ in pairs], "date": [date for _, date in pairs]}
    with open_table(source, ReadOptions(date_order=reading.get("date_order")), []) as table:
        return _spans(table)


def _are_dates(cells: Any) -> bool:
    return all(re.match(r"\d{4}-\d\d-\d\d", str(cell)) for cell in np.ravel(cells))


def _is_table(source: Mapping[Any, Any]) -> bool:
    return any(str(name).lower() in ("date", "start", "time") for name in source)


def _spans(table: Dataset) -> tuple[Span, ...]:
    ends = [one for one in table.fields if _END.search(one.name.lower()) and table.sampled[one].filled][:1]
    found = choose_time([sample for one, sample in table.sampled.items() if one not in ends], [], valued=True)
    starts = [table.fields[sample.place] for sample in found]
    if not starts:
        raise InputError(f"--events needs a column of dates. {table.contents}")
    texts = [one for one in table.fields if one.kind == "text" and one not in (*starts, *ends)]
    texts.sort(key=lambda one: not _NAME.search(one.name.lower()))
    names = dict(table.ask(f"SELECT r, {texts[0].text} FROM {table.rows}")) if texts else {}
    firsts, lasts = _local_times(table, starts), {}
    if ends:
        table.reshape(table.fields, f"(SELECT * FROM {table.rows} WHERE {ends[0].text} IS NOT NULL)")
        lasts = _local_times(table, ends)
    spans = []
    for row, start in sorted(firsts.items()):
        name, last = names.get(row) or _UNNAMED, lasts.get(row, start)
        if last < start:
            raise InputError(
                f"--events: {name!r} of {np.datetime64(start // DAY, 'D')} ends before it starts"
            )
        # A date stands for its whole day, and a time of day for that moment.
        spans.append((name, start, last + (1 if start % DAY or last % DAY else DAY)))
    return tuple(spans)


def _local_times(table: Dataset, fields: list[Field]) -> dict[int, int]:
    clock = read_clock(table, fields)
    if clock.type.kind not in ("date", "stamp", "zoned"):
        raise InputError(f"--events: the column {fields[0].name!r} does not hold dates")
    offset = clock.offset if clock.type.kind == "zoned" else "0"
    found = table.ask(f"SELECT r, {clock.sql}, {offset} FROM {clock.rows} LIMIT {_MOST_ROWS + 1}")
    if len(found) > _MOST_ROWS:
        raise InputError(f"--events has over {_MOST_ROWS:,} rows, which is the limit")
    return {row: int(time) + int(ahead) * SECOND for row, time, ahead in found if time is not None}

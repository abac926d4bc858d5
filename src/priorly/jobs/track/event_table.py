"""`--events`: the user's named dates or spans, read from a file, a frame or a dictionary."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from priorly.errors import InputError
from priorly.tables.decisions.columns import is_dated
from priorly.tables.notation.times import DAY, SECOND
from priorly.tables.options import Reading, ReadOptions
from priorly.tables.sources.opening import open_table
from priorly.tables.sql.dataset import Dataset, Field
from priorly.tables.sql.times import read_clock
from priorly.tracker.occasions import Span

_END_WORDS = frozenset({"end", "ends", "stop", "until", "to", "last", "finish"})
_HEADINGS = frozenset({"date", "start", "time", "ds"})
_WINDOWS = ("lower_window", "upper_window")  # days around a date, in a table made for Prophet
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NAME = re.compile(r"name|event|holiday")
_UNNAMED = "event"
_MOST_ROWS = 100_000


def read_events(source: Any, reading: Reading) -> tuple[Span, ...]:
    """A table has a date, and may have a name and an inclusive end.

    A dictionary may instead map each name to its dates, among which a tuple is a start and an end.
    """
    if source is None:
        return ()
    if isinstance(source, Mapping) and not _HEADINGS.intersection(str(name).lower() for name in source):
        source = _as_table(source) or source
    with open_table(source, ReadOptions(date_order=reading.get("date_order")), []) as table:
        return _spans(table)


def _as_table(source: Mapping[Any, Any]) -> dict[str, list[str]] | None:
    rows = []
    for name, dates in source.items():
        for one in (
            dates if isinstance(dates, list) else [dates] if isinstance(dates, tuple) else np.ravel(dates)
        ):
            rows.append((str(name), *map(str, one if isinstance(one, tuple) else (one, one))))
    if not rows or not all(len(row) == 3 and _ISO_DATE.match(row[1]) for row in rows):
        return None
    return {name: [row[place] for row in rows] for place, name in enumerate(("name", "start", "end"))}


def _spans(table: Dataset) -> tuple[Span, ...]:
    dated = [one for one, sample in table.sampled.items() if sample.filled and is_dated(sample)]
    dated.sort(key=lambda one: bool(_END_WORDS.intersection(table.sampled[one].words)))
    if not 1 <= len(dated) <= 2:
        raise InputError(f"--events needs a column of dates, or two for a start and an end. {table.contents}")
    texts = [
        one for one in table.fields if one.kind == "text" and one not in dated and one.name not in _WINDOWS
    ]
    texts.sort(key=lambda one: (not _NAME.search(one.name.lower()), table.sampled[one].is_numeric))
    names = dict(table.ask(f"SELECT r, {texts[0].text} FROM {table.rows}")) if texts else {}
    before, after = (_days(table, name) for name in _WINDOWS)
    firsts, lasts = _local_times(table, dated[:1]), {}
    if dated[1:]:
        table.reshape(table.fields, f"(SELECT * FROM {table.rows} WHERE {dated[1].text} IS NOT NULL)")
        lasts = _local_times(table, dated[1:])
    spans = []
    for row, first in sorted(firsts.items()):
        name = names.get(row) or _UNNAMED
        start, last = first + before.get(row, 0) * DAY, lasts.get(row, first) + after.get(row, 0) * DAY
        if last < start:
            day = np.datetime64(start // DAY, "D")
            raise InputError(f"--events: {name!r} of {day} ends before it starts")
        # A date stands for its whole day, and a time of day for that moment.
        spans.append((name, start, last + (1 if start % DAY or last % DAY else DAY)))
    return tuple(spans)


def _days(table: Dataset, name: str) -> dict[int, int]:
    """The whole numbers of a column that the table may lack, by row."""
    for one in table.fields:
        if one.name == name:
            return dict(table.ask(f"SELECT r, coalesce(try_cast({one.text} AS INT2), 0) FROM {table.rows}"))
    return {}


def _local_times(table: Dataset, fields: list[Field]) -> dict[int, int]:
    clock = read_clock(table, fields)
    if clock.type.kind not in ("date", "stamp", "zoned"):
        raise InputError(f"--events: the column {fields[0].name!r} does not hold dates")
    table.options = replace(table.options, date_order=table.options.date_order or clock.date_order)
    offset = clock.offset if clock.type.kind == "zoned" else "0"
    found = table.ask(f"SELECT r, {clock.sql}, {offset} FROM {clock.rows} LIMIT {_MOST_ROWS + 1}")
    if len(found) > _MOST_ROWS:
        raise InputError(f"--events has over {_MOST_ROWS:,} rows, which is the limit")
    return {row: int(time) + int(ahead) * SECOND for row, time, ahead in found if time is not None}

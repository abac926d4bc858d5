"""One or more columns as a time for each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from priorly.errors import InputError
from priorly.tables.axis import TimeKind, TimeType
from priorly.tables.database import literal
from priorly.tables.notation.names import mentions_time, shown, time_role, words
from priorly.tables.notation.numbers import is_missing, is_number
from priorly.tables.notation.times import (
    COMPACT,
    DAY,
    ELAPSED,
    EPOCHS,
    EXCEL_EPOCH,
    HOUR,
    SECOND,
    STAMP,
    is_clock,
    is_dotted_month,
    is_suffix,
    parse_day,
)
from priorly.tables.sql.dataset import Dataset, Field
from priorly.tables.sql.date_order import read_days
from priorly.tables.sql.numbers import read_numbers
from priorly.tables.sql.numeric_times import are_packed_dates, number_format

_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}(:[0-5][0-9](\.[0-9]{1,6})?)?)?"
_UNITS = {
    "epoch-s": "seconds",
    "epoch-ms": "milliseconds",
    "epoch-us": "microseconds",
    "epoch-ns": "nanoseconds",
}
_NOT_A_TIME = "is not a time that can be read. Choose another column with --time, or give --time-format"


@dataclass(frozen=True)
class TimeColumn:
    """SQL for the time and the UTC offset in seconds, valid on `rows`."""

    fields: tuple[Field, ...]
    type: TimeType
    rows: str
    sql: str
    offset: str = "0"


def read_clock(dataset: Dataset, fields: Sequence[Field]) -> TimeColumn:
    if not fields:
        return TimeColumn((), TimeType("row"), dataset.rows, "r")
    first, pattern = fields[0], dataset.options.time_format
    if pattern and "%" in pattern:
        return _from_pattern(dataset, fields, pattern)
    if len(fields) > 1:
        parts = [first, *(one for one in fields[1:] if not all(map(is_suffix, dataset.sample[one])))]
        text, order = _joined(dataset, parts) if len(parts) > 1 else (first.text, dataset.options.date_order)
        text = " || ' ' || ".join([text, *(one.text for one in fields if one not in parts)])
        return _from_text(dataset, fields, text, order)
    cells = [cell for cell in dataset.sample[first] if not is_missing(cell)]
    if first.kind in ("date", "stamp", "zoned", "elapsed"):
        return _from_typed(dataset, first)
    if not pattern and (period := _period(dataset, first, cells)):
        return _from_text(dataset, fields, period, "ymd")
    if 2 * sum(map(is_number, cells)) > len(cells):
        return _from_numbers(dataset, first)
    if cells and re.match(ELAPSED, cells[0]):
        return _from_elapsed(dataset, first)
    return _from_text(dataset, fields, first.text, dataset.options.date_order)


def _period(dataset: Dataset, field: Field, cells: list[str]) -> str | None:
    """SQL for a plain date, if the cells are periods that would pass for something else."""
    if not cells:
        return None
    if all(map(is_dotted_month, cells)) and time_role(field.name) != "year" and mentions_time(field.name):
        return field.text
    if "week" in words(field.name) and all(re.fullmatch(r"(19|20)\d\d[-/]?[0-5]\d", cell) for cell in cells):
        return f"regexp_replace({field.text}, '[-/]?(..)$', '-W\\1')"
    spans = [re.fullmatch(r"\d\d(\d\d)[-/](?:\d\d)?(\d\d)", cell) for cell in set(cells)]
    if len(spans) > 1 and all(span and (int(span[1]) + 1) % 100 == int(span[2]) for span in spans):
        dataset.note(f"{field.name}: {cells[0]} was read as the year {cells[0][:4]}.")
        return f"{field.text}[:4]"
    return None


def _checked(
    dataset: Dataset,
    fields: Sequence[Field],
    kind: TimeKind,
    sql: str,
    rows: str | None = None,
    offset: str = "0",
    zone: str | None = None,
) -> TimeColumn:
    """Refuse a row without a time, and tell dates from time stamps."""
    rows = rows or dataset.rows
    timed = f"bool_or(x % {DAY} != 0)" if kind == "stamp" else "true"
    [(faults, has_clock)] = dataset.ask(
        f"SELECT count(*) - count(x) AS faults, {timed} AS timed FROM (SELECT {sql} AS x FROM {rows})",
        "SELECT sum(faults), bool_or(timed) FROM parts",
    )
    if faults:
        for one in fields:
            dataset.require(one, f"{one.text} IS NULL", "gives its row no time; fill it in, or give --time")
        cell = f"nullif(concat_ws(' ', {', '.join(one.text for one in fields)}), '')"
        dataset.require(fields[0], f"{sql} IS NULL", _NOT_A_TIME, cell, rows)
    return TimeColumn(tuple(fields), TimeType(kind if has_clock else "date", zone), rows, sql, offset)


def _from_typed(dataset: Dataset, field: Field) -> TimeColumn:
    sql = f"epoch_us({field.sql})"
    if field.kind != "zoned":
        return _checked(dataset, [field], "elapsed" if field.kind == "elapsed" else "stamp", sql)
    if not field.zone or field.zone == "UTC":
        return _checked(dataset, [field], "zoned", sql)
    if field.zone[0] in "+-":
        day = parse_day("2000", field.zone, "ymd")
        return _checked(dataset, [field], "zoned", sql, offset=str(day.offset if day else 0))
    offset = f"(epoch_us(timezone({literal(field.zone)}, {field.sql})) - {sql}) // {SECOND}"
    return _checked(dataset, [field], "zoned", sql, offset=offset, zone=field.zone)


def _from_numbers(dataset: Dataset, field: Field) -> TimeColumn:
    numbers = read_numbers(dataset, field)
    sql = numbers.sql
    if numbers.faulty:
        dataset.require(field, numbers.fault, _NOT_A_TIME)
    meaning = dataset.options.time_format or number_format(
        field.name, numbers.low, numbers.high, numbers.whole
    )
    if meaning == "compact":
        return _from_text(dataset, [field], f"{sql}::BIGINT::VARCHAR", "ymd")
    if meaning == "number" and not dataset.options.time_format and are_packed_dates(dataset, field):
        dataset.require(field, "true", "may be a date. Give --time-format, as in %d%m%Y or %y%m%d, or number")
    if meaning in EPOCHS:
        dataset.note(f"{field.name}: read as {_UNITS[meaning]} since 1970, in UTC.")
        return _checked(dataset, [field], "zoned", f"try_cast({sql} * {literal(EPOCHS[meaning])} AS BIGINT)")
    if meaning == "excel":
        dataset.note(
            f"{field.name}: read as spreadsheet day numbers; --time-format number keeps them as numbers."
        )
        return _checked(
            dataset, [field], "stamp", f"try_cast(({sql} - {EXCEL_EPOCH}) * 86400 AS BIGINT) * {SECOND}"
        )
    if numbers.whole and max(-numbers.low, numbers.high) < 2**62:
        return _checked(dataset, [field], "year" if meaning == "year" else "whole", f"{sql}::BIGINT")
    return _checked(dataset, [field], "number", sql)


def _clock_sql(hour: str, minute: str, second: str) -> str:
    """Microseconds since midnight from three parts as text, which may be empty. NULL if out of range."""
    minutes = f"coalesce(try_cast({minute} AS BIGINT), 0)"
    seconds = f"coalesce(try_cast(replace({second}, ',', '.') AS DOUBLE), 0)"
    return (
        f"CASE WHEN {minutes} < 60 AND {seconds} < 61 "
        f"THEN {hour} * {HOUR} + (({minutes} * 60 + {seconds}) * {SECOND})::BIGINT END"
    )


def _from_elapsed(dataset: Dataset, field: Field) -> TimeColumn:
    rows = (
        f"(SELECT *, regexp_extract({field.text}, {literal(ELAPSED)}, ['h', 'm', 's', 'half']) AS p "
        f"FROM {dataset.rows})"
    )
    hour = "try_cast(p.h AS BIGINT)"
    sql = _clock_sql(
        f"CASE lower(p.half) WHEN 'am' THEN {hour} % 12 WHEN 'pm' THEN {hour} % 12 + 12 ELSE {hour} END",
        "p.m",
        "p.s",
    )
    clock = _checked(dataset, [field], "elapsed", sql, rows)
    steps = f"(SELECT *, {sql} - lag({sql}) OVER (ORDER BY r) AS step, {sql} AS x FROM {rows})"
    # Sorting a log that runs past midnight by its clock would shuffle the days.
    cause = "comes after a time late in the day. Name the date's column too: --time DATE --time CLOCK"
    dataset.require(field, f"step < -12 * {HOUR} AND x - step < {DAY}", cause, rows=steps)
    return clock


def _from_pattern(dataset: Dataset, fields: Sequence[Field], pattern: str) -> TimeColumn:
    text = " || ' ' || ".join(one.text for one in fields)
    parsed = {}
    for (cell,) in dataset.ask(
        f"SELECT DISTINCT {text} AS cell FROM {dataset.rows}", "SELECT DISTINCT cell FROM parts"
    ):
        try:
            # A spreadsheet drops the first zero of 01022024, which would then be 10 February.
            whole = cell.zfill(len(f"{date(2000, 1, 1):{pattern}}")) if cell and cell.isdigit() else cell
            parsed[cell] = datetime.strptime(whole or "", pattern)
        except (ValueError, re.error):
            dataset.require(
                fields[0],
                f"coalesce({text}, '') = {literal(cell or '')}",
                f"does not match --time-format {pattern}",
                text,
            )
    zoned = any(time.tzinfo for time in parsed.values())
    table = dataset.lookup(
        {
            "cell": np.array(list(parsed), dtype=object),
            "moment": np.array(
                [(time.astimezone(UTC) if zoned else time).replace(tzinfo=None) for time in parsed.values()],
                "M8[us]",
            ).view(np.int64),
            "ahead": np.array(
                [offset.total_seconds() if (offset := time.utcoffset()) else 0 for time in parsed.values()],
                np.int64,
            ),
        }
    )
    rows = f"(SELECT * FROM {dataset.rows} LEFT JOIN {table} ON cell = {text})"
    return _checked(dataset, fields, "zoned" if zoned else "stamp", "moment", rows, "ahead")


def _joined(dataset: Dataset, fields: Sequence[Field]) -> tuple[str, str | None]:
    """SQL for one time stamp as text, from a date and a clock or from their parts; and its date order."""
    parts: dict[str, str] = {}
    following = {
        "year": "month",
        "month": "day",
        "day": "hour",
        "date": "hour",
        "ordinal": "hour",
        "hour": "minute",
        "minute": "second",
    }
    role = None
    for one in fields:
        cells = [cell for cell in dataset.sample[one] if cell]
        named = time_role(one.name)
        if one.kind == "elapsed" or (cells and is_clock(cells[0]) and (parts or ":" in cells[0])):
            role = "clock"
        elif (
            named
            and named not in parts
            and not (
                named in ("day", "month") and cells and len(cells[0]) > 5 and any(map(str.isdigit, cells[0]))
            )
        ):
            role = named
        elif role in following:
            role = following[role]
        else:
            role = "year" if cells and len(cells[0]) <= 4 else "date"
        parts[role] = f"regexp_replace({one.text}, '\\.0$', '')"
        if role == "hour" and any(cell.isdigit() and len(cell) > 2 for cell in cells):
            parts["clock"] = f"regexp_replace(lpad({parts.pop('hour')}, 4, '0'), '^(..)', '\\1:')"
    clock = parts.get("clock") or " || ':' || ".join(
        parts.get(part, "'00'") for part in ("hour", "minute", "second")
    )
    if "date" in parts:
        # A workbook's dates come with a midnight of their own.
        return (
            f"regexp_replace({parts['date']}, '[T ]00:00(:00)?$', '') || ' ' || {clock}",
            dataset.options.date_order,
        )
    if "year" not in parts:
        raise InputError(
            f"{dataset.name}: the time columns {shown(one.name for one in fields)} hold neither a date "
            "nor a year"
        )
    if "month" in parts:
        within = f"{parts['month']} || '-' || {parts.get('day', '1')}"
    elif "week" in parts:
        within = f"'W' || ltrim({parts['week']}, 'Ww')"
    elif "quarter" in parts:
        within = f"'Q' || ltrim({parts['quarter']}, 'Qq')"
    else:
        within = f"lpad({parts.get('ordinal') or parts.get('day', literal('1'))}, 3, '0')"
    return f"{parts['year']} || '-' || {within} || ' ' || {clock}", "ymd"


def _from_text(dataset: Dataset, fields: Sequence[Field], text: str, order: str | None) -> TimeColumn:
    """DuckDB splits off the clock. Each different date, of which there are few, is read in Python."""
    first = [cell or "" for (cell,) in dataset.first(f"SELECT {text} FROM {dataset.rows} LIMIT 300")]
    if all(re.fullmatch(_ISO, cell) for cell in first):
        text = (
            fields[0].sql
            if len(fields) == 1 and first == dataset.sample[fields[0]] and _plain(dataset, fields[0].sql)
            else text
        )
        if text == fields[0].sql or _plain(dataset, text):
            return _checked(dataset, fields, "stamp", f"epoch_us(try_cast({text} AS TIMESTAMP))")
    if any(re.match(COMPACT[0], cell) for cell in first):
        text = (
            f"rtrim(regexp_replace(regexp_replace({text}, {literal(COMPACT[0])}, {literal(COMPACT[1])}), "
            "'::$', ':00'), ':')"
        )
    split = (
        f"(SELECT *, regexp_extract({text}, {literal(STAMP)}, ['day', 'h', 'm', 's', 'rest']) AS p "
        f"FROM {dataset.rows})"
    )
    cells = dataset.ask(
        f"SELECT DISTINCT p.day AS day, p.rest AS rest FROM {split} WHERE p.day != ''",
        "SELECT DISTINCT * FROM parts ORDER BY ALL",
    )
    days = read_days(dataset, fields[0], split, cells, order, first)
    zoned = sum(day.offset is not None for day in days.values())
    table = dataset.lookup(
        {
            "day": np.array(["", *(cell[0] for cell in days)], dtype=object),
            "rest": np.array(["?", *(cell[1] for cell in days)], dtype=object),
            "midnight": np.array([0, *(day.start for day in days.values())], dtype=np.int64),
            "half": np.array([None, *(day.half for day in days.values())], dtype=float),
            "ahead": np.array([None, *(day.offset for day in days.values())], dtype=float),
        }
    )
    rows = f"(SELECT * FROM {split} LEFT JOIN {table} ON day = p.day AND rest = p.rest)"
    hour = "coalesce(try_cast(p.h AS BIGINT), 0)"
    hour = f"CASE WHEN {hour} <= 24 THEN coalesce({hour} % 12 + half::BIGINT, {hour}) END"
    sql = f"midnight + {_clock_sql(hour, 'p.m', 'p.s')}"
    if not zoned:
        return _checked(dataset, fields, "stamp", f"({sql})", rows)
    if zoned < len(days):
        dataset.require(
            fields[0],
            "midnight IS NOT NULL AND ahead IS NULL",
            "has no time zone, though other rows have one",
            rows=rows,
        )
    return _checked(dataset, fields, "zoned", f"({sql} - ahead::BIGINT * {SECOND})", rows, "ahead")


def _plain(dataset: Dataset, text: str) -> bool:
    """Whether every cell is an ISO time without a zone, which DuckDB reads many times faster."""
    each = (
        f"SELECT bool_and(regexp_full_match({text}::VARCHAR, {literal(_ISO)})) AS plain FROM {dataset.rows}"
    )
    return bool(dataset.ask(each, "SELECT bool_and(plain) FROM parts")[0][0])

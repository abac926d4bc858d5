"""Which columns of a stream hold the time, the values and the key. Only its first row can be consulted."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from priorly.errors import InputError
from priorly.streams.setup import Setup
from priorly.tables.notation.names import (
    COUNTER_WORDS,
    DATE_WORDS,
    LABEL_WORDS,
    TIME_WORDS,
    folded,
    shown,
    time_role,
    words,
)
from priorly.tables.notation.numbers import is_missing, is_number, parse_answer, parse_number
from priorly.tables.notation.times import is_clock, is_stamp
from priorly.tables.sql.numeric_times import number_format

MAX_VALUE_COLUMNS = 10_000
_REMARKS = frozenset(
    {"note", "notes", "comment", "comments", "remark", "remarks", "message", "error", "flag"}
)
_NEARLY_A_NUMBER = re.compile(r"(?i)[+-]?(inf(inity)?|\d+[.,]\d+[^\d.]{1,8})")
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")


class Places(NamedTuple):
    time: list[int]
    value: list[int]
    by: list[int]


def place_columns(names: list[str], first: Sequence[str], setup: Setup, source: str) -> Places:
    """Find the setup's columns among `names`, and choose those that it leaves open from the `first` row."""
    by = _named(names, setup.by or [], "--by", source)
    value = _named(names, setup.value or [], "--value", source)
    free = [place for place in range(len(names)) if place not in by + value]
    if setup.time is None:
        time = _time_columns(names, first, free, alone=not value)
    else:
        time = _named(names, setup.time, "--time", source)
    value = value or _value_columns(names, first, [place for place in free if place not in time], bool(time))
    if not value:
        raise InputError(
            f"{source} has no number in its first row; name a column with --value. {_all(names)}"
        )
    if len(value) > MAX_VALUE_COLUMNS:
        raise InputError(f"{source} has {len(value):,} value columns; the limit is {MAX_VALUE_COLUMNS:,}")
    if len({*time, *value, *by}) < len(time + value + by):
        raise InputError("one column is named for two of --time, --value and --by")
    setup.time, setup.value, setup.by = (
        saved if saved is not None and setup.header is not None else [names[place] for place in places]
        for saved, places in ((setup.time, time), (setup.value, value), (setup.by, by))
    )
    return Places(time, value, by)


def joined_time(names: Sequence[str], columns: Sequence[Sequence[str]]) -> Sequence[str]:
    """One text for each row, from a date and a clock, or from a year, a month and so on."""
    if len(columns) == 1:
        return columns[0]
    dated = 3 if len(names) > 2 and time_role(names[0]) == "year" else 1
    if len(names) == 2 and [time_role(name) for name in names] == ["year", "month"]:
        dated = 2
    minutes = ":00" if len(names) == dated + 1 and time_role(names[-1]) == "hour" else ""
    rows = ([cell.strip() for cell in row] for row in zip(*columns, strict=True))
    return [f"{'-'.join(row[:dated])} {':'.join(row[dated:])}{minutes}" for row in rows]


def _named(names: list[str], wanted: list[str], option: str, source: str) -> list[int]:
    known = {folded(name): place for place, name in reversed(list(enumerate(names)))}
    places = []
    for name in (
        part for entry in wanted for part in ([entry] if folded(entry) in known else entry.split(","))
    ):
        if folded(name) not in known:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, names, n=1))
            raise InputError(f"{source} has no column {name!r} ({option}).{hint} {_all(names)}")
        places.append(names.index(name) if name in names else known[folded(name)])
    return list(dict.fromkeys(places))


def _all(names: list[str]) -> str:
    columns = f"Its columns are {shown(names, 30)}"
    return (
        f"{columns}: it has no header, which `tail -n +1 -f` keeps."
        if names[:1] == ["column1"]
        else f"{columns}."
    )


def _time_columns(names: list[str], first: Sequence[str], free: list[int], alone: bool) -> list[int]:
    texts = [place for place in free if not is_number(first[place])]
    clocks = [place for place in texts if is_clock(first[place]) and not is_stamp(first[place])]
    dates = [place for place in texts if is_stamp(first[place])]
    if dates:
        date = max(dates, key=lambda place: bool(TIME_WORDS.intersection(words(names[place]))))
        return [date] if ":" in first[date] else [date, *clocks[:1]]
    roles = {time_role(names[place]): place for place in reversed(free)}
    if "year" in roles and "month" in roles:
        parts = [roles.get(role) for role in _DATE_PARTS]
        found = [place for place in parts[: [*parts, None].index(None)] if place is not None]
        return found + clocks[:1] * (len(found) == 3)
    if clocks:
        return clocks[:1]
    if alone and len(free) < 2:
        return []
    named = [place for place in free if _names_a_time(names[place])]
    if named:
        return [max(named, key=lambda place: bool(DATE_WORDS.intersection(words(names[place]))))]
    number = parse_number(first[0]) if free[:1] == [0] and words(names[0]) in ([], ["column"]) else None
    meaning = "number" if number is None else number_format("", number, number, number.is_integer())
    return [] if meaning in ("number", "year") else [0]


def _names_a_time(name: str) -> bool:
    """`response time` and `time to failure` are not the time of the row; nor is `T`, a temperature."""
    parts = set(words(name)) - {"s", "ms", "us", "ns", "utc", "sec"}
    plain = bool(parts) and name != "T" and parts <= TIME_WORDS | COUNTER_WORDS
    return plain or bool(parts & DATE_WORDS) or time_role(name) in ("year", "day", "week")


def _value_columns(names: list[str], first: Sequence[str], free: list[int], timed: bool) -> list[int]:
    """Those with a number. A blank may be a missing reading, so a named column with one is kept too."""
    numeric = [
        place
        for place in free
        if _is_numeric(names[place], first[place])
        or (is_missing(first[place]) and not _is_spare(names[place], len(free)))
    ]
    plain = [place for place in numeric if not _is_label(names[place], timed)]
    answers = [place for place in free if parse_answer(first[place]) is not None]
    return plain or numeric or answers or (free if len(free) == 1 else [])


def _is_numeric(name: str, cell: str) -> bool:
    """Or meant to be, as `12.5x` and `inf` are."""
    return is_number(cell) or folded(name) == "value" or bool(_NEARLY_A_NUMBER.fullmatch(cell))


def _is_spare(name: str, columns: int) -> bool:
    return columns > 1 and (words(name) == ["column"] or bool(_REMARKS.intersection(words(name))))


def _is_label(name: str, timed: bool) -> bool:
    parts = words(name)
    return bool(parts) and (parts[-1] in LABEL_WORDS or (timed and set(parts) <= TIME_WORDS))

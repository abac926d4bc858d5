"""Which columns hold the time, the values and the key, when the user does not say."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import combinations, pairwise

from priorly.errors import InputError
from priorly.tables.notation.names import (
    COUNTER_WORDS,
    DATE_WORDS,
    LABEL_WORDS,
    TIME_WORDS,
    mentions_time,
    shown,
    time_role,
    words,
)
from priorly.tables.notation.numbers import is_missing, is_number, parse_answer, parse_number
from priorly.tables.notation.times import is_clock, is_dotted_month, is_stamp, is_suffix
from priorly.tables.sql.dataset import ROWS_PER_PART, Dataset, Field
from priorly.tables.sql.numbers import NumericColumn, read_numbers
from priorly.tables.sql.numeric_times import number_format
from priorly.tables.sql.times import TimeColumn

_KEY_ROWS = 2_000_000  # enough to see times repeat
_DATED = ("date", "stamp", "zoned")


def choose_time(dataset: Dataset, taken: Collection[Field], keys: Sequence[Field]) -> list[Field]:
    """The columns that make up the time; none if the order of the rows is all there is."""
    cells = {one: _filled(dataset, one) for one in dataset.fields if one not in taken}
    cells = {one: found for one, found in cells.items() if found}
    roles: dict[str | None, Field] = {}
    for one in cells:
        # In YY MM DD hh mm, the second MM is the minute.
        role = time_role(one.name)
        roles.setdefault("minute" if role == "month" and "hour" in roles else role, one)
    clocks = [one for one, found in cells.items() if one.kind == "elapsed" or _mostly(found, is_clock)]
    dates = [one for one, found in cells.items() if one.kind in _DATED or _is_dated(one, found)]
    if dates:
        date = max(dates, key=lambda one: _merit(dataset, one))
        return _with_suffixes(dataset, [date, *_clock_for(dataset, date, clocks, roles, keys)], taken)
    if "year" in roles:
        day = next((role for role in ("month", "ordinal", "week", "quarter", "day") if role in roles), None)
        parts = [
            roles[role]
            for role in dict.fromkeys(("year", day, *["day"] * (day == "month")))
            if role and role in roles
        ]
        if len(parts) > 1:
            daily = "day" in roles or day == "ordinal"
            return parts + (_clock_for(dataset, parts[-1], clocks, roles, keys) if daily else [])
    if clocks:
        return clocks[:1]
    numeric = {one: values for one, found in cells.items() if (values := _values(found))}
    others = len(numeric) > 1 or len(taken) > len(keys) or any(_holds_answers(dataset, one) for one in cells)
    for one in sorted(cells, key=lambda one: not TIME_WORDS.intersection(words(one.name))):
        if (
            (others or time_role(one.name) == "year")
            and one in numeric
            and _counts_time(dataset, one, numeric[one], keys)
        ):
            return [one]
        if (
            one not in numeric
            and one.kind == "text"
            and words(one.name)[:1]
            and set(words(one.name)) <= TIME_WORDS
        ):
            return [one]  # unreadable, and reading it will say so
    return []


def _merit(dataset: Dataset, date: Field) -> tuple[bool, ...]:
    """Of several dates, the time is complete, is plainly named, and moves."""
    cells, named = _filled(dataset, date), mentions_time(date.name)
    plain = named and set(words(date.name)) <= TIME_WORDS
    return len(cells) == len(dataset.sample[date]), plain, named, len(set(cells)) > 1


def _with_suffixes(dataset: Dataset, time: list[Field], taken: Collection[Field]) -> list[Field]:
    """Add the columns that hold a clock's AM and PM, and its zone."""
    if time[0].kind == "zoned" or not all(re.search(r":\d\d$", cell) for cell in dataset.sample[time[-1]]):
        return time
    found = [one for one in dataset.fields if one not in taken and all(map(is_suffix, dataset.sample[one]))]
    halves = [one for one in found if dataset.sample[one][0].casefold() in ("am", "pm")]
    zones = [one for one in found if one not in halves and re.search(r"(?i)tz|time.?zone|offset", one.name)]
    twelve_hours = not any(re.search(r"(^|[T ])(1[3-9]|2\d):", cell) for cell in dataset.sample[time[-1]])
    return time + halves[:twelve_hours] + zones[:1]


def _filled(dataset: Dataset, field: Field) -> list[str]:
    return [cell for cell in dataset.sample[field] if not is_missing(cell)]


def _mostly(cells: list[str], test: Callable[[str], bool]) -> bool:
    return 2 * sum(map(test, cells[:9])) > len(cells[:9])


def _holds_answers(dataset: Dataset, field: Field) -> bool:
    return _mostly(_filled(dataset, field), lambda cell: parse_answer(cell) is not None)


def _is_dated(field: Field, cells: list[str]) -> bool:
    if not _mostly(cells, is_number):
        return _mostly(cells, is_stamp)
    return (
        mentions_time(field.name)
        and time_role(field.name) != "year"
        and (all(map(is_dotted_month, cells)) or _meaning(field, _values(cells)) not in ("number", "year"))
    )


def _values(cells: list[str]) -> list[float]:
    """The numbers among the cells, if they are most of them."""
    if not _mostly(cells, is_number):
        return []
    parsed = (parse_number(cell, "," if "," in cell else ".") for cell in cells)
    return [value for value in parsed if value is not None]


def _meaning(field: Field, values: list[float]) -> str:
    return (
        number_format(field.name, min(values), max(values), all(map(float.is_integer, values)))
        if values
        else "number"
    )


def _clock_for(
    dataset: Dataset, date: Field, clocks: list[Field], roles: dict[str | None, Field], keys: Sequence[Field]
) -> list[Field]:
    """The columns that give the time of day, if `date` lacks one."""
    if date.kind == "zoned" or any(
        re.search(r"\d:\d|^\d{9}", re.sub(r"00:00(:00)?$", "", cell)) for cell in dataset.sample[date]
    ):
        return []
    if clocks and (all(dataset.sample[clocks[0]]) or _repeats(dataset, date, keys)):
        return clocks[:1]
    if "hour" in roles:
        return [roles[role] for role in ("hour", "minute", "second") if role in roles]
    hhmm = [one for one in dataset.fields if words(one.name) == ["time"] and one != date]
    return [
        one
        for one in hhmm
        if _repeats(dataset, date, keys)
        and all(re.fullmatch(r"[0-2]?\d?[0-5]?\d", cell) for cell in dataset.sample[one])
    ]


def _repeats(dataset: Dataset, field: Field, keys: Sequence[Field]) -> bool:
    rows = list(zip(*(dataset.sample[one] for one in (field, *keys)), strict=True))
    return len(set(rows)) < len(rows)


def _counts_time(dataset: Dataset, field: Field, values: list[float], keys: Sequence[Field]) -> bool:
    """`response time` and `day` of the week are not the time of the row; nor is `T`, a temperature."""
    steps = [later - earlier for earlier, later in pairwise(values)]
    ordered = min(steps, default=0) >= 0 or max(steps) <= 0
    name = words(field.name)
    if time_role(field.name) == "year" or (name and set(name) <= DATE_WORDS):
        return True
    if _meaning(field, values) != "number" and field == dataset.fields[0] and ordered and any(steps):
        return _meaning(field, values) != "year" or len(set(steps) - {0}) == 1
    if not name or not (
        name[0] in TIME_WORDS | COUNTER_WORDS or name[-1] in TIME_WORDS or time_role(field.name)
    ):
        return False
    if ordered and any(steps):
        return True
    plainly = name[0] in TIME_WORDS or field.name == "t"
    return plainly or (
        all(map(float.is_integer, values)) and field.name != "T" and not _repeats(dataset, field, keys)
    )


def choose_values(dataset: Dataset, taken: Collection[Field], timed: bool) -> list[NumericColumn]:
    """The numeric columns, without those that only label or count the rows."""
    free = [one for one in dataset.fields if one not in taken and one.kind in ("text", "number", "flag")]
    likely = [one for one in free if _may_be_numeric(dataset, one)]
    plain = [one for one in likely if not _is_label(dataset, one, timed)]
    found = [
        numbers
        for one in plain or likely
        if (numbers := read_numbers(dataset, one)).count > numbers.unreadable
    ]
    varying = [numbers for numbers in found if numbers.low < numbers.high] or found
    if left_out := [numbers.field.name for numbers in found if numbers not in varying]:
        dataset.note(
            f"Left out because the number never changes: {shown(left_out)}. --value includes any column."
        )
    numeric = {numbers.field for numbers in found}
    if unread := [
        f"{one.name!r} ({cells[0][:30]!r})"
        for one in free
        if one not in numeric
        and (cells := _filled(dataset, one))
        and not _is_label(dataset, one, timed)
        and _mostly(cells, lambda cell: bool(re.match(r"[<>~+-]?\d+[.,]?\d*( ?[^\d:/.-]|$)", cell)))
    ]:
        dataset.note(f"Left out for not holding plain numbers: {', '.join(unread[:6])}.")
    answers = (read_numbers(dataset, one) for one in free if _holds_answers(dataset, one))
    chosen = varying or [numbers for numbers in answers if numbers.count]
    if not chosen:
        raise InputError(f"{dataset.name} has no column of numbers to use. {dataset.contents}")
    return chosen


def _may_be_numeric(dataset: Dataset, field: Field) -> bool:
    if field.kind != "text":
        return field.kind == "number"
    cells = _filled(dataset, field)
    with_digits = [cell for cell in cells if re.search(r"\d", cell)]
    few_words = len(set(cells) - set(with_digits)) <= 3
    return _mostly(with_digits, is_number) if with_digits else few_words and len(set(cells)) <= 1


def _is_label(dataset: Dataset, field: Field, timed: bool) -> bool:
    name, cells = words(field.name), _filled(dataset, field)
    if any(re.fullmatch(r"0\d+", cell) for cell in cells) or (name and name[-1] in LABEL_WORDS):
        return True
    if timed and (time_role(field.name) or (name and set(name) <= TIME_WORDS | {"decimal"})):
        return True
    counts_rows = any(cells == [str(start + row) for row in range(len(cells))] for start in (0, 1))
    return counts_rows and field == dataset.fields[0] and name in ([], ["column"], ["no"], ["n"], ["x"])


def choose_key(dataset: Dataset, clock: TimeColumn, taken: Collection[Field], valued: bool) -> list[Field]:
    """The columns that tell series apart, if times repeat until they are taken into account.

    `valued` says whether the user named the values. If not, a column of numbers must be left for them.
    """
    if not clock.fields:
        return []
    free = [one for one in dataset.fields if one not in taken and one.kind in ("text", "number")]
    numeric = [
        one
        for one in free
        if _may_be_numeric(dataset, one)
        and _mostly(dataset.sample[one], is_number)
        and not _is_label(dataset, one, False)
    ]
    numbered = [
        one for one in numeric[: None if valued else -1] if all(map(str.isdigit, dataset.sample[one]))
    ]
    labels = [*(one for one in free if one not in numeric and all(dataset.sample[one])), *numbered][:8]
    if len(free) + valued < 2:
        return []
    [(rows, times)] = dataset.ask(
        _first_rows(dataset, clock), "SELECT count(*), count(DISTINCT x) FROM parts"
    )
    if times > 0.75 * rows:
        return []
    for keys in ([[one] for one in labels], list(map(list, combinations(labels[:5], 2)))):
        fitting = [
            (count, place)
            for place, (count, pairs) in enumerate(_count_distinct(dataset, clock, keys))
            # Measurements differ too, but few of them come back at every time.
            if 1 < count <= (1.5 * rows / times if set(keys[place]) & set(numbered) else rows / 2)
            and pairs >= 0.98 * rows
        ]
        if fitting:
            key = keys[min(fitting)[1]]
            names = " and ".join(repr(one.name) for one in key)
            dataset.note(
                f"Times repeat, once for each {names}, so each of those is a series; --by names another key."
            )
            return key
    dataset.note("Times repeat, and the rows were read as one series; --by names a column that parts them.")
    return []


def _count_distinct(dataset: Dataset, clock: TimeColumn, keys: list[list[Field]]) -> list[tuple[int, int]]:
    """For each key, how many values it has in the first rows, alone and together with the time."""
    if not keys:
        return []
    columns = "".join(
        f", hash({', '.join(one.sql for one in key)}) AS k{place}" for place, key in enumerate(keys)
    )
    counts = (f"(count(DISTINCT k{place}), count(DISTINCT hash(k{place}, x)))" for place in range(len(keys)))
    return list(
        dataset.ask(_first_rows(dataset, clock, columns), f"SELECT {', '.join(counts)} FROM parts")[0]
    )


def _first_rows(dataset: Dataset, clock: TimeColumn, columns: str = "") -> str:
    return (
        f"SELECT {clock.sql} AS x{columns} FROM {clock.rows} "
        f"WHERE r % {ROWS_PER_PART} < {max(_KEY_ROWS // dataset.part_count, 1000)}"
    )

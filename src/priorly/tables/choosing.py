"""Which columns hold the time, the values and the key, when the user does not say."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from priorly.errors import InputError
from priorly.tables.cells import is_missing, is_number, parse_answer, parse_number
from priorly.tables.clocks import Clock, number_format
from priorly.tables.dataset import ROWS_PER_PART, Dataset, Field, key_text, shown
from priorly.tables.names import COUNTER_WORDS, DATE_WORDS, TIME_WORDS, mentions_time, time_role, words
from priorly.tables.numbers import Numbers, read_numbers
from priorly.tables.stamps import is_clock, is_stamp

_KEY_ROWS = 2_000_000  # enough to see times repeat
_DATED = ("date", "stamp", "zoned")
_LABELS = frozenset({"id", "index", "idx", "row", "record", "unnamed", "uuid", "userid", "zip"})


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
        date = max(
            dates, key=lambda one: (len(cells[one]) == len(dataset.sample[one]), mentions_time(one.name))
        )
        return [date, *_clock_for(dataset, date, clocks, roles, keys)]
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


def _filled(dataset: Dataset, field: Field) -> list[str]:
    return [cell for cell in dataset.sample[field] if not is_missing(cell)]


def _mostly(cells: list[str], test: Callable[[str], bool]) -> bool:
    return 2 * sum(map(test, cells[:9])) > len(cells[:9])


def _holds_answers(dataset: Dataset, field: Field) -> bool:
    return _mostly(_filled(dataset, field), lambda cell: parse_answer(cell) is not None)


def _is_dated(field: Field, cells: list[str]) -> bool:
    if not _mostly(cells, is_number):
        return _mostly(cells, is_stamp)
    values = _values(cells)
    return (
        mentions_time(field.name)
        and time_role(field.name) != "year"
        and _meaning(field, values) not in ("number", "year")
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


def choose_values(dataset: Dataset, taken: Collection[Field], timed: bool) -> list[Numbers]:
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
    if any(re.fullmatch(r"0\d+", cell) for cell in cells) or (name and name[-1] in _LABELS):
        return True
    if timed and (time_role(field.name) or (name and set(name) <= TIME_WORDS | {"decimal"})):
        return True
    counts_rows = any(cells == [str(start + row) for row in range(len(cells))] for start in (0, 1))
    return counts_rows and field == dataset.fields[0] and name in ([], ["column"], ["no"], ["n"], ["x"])


def choose_key(dataset: Dataset, clock: Clock, taken: Collection[Field]) -> list[Field]:
    """The column that tells series apart, if times repeat until it is taken into account."""
    if not clock.fields:
        return []
    labels = [
        one
        for one in dataset.fields
        if one not in taken
        and one.kind in ("text", "number")
        and all(dataset.sample[one])
        and (
            not _may_be_numeric(dataset, one)
            or not _mostly(dataset.sample[one], is_number)
            or _is_label(dataset, one, False)
        )
    ][:8]
    if not labels:
        return []
    counts = ", ".join(
        f"count(DISTINCT k{place}), count(DISTINCT hash(k{place}, x))" for place in range(len(labels))
    )
    columns = ", ".join(f"{key_text([one])} AS k{place}" for place, one in enumerate(labels))
    [(rows, times, *found)] = dataset.ask(
        f"SELECT {clock.sql} AS x, {columns} FROM {clock.rows} "
        f"WHERE r % {ROWS_PER_PART} < {max(_KEY_ROWS // dataset.part_count, 1000)}",
        f"SELECT count(*), count(DISTINCT x), {counts} FROM parts",
    )
    fitting = [
        (keys, place)
        for place, (keys, pairs) in enumerate(zip(found[::2], found[1::2], strict=True))
        if 1 < keys <= rows / 2 and pairs >= 0.98 * rows
    ]
    if times > 0.75 * rows or not fitting:
        return []
    key = labels[min(fitting)[1]]
    dataset.note(
        f"Times repeat, once for each {key.name!r}, so each of those is a series; --by names another key."
    )
    return [key]

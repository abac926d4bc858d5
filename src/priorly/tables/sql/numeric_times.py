"""What the numbers in a time column mean: dates, years, epochs or plain steps."""

import re

from priorly.tables.notation.names import DATE_WORDS, TIME_WORDS, time_role, words
from priorly.tables.notation.times import (
    EPOCHS,
    SECOND,
    parse_day,
)
from priorly.tables.sql.dataset import Dataset, Field


def number_format(name: str, low: float, high: float, whole: bool) -> str:
    """What numbers in this range mean in a time column of this name."""
    if whole and any(
        19000101 * scale <= low
        and high < 21000000 * scale
        and _valid_day(low // scale)
        and _valid_day(high // scale)
        for scale in (1, 100, 10**4, 10**6)
    ):
        return "compact"
    dated = bool(DATE_WORDS.intersection(words(name)))
    if (
        whole
        and (dated or {"month", "period", "yearmonth"} & set(words(name)))
        and all(150001 <= end <= 220012 and 1 <= end % 100 <= 12 for end in (low, high))
    ):
        return "compact"
    for epoch, scale in EPOCHS.items():
        if low * scale >= 1e8 * SECOND and high * scale <= 5e9 * SECOND:
            return epoch
    if time_role(name) == "year" or (
        low >= 1600
        and high <= 2200
        and (dated or whole)
        and not {"step", "trial", "index"} & set(words(name))
    ):
        return "year"
    serial = dated or (
        set(words(name)) <= TIME_WORDS
        and "(" not in name
        and "[" not in name
        and not whole
        and low >= 40000
        and high <= 50000
    )
    return (
        "excel"
        if serial and low >= 20000 and high <= 60000 and "timestamp" not in words(name)[:whole]
        else "number"
    )


def _valid_day(number: float) -> bool:
    return parse_day(f"{number:.0f}", "", "ymd") is not None


def are_packed_dates(dataset: Dataset, field: Field) -> bool:
    """As numbers, 240131 and 31012024 would be out of order or far from the next day."""
    day, month, year = r"([0-2]?\d|3[01])", r"(0?[1-9]|1[0-2])", r"(19|20)?\d\d"
    forms = (f"{day}(0\\d|1[0-2]){year}", f"{month}[0-3]\\d{year}", r"\d\d(0\d|1[0-2])[0-3]\d")
    return bool(DATE_WORDS.intersection(words(field.name))) and any(
        all(len(cell) > 4 and re.fullmatch(form, cell) for cell in dataset.sample[field]) for form in forms
    )

"""Whether a column's dates put the day, the month or the year first."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from priorly.tables.decisions.sample import AmbiguousCellError
from priorly.tables.notation.times import DAY, LATEST_YEAR, Day, latest_year_of, parse_day
from priorly.tables.options import DATE_ORDERS

#: The text of a time stamp before its clock, and after it.
DayText: TypeAlias = tuple[str, str]

ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_THREE_NUMBERS = re.compile(r"\D*\d\d?\W+\d\d?\W+\d+")


class DateReading(NamedTuple):
    """The dates that can be read. `order` is None if they do not depend on one."""

    read: dict[DayText, Day]
    order: str | None


def read_days(cells: Sequence[DayText], order: str | None, first: Sequence[str] = ()) -> DateReading:
    """Read distinct dates in the one order that fits them. `first` are the first rows, in their order."""
    if not order and all(re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}\.?", day) for day, _ in cells):
        order = "dmy"  # dates with points are never written month first
    if not order and all(re.fullmatch(r"[^\W\d]+\W+\d\d", day) for day, _ in cells):
        # Jan-20: as rows go by, a year stays while its month changes; a day of the month would not.
        stays = [a[-2:] == b[-2:] for a, b in pairwise(dict.fromkeys(first))]
        if 2 * sum(stays) < len(stays):
            cause = "may be a month and a year or a month and a day; give --time-format"
            raise AmbiguousCellError(first[0], cause)
    (order, days), *rivals = _best_readings(cells, [order] if order else DATE_ORDERS).items()
    if rivals and len(days) == len(cells):
        rival, other = rivals[0]
        cell = next(cell for cell in days if days[cell] != other[cell])
        dates = [np.datetime64(reading[cell].start // DAY, "D") for reading in (days, other)]
        raise AmbiguousCellError(
            cell[0],
            f"could be {dates[0]} or {dates[1]}, and nothing settles it. "
            f"Give --date-order {order} or --date-order {rival}",
        )
    latest = latest_year_of((_dates(days).astype("M8[Y]").view(np.int64) + 1970).tolist())
    if latest != LATEST_YEAR:
        days = _read(cells, order, latest)
    return DateReading(days, order if days and _THREE_NUMBERS.match(next(iter(days))[0]) else None)


def _best_readings(cells: Sequence[DayText], orders: Sequence[str]) -> dict[str, dict[DayText, Day]]:
    """The different readings that explain the most cells, and are not far-fetched."""
    readings: dict[str, dict[DayText, Day]] = {}
    for order in orders:
        if (days := _read(cells, order)) not in readings.values():
            readings[order] = days
    most = max(map(len, readings.values()))
    readings = {order: days for order, days in readings.items() if len(days) == most}
    if len(readings) > 1 and "ymd" in readings:
        # Taking days of the month for years spreads the dates over decades. Few write 24-Jan-13 for 2024.
        spans = {order: np.ptp(_dates(days)) for order, days in readings.items()}
        year_first = spans.pop("ymd")
        if year_first > min(spans.values()) or (
            year_first == min(spans.values()) and not _THREE_NUMBERS.match(cells[0][0])
        ):
            del readings["ymd"]
    # Over a year of first days of months, against the first twelve days of each January.
    return {order: days for order, days in readings.items() if _are_month_starts(days)} or readings


def _read(cells: Sequence[DayText], order: str, latest: int = LATEST_YEAR) -> dict[DayText, Day]:
    return {cell: day for cell in cells if (day := parse_day(*cell, order, latest))}


def _dates(days: dict[DayText, Day]) -> "np.typing.NDArray[np.datetime64]":
    return np.array(sorted({day.start // DAY for day in days.values()}), "M8[D]")


def _are_month_starts(days: dict[DayText, Day]) -> bool:
    dates = _dates(days)
    return len(dates) > 12 and bool((dates.astype("M8[M]") == dates).all())

"""Whether a column's dates put the day, the month or the year first."""

import re
from itertools import pairwise

import numpy as np

from priorly.tables.database import literal
from priorly.tables.notation.times import (
    DAY,
    Day,
    parse_day,
)
from priorly.tables.options import DATE_ORDERS
from priorly.tables.sql.dataset import Dataset, Field

_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def read_days(
    dataset: Dataset,
    field: Field,
    split: str,
    cells: list[tuple[str, str]],
    order: str | None,
    first: list[str],
) -> dict[tuple[str, str], Day]:
    """Read the dates in the one order that fits them, or say that several do."""
    if not order and all(re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}\.?", day) for day, _ in cells):
        order = "dmy"  # dates with points are never written month first
    if not order and all(re.fullmatch(r"[^\W\d]+\W+\d\d", day) for day, _ in cells) and cells:
        # Jan-20: as rows go by, a year stays while its month changes; a day of the month would not.
        steps = [(a[-2:] == b[-2:]) for a, b in pairwise(dict.fromkeys(first))]
        if 2 * sum(steps) < len(steps):
            dataset.require(
                field, "true", "may be a month and a year or a month and a day; give --time-format"
            )
    readings: dict[str, dict[tuple[str, str], Day]] = {}
    for one in [order] if order else DATE_ORDERS:
        days = {cell: day for cell in cells if (day := parse_day(*cell, one))}
        if days not in readings.values():
            readings[one] = days
    most = max(map(len, readings.values()))
    readings = {one: days for one, days in readings.items() if len(days) == most}
    if len(readings) > 1 and "ymd" in readings:
        # Taking days of the month for years spreads the dates over decades.
        spans = {one: np.ptp([day.start for day in days.values()]) for one, days in readings.items()}
        if spans["ymd"] > min(spans.values()):
            del readings["ymd"]
    # Over a year of first days of months, against the first twelve days of each January.
    readings = {one: days for one, days in readings.items() if _are_month_starts(days)} or readings
    (chosen, days), *rivals = readings.items()
    if rivals and most == len(cells):
        rival, other = rivals[0]
        cell = next(cell for cell in days if days[cell] != other[cell])
        dates = [np.datetime64(reading[cell].start, "us").astype("M8[D]") for reading in (days, other)]
        cause = (
            f"could be {dates[0]} or {dates[1]}, and no date in the column settles it. "
            f"Give --date-order {chosen} or --date-order {rival}"
        )
        dataset.require(field, f"p.day = {literal(cell[0])}", cause, rows=split)
    if any(re.fullmatch(r"\d\d?\D+\d\d?\D+\d+", day) for day, _ in cells[:1]):
        dataset.note(f"{field.name}: dates read {_ORDER_WORDS[chosen]}.")
    return days


def _are_month_starts(days: dict[tuple[str, str], Day]) -> bool:
    dates = np.unique([day.start // DAY for day in days.values()]).astype("M8[D]")
    return len(dates) > 12 and bool((dates.astype("M8[M]") == dates).all())

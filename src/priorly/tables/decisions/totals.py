"""Whether a row sums up the rows above it. Its label only raises the question; the arithmetic answers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from priorly.tables.decisions.number_format import is_percentage
from priorly.tables.notation.numbers import parse_number

#: Each statistic of a column `x`, in SQL.
AGGREGATES = {
    name: f"{name}(x)" for name in ("sum", "avg", "median", "min", "max", "count", "stddev_pop")
} | {
    "stddev_samp": "coalesce(stddev_samp(x), 0)",
    "sem": "coalesce(stddev_samp(x), 0) / sqrt(count(x))",
}
CENTRAL = {"sum", "avg", "median"}  # a block of summaries has one of these; `Max` alone is a name
_LABELS = {
    "(grand |sub)?totals?|sum|summe|gesamt": ("sum",),
    "average|avg|mean|mittelwert": ("avg",),
    "median": ("median",),
    "min(imum)?": ("min",),
    "max(imum)?": ("max",),
    "count|n": ("count",),
    r"sd|std?\.? ?(dev)?|standard deviation": ("stddev_samp", "stddev_pop"),
    "sem?": ("sem",),
}


class Summed(NamedTuple):
    """A number in the row, as it is written; and the `AGGREGATES` of the numbers above it."""

    cell: str
    decimal: str
    above: Mapping[str, float]
    whole: bool  # are all of those


def statistics_named(cell: str) -> tuple[str, ...]:
    label = cell.strip(" :.").casefold()
    return next((found for pattern, found in _LABELS.items() if re.fullmatch(pattern, label)), ())


def sums_up(named: Sequence[str], cells: Sequence[Summed]) -> bool:
    """Beside true totals, a rate or a price may be pooled in ways that cannot be checked."""
    agreeing = 0
    for cell, mark, above, whole in cells:
        value = parse_number(cell, mark) or 0.0
        decimals = len(found[1]) if (found := re.search(rf"[{mark}](\d+)", cell)) else 0
        # Each term of a sum may have been rounded too.
        rounding = math.sqrt(above["count"]) if "sum" in named and decimals else 0.5
        slack = rounding * 10.0**-decimals + 1e-9 * abs(value)
        if any(abs(above[name] - value) <= slack for name in named):
            agreeing += 1
        elif not (above["min"] <= value <= above["max"] and (is_percentage(cell) or not whole)):
            return False
    return agreeing > 0

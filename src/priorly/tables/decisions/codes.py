"""Sentinel values: numbers that loggers write for "no reading". A number is data without strong evidence.

The evidence is each column's few lowest and highest values. That is a set, so it does not depend on
the order of the rows, on how they are partitioned, or on a stream's rows being replayed.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

#: A column's lowest `EXTREMES` and highest `EXTREMES` distinct values, in order.
Extremes: TypeAlias = list[float]

EXTREMES = 5  # room for two codes or spikes at each end
LEAST_POSITIVE_CODE = 9999  # 99 and 999 are common readings and prices

_TYPE_LIMITS = {-127, -128, 32767, -32767, -32768, 65535, 2**31 - 1, -(2**31), 2**32 - 1}
_FILL_VALUE = 1e20  # netCDF and its kin write 1e20, 9.97e36 and the like
_SPIKES = 2  # the highest values, which do not count towards a column's range
_VARIETY = 5  # distinct values that show a column to have a range, and not a list of payoffs
# Distances from the rest of a column, in units of its range:
_FAR, _VERY_FAR, _ABSURD = 1, 2, 10


def extremes_of(values: Iterable[float]) -> Extremes:
    ordered = sorted(set(values))
    del ordered[EXTREMES:-EXTREMES]
    return ordered


def find_codes(columns: Sequence[Extremes]) -> list[list[float]]:
    """The codes in each column: negative all-nines far outside it, and what is impossible in several."""
    codes = {_rounded(value) for values in columns for value in values if _is_stray_nines(value, values)}
    votes = Counter(_rounded(value) for values in columns for value in _out_of_place(values))
    for value in {_rounded(value) for values in columns for value in _impossible(values)}:
        if votes[value] >= (2 if looks_like_code(value) else 3):
            codes.add(value)
    if not codes:
        return [[] for _ in columns]
    # A code that is evident in one column is one in the others too, unless it lies among their data.
    rests = ([value for value in values if _rounded(value) not in codes] for values in columns)
    return [
        [value for value in values if not rest or not rest[0] <= value <= rest[-1]]
        if len(rest) < len(values)
        else []
        for values, rest in zip(columns, rests, strict=True)
    ]


def is_round(value: float) -> bool:
    """Whether a person could have chosen this number as a code. Most measurements fail this at once."""
    return math.isfinite(value) and (
        looks_like_code(value) or (value < 0 and _rounded(value) == round(value, 2))
    )


def could_be_code(value: float, nearest: float) -> bool:
    """A quick first test of a column's lowest or highest value, given the next one or NaN."""
    if value > 0:
        return value >= LEAST_POSITIVE_CODE and looks_like_code(value)
    return value < 0 and (looks_like_code(value) or not value >= 2 * nearest)


def stands_apart(value: float, nearest: float, farthest: float) -> bool:
    """Whether a value that was kept is far enough from the rest of its column to be worth a note."""
    return 2 * abs(value - nearest) > abs(nearest - farthest) > 0 or (is_nines(value) and nearest >= 0)


@lru_cache(1024)
def is_nines(value: float) -> bool:
    """-99, -99.99, -9999 and so on."""
    digits = f"{value:.0f}" if -1e15 < value < -1e6 else f"{value:.7g}"
    return re.fullmatch(r"-9(9+|9*\.9+)", digits) is not None


@lru_cache(1024)
def looks_like_code(value: float) -> bool:
    """A row of nines or of another digit, the limit of a number type, or a round negative."""
    if abs(value) < _FILL_VALUE and not value.is_integer() and "99" not in f"{value:.7g}".replace(".", ""):
        return False
    forms = r"99+(\.9+)?|-999\.25|-?9{3,}[78]|-?([1-8])\2{3,}|-[1-9]00+"
    return (
        is_nines(value)
        or value in _TYPE_LIMITS
        or abs(value) >= _FILL_VALUE
        or re.fullmatch(forms, f"{value:.7g}") is not None
    )


def kept_note(column: str, value: float) -> str:
    code = f"{value:.10g}" if value.is_integer() else f"{value:.7g}"
    return f"{column}: {code} was kept as a number. If it marks a missing value, give --missing {code}."


def _is_stray_nines(value: float, values: Extremes) -> bool:
    if value >= 0 or not is_nines(value):
        return False
    rest = [other for other in values if other >= 0 or not is_nines(other)]
    if not rest:
        return value < -99
    distance = _distance(value, rest)
    if value > 2 * rest[0] or (-value in rest and distance < _ABSURD):  # -999 beside 999 is a refund
        return False
    if value > -99:  # -9.9 is an ordinary reading wherever negatives are
        return rest[0] >= 0 and len(rest) >= _VARIETY and distance > _VERY_FAR
    return distance > _FAR or (value <= -999 and rest[0] >= 0)


def _out_of_place(values: Extremes) -> set[float]:
    """Once one column rules a round number out, being the only negative of another is enough."""
    lone_negative = len(values) > _VARIETY and values[0] < 0 <= values[1] and looks_like_code(values[0])
    return {*_impossible(values), *values[:lone_negative]}


def _impossible(values: Extremes) -> list[float]:
    """The lowest and the highest value, if the rest of the column rules them out."""
    body = [value for value in values if value >= 0 or not is_nines(value)]
    if len(body) <= _VARIETY:
        return []
    low, high = body[0], body[-1]
    needed = _VERY_FAR if body[1] >= 0 or looks_like_code(low) else _ABSURD
    below = low < 0 and low < 2 * body[1] and _distance(low, body[1:]) > needed
    above = high > 0 and could_be_code(high, body[-2]) and _distance(high, body[1:-1]) > _ABSURD
    return [low] * below + [high] * above


def _distance(value: float, rest: Sequence[float]) -> float:
    span = rest[-1 - _SPIKES * (len(rest) > _VARIETY + _SPIKES)] - rest[0]
    gap = max(rest[0] - value, value - rest[-1], 0)
    return gap / span if span else gap and _VERY_FAR + 1


def _rounded(value: float) -> float:
    """In single precision, -999.99 is not quite that number."""
    return float(f"{value:.7g}")

"""Numbers that loggers write for "no reading", such as -200 and -999.99."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from priorly.tables.database import literal
from priorly.tables.notation.numbers import parse_number
from priorly.tables.sql.dataset import Dataset
from priorly.tables.sql.numbers import NumericColumn

_TYPE_LIMITS = {-127, -128, 32767, -32767, -32768, 65535, 2**31 - 1, -(2**31), 2**32 - 1}
_MOST_CODES = 3
_VARIETY = 10  # this many different values show that a column has a range to be outside of


def without_codes(dataset: Dataset, columns: Sequence[NumericColumn]) -> list[NumericColumn]:
    """Make the codes missing: those that the user named, or else those that stand out."""
    if dataset.options.codes is not None:
        parsed = (
            parse_number(code) if "," not in code else parse_number(code, ",")
            for code in dataset.options.codes
        )
        named = [code for code in parsed if code is not None]
        return [_without_named(dataset, numbers, named) for numbers in columns]
    found: set[float] = set()
    cleaned = [_without_evident(dataset, numbers, found) for numbers in columns]
    # A code that is evident in one column is one in the others too, even if it is nearer to their data.
    return (
        [_without_evident(dataset, numbers, found) for numbers in cleaned]
        if found and len(cleaned) > 1
        else cleaned
    )


def looks_like_code(value: float) -> bool:
    """A row of nines or of another digit, the limit of a number type, or a round negative."""
    text = f"{value:.7g}"
    return (
        value in _TYPE_LIMITS
        or abs(value) >= 1e20
        or re.fullmatch(r"-?99+(\.9+)?|-9\.9+|-999\.25|-?9{3,}[78]|-?([1-8])\2{3,}|-[1-9]0{2,}", text)
        is not None
        or re.fullmatch(r"-?9{7,}", f"{value:.0f}") is not None
    )


def _without_named(dataset: Dataset, numbers: NumericColumn, codes: list[float]) -> NumericColumn:
    for code in codes:
        count, rest, _, _ = _apart_from(dataset, numbers, code)
        numbers = _noted(rest, code, count) if count else numbers
    return numbers


def _without_evident(dataset: Dataset, numbers: NumericColumn, found: set[float]) -> NumericColumn:
    for _ in range(_MOST_CODES):
        for value in (numbers.low, numbers.high):
            round_negative = value <= -9 and math.isfinite(value) and float(f"{value:.7g}") == round(value, 2)
            if not math.isfinite(value) or not (round_negative or looks_like_code(value)):
                continue
            count, rest, mean, variety = _apart_from(dataset, numbers, value)
            if value in found or _stands_out(value, count, rest, mean, variety):
                found.add(value)
                numbers = _noted(rest, value, count)
                break
        else:
            break
    return numbers


def _stands_out(value: float, count: int, rest: NumericColumn, mean: float, variety: int) -> bool:
    nines = re.fullmatch(r"-999+(\.9+)?", f"{value:.7g}") is not None or abs(value) >= 1e20
    if not rest.count:
        return nines
    gap, span = max(rest.low - value, value - rest.high), rest.high - rest.low
    if 0 <= rest.low < rest.high <= 10 and rest.whole and count > 1 and gap > 8 * span:
        return True  # yes/no answers and ratings have little variety, but a known range
    if not looks_like_code(value):
        return count >= 3 and variety >= _VARIETY and gap > 5 * span and rest.low > value / 2
    if count == 1:
        return nines and gap > 3 * span and abs(value) > 3 * abs(mean)
    if value > 0:
        varied = variety >= (_VARIETY / 2 if value >= 999 else _VARIETY)  # 99 may be the top of a price list
        return varied and gap > 2 * span and value > 1.5 * rest.high
    if nines or variety >= _VARIETY / 2:
        # Among data that are never negative, less distance is needed.
        return (gap > span and rest.low > value / 1.5) or (rest.low >= 0 and gap > (mean - rest.low) / 2)
    return False


def _apart_from(
    dataset: Dataset, numbers: NumericColumn, value: float
) -> tuple[int, NumericColumn, float, int]:
    """How often `value` occurs; the column without it; the mean of that, and how varied it is."""
    # Stored as float32, -999.99 is not quite that number.
    single = f"try_cast({literal(value)} AS FLOAT)::DOUBLE"
    sql = f"nullif({numbers.sql}, {literal(value)})"
    if numbers.field.kind == "number" and value != round(value):
        sql = f"nullif({sql}, {single})"
    finite = f"FROM (SELECT {sql} AS x FROM {dataset.rows}) WHERE isfinite(x)"
    [(count, low, high, whole, mean, removed)] = dataset.ask(
        f"""SELECT count(x) AS n, min(x) AS low, max(x) AS high, bool_and(x = floor(x)) AS whole,
        sum(x) AS total, count(*) - count(x) AS removed
        FROM (SELECT {sql} AS x FROM {dataset.rows} WHERE isfinite({numbers.sql}))""",
        """SELECT sum(n)::BIGINT, coalesce(min(low), 'nan'), coalesce(max(high), 'nan'), bool_and(whole),
        sum(total) / sum(n), sum(removed)::BIGINT FROM parts""",
    )
    # The range now leaves out any infinity, which must stay on record as a fault.
    unreadable = numbers.unreadable or int(numbers.faulty)
    rest = replace(numbers, sql=sql, count=count, low=low, high=high, whole=whole, unreadable=unreadable)
    variety = 0
    if count and (removed > 1 or looks_like_code(value)) and dataset.options.codes is None:
        [(variety,)] = dataset.ask(
            f"SELECT DISTINCT x {finite} LIMIT {_VARIETY}", "SELECT count(DISTINCT x) FROM parts"
        )
    return removed, rest, mean or 0.0, variety


def _noted(numbers: NumericColumn, code: float, count: int) -> NumericColumn:
    note = f"{numbers.field.name}: {code:.7g} read as missing ({count:,} {'row' if count == 1 else 'rows'})."
    return replace(numbers, notes=(*numbers.notes, note))

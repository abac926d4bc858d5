"""How a column writes its numbers: the decimal mark, per cent signs, and words in place of a reading."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from priorly.tables.decisions.sample import AmbiguousCellError
from priorly.tables.notation.numbers import (
    THOUSANDS_OR_DECIMALS,
    ascii_digits,
    is_number,
    parse_number,
    required_mark,
)

MOST_WORDS = 3  # more than these are categories or remarks
NOT_A_NUMBER = "is not a finite number. If it marks a missing value, name it with --missing"
MIXED_SHARES = (
    "is in a column that mixes percentages with plain shares, as in 12.5% and 0.125; write all alike"
)
_LONGEST_WORD = 16


def find_decimal_mark(own: Sequence[str], others: Iterable[str], separator: str | None) -> str | None:
    """The column's `own` cells decide; failing that, those of other columns. None if any mark will do."""
    own = list(map(ascii_digits, own))
    if mark := _usual_mark(own):
        return mark
    commas = [cell for cell in own if "," in cell and is_number(cell)]
    points = [cell for cell in own if THOUSANDS_OR_DECIMALS.fullmatch(cell)]
    if not (commas or points):
        return None
    mark = _usual_mark(others)
    if mark == "." or (mark and (commas or separator in (";", "\t"))):
        return mark
    # Beside 963, 1.120 is suspect: whatever wrote that last zero would have written 963.000.
    padded = any(cell.endswith("0") for cell in points)
    whole = any(re.fullmatch(r"-?[1-9]\d{0,2}", cell) for cell in own)
    if commas or (mark and separator) or separator == ";" or (whole and padded):
        cell = (commas or points)[0]
        readings = " or ".join(f"{parse_number(cell, mark):g}" for mark in ".,")
        raise AmbiguousCellError(
            cell, f"could be {readings}. Name the decimal mark with --decimal . or --decimal ,"
        )
    return "."


def _usual_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells require, or None if every cell can be read both ways."""
    votes = Counter(required_mark(cell) for cell in cells if "," in cell or "." in cell)
    return None if votes["."] == votes[","] else max(".,", key=votes.__getitem__)


def is_percentage(cell: str) -> bool:
    return "%" in ascii_digits(cell)


def may_mean_missing(word: str) -> bool:
    """Whether text in a numeric column, such as `ERR`, stands for "no reading" if it recurs."""
    return len(word) <= _LONGEST_WORD and not re.search(r"\d", word)


def named_numbers(codes: Iterable[str]) -> set[float]:
    """The numbers among the user's codes for missing."""
    parsed = (parse_number(code, "," if "," in code else ".") for code in codes)
    return {code for code in parsed if code is not None}

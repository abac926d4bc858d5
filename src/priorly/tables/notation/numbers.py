"""Numbers, answers and missing values as people write them, one cell at a time.

The patterns are valid both in Python and in DuckDB, which applies them to whole columns.
"""

import re
from collections.abc import Iterable

MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n", "nd"}
    | {"n.d.", "n/d", "no data", "nodata", "not available", "unknown", "undefined", "(null)", "(blank)", "mm"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "k.a."}
)
YES_WORDS = frozenset(
    {"true", "t", "yes", "y", "on", "success", "pass", "passed", "ja", "oui", "si", "sí", "wahr", "vrai"}
    | {"j", "sim", "sì", "✓", "✔", "✅"}
)
NO_WORDS = frozenset(
    {"false", "f", "no", "n", "off", "failure", "fail", "failed", "nein", "non", "falsch", "faux"}
    | {"nee", "não", "✗", "✘", "❌"}
)

SPACES = " \t\u00a0\u202f\u2009"
# Applied in order: typographic minus, currency and per cent signs, accountants' negatives.
TIDYING = (
    ("[\u2212\u2013]", "-"),
    (f"[{SPACES}]*[$€£¥₹%][{SPACES}]*", ""),
    (r"^\((.*)\)$|^(.*[0-9])-$", r"-\1\2"),
)
GROUP_MARKS = {".": f"[,'\u2019{SPACES}]", ",": f"[.'\u2019{SPACES}]"}
NUMBER = {
    decimal: rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"
    rf"|[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}})"
    rf"(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for decimal, mark in GROUP_MARKS.items()
}
THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def is_missing(text: str) -> bool:
    """Blank, a usual word for a missing value, or only punctuation, as in `-`, `?` and `***`."""
    return text.strip().casefold() in MISSING_WORDS or not (
        any(map(str.isalnum, text)) or parse_answer(text) is not None
    )


def parse_answer(text: str) -> bool | None:
    word = text.strip().casefold()
    return True if word in YES_WORDS else False if word in NO_WORDS else None


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The number in a cell, or None if there is none under this decimal mark."""
    text = text.strip()
    if not re.fullmatch(NUMBER[decimal], text):
        for pattern, replacement in TIDYING:
            text = re.sub(pattern, replacement, text)
        if not re.fullmatch(NUMBER[decimal], text):
            return None
    return float(re.sub(GROUP_MARKS[decimal], "", text).replace(",", "."))


def is_number(text: str) -> bool:
    return parse_number(text) is not None or parse_number(text, ",") is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells require, or None if every cell can be read both ways."""
    lead = sum(
        (parse_number(cell) is not None) - (parse_number(cell, ",") is not None)
        for cell in cells
        if "," in cell or "." in cell
    )
    return "." if lead > 0 else "," if lead < 0 else None

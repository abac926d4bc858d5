"""Times in a pattern of the user's: `strptime`, without the cases in which it ignores part of a cell."""

import re
from contextlib import suppress
from datetime import date, datetime

from priorly.tables.notation.numbers import ascii_digits
from priorly.tables.notation.times import LATEST_YEAR, full_year

# C's strptime has these, and Python's lacks them.
_SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "D": "%m/%d/%y", "R": "%H:%M", "r": "%I:%M:%S %p"}
_SYNONYMS = {"e": "%d", "h": "%b", "k": "%H", "l": "%I", "P": "%p"}
_DIRECTIVE = re.compile(r"%[-:#]?(.)")
_WEEKDAYS, _WEEKS, _DATES = set("aAuw"), set("UWV"), set("YyGmbBdjUWVcx")


class TimePattern:
    """`dated` says whether the times have a date, and not just a clock."""

    def __init__(self, pattern: str) -> None:
        pattern = _DIRECTIVE.sub(
            lambda found: (_SHORTHANDS | _SYNONYMS).get(found[1], f"%{found[1]}"), pattern
        )
        self._used = used = set(_DIRECTIVE.findall(pattern))
        self.dated = bool(used & _DATES)
        self._digits = len(f"{date(2000, 1, 1):{pattern}}")
        self._pattern = pattern.replace("%Y", "%G") if "V" in used else pattern
        # AM and PM count only beside %I.
        self._twelve_hours = self._pattern.replace("%H", "%I") if {"p", "H"} <= used else None

    def parse(self, cell: str, latest: int = LATEST_YEAR) -> datetime | None:
        """`latest` is the last year that two digits can stand for."""
        cell = ascii_digits(cell)
        # A spreadsheet drops the first zero of 01022024, which would then be 10 February.
        text = cell.zfill(self._digits) if cell.isdigit() else cell
        for pattern in filter(None, (self._twelve_hours, self._pattern)):
            with suppress(ValueError, OverflowError, re.error):
                return self._parse(text, pattern, latest)
        return None

    def _parse(self, text: str, pattern: str, latest: int) -> datetime:
        if "y" in self._used:  # the whole year, at the end, overrules strptime's choice of century
            year = full_year(f"{datetime.strptime(text, pattern):%y}", latest)
            text, pattern = f"{text} {year}", f"{pattern} %Y"
        if self._used & _WEEKS and not self._used & _WEEKDAYS:  # a week counts only beside one of its days
            start = datetime.strptime(f"{text} {7 if 'U' in self._used else 1}", f"{pattern} %u")
            if "V" not in self._used and start.year > datetime.strptime(text, pattern).year:
                raise ValueError(text)  # the year has no such week, unless by ISO's count
            return start
        return datetime.strptime(text, pattern)

"""Times in a pattern of the user's: `strptime`, without the cases in which it ignores part of a cell."""

import re
from datetime import date, datetime, timedelta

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
        if "V" in used and "d" not in used:
            pattern = pattern.replace("%Y", "%G")
        # A week counts only beside a day of the week, so give it its first.
        self._weekday = "" if used & _WEEKDAYS or not used & _WEEKS else " 7" if "U" in used else " 1"
        self._pattern = pattern + " %u" * bool(self._weekday)
        # AM and PM count only beside %I.
        self._twelve_hours = self._pattern.replace("%H", "%I") if {"p", "H"} <= used else None

    def parse(self, cell: str, latest: int = LATEST_YEAR) -> datetime | None:
        """`latest` is the last year that two digits can stand for."""
        cell = ascii_digits(cell)
        # A spreadsheet drops the first zero of 01022024, which would then be 10 February.
        text = (cell.zfill(self._digits) if cell.isdigit() else cell) + self._weekday
        for pattern in filter(None, (self._twelve_hours, self._pattern)):
            try:
                time = datetime.strptime(text, pattern)
                return self._in_century(time, latest) if "y" in self._used else time
            except (ValueError, OverflowError, re.error):
                continue
        return None

    def _in_century(self, time: datetime, latest: int) -> datetime:
        moved = time.replace(year=full_year(f"{time.year % 100:02}", latest))
        if self._used & _WEEKS:  # keep the day of the week
            moved += timedelta((time.weekday() - moved.weekday() + 3) % 7 - 3)
        return moved

"""How the cells of a row's time columns make one text, and what kind of time that text is."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from priorly.errors import InputError
from priorly.tables.decisions.sample import DATED_KINDS, AmbiguousCellError, ColumnSample
from priorly.tables.notation.names import DATE_WORDS, TIME_WORDS, mentions_time, shown, time_role, words
from priorly.tables.notation.times import (
    ELAPSED,
    EPOCHS,
    SECOND,
    is_clock,
    is_dotted_month,
    is_stamp,
    is_suffix,
    parse_day,
)

#: A pattern and its replacement, valid both in Python and in DuckDB.
Rewrite: TypeAlias = tuple[str, str]

_WHOLE = (r"\.0$", "")
_MIDNIGHT = (r"[T ]00:00(:00)?$", "")  # a workbook's dates come with one of their own
_PADDED = ("^", "000")
_NEXT_ROLE = {"year": "month", "month": "day", "hour": "minute", "minute": "second"} | dict.fromkeys(
    ("day", "date", "ordinal"), "hour"
)
_EPOCH_RANGE = (1e8, 5e9)  # seconds: 1973 to 2128, which no other unit of these years falls into
_YEARS = (1600, 2200)
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, as a spreadsheet counts
_RECENT_SERIAL_DAYS = (40_000, 50_000)  # 2009 to 2036


class CellText(NamedTuple):
    """The cell of the time column at `place`, after each rewrite in turn."""

    place: int
    rewrites: tuple[Rewrite, ...] = ()


class TimeFormat(NamedTuple):
    """`template` is joined to give a row's text. "typed" columns hold times already."""

    form: Literal["typed", "pattern", "number", "elapsed", "stamp"]
    template: tuple[str | CellText, ...] = (CellText(0),)
    date_order: str | None = None  # if the template fixes it
    note: str | None = None


def find_time_format(columns: Sequence[ColumnSample], asked: str | None) -> TimeFormat:
    """`asked` is the user's `--time-format`."""
    first = columns[0]
    if len(columns) == 1 and first.kind in (*DATED_KINDS, "elapsed"):
        return TimeFormat("typed")
    if asked and "%" in asked:
        return TimeFormat("pattern", _spaced(range(len(columns)))[1:])
    if len(columns) > 1:
        return _from_parts(columns)
    if not asked and first.filled and (period := _period(first)):
        return period
    if first.is_numeric:
        if not asked and _are_packed_dates(first):
            cause = "may be a date. Give --time-format, as in %d%m%Y or %y%m%d, or number"
            raise AmbiguousCellError(first.cells[0], cause)
        return TimeFormat("number")
    return TimeFormat("elapsed" if first.filled and re.match(ELAPSED, first.filled[0]) else "stamp")


def number_meaning(name: str, low: float, high: float, whole: bool) -> str:
    """What numbers in this range are in a time column: "compact" dates, "year", or a `--time-format`."""
    parts = set(words(name))
    dated = bool(parts & DATE_WORDS)
    for scale in (1, 100, 10**4, 10**6) if whole else ():  # digits of the clock after YYYYMMDD
        days = low // scale, high // scale
        if all(19000101 <= day < 21000000 and parse_day(f"{day:.0f}", "", "ymd") for day in days):
            return "compact"
    monthly = whole and (dated or parts & {"month", "period", "yearmonth"})
    if monthly and all(150001 <= end <= 220012 and 1 <= end % 100 <= 12 for end in (low, high)):
        return "compact"
    for epoch, unit in EPOCHS.items():
        if _within(_EPOCH_RANGE, low * unit / SECOND, high * unit / SECOND):
            return epoch
    counted = parts & {"step", "trial", "index"}
    if time_role(name) == "year" or (_within(_YEARS, low, high) and (dated or whole) and not counted):
        return "year"
    if dated and not (whole and "timestamp" in words(name)[:1]):
        return "excel" if _within(_SERIAL_DAYS, low, high) else "number"
    unitless = parts <= TIME_WORDS and not set(name) & set("([")
    return "excel" if unitless and not whole and _within(_RECENT_SERIAL_DAYS, low, high) else "number"


def _within(bounds: tuple[float, float], low: float, high: float) -> bool:
    return bounds[0] <= low and high <= bounds[1]


def _are_packed_dates(column: ColumnSample) -> bool:
    """As numbers, 240131 and 31012024 would be out of order or far from the next day."""
    day, month, year = r"([0-2]?\d|3[01])", r"(0?[1-9]|1[0-2])", r"(19|20)?\d\d"
    forms = (f"{day}(0\\d|1[0-2]){year}", f"{month}[0-3]\\d{year}", r"\d\d(0\d|1[0-2])[0-3]\d")
    return (
        bool(DATE_WORDS.intersection(column.words))
        and any(all(len(cell) > 4 and re.fullmatch(form, cell) for cell in column.cells) for form in forms)
        and number_meaning(column.name, min(column.numbers), max(column.numbers), whole=True) == "number"
    )


def _period(column: ColumnSample) -> TimeFormat | None:
    """Months, weeks and split years that would pass for something else."""
    cells = column.filled
    if all(map(is_dotted_month, cells)) and column.role != "year" and mentions_time(column.name):
        return TimeFormat("stamp", date_order="ymd")
    if "week" in column.words and all(re.fullmatch(r"(19|20)\d\d[-/]?[0-5]\d", cell) for cell in cells):
        return TimeFormat("stamp", (CellText(0, (("[-/]?(..)$", r"-W\1"),)),), "ymd")
    spans = [re.fullmatch(r"\d\d(\d\d)[-/](?:\d\d)?(\d\d)", cell) for cell in set(cells)]
    if (len(spans) > 1 or not is_stamp(cells[0])) and all(
        span and (int(span[1]) + 1) % 100 == int(span[2]) for span in spans
    ):
        note = f"{column.name}: {cells[0]} was read as the year {cells[0][:4]}."
        return TimeFormat("stamp", (CellText(0, (("[-/].*", ""),)),), "ymd", note)
    return None


def _spaced(places: Sequence[int]) -> tuple[str | CellText, ...]:
    return tuple(piece for place in places for piece in (" ", CellText(place)))


def _from_parts(columns: Sequence[ColumnSample]) -> TimeFormat:
    """A date and a clock, or their parts; then any columns with AM or PM and the zone."""
    suffixes = [place for place, one in enumerate(columns) if place and all(map(is_suffix, one.cells))]
    if len(suffixes) == len(columns) - 1:
        return TimeFormat("stamp", (CellText(0), *_spaced(suffixes)))
    roles = _roles({place: one for place, one in enumerate(columns) if place not in suffixes})

    def part(role: str, *rewrites: Rewrite, absent: str = "00") -> str | CellText:
        return CellText(roles[role], (_WHOLE, *rewrites)) if role in roles else absent

    if "clock" in roles:
        clock = [part("clock")]
    elif "hhmm" in roles:
        clock = [part("hhmm", _PADDED, ("^.*(..)(..)$", r"\1:\2"))]
    else:
        clock = [part("hour"), ":", part("minute"), ":", part("second")]
    ending = (" ", *clock) * bool(roles.keys() & {"clock", "hhmm", "hour"}) + _spaced(suffixes)
    if "date" in roles:
        return TimeFormat("stamp", (part("date", _MIDNIGHT), *ending))
    if "year" not in roles:
        raise InputError(
            f"the time columns {shown(one.name for one in columns)} hold neither a date nor a year"
        )
    if "month" in roles:
        within = [part("month"), "-", part("day", absent="1")]
    elif period := next((role for role in ("week", "quarter") if role in roles), None):
        within = [part(period, ("^[WwQq]?", period[0]))]
    else:
        within = [
            part("ordinal" if "ordinal" in roles else "day", _PADDED, ("^.*(...)$", r"\1"), absent="001")
        ]
    return TimeFormat("stamp", (part("year"), "-", *within, *ending), "ymd")


def _roles(columns: dict[int, ColumnSample]) -> dict[str, int]:
    """A column holds what its cells show, or what its name says, or what follows the column before it."""
    roles: dict[str, int] = {}
    role = ""
    for place, column in columns.items():
        cell = next(iter(column.filled), "")
        whole_date = column.role in ("day", "month") and len(cell) > 5 and any(map(str.isdigit, cell))
        if column.kind == "elapsed" or (is_clock(cell) and (roles or ":" in cell)):
            role = "clock"
        elif column.role and column.role not in roles and not whole_date:
            role = column.role
        else:
            role = _NEXT_ROLE.get(role) or ("year" if 0 < len(cell) <= 4 else "date")
        packed = column.words == ["hhmm"] or any(one.isdigit() and len(one) > 2 for one in column.filled)
        roles["hhmm" if role == "hour" and packed else role] = place
    return roles

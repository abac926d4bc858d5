"""The cells of a time column as numbers (microseconds, for clocks and dates) and as text for output."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

from priorly.errors import InputError
from priorly.streams.setup import Setup
from priorly.tables.notation.numbers import parse_number
from priorly.tables.notation.times import DAY, ELAPSED, EPOCHS, EXCEL_EPOCH, HOUR, SECOND, parse_stamp
from priorly.tables.sql.numeric_times import number_format

_START, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_UTC_START = _START.replace(tzinfo=UTC)
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:")
_DIGITS_AS_ZEROS = str.maketrans("123456789 ", "000000000T")
_PLAIN_SHAPE = re.compile(r"0000-00-00T00:00:00(\.0{1,6})?(Z|\+00:00)?")
_THREE_NUMBERS = re.compile(r"\D*\d\d?([-/. ]+)\d\d?\1(\d\d|\d{4})(?!\d)")
_CLOCKS = {
    "local": "a date without a time zone",
    "utc": "a date with a time zone",
    "elapsed": "a time of day",
    "number": "a plain number",
}
_LARGEST = 1e30

Time = tuple[float, str]


class TimeReader:
    """The first time of a run settles what the setup leaves open. Later ones must be of the same kind."""

    def __init__(self, setup: Setup, name: str) -> None:
        self._setup, self._name, self._first = setup, name, True
        self._pattern = setup.time_format if "%" in (setup.time_format or "") else None

    def read(self, cells: Sequence[str]) -> tuple[list[float], list[str], dict[int, str]]:
        """The times (NaN if unreadable), their labels, and by position why any cannot be read."""
        if len(cells) > 16 and not self._first and not self._pattern:
            with suppress(ValueError, OverflowError):
                if found := self._all_at_once(cells):
                    return *found, {}
        times, labels, faults = [], [], {}
        previous, time, label = None, math.nan, ""
        for place, cell in enumerate(cells):
            if cell != previous:
                try:
                    (time, label), previous = self._time(cell.strip()), cell
                except InputError:
                    raise
                except (ValueError, OverflowError) as error:
                    previous, time, label = None, math.nan, ""
                    faults[place] = str(error) if isinstance(error, _Unusable) else "is not a time"
            times.append(time)
            labels.append(label)
        return times, labels, faults

    def _all_at_once(self, cells: Sequence[str]) -> tuple[list[float], list[str]] | None:
        """What `_time` gives, for the forms that machines usually write."""
        joined, setup = "\n".join(cells) + "\n", self._setup
        shapes = joined.translate(_DIGITS_AS_ZEROS)
        if setup.numbers_mean in ("number", *EPOCHS) and not shapes.strip("0\n"):
            numbers = np.array(cells, dtype=np.int64)
            if setup.numbers_mean == "number":
                return (numbers * 1.0).tolist(), list(map(str, numbers.tolist()))
            unit = setup.numbers_mean.removeprefix("epoch-")
            stamps, zone = numbers.view(f"M8[{unit}]").astype("M8[us]"), "+00:00"
            if numbers.max() * float(EPOCHS[setup.numbers_mean]) > 1e17:
                return None
        else:
            shape = shapes[: len(cells[0]) + 1]
            form = _PLAIN_SHAPE.fullmatch(shape[:-1])
            if not form or shapes != shape * len(cells) or setup.clock != ("utc" if form[2] else "local"):
                return None
            zone = "+00:00" if form[2] else ""
            bare = joined.replace(f"{form[2] or ''}\n", "\n").replace(" ", "T")
            if "+" in bare or "0000-" in bare:
                return None
            texts = bare.split()
            stamps = np.array(texts, dtype="M8[us]")
            if not form[1]:
                labels = bare.replace("\n", f"{zone}\n").split() if zone else texts
                return stamps.view(np.int64).astype(float).tolist(), labels
        whole = not (stamps.view(np.int64) % SECOND).any()
        text = "\n".join(np.datetime_as_string(stamps, "s" if whole else "us").tolist()) + "\n"
        labels = text.replace(".000000", "").replace("\n", f"{zone}\n").split()
        return stamps.view(np.int64).astype(float).tolist(), labels

    def _time(self, cell: str) -> Time:
        if self._pattern:
            return self._moment(datetime.strptime(cell, self._pattern))
        if _ISO.match(cell):
            try:
                moment = datetime.fromisoformat(cell)
            except ValueError:
                return self._written(cell)
            return self._moment(moment)
        try:
            number: float | None = float(cell)
        except ValueError:
            number = parse_number(cell, ",") if cell.count(",") == 1 else None
        if number is not None:
            return self._counted(cell, number)
        if parts := re.match(ELAPSED, cell):
            hours, minutes, seconds = int(parts[1]), int(parts[2]), float((parts[3] or "0").replace(",", "."))
            hours = hours % 12 + 12 * (parts[4].lower() == "pm") if parts[4] else hours
            if minutes > 59 or seconds >= 61 or hours > 1e9:
                raise ValueError(cell)
            self._require("elapsed")
            label = f"{hours:02}:{minutes:02}:{seconds:09.6f}".removesuffix(".000000")
            return float(hours * HOUR + round((minutes * 60 + seconds) * SECOND)), label
        return self._written(cell)

    def _counted(self, cell: str, number: float) -> Time:
        setup = self._setup
        if not abs(number) < _LARGEST:
            raise ValueError(cell)
        meaning = setup.numbers_mean
        if meaning is None and self._first:
            meaning = setup.time_format or number_format(self._name, number, number, number.is_integer())
            meaning = "number" if meaning == "year" or setup.clock == "number" else meaning
        if meaning == "number":
            self._require("number")
            time = number, str(int(cell)) if cell.isdigit() else repr(number).removesuffix(".0")
        elif meaning == "compact":
            time = self._written(cell)
        elif meaning == "excel":
            moment = _START + timedelta(seconds=round((number - EXCEL_EPOCH) * 86400))
            time = self._moment(moment, timed=not number.is_integer())
        elif meaning in EPOCHS:
            scale = EPOCHS[meaning]
            exact = int(cell) * round(1000 * scale) // 1000 if cell.isdigit() else round(number * scale)
            time = self._moment(_UTC_START + exact * _MICROSECOND)
        else:
            raise ValueError(cell)
        setup.numbers_mean = meaning
        return time

    def _written(self, cell: str) -> Time:
        order = self._setup.date_order
        if len(cell) > 100:
            raise ValueError(cell)
        if order is None and (parts := _THREE_NUMBERS.match(cell)):
            if not self._first:
                raise ValueError(cell)
            orders = ["dmy"] if "." in parts[1] and len(parts[2]) == 4 else ["dmy", "mdy", "ymd"]
            orders = [one for one in orders[: 3 if len(parts[2]) == 2 else 2] if parse_stamp(cell, one)]
            if len(orders) > 1:
                raise InputError(
                    f"the time {cell!r} in the column {self._name!r} can be read in several ways. Give "
                    + " or ".join(f"--date-order {one}" for one in orders)
                )
            order = orders[0] if orders else None
        if not (found := parse_stamp(cell, order or "dmy")):
            raise ValueError(cell)
        moment = _START + found[0] * _MICROSECOND
        if found[1] is not None:
            moment = moment.replace(tzinfo=timezone(timedelta(seconds=found[1])))
        time = self._moment(
            moment, timed=bool(found[0] % DAY) or ":" in cell or len(cell) > 11 * cell.isdigit() > 0
        )
        self._setup.date_order = order
        return time

    def _moment(self, moment: datetime, *, timed: bool = True) -> Time:
        zoned = moment.tzinfo is not None
        self._require("utc" if zoned else "local")
        label = moment.isoformat() if timed else moment.date().isoformat()
        return float((moment - (_UTC_START if zoned else _START)) // _MICROSECOND), label

    def _require(self, clock: str) -> None:
        known = self._setup.clock = self._setup.clock or clock
        if clock != known:
            cause = f"is {_CLOCKS[clock]}, but each earlier time was {_CLOCKS[known]}"
            raise (
                InputError(f"the first time {cause}, in the saved state") if self._first else _Unusable(cause)
            )
        self._first = False


class _Unusable(ValueError):
    """A time that can be read, but not compared with the others."""

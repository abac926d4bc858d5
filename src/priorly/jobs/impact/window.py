"""`--at` and `--until`: from times as people give them to the rows between."""

import datetime
import math
import re
from typing import Any

import numpy as np

from priorly.errors import InputError
from priorly.tables.axis import TimeAxis
from priorly.tables.notation.times import DAY, SECOND, parse_elapsed, parse_stamp
from priorly.tables.options import DATE_ORDERS

_YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")
_CLOCK = re.compile(r"\d[:h]\d|\dT\d")


def window(axis: TimeAxis, at: Any, until: Any, date_order: str | None) -> tuple[int, int]:
    """The first row at or after `at`, and the first after `until`. A date stands for its whole day."""
    times, first, _ = _span(axis, at, "--at", date_order)
    start, stop = _first_from(times, first), len(times)
    if start == stop or first < times[0]:
        raise InputError(
            f"--at {at} is outside the data, which run from {axis.label(0)} to {axis.label(stop - 1)}"
        )
    if until is not None:
        times, _, last = _span(axis, until, "--until", date_order)
        stop = _first_from(times, last)
        if stop <= start:
            raise InputError(f"--until {until} is before the first row from --at on, at {axis.label(start)}")
    return start, stop


def _first_from(times: Any, moment: float) -> int:
    later = times >= moment  # a local clock may go back
    return int(later.argmax()) if later.any() else len(times)


def _span(axis: TimeAxis, given: Any, option: str, date_order: str | None) -> tuple[Any, float, float]:
    """The times to compare with, and where the given one begins and ends among them."""
    kind, text = axis.type.kind, _text(given)
    if kind in ("date", "stamp", "zoned"):
        local = axis.stored if axis.offsets is None else axis.stored + axis.offsets * SECOND
        if _YEAR_OR_MONTH.fullmatch(text) and int(text[5:] or 1) in range(1, 13):
            first, stop = (np.datetime64(text) + np.arange(2)).astype("M8[us]").view(np.int64).tolist()
            return local, first, stop
        if stamp := _stamp(text, option, date_order):
            moment, offset = stamp
            length = 1 if moment % DAY or _CLOCK.search(text) else DAY
            if offset is None or axis.offsets is None:
                return local, moment, moment + length
            return axis.stored, moment - offset * SECOND, moment - offset * SECOND + length
    elif kind == "elapsed":
        if (elapsed := parse_elapsed(text)) is not None:
            return axis.stored, elapsed, elapsed + 1
    elif re.fullmatch(r"[+-]?\d{1,18}", text) and axis.stored.dtype.kind == "i":
        return axis.stored, int(text), int(text) + 1
    elif re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text):
        return axis.stored, float(text), math.nextafter(float(text), math.inf)
    example = "a row's number, from 1" if kind == "row" else f"a time such as {axis.label(len(axis.t) // 2)}"
    raise InputError(f"{option} is {given!r}, but must be {example}")


def _text(given: Any) -> str:
    return given.isoformat() if isinstance(given, datetime.date) else str(given).strip()


def _stamp(text: str, option: str, date_order: str | None) -> tuple[int, int | None] | None:
    """Day and month are in the order of the file's dates, if it has one."""
    if date_order in ("dmy", "mdy") and (stamp := parse_stamp(text, date_order)):
        return stamp
    readings = {parse_stamp(text, order) for order in DATE_ORDERS} - {None}
    if len(readings) > 1:
        raise InputError(f"{option} {text} could be read as several dates; write it as year-month-day")
    return readings.pop() if readings else None

"""The cells of a value column as numbers: NaN if missing, and infinity if they cannot be used."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from priorly.streams.series import LARGEST
from priorly.streams.setup import Setup
from priorly.tables.notation.numbers import THOUSANDS_OR_DECIMALS, is_missing, parse_answer, parse_number


class ValueReader:
    """The first cell that only one decimal mark can explain settles the mark for the whole stream."""

    def __init__(self, setup: Setup, separator: str) -> None:
        self._setup, self._separator = setup, separator
        self._words = {code.casefold() for code in setup.missing or ()}
        codes = (parse_number(code, "," if "," in code else ".") for code in self._words)
        self._codes = {code for code in codes if code is not None}

    def read(self, columns: Sequence[Sequence[Any]]) -> list[tuple[list[float], dict[int, str]]]:
        """For each column, the numbers, and by position why any cell cannot be used."""
        found: list[tuple[list[float], dict[int, str]]] = [(self._at_once(cells), {}) for cells in columns]
        rest = [(cells, *one) for cells, one in zip(columns, found, strict=True) if not one[0]]
        # Row by row, so that the same cell settles the decimal mark however the input was cut.
        for row in range(len(columns[0])) if rest else ():
            for cells, numbers, faults in rest:
                try:
                    numbers.append(self._number(cells[row]))
                except ValueError as error:
                    numbers.append(math.inf)
                    faults[row] = str(error)
        return found

    def _at_once(self, cells: Sequence[Any]) -> list[float]:
        """Empty, unless all are plain numbers."""
        if self._plain(cells):
            with suppress(ValueError, TypeError, OverflowError):
                numbers = list(map(float, cells))
                if sum(map(abs, numbers)) <= LARGEST and self._codes.isdisjoint(numbers):
                    return numbers
        return []

    def _plain(self, cells: Sequence[Any]) -> bool:
        """Whether `float` would read these as `_number` does, wherever it succeeds."""
        try:
            return self._setup.decimal == "." or "." not in "".join(cells)
        except TypeError:
            return not any(isinstance(cell, str) for cell in cells)

    def _number(self, cell: Any) -> float:
        if isinstance(cell, str):
            number = self._written(cell)
        elif cell is None or type(cell).__name__ in ("NAType", "MaskedConstant"):
            return math.nan
        else:
            try:
                number = float(cell)
            except (TypeError, OverflowError):
                raise ValueError("is not a number") from None
        if number in self._codes:
            return math.nan
        if abs(number) > LARGEST:
            raise ValueError(f"is beyond the limit of {LARGEST:g}")
        return number

    def _written(self, cell: str) -> float:
        setup = self._setup
        if setup.decimal is None and ("." in cell or "," in cell):
            point, comma = parse_number(cell, "."), parse_number(cell, ",")
            if point is not None and comma is not None:
                if "," in cell and self._separator != ";":
                    raise ValueError(f"could be {point:g} or {comma:g}; give --decimal . or --decimal ,")
                if self._separator == ";" and THOUSANDS_OR_DECIMALS.fullmatch(cell.strip()):
                    return point
                setup.decimal = "," if "," in cell else "."
            elif point is not None or comma is not None:
                setup.decimal = "," if point is None else "."
        if setup.decimal != "," or "." not in cell:
            with suppress(ValueError):
                return float(cell)
        if cell.strip().casefold() in self._words or is_missing(cell):
            return math.nan
        number = parse_number(cell, setup.decimal or ".")
        if number is None and (number := parse_answer(cell)) is None:
            mark = f" with the decimal mark {setup.decimal!r}" if "," in cell or "." in cell else ""
            raise ValueError(f"is not a number{mark if setup.decimal else ''}")
        return float(number)

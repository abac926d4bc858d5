"""Lines of CSV or JSON as batches of rows. Each line is read on its own, so a bad one spoils no other."""

import csv
import json
import re
from collections.abc import Sequence
from itertools import repeat
from typing import Any, Literal

import orjson

from priorly.errors import InputError
from priorly.streams.lines import MAX_LINE_LENGTH, TOO_LONG
from priorly.streams.rows import Batch, RecordReader, RowReader
from priorly.streams.setup import Setup
from priorly.tables.decisions.headers import find_header, is_comment, is_data
from priorly.tables.notation.names import distinct, folded
from priorly.tables.notation.numbers import is_missing

_MOST_LINES_ABOVE = 100  # apart from comments
_SPACES = " "
_ALONE = "\n"  # the separator of a lone column
_LONG = f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters"


class Parser:
    """`format` and `rows` are None until the first row of data."""

    def __init__(self, setup: Setup, source: str) -> None:
        self.setup, self._source = setup, source
        self.format: Literal["csv", "jsonl"] | None = None
        self.rows: RowReader | None = None
        self._records = RecordReader(setup, source)
        # Lines by their numbers. Once the data begin, just the rows that were too bad to be told as data.
        self._above: dict[int, str] = {}
        self._header: list[str] = []
        self._separator, self._count = ",", 0
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))

    def parse(self, lines: list[str]) -> Batch | None:
        numbers: Sequence[int] = range(self._count + 1, self._count + len(lines) + 1)
        self._count += len(lines)
        if self.format is None:
            start = next(
                (row for row, line in enumerate(lines) if self._begins_data(line, numbers[row])), None
            )
            if start is None:
                return None
            lines, numbers = [*self._above.values(), *lines[start:]], [*self._above, *numbers[start:]]
        return (self._objects if self.format == "jsonl" else self._cells)(lines, numbers) if lines else None

    def finish(self) -> None:
        """A header alone is an empty stream. Anything longer was meant to hold data."""
        if self.format is None and len(self._above) > 2:
            raise self._no_data()

    def _begins_data(self, line: str, number: int) -> bool:
        if line == TOO_LONG:
            raise InputError(f"{self._source}: {_LONG}")
        if "\0" in line:
            raise InputError(f"{self._source} holds NUL bytes: it is not text, or needs --encoding")
        text = line.strip()
        if re.match(r"\[\s*($|\{)", text):
            raise InputError(f"{self._source} is a JSON array, but watch needs one object on each line")
        if text.startswith("{") and _decoded(text):
            self.format = "jsonl"
        elif text.strip(",;") and not is_comment([text]) and ('":' in text or not self._starts_table(line)):
            self._above[number] = line
            if len(self._above) > _MOST_LINES_ABOVE:
                raise self._no_data()
        return self.format is not None

    def _no_data(self) -> InputError:
        return InputError(
            f"{self._source} has no row of numbers, as CSV or JSON, in its first {len(self._above)} lines"
        )

    def _starts_table(self, line: str) -> bool:
        """If `line` is the first row of data, settle the separator, the header and the columns."""
        setup = self.setup
        separator = self._separator_of(line, list(self._above.values()))
        first = [cell.strip() for cell in _split(line, separator) or ()]
        above = [[cell.strip() for cell in _split(other, separator) or ()] for other in self._above.values()]
        asked = {folded(name) for names in (setup.time, setup.value, setup.by) for name in names or ()}
        data = sum(map(is_data, first))
        if not data and not (above and all(map(is_missing, first)) and len(first) == len(above[-1]) == 1):
            return False
        if not is_data(first[0]) and (first[0].endswith(":") or any(folded(cell) in asked for cell in first)):
            return False
        while len(above) > 1 and len(above[-1]) > len(first) == len(above[-2]):  # a bad row, not the header
            above.pop()
        header = find_header([*above, *[first] * (len(above) + 2)], asked) if above else None
        written = header.names if header and header.row < len(above) else []
        known = setup.header or []
        # Such as `Station,12` above the header; or a key and a value, if the columns are known.
        labelled = not written and data < 2 and first[0] and not is_data(first[0])
        if labelled and len(first) != len(known) and "column1" not in asked:
            return False
        names = distinct(written or [""] * len(first))
        if len(known) == len(names) and (not written or known == distinct([""] * len(known))):
            names = known
        self.rows = RowReader(
            names, (first + [""] * len(names))[: len(names)], setup, self._source, separator
        )
        setup.header = names if setup.header is None else setup.header
        self._above = dict(list(self._above.items())[header.body :]) if header and written else {}
        self.format, self._separator, self._header = "csv", separator, written
        return True

    def _separator_of(self, line: str, above: list[str]) -> str:
        marks = _marks(line)
        lone_name = len(above) == 1 and "," not in above[0]
        if re.fullmatch(r"-?[\d.]+,\d+\s*", line) and (lone_name or self.setup.decimal == ","):
            return _ALONE
        headed = [mark for mark in marks if any(mark in other for other in above[-3:])]
        if found := headed or marks or (len(above) == 1 and _marks(above[0])):
            return found[0]
        return _SPACES if not is_data(line.strip(' "')) and any(map(is_data, line.split())) else _ALONE

    def _cells(self, lines: list[str], numbers: Sequence[int]) -> Batch | None:
        assert self.rows
        separator, width, text = self._separator, len(self.rows.names), "\n".join(lines)
        if not (separator == _SPACES or any(mark in text for mark in ('"', "#", "`", "\0"))):
            usual = set(map(str.count, lines, repeat(separator))) == {width - 1}
            blank = width > 1 and f"\n{separator * (width - 1)}\n" in f"\n{text}\n"
            if usual and not blank and not (self._header and self._header[0] in text):
                flat = text.replace("\n", separator).split(separator)
                return self.rows.read([flat[place::width] for place in range(width)], numbers, {}, text=True)
        rows: list[list[str]] = []
        kept, broken = [], {}
        for number, line in zip(numbers, lines, strict=True):
            cells = _split(line, separator)
            if line.startswith(("# ", "```")) or (width > 1 and not line.strip(f" {separator}")):
                continue
            if cells and cells[0].strip() in self._header[:1] and list(map(str.strip, cells)) == self._header:
                continue
            if cells and len(cells) > width and not "".join(cells[width:]).strip():
                del cells[width:]
            if cells is None or len(cells) != width or line == TOO_LONG:
                found = (
                    f"it has {len(cells)} cells in place of {width}" if cells else "its quotes do not pair up"
                )
                broken[len(rows)], cells = _LONG if line == TOO_LONG else found, [""] * width
            rows.append(cells)
            kept.append(number)
        return self.rows.read(list(zip(*rows, strict=True)), kept, broken, text=True) if rows else None

    def _objects(self, lines: list[str], numbers: Sequence[int]) -> Batch | None:
        records: list[dict[str, Any]] = []
        kept, broken = [], {}
        for number, line in zip(numbers, lines, strict=True):
            record = _decoded(line)
            if type(record) is not dict:
                if not line.strip():
                    continue
                broken[len(records)], record = _LONG if line == TOO_LONG else "it is not a JSON object", {}
            records.append(record)
            kept.append(number)
        batch = self._records.read(records, kept, broken) if records else None
        self.rows = self._records.rows
        return batch


def _marks(line: str) -> list[str]:
    """The separators outside quotes. A comma comes last, as it may be a decimal mark."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    return [mark for mark in "\t;|," if mark in unquoted]


def _split(line: str, separator: str) -> list[str] | None:
    if separator == _SPACES:
        return re.split(r"\s+(?!\d\d?:\d\d)", line.strip())
    if '"' not in line:
        return line.split(separator)
    try:
        delimiter = "\x1f" if separator == _ALONE else separator
        return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _decoded(line: str) -> Any:
    try:
        return orjson.loads(line)
    except ValueError:
        try:  # Python itself writes NaN and Infinity, which are not JSON
            return json.loads(line) if "NaN" in line or "Infinity" in line else None
        except (ValueError, RecursionError):
            return None

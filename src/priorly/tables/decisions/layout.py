"""How lines of text make a table: what separates the cells, and which line is the header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from priorly.tables.decisions.headers import Header, find_header, is_comment, is_data
from priorly.tables.decisions.sample import AmbiguousCellError
from priorly.tables.decisions.time_format import number_meaning
from priorly.tables.notation.names import distinct
from priorly.tables.notation.numbers import is_missing, is_number
from priorly.tables.options import MAX_LINE_LENGTH, ONE_COLUMN, ReadOptions

#: Matches the start of a row that is commented out. `#12` and `#ff0000` may be keys. Valid in DuckDB too.
REMARK = r"^(#( |$|\d+[-/.]\d+[-/.]\d)|```)"

_MARKS = "\t;|,"  # a comma comes last, as it may be a decimal mark
SINGLE_GAP = r"\s+(?!\d\d?:\d\d)"  # a clock stays with its date
_GAPS = (r"\s{2,}|\t", SINGLE_GAP, r"\s+")
_QUOTED_WORD = r'(?<!\S)"[^"]*"(?!\S)'
_QUOTED_CELL = r'(?<![^,;|\t\n]) *"(?:[^"]|"")*"'
_JUDGED_CELLS = 50  # of a line


class Dialect(NamedTuple):
    """In text aligned with spaces, `gap` is the pattern between cells, and `separator` takes its place."""

    separator: str
    gap: str | None = None

    def delimited(self, line: str) -> str:
        """The line with `separator` between its cells."""
        if self.gap is None:
            return line
        bare = re.sub(r"^#\s+", "#", line.strip())
        return re.sub(f"({_QUOTED_WORD})|{self.gap}", lambda found: found[1] or self.separator, bare) + "\n"


class TextLayout(NamedTuple):
    dialect: Dialect
    header: Header
    width: int  # of the header, or else of the widest row
    widest: int
    lines_above: int  # the first row of data

    @property
    def names(self) -> list[str]:
        return distinct([name.strip(",;") for name in self.header.names] or [""] * self.width)


def find_layout(lines: Sequence[str], dialect: Dialect, asked: Collection[str]) -> TextLayout:
    """`lines` end in line breaks. `asked` are the folded column names that the user gave."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    unquoted = (line.replace('"', "") if line[:1] == "#" and line.count('"') % 2 else line for line in lines)
    reader = csv.reader(map(dialect.delimited, unquoted), delimiter=dialect.separator, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    if dialect.separator == "\t" and _has_row_names(rows):
        rows[0].insert(0, "")
    header = find_header(rows, asked)
    widest = max(map(len, rows[header.body :]), default=0)
    width = len(header.names) or widest
    return TextLayout(dialect, header, width, max(width, widest), ends[header.body])


def _has_row_names(rows: list[list[str]]) -> bool:
    """R numbers the rows, in a first column that the header leaves out."""
    numbered = dict.fromkeys(row[0] if len(row) == len(rows[0]) + 1 else "" for row in rows[1:9])
    return len(rows) > 2 and list(numbered) == [str(place + 1) for place in range(len(numbered))]


def find_dialect(lines: Sequence[str], options: ReadOptions, asked: Collection[str]) -> Dialect:
    """Judge by the later half of the lines, since titles lack the punctuation of the data."""
    if options.delimiter == " ":
        return Dialect("\t", _gap(lines) or SINGLE_GAP)
    if options.delimiter:
        return Dialect(options.delimiter)
    text = "".join(line for line in lines if line.strip(" \n,;\t") and not is_comment([line.strip()]))
    live = re.sub(_QUOTED_CELL, "text", text).rstrip("\n").split("\n")
    data = live[len(live) // 2 :]
    marks = [mark for mark in _MARKS if 2 * sum(mark in line for line in data) >= len(data)]
    if marks == [","] and _commas_are_in_numbers(live, options.decimal, asked):
        marks = []
    if marks:
        return Dialect(marks[0] if len(marks) == 1 else max(marks, key=lambda mark: _fit(mark, live, data)))
    gap = _gap(lines)
    return Dialect("\t", gap) if gap else Dialect(ONE_COLUMN)


def _fit(mark: str, live: list[str], data: list[str]) -> tuple[bool, int]:
    """Whether other marks are left only within numbers and dates; and the lines with the usual count."""
    cells = (cell.strip() for cell in data[len(data) // 2].split(mark)[:_JUDGED_CELLS])
    clean = all(is_data(cell) or is_missing(cell) or set(cell).isdisjoint(_MARKS) for cell in cells)
    usual = Counter(line.count(mark) for line in data).most_common(1)[0][0]
    return clean, sum(line.count(mark) == usual for line in live)


def _commas_are_in_numbers(lines: list[str], decimal: str | None, asked: Collection[str]) -> bool:
    """Decimal commas are as regular as separators, but a header shows which they are."""
    rows = [line.split()[:_JUDGED_CELLS] for line in lines]
    if decimal == "," and all(is_number(line) for line in lines[len(lines) // 2 :]):
        return True
    others = [
        place for place, row in enumerate(rows) if any("," in one and not is_number(one) for one in row)
    ]
    if others:
        below = others[-1] + 1
        return 2 * below <= len(rows) and not any(map(is_number, rows[below]))
    if any(len(row) != 1 or "," not in row[0] for row in rows):
        return True
    return decimal is None and "column2" not in asked and _is_one_number(list(dict.fromkeys(lines)))


def _is_one_number(lines: list[str]) -> bool:
    """Without a header, `20,5` is one number or two. Two, if the first counts the rows or is a time."""
    pairs = [re.fullmatch(r"\s*(-?\d+),(\d+)\s*", line) for line in lines]
    firsts = [float(pair[1]) for pair in pairs if pair]
    if len(firsts) < len(lines):
        return False
    steps = {later - earlier for earlier, later in pairwise(firsts)}
    counts = len(steps) == 1 and min(steps) > 0 if steps else firsts[0] in (0, 1)
    if counts or number_meaning("", min(firsts), max(firsts), whole=True) != "number":
        return False
    if any(pair and re.match(r"0\d", pair[2]) for pair in pairs):
        return True
    cause = "could be one number or two. Give --decimal , for one, or --separator , for two"
    raise AmbiguousCellError(lines[0].strip(), cause)


def _gap(lines: Sequence[str]) -> str | None:
    """What separates the columns of space-aligned text, if that is what the lines are."""
    live = [re.sub(_QUOTED_WORD, "text", line.strip()) for line in lines if line.strip()]
    body = [line for line in live if not is_comment([line])]
    if not body:
        return None
    fitting = []
    for gap in _GAPS:
        width = Counter(len(re.split(gap, line)) for line in body[len(body) // 2 :]).most_common(1)[0][0]
        last = re.split(gap, body[-1])
        unsplit = any(all(map(is_data, cell.split())) and not is_data(cell) for cell in last)
        if width > 1 and not unsplit and (any(map(is_data, last)) or "  " in body[-1]):
            rows = (re.split(gap, line.lstrip("# ")) for line in live)
            if any(len(row) == width and not any(map(is_data, row)) for row in rows):  # a header
                return gap
            fitting.append(gap)
    headless = any(map(is_data, body[0].split()))
    return fitting[0] if fitting and (headless or (lines[0].startswith('"') and '" "' in lines[0])) else None

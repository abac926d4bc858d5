"""Delimited and space-aligned text, from any encoding, as a table of text cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from glob import escape
from itertools import islice
from pathlib import Path

import chardet
import duckdb

from priorly.errors import InputError
from priorly.tables.database import Connection
from priorly.tables.decisions.headers import Header, find_header, is_comment, is_data
from priorly.tables.notation.numbers import is_number
from priorly.tables.options import MAX_LINE_LENGTH

_BLOCK = 1 << 17
_HEAD_LINES = 120
# Digits say nothing about a language, so the choice is kept to what spreadsheets write.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ONE_COLUMN = "\x1f"  # a separator that no text holds
_SINGLE_SPACES = re.compile(r"\s+(?!\d\d?:\d\d)")  # a clock stays with its date
_QUOTED = r'(?<!\S)"[^"]*"(?!\S)'


@dataclass
class Sheet:
    """A UTF-8 file of delimited text, and how to read it."""

    name: str
    path: Path
    separator: str
    header: Header
    width: int
    spares: int  # further cells, which must be empty
    lines_above: int

    def records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The rows that DuckDB reads, each with its line."""
        with self.path.open(encoding="utf-8", newline="") as file:
            reader = csv.reader(islice(file, self.lines_above, None), delimiter=self.separator, strict=strict)
            yield from ((self.lines_above + reader.line_num, row) for row in reader if row or not self.spares)


def as_utf8(path: Path, name: str, encoding: str | None, copy: Path) -> tuple[Path, str]:
    """The file as UTF-8 with Unix line ends, in `copy` unless it is plain ASCII; and its encoding."""
    sample, returns, line = b"", False, 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            last_break = max(block.rfind(b"\n"), block.rfind(b"\r"))
            line = line + len(block) if last_break < 0 else len(block) - last_break
            if line > MAX_LINE_LENGTH:
                raise InputError(f"{name} has a line longer than the limit of {MAX_LINE_LENGTH:,} bytes")
            returns = returns or b"\r" in block
            if not sample and (not block.isascii() or b"\0" in block):
                sample = block
    if not (returns or sample):
        return path, "ascii"
    encoding = encoding or chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not a table in a known format, or is damaged")
    try:
        with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8", newline="") as target:
            while text := source.read(_BLOCK):
                if "\0" in text:
                    raise InputError(f"{name} holds NUL bytes: it is damaged, not text, or needs --encoding")
                target.write(text.replace("\ufeff", ""))
    except UnicodeError:
        raise InputError(f"{name} is not valid {encoding} throughout; give its --encoding") from None
    return copy, encoding


def survey(
    connection: Connection,
    path: Path,
    name: str,
    spare: Path,
    asked: Collection[str],
    separator: str | None = None,
) -> Sheet:
    """Find the separator and the header. `spare` is a path for scratch files."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    lines = _head(path)
    separator = separator or _sniff(connection, lines, spare.with_suffix(".sample"))
    if separator is None and (splitter := _alignment(lines)):
        path, separator = _realign(path, spare.with_suffix(".tsv"), splitter), "\t"
        sheet = survey(connection, path, name, spare, asked, separator)
        _check_aligned(sheet)
        return sheet
    separator = separator or _ONE_COLUMN
    reader = csv.reader(_unquote_comments(lines), delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    if separator == "\t" and _has_row_names(rows):
        rows[0].insert(0, "")
    header = find_header(rows, asked)
    width = len(header.names) or max(map(len, rows[header.body :]), default=0)
    spares = 0 if separator == _ONE_COLUMN else max([width, *map(len, rows[header.body :])]) - width + 1
    return Sheet(name, path, separator, header, width, spares, ends[header.body])


def _has_row_names(rows: list[list[str]]) -> bool:
    """R numbers the rows, in a first column that the header leaves out."""
    return len(rows) > 2 and all(
        len(row) == len(rows[0]) + 1 and row[0] == str(place) for place, row in enumerate(rows[1:9], start=1)
    )


def load(connection: Connection, sheet: Sheet, selection: str, insert: str, parallel: bool = True) -> int:
    """Run `insert` on the sheet's rows, as cells `t0`, `t1`, ...; return their number."""
    arguments = {
        "path": escape(str(sheet.path)),
        "separator": sheet.separator,
        "skip": sheet.lines_above,
        "columns": {f"t{place}": "VARCHAR" for place in range(sheet.width + sheet.spares)},
        "parallel": parallel,
    }
    query = f"""{insert} SELECT {selection} FROM read_csv($path, auto_detect = false, header = false,
        delim = $separator, quote = '"', escape = '"', new_line = '\\n', skip = $skip, columns = $columns,
        null_padding = true, parallel = $parallel, compression = 'none',
        hive_partitioning = false, max_line_size = {MAX_LINE_LENGTH}, buffer_size = {2 * MAX_LINE_LENGTH})"""
    try:
        return int(connection.execute(query, arguments).fetchall()[0][0])
    except duckdb.Error as error:
        if isinstance(error, duckdb.InterruptException) or not parallel:
            raise
        _check_quotes(sheet)
    # DuckDB pads short rows in parallel only if no quotes span lines.
    return load(connection, sheet, selection, insert, parallel=False)


def _check_quotes(sheet: Sheet) -> None:
    """A quote that is never closed would swallow the rest of the file."""
    line = sheet.lines_above
    try:
        for line, _ in sheet.records(strict=True):  # noqa: B007
            pass
    except csv.Error:
        raise InputError(
            f"{sheet.name}, row {line + 1} has a quote that is not closed where its cell ends"
        ) from None


def _head(path: Path) -> list[str]:
    """Enough lines to reach well into the data, however long the comments above them."""
    lines, live = [], 0
    with path.open(encoding="utf-8", newline="") as file:
        for line in islice(file, 100_000):
            lines.append(line)
            live += bool(line.strip()) and not is_comment([line.strip()])
            if live >= _HEAD_LINES:
                break
    return lines


def _unquote_comments(lines: list[str]) -> list[str]:
    return [line.replace('"', "") if line.startswith("#") and line.count('"') % 2 else line for line in lines]


def _sniff(connection: Connection, lines: list[str], sample: Path) -> str | None:
    """The separator, or None if there seems to be one column."""
    text = "".join(line for line in lines if line.strip(" \n,;\t") and not is_comment([line.strip()]))
    live = re.sub(r'(?<![^,;|\t\n])"(?:[^"]|"")*"', "text", text).splitlines(keepends=True)
    if _commas_are_in_numbers(live):
        live = [line.replace(",", ".") for line in live]
    # The sniffer goes by the first line, so titles, which lack the data's punctuation, are left out.
    data = live[len(live) // 2 :]
    marks = {mark for mark in ",;|\t" if 2 * sum(mark in line for line in data) >= len(data) > 0}
    if not marks:
        return None
    sample.write_text("".join(filter(marks.intersection, live)), "utf-8")
    [(separator, columns)] = connection.execute(
        f"""SELECT Delimiter, len(Columns)
        FROM sniff_csv(?, all_varchar = true, ignore_errors = true, max_line_size = {MAX_LINE_LENGTH})""",
        [escape(str(sample))],
    ).fetchall()
    return separator if columns > 1 else None


def _commas_are_in_numbers(lines: list[str]) -> bool:
    """Decimal commas are as regular as separators, but a header shows which they are."""
    rows = [re.split(r"[;\t| ]+", line.strip())[:50] for line in lines]
    others = [
        place for place, row in enumerate(rows) if any("," in one and not is_number(one) for one in row)
    ]
    if not others:
        return any(len(row) > 1 or "," not in row[0] for row in rows)
    below = others[-1] + 1
    return 2 * below <= len(rows) and (not any(map(is_number, rows[below])) or ";" in lines[below])


def _alignment(lines: list[str]) -> "re.Pattern[str] | None":
    """What separates the columns of space-aligned text, if that is what the lines are."""
    live = [re.sub(_QUOTED, "text", line.strip()) for line in lines if line.strip()]
    body = [line for line in live if not is_comment([line])]
    if not body:
        return None
    headless = any(map(is_data, body[0].split()))
    fitting = []
    for splitter in (re.compile(r"\s{2,}|\t"), _SINGLE_SPACES, re.compile(r"\s+")):
        width = Counter(len(splitter.split(line)) for line in body[len(body) // 2 :]).most_common(1)[0][0]
        last = splitter.split(body[-1])
        unsplit = any(all(map(is_data, cell.split())) and not is_data(cell) for cell in last)
        if width > 1 and not unsplit and (any(map(is_data, last)) or "  " in body[-1]):
            rows = (splitter.split(line.lstrip("# ")) for line in live)
            if any(len(row) == width and not any(map(is_data, row)) for row in rows):  # a header
                return splitter
            fitting.append(splitter)
    return fitting[0] if fitting and (headless or (lines[0].startswith('"') and '" "' in lines[0])) else None


def _realign(path: Path, target: Path, splitter: "re.Pattern[str]") -> Path:
    outside_quotes = re.compile(f"({_QUOTED})|{splitter.pattern}")
    with path.open(encoding="utf-8") as source, target.open("w", encoding="utf-8", newline="") as file:
        for line in source:
            bare = re.sub(r"^#\s+", "#", line.strip())
            file.write(outside_quotes.sub(lambda found: found[1] or "\t", bare) + "\n")
    return target


def _check_aligned(sheet: Sheet) -> None:
    """Without separators, a blank cell would move the rest of its row to the left."""
    for line, row in sheet.records():
        if len(row) != sheet.width and not is_comment(row):
            raise InputError(
                f"{sheet.name}, row {line} has {len(row)} space-separated values where {sheet.width} are "
                "expected; write NA in empty cells"
            )

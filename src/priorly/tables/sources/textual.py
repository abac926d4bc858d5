"""Files whose cells are text (CSV and its kin, workbooks, JSON Lines), gathered into one table."""

import gzip
import re
import shutil
import zlib
from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from glob import escape
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from priorly.errors import InputError
from priorly.tables.database import Connection, explained, literal
from priorly.tables.notation.names import distinct, folded, shown
from priorly.tables.options import MAX_LINE_LENGTH, ReadOptions
from priorly.tables.sources import text
from priorly.tables.sql.dataset import Dataset, Field

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_REMARK = r"^(#( |$|\d+[-/.]\d+[-/.]\d)|```)"  # but #12 and #ff0000 may be keys
_FOOTNOTE = r"(?i)\s*((data )?sources?|(foot)?notes?|quelle)\s*:|\s*(©|copyright |\*+ ?[a-z]+ |\(\d+ rows\))"
_TOTAL = r"(grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|median|mittelwert"
_STATISTIC = rf"{_TOTAL}|min(imum)?|max(imum)?|count|n|sem?|sd|std?\.? ?(dev)?|standard deviation"


@dataclass
class _Gathering:
    """The table `raw`, as it grows file by file. Columns are matched by name."""

    connection: Connection
    fields: dict[str, Field] = field(default_factory=dict)
    starts: list[int] = field(default_factory=list)
    places: list[Callable[[int], str]] = field(default_factory=list)
    height: int = 0
    skipped: list[str] = field(default_factory=list)  # SQL conditions for rows that are not data
    notes: list[str] = field(default_factory=list)

    def columns(self, names: list[str]) -> list[str]:
        """The SQL names for a file's columns, adding those that are new."""
        keys = distinct(map(folded, names))
        known = len(self.fields)
        for key, name in zip(keys, names, strict=True):
            self.fields.setdefault(key, Field(name, f"c{len(self.fields)}"))
        new = [f"{one.sql} VARCHAR" for one in list(self.fields.values())[known:]]
        if not known:
            self.connection.execute(f"CREATE TEMP TABLE raw (spare VARCHAR, {', '.join(new)})")
        for column in new if known else ():
            self.connection.execute(f"ALTER TABLE raw ADD COLUMN {column}")
        return [self.fields[key].sql for key in keys]

    def add(self, height: int, place: Callable[[int], str]) -> None:
        self.starts.append(self.height)
        self.places.append(place)
        self.height += height

    def place(self, row: int) -> str:
        file = bisect_right(self.starts, row) - 1
        return self.places[file](row - self.starts[file])


def read_textual(
    connection: Connection,
    name: str,
    files: Mapping[str, Path],
    options: ReadOptions,
    asked: Collection[str],
    scratch: Path,
) -> Dataset:
    """`files` maps what to call each file to its path."""
    gathering, separator = _Gathering(connection), None
    for number, (label, path) in enumerate(files.items()):
        spare = scratch / str(number)
        with explained(f"cannot read {label}"):
            path = _unzipped(path, label, spare.with_suffix(".unzipped"))
            if _start(path).startswith(_WORKBOOK_STARTS):
                from priorly.tables.sources.workbooks import export_sheet

                gathering.notes += filter(None, [export_sheet(path, label, options.sheet, spare)])
                _add_sheet(gathering, text.survey(connection, spare, label, spare, asked, separator := "\t"))
                continue
            if options.sheet is not None:
                raise InputError(f"{label} is not a workbook, so it has no --sheet")
            path, encoding = text.as_utf8(path, label, options.encoding, spare)
            if not options.encoding and "1252" in encoding:
                gathering.notes.append("The text was read as Western European; --encoding names another.")
            if re.match(rb"(?i)\s*<(\?xml|!doctype|html|gpx|kml)", _start(path)):
                raise InputError(f"{label} is XML or HTML, which cannot be read; export it as CSV")
            if re.match(rb'\s*((#|//|```).*\n\s*)*(\[\s*)?\{\s*"', _start(path)):
                _add_json(gathering, path, label)
            else:
                sheet = text.survey(connection, path, label, spare, asked)
                _add_sheet(gathering, sheet)
                separator = sheet.separator
    if not gathering.height:
        raise InputError(". ".join([f"{name} has no rows of data", *gathering.notes]))
    fields, extra = list(gathering.fields.values()), ""
    if len(files) > 1 and "file" not in gathering.fields:
        cases = [
            f"WHEN rowid >= {start} THEN {literal(label)}"
            for start, label in zip(gathering.starts, files, strict=True)
        ]
        fields.append(Field("file", "origin"))
        extra = f", CASE {' '.join(reversed(cases))} END AS origin"
    kept = f"WHERE NOT coalesce({' OR '.join(gathering.skipped)}, false)" if gathering.skipped else ""
    rows = f"(SELECT rowid AS r, *{extra} FROM raw {kept})"
    return Dataset(
        name,
        connection,
        fields,
        rows,
        options,
        gathering.place,
        separator=separator,
        notes=list(dict.fromkeys(gathering.notes)),
    )


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def _unzipped(path: Path, label: str, target: Path) -> Path:
    if not _start(path).startswith(b"\x1f\x8b"):
        return path
    try:
        with gzip.open(path) as source, target.open("wb") as file:
            shutil.copyfileobj(source, file, 1 << 20)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{label} is a damaged gzip file: {error}") from error
    return target


def _add_json(gathering: _Gathering, path: Path, label: str) -> None:
    connection, file = gathering.connection, escape(str(path))
    layout = "array" if _start(path).lstrip().startswith(b"[") else "unstructured"
    settings = (
        f"format = '{layout}', compression = 'uncompressed', hive_partitioning = false, "
        f"maximum_object_size = {MAX_LINE_LENGTH}"
    )
    found = connection.execute(
        f"""SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place
        FROM (SELECT DISTINCT json_keys(json) AS keys FROM read_json_objects(?, {settings})))
        GROUP BY key ORDER BY min(place), key""",
        [file],
    ).fetchall()
    keys = [key for (key,) in found]
    columns = ", ".join(gathering.columns(distinct(keys)))
    [(height,)] = connection.execute(
        f"INSERT INTO raw ({columns}) SELECT * FROM read_json(?, columns = ?, records = 'true', {settings})",
        [file, dict.fromkeys(keys, "VARCHAR")],
    ).fetchall()
    gathering.add(height, lambda row: f"{label}, row {row + 1}")


def _add_sheet(gathering: _Gathering, sheet: text.Sheet) -> None:
    def place(row: int) -> str:
        line = next(islice(sheet.records(), row, None), (sheet.lines_above + row + 1,))[0]
        return f"{sheet.name}, row {line}"

    if not sheet.width:
        gathering.add(0, place)
        return
    header = sheet.header
    names = [name.strip(",;") for name in header.names] or [""] * sheet.width
    columns = gathering.columns(distinct(names))
    cells = [f"t{column}" for column in range(sheet.width + sheet.spares)]
    spare = f"coalesce({', '.join([*cells[sheet.width :], 'NULL'])})"
    first = gathering.height
    selection = ", ".join([spare, *cells[: sheet.width]])
    gathering.add(
        text.load(gathering.connection, sheet, selection, f"INSERT INTO raw (spare, {', '.join(columns)})"),
        place,
    )
    if not header.names:
        gathering.notes.append("There is no header row; the columns are called column1, column2 and so on.")
    elif header.body > header.row + 1:
        gathering.notes.append(
            f"The data start on row {sheet.lines_above + 1}; what is between that and the header was "
            "skipped as units or labels."
        )
    _skip_other_rows(gathering, sheet, columns, first)


def _skip_other_rows(gathering: _Gathering, sheet: text.Sheet, columns: list[str], first: int) -> None:
    """Set aside empty rows, comments, repeats of the header, a last row of totals and footnotes."""
    connection, lead = gathering.connection, columns[0]
    # Each test starts with a cheap look at the first cell: a blank or a comment sorts before "$".
    rest_blank = f"NOT regexp_matches(concat({', '.join([*columns[1:], 'spare'])}), '[^\\s,;]')"
    blank = (
        f"CASE WHEN {lead} >= '$' THEN false ELSE coalesce(trim({lead}, ' \t,;'), '') = '' "
        f"AND {rest_blank} END"
    )
    remark = f"CASE WHEN {lead} < '$' OR {lead} LIKE '```%' THEN regexp_matches({lead}, '{_REMARK}') END"
    tests = [remark, blank] if sheet.spares else [remark]
    if len(sheet.header.names) > 1:
        # A header whose names have moved stays among the rows, where it is refused.
        names = ", ".join(literal(name.strip(",;")) for name in sheet.header.names[1:])
        cells = ", ".join(f"coalesce(trim({column}, ' ,;'), '')" for column in columns[1:])
        tests.append(f"CASE WHEN {lead} = {literal(sheet.header.names[0])} THEN [{cells}] = [{names}] END")
    other = f"coalesce({' OR '.join(tests)}, false)"
    own = f"FROM raw WHERE rowid >= {first}"
    [(skipped, overflow)] = connection.execute(
        f"SELECT count(*) FILTER ({other}), min(rowid) FILTER (trim(spare, ' \t,;') != '' AND "
        f"NOT {other}) {own}"
    ).fetchall()
    if overflow is not None:
        raise InputError(
            f"{gathering.place(overflow)} has more cells than the {sheet.width} of the header; "
            f"a value that holds {sheet.separator!r} must be in quotes"
        )
    span = f"rowid BETWEEN {first} AND {gathering.height - 1}"
    if skipped:
        gathering.skipped.append(f"({span} AND {other})")
    # Blank lines within a lone column are missing values; those at its end are not.
    filled = f"{own} AND NOT {other} AND NOT {blank} AND rowid >= {gathering.height - 100_000}"
    last = connection.execute(
        f"SELECT rowid, {', '.join(columns)} {filled} ORDER BY rowid DESC LIMIT 30"
    ).fetchall()
    if last and (end := _end_of_data(gathering, last, columns, own)) < gathering.height:
        gathering.skipped.append(f"rowid BETWEEN {end} AND {gathering.height - 1}")


def _end_of_data(gathering: _Gathering, last: list[tuple[Any, ...]], columns: list[str], own: str) -> int:
    """The first row after the data, above any totals and footnotes. `last` runs from the bottom up."""
    lone = list(takewhile(lambda row: not any(row[2:]), last[:-1]))
    if starts := [place for place, row in enumerate(lone) if re.match(_FOOTNOTE, row[1] or "")]:
        gathering.notes.append(
            f"The lines from {lone[starts[-1]][1][:40]!r} on are footnotes, and were skipped."
        )
        last = last[starts[-1] + 1 :]
    labels = []
    for _, *cells in last[:-1]:
        found = [(column, cell) for column, cell in zip(columns, cells, strict=True) if _is(_STATISTIC, cell)]
        alone = found and f"SELECT count(*) = 1 {own} AND {found[0][0]} = {literal(found[0][1])}"
        if not alone or not gathering.connection.execute(alone).fetchall()[0][0]:
            break
        labels.append(found[0][1].strip())
    if not any(_is(_TOTAL, label) for label in labels):
        return int(last[0][0]) + 1
    gathering.notes.append(f"Skipped at the end for summing up the other rows: {shown(reversed(labels))}.")
    return int(last[len(labels) - 1][0])


def _is(pattern: str, cell: str | None) -> bool:
    return re.fullmatch(pattern, (cell or "").strip(" :.").casefold()) is not None

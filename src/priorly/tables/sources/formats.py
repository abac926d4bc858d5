"""One file of any kind, as a table of text cells that can be loaded beside others."""

import gzip
import re
import shutil
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from glob import escape
from pathlib import Path

from priorly.errors import InputError
from priorly.tables.database import Connection
from priorly.tables.notation.names import distinct
from priorly.tables.options import MAX_LINE_LENGTH, ReadOptions
from priorly.tables.sources.listing import Listed
from priorly.tables.sources.parquet import parquet_scan
from priorly.tables.sources.text import TextFile, as_utf8, open_text

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip, and OLE
_GZIP_START, _PARQUET_START = b"\x1f\x8b", b"PAR1"
_MARKUP = re.compile(rb"(?i)\s*<(\?xml|!doctype|html|gpx|kml)")
_JSON = re.compile(rb'\s*((#|//|```).*\n\s*)*(\[\s*)?\{\s*"')


@dataclass
class FileTable:
    """`load(places, insert)` runs `insert` on some columns, after one for cells past the last column.

    It returns the number of rows.
    """

    label: str
    names: list[str]
    load: Callable[[Sequence[int], str], int]
    text: TextFile | None = None
    workbook: bool = False
    notes: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.label}, row {self.text.line_of(row) if self.text else row + 1}"


def is_parquet(path: Path) -> bool:
    return _start(path).startswith(_PARQUET_START)


def open_file(
    connection: Connection, file: Listed, options: ReadOptions, asked: Collection[str], spare: Path
) -> FileTable:
    """`spare` is a path for scratch files."""
    label, path = file.label, _unzipped(file, spare.with_suffix(".unzipped"))
    if _start(path).startswith(_WORKBOOK_STARTS):
        from priorly.tables.sources.workbooks import export_sheet

        notes = export_sheet(path, label, options.sheet, spare)
        table = _delimited(
            connection, open_text(spare, label, spare, asked, ReadOptions(separator="tab")), notes
        )
        table.workbook = True
        return table
    if is_parquet(path):
        return _parquet(connection, file)
    if options.sheet is not None:
        raise InputError(f"{label} is not a workbook, so it has no --sheet")
    path, encoding = as_utf8(path, label, options.encoding, spare)
    guessed = not options.encoding and "1252" in encoding
    notes = ["The text was read as Western European; --encoding names another."] * guessed
    if _MARKUP.match(_start(path)):
        raise InputError(f"{label} is XML or HTML, which cannot be read; export it as CSV")
    if _JSON.match(_start(path)):
        return _json(connection, path, label, notes)
    return _delimited(connection, open_text(path, label, spare, asked, options), notes)


def _delimited(connection: Connection, text: TextFile, notes: list[str]) -> FileTable:
    layout = text.layout
    header = layout.header
    if not header.names and layout.width:
        notes.append("There is no header row; the columns are called column1, column2 and so on.")
    elif header.names and header.body > header.row + 1:
        notes.append(
            f"The data start on row {layout.lines_above + 1}; what is between that and the header was "
            "skipped as units or labels."
        )
    return FileTable(text.name, layout.names, lambda *load: text.load(connection, *load), text, notes=notes)


def _json(connection: Connection, path: Path, label: str, notes: list[str]) -> FileTable:
    form = "array" if _start(path).lstrip().startswith(b"[") else "unstructured"
    objects = f"""read_json_objects($path, format = '{form}', compression = 'uncompressed',
        hive_partitioning = false, maximum_object_size = {MAX_LINE_LENGTH})"""
    found = connection.execute(
        f"""SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place
        FROM (SELECT DISTINCT json_keys(json) AS keys FROM {objects}))
        GROUP BY key ORDER BY min(place), key""",
        {"path": escape(str(path))},
    ).fetchall()
    keys = [key for (key,) in found]

    def load(places: Sequence[int], insert: str) -> int:
        pointers = ["/" + keys[place].replace("~", "~0").replace("/", "~1") for place in places]  # RFC 6901
        cells = ", ".join(["NULL", *(f"cells[{number + 1}]" for number in range(len(places)))])
        query = f"""{insert} SELECT {cells}
            FROM (SELECT json_extract_string(json, $keys::VARCHAR[]) AS cells FROM {objects})"""
        return int(connection.execute(query, {"path": escape(str(path)), "keys": pointers}).fetchall()[0][0])

    return FileTable(label, distinct(keys), load, notes=notes)


def _parquet(connection: Connection, file: Listed) -> FileTable:
    """Beside files of other kinds, Parquet too is read as text."""

    def load(places: Sequence[int], insert: str) -> int:
        scan = parquet_scan(connection, [file.path], "=" in file.label)
        cells = ", ".join(["NULL", *(scan.fields[place].text for place in places)])
        query = f"{insert} SELECT {cells} FROM {scan.rows(scan.fields)}"
        return int(connection.execute(query).fetchall()[0][0])

    fields = parquet_scan(connection, [file.path], "=" in file.label).fields
    return FileTable(file.label, [one.name for one in fields], load)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def _unzipped(file: Listed, target: Path) -> Path:
    if not _start(file.path).startswith(_GZIP_START):
        return file.path
    try:
        with gzip.open(file.path) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{file.label} is a damaged gzip file: {error}") from error
    return target

"""What Calamine does not report about a sheet, from the XML of Office Open XML and OpenDocument."""

import posixpath
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree

Cell: TypeAlias = tuple[int, int]  # row and column, from 0

_PERCENT_FORMATS = {"9", "10"}  # built in: ECMA-376, part 1, 18.8.30
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class SheetDetails:
    percentages: list[Cell] = field(default_factory=list)
    uncalculated: list[Cell] = field(default_factory=list)  # formulas without a stored value
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # in OpenDocument only


def sheet_details(path: Path, title: str) -> SheetDetails:
    """The binary formats have no XML, and so no details. Damage is for Calamine to report."""
    damage = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError, ValueError)
    with suppress(*damage), zipfile.ZipFile(path) as book:
        return _open_document(book, title) if "content.xml" in book.namelist() else _office(book, title)
    return SheetDetails()


def _office(book: zipfile.ZipFile, title: str) -> SheetDetails:
    workbook = book.read("xl/workbook.xml")
    sheets = {sheet.get("name"): sheet for sheet in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")}
    [link] = (value for name, value in sheets[title].items() if name.endswith("}id"))
    targets = {
        one.get("Id"): one.get("Target", "")
        for one in ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    }
    sheet = book.read(posixpath.join("/xl", targets[link]).lstrip("/"))
    percent, details = _percent_styles(book), SheetDetails()
    if not percent and not re.search(rb"<(\w+:)?f[ >/]", sheet):
        return details
    formulas: dict[Cell, str | None] = {}
    row = -1
    for _, element in ElementTree.iterparse(BytesIO(sheet)):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                column = _column(cell.get("r", "")) if "r" in cell.attrib else column + 1
                if cell.get("s") in percent:
                    details.percentages.append((row, column))
                if cell.find("{*}f") is not None and cell.get("t") not in ("str", "inlineStr"):
                    formulas[row, column] = cell.findtext("{*}v")
            element.clear()
    # XlsxWriter stores 0 for every formula, and asks for the values to be calculated on opening.
    placeholders = b'fullCalcOnLoad="1"' in workbook and set(formulas.values()) == {"0"}
    details.uncalculated = [cell for cell, value in formulas.items() if placeholders or not value]
    return details


def _percent_styles(book: zipfile.ZipFile) -> set[str]:
    """A per cent sign in quotes, or after a backslash, is only text."""
    if "xl/styles.xml" not in book.namelist():
        return set()
    styles = ElementTree.fromstring(book.read("xl/styles.xml"))
    formats = _PERCENT_FORMATS | {
        one.get("numFmtId")
        for one in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", one.get("formatCode", ""))
    }
    used = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(place) for place, style in used if style.get("numFmtId") in formats}


def _column(reference: str) -> int:
    letters = reversed(reference.rstrip("0123456789"))
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters)) - 1


def _open_document(book: zipfile.ZipFile, title: str) -> SheetDetails:
    content, details = book.read("content.xml"), SheetDetails()
    if not re.search(rb'"percentage"|number-rows-spanned|:formula=', content):
        return details
    tables = {one.get(f"{_TABLE}name"): one for one in ElementTree.fromstring(content).iter(f"{_TABLE}table")}
    rows = range(0)
    for row in tables[title].iter(f"{_TABLE}table-row"):
        rows, columns = (
            range(rows.stop, rows.stop + int(row.get(f"{_TABLE}number-rows-repeated", 1))),
            range(0),
        )
        for cell in row:
            columns = range(columns.stop, columns.stop + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
            if cell.get(_VALUE_TYPE) == "percentage":
                details.percentages += product(rows, columns)
            if f"{_TABLE}formula" in cell.attrib and _VALUE_TYPE not in cell.attrib and not len(cell):
                details.uncalculated += product(rows, columns)
            if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                details.merged.append(((rows.start, columns.start), (rows.start + height - 1, columns.start)))
    return details

"""One sheet of an Excel or OpenDocument workbook, written out as TSV for the text reader."""

import csv
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from priorly.errors import InputError
from priorly.tables.notation.names import folded, shown
from priorly.tables.notation.numbers import THOUSANDS_OR_DECIMALS


def export_sheet(path: Path, name: str, sheet: str | int | None, target: Path) -> str | None:
    """Write the sheet to `target`. Return a note if other sheets were passed over."""
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        titles = book.sheet_names
        title = _title(titles, sheet, name)
        rows = _rows(book, title)
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}") from error
    with target.open("w", encoding="utf-8", newline="") as output:
        csv.writer(output, delimiter="\t", lineterminator="\n").writerows(map(_text, row) for row in rows)
    if sheet is None and len(titles) > 1:
        return f"Read the sheet {title!r}; --sheet picks another of {shown(titles)}."
    return None


def _rows(book: CalamineWorkbook, title: str) -> list[list[Any]]:
    """A label in cells that are merged downwards belongs to each of their rows."""
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _title(titles: list[str], sheet: str | int | None, name: str) -> str:
    numbered = {str(place): title for place, title in enumerate(titles, start=1)}
    named = {} if isinstance(sheet, int | None) else {folded(title): title for title in titles}
    title = (numbered | named).get(folded(str(1 if sheet is None else sheet)))
    if title is None:
        raise InputError(f"{name} has no sheet {sheet!r}. It has {shown(titles, 30)}, counted from 1.")
    return title


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return f"{text}0" if THOUSANDS_OR_DECIMALS.fullmatch(text) else text  # known here to be decimals
    return " ".join(str(cell).splitlines())

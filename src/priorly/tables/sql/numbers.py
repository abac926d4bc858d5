"""A column as numbers: its decimal mark, its words for missing, and the cells that are neither."""

import math
import re
from dataclasses import dataclass, replace
from itertools import chain

from priorly.errors import InputError
from priorly.tables.database import literal
from priorly.tables.notation.names import shown
from priorly.tables.notation.numbers import (
    GROUP_MARKS,
    NUMBER,
    THOUSANDS_OR_DECIMALS,
    TIDYING,
    decimal_mark,
    is_missing,
    is_number,
    parse_answer,
    parse_number,
)
from priorly.tables.sql.dataset import SAMPLE_ROWS, Dataset, Field

_ODD_CELLS = 1000
_MOST_TEXT_CODES = 3


@dataclass(frozen=True)
class NumericColumn:
    """`sql` gives a DOUBLE: NULL if the cell is missing, and infinity if it cannot be used."""

    field: Field
    sql: str
    count: int
    low: float
    high: float
    whole: bool = True
    unreadable: int = 0  # cells of text, which `count`, `low` and `high` leave out
    notes: tuple[str, ...] = ()

    @property
    def faulty(self) -> bool:
        return self.unreadable > 0 or math.isinf(self.low) or math.isinf(self.high)

    @property
    def fault(self) -> str:
        """The SQL condition for a cell that cannot be used."""
        return f"isinf({self.sql})"


NOT_A_NUMBER = "is not a finite number. If it marks a missing value, name it with --missing"


def require_numbers(dataset: Dataset, numbers: NumericColumn) -> None:
    if numbers.faulty:
        dataset.require(numbers.field, numbers.fault, NOT_A_NUMBER)


def read_numbers(dataset: Dataset, field: Field) -> NumericColumn:
    if field.kind not in ("text", "number", "flag", "elapsed"):
        raise InputError(f"{dataset.name}: the column {field.name!r} does not hold numbers")
    plain = f"epoch({field.sql})" if field.kind == "elapsed" else f"try_cast({field.sql} AS DOUBLE)"
    numbers, cells = measure(dataset, field, plain)
    if field.kind != "text":
        return numbers
    odd = _odd_cells(dataset, field, plain) if cells > numbers.count else {}
    decimal = _decimal(dataset, field, odd)
    if decimal == "," or any(map(is_number, odd)):
        numbers, _ = measure(dataset, field, _styled(field, decimal))
        odd = _odd_cells(dataset, field, numbers.sql)
        if decimal == "," and any("," in cell for cell in dataset.sample[field]):
            numbers = replace(numbers, notes=("Commas in numbers were read as decimal marks.",))
    return _with_words(dataset, numbers, odd)


def measure(dataset: Dataset, field: Field, sql: str) -> tuple[NumericColumn, int]:
    """The count and range of `sql`, and the number of cells that are not NULL."""
    [(cells, count, low, high, whole)] = dataset.ask(
        f"""SELECT count(cell) AS cells, count(x) AS n, min(x) AS low, max(x) AS high,
        bool_and(x = floor(x)) AS whole FROM (SELECT {field.sql} AS cell, {sql} AS x FROM {dataset.rows})""",
        "SELECT sum(cells)::BIGINT, sum(n)::BIGINT, min(low), max(high), bool_and(whole) FROM parts",
    )
    if not count:
        return NumericColumn(field, sql, 0, math.nan, math.nan), cells
    if math.isnan(high):  # DuckDB sorts NaN above every number
        return measure(dataset, field, f"nullif({sql}, 'nan'::DOUBLE)")
    return NumericColumn(field, sql, count, low, high, whole), cells


def _odd_cells(dataset: Dataset, field: Field, sql: str) -> dict[str, int]:
    """The commonest cells that `sql` does not read, with their counts."""
    commonest = f"GROUP BY 1 HAVING cell IS NOT NULL ORDER BY 2 DESC, 1 LIMIT {_ODD_CELLS}"
    return dict(
        dataset.ask(
            f"SELECT {field.text} AS cell, count(*) AS n FROM {dataset.rows} WHERE {sql} IS NULL {commonest}",
            f"SELECT cell, sum(n) FROM parts {commonest}",
        )
    )


def _decimal(dataset: Dataset, field: Field, odd: dict[str, int]) -> str:
    """The column's own cells decide; failing that, the other columns do."""
    if dataset.options.decimal:
        return dataset.options.decimal
    own = [*dataset.sample[field], *odd]
    if dataset.separator in (";", "\t") and not any("." in cell for cell in own):
        later = (
            f"SELECT {field.text} FROM {dataset.rows} WHERE contains({field.sql}, '.') LIMIT {SAMPLE_ROWS}"
        )
        own += [cell for (cell,) in dataset.ask(later)]
    commas = [cell for cell in odd if "," in cell and is_number(cell)]
    points = [cell for cell in own if THOUSANDS_OR_DECIMALS.fullmatch(cell)]
    if (mark := decimal_mark(own)) or not (commas or points):
        return mark or "."
    numeric = (
        cells[:50]
        for one, cells in dataset.sample.items()
        if one.kind == "text" and all(map(is_number, filter(None, cells[:5])))
    )
    mark = decimal_mark(chain.from_iterable(numeric))
    if mark == "." or (mark and (commas or dataset.separator in (";", "\t"))):
        return mark
    # Beside 963, 1.120 is suspect: whatever wrote that last zero would have written 963.000.
    padded = any(cell.endswith("0") for cell in points)
    whole = any(re.fullmatch(r"-?[1-9]\d{0,2}", cell) for cell in own)
    if commas or (mark and dataset.separator) or dataset.separator == ";" or (whole and padded):
        cell = (commas or points)[0]
        readings = " or ".join(f"{parse_number(cell, mark):g}" for mark in ".,")
        cause = f"could be {readings}. Name the decimal mark with --decimal . or --decimal ,"
        dataset.require(field, f"{field.text} = {literal(cell)}", cause)
    return "."


def _styled(field: Field, decimal: str) -> str:
    """SQL for `cells.parse_number`, with a quick way for cells that need no tidying."""
    tidy = field.text
    for pattern, replacement in TIDYING:
        tidy = f"regexp_replace({tidy}, {literal(pattern)}, {literal(replacement)}, 'g')"
    whole = f"regexp_extract({tidy}, {literal(f'^{NUMBER[decimal]}$')})"
    slow = f"replace(regexp_replace({whole}, {literal(GROUP_MARKS[decimal])}, '', 'g'), ',', '.')"
    quick = field.sql if decimal == "." else f"replace(replace({field.sql}, '.', '!'), ',', '.')"
    return f"coalesce(try_cast({quick} AS DOUBLE), try_cast({slow} AS DOUBLE))"


def _with_words(dataset: Dataset, numbers: NumericColumn, odd: dict[str, int]) -> NumericColumn:
    """Read the words in a column as missing or as yes and no. What is left is unreadable."""
    field, named = numbers.field, dataset.options.codes
    folded_codes = {code.casefold() for code in named or ()}
    gaps = [cell for cell in odd if is_missing(cell) or cell.casefold() in folded_codes]
    others = {cell: count for cell, count in odd.items() if cell not in gaps}
    sql, notes = numbers.sql, list(numbers.notes)
    answers = {cell: parse_answer(cell) for cell in others}
    if (
        answers
        and None not in answers.values()
        and (not numbers.count or {numbers.low, numbers.high} <= {0, 1})
    ):
        cases = " ".join(f"WHEN {literal(cell)} THEN {answer:d}" for cell, answer in answers.items())
        sql = f"coalesce({sql}, CASE {field.text} {cases} END)"
        seen = [float(bool(answer)) for answer in answers.values()] + [numbers.low, numbers.high] * (
            numbers.count > 0
        )
        numbers = replace(numbers, count=numbers.count + sum(others.values()), low=min(seen), high=max(seen))
        others = {}
    if named is None and numbers.count and len(others) <= _MOST_TEXT_CODES:
        gaps += [
            cell
            for cell, count in others.items()
            if count > 1 and len(cell) <= 16 and not re.search(r"\d", cell)
        ]
    if gaps:
        total = sum(odd[cell] for cell in gaps)
        notes.append(
            f"{field.name}: {shown(gaps)} read as missing ({total:,} {'row' if total == 1 else 'rows'})."
        )
    unreadable = sum(count for cell, count in others.items() if cell not in gaps)
    if unreadable or len(odd) == _ODD_CELLS:
        allowed = ", ".join(map(literal, ["", *gaps]))
        sql = f"coalesce({sql}, CASE WHEN {field.text} NOT IN ({allowed}) THEN 'inf'::DOUBLE END)"
    return replace(numbers, sql=sql, unreadable=unreadable, notes=tuple(notes))

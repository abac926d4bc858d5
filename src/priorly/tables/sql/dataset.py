"""A table that has been opened but not yet understood: its columns, a sample, and a way to query it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from priorly.errors import InputError
from priorly.tables.database import Connection, explained, literal
from priorly.tables.frames import Column
from priorly.tables.notation.names import folded, shown
from priorly.tables.notation.numbers import SPACES
from priorly.tables.options import ReadOptions, listed

Kind: TypeAlias = Literal["text", "number", "flag", "date", "stamp", "zoned", "elapsed", "other"]

BLANK_KEY = "(blank)"
ROWS_PER_PART = 2**40  # a row's number `r` is its part times this, plus its place in the part
SAMPLE_ROWS = 300
_SAMPLE_CELLS = 20_000


@dataclass(frozen=True)
class Field:
    """A column. SQL knows it only as `sql`, a name of our own making."""

    name: str
    sql: str
    kind: Kind = "text"
    zone: str | None = None

    @property
    def text(self) -> str:
        """SQL for the cell as trimmed text, or NULL if it is blank."""
        if self.kind == "number":
            return f"nullif(regexp_replace({self.sql}::VARCHAR, '\\.0+$', ''), 'nan')"
        return f"nullif(trim({self.sql}::VARCHAR, {literal(SPACES)}), '')"

    @property
    def label(self) -> str:
        """As `text`, but cells that look the same are the same: in their spaces and their accents."""
        if self.kind != "text":
            return self.text
        return f"nfc_normalize(regexp_replace({self.text}, {literal(f'[{SPACES}]+')}, ' ', 'g'))"


@dataclass
class Dataset:
    """`rows` is an SQL table expression with every field and the row number `r`."""

    name: str
    connection: Connection
    fields: list[Field]
    rows: str
    options: ReadOptions
    place: Callable[[int], str]  # a row's number, as a user would look it up
    paths: Sequence[Path] = ()
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    lookups: dict[str, dict[str, Column]] = field(default_factory=dict)
    parquet: bool = False
    part_count: int = 1  # Parquet files, or partitions of a frame
    cluster: Any = None  # the Dask client on which the work is to run

    def column(self, name: str, option: str) -> Field:
        """The column that a user means by `name`."""
        names = [one.name for one in self.fields]
        matches = [one for one in self.fields if one.name == name] or [
            one for one in self.fields if folded(one.name) == folded(name)
        ]
        if len(matches) > 1:
            raise InputError(f"{self.name}: {option} {name!r} could be {shown(one.name for one in matches)}")
        if not matches:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, names, n=1))
            raise InputError(f"{self.name} has no column {name!r} ({option}).{hint} {self.contents}")
        if f"{matches[0].name}_2" in names and self.separator:
            self.note(
                f"Two columns may be named {matches[0].name!r}. The first was used; "
                f"the other is '{matches[0].name}_2'."
            )
        return matches[0]

    def several(self, names: Any, option: str) -> list[Field]:
        """The columns for a name, a list of names, or names joined by commas."""
        known = {folded(one.name) for one in self.fields}
        split = [
            part for name in listed(names) for part in ([name] if folded(name) in known else name.split(","))
        ]
        return list(dict.fromkeys(self.column(name, option) for name in split))

    @property
    def contents(self) -> str:
        """The columns, and how they came to be read, for a message about one that is lacking."""
        return " ".join([f"Its columns are {shown((one.name for one in self.fields), 30)}.", *self.notes])

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @cached_property
    def sample(self) -> dict[Field, list[str]]:
        """The first rows as trimmed text, with "" for a blank."""
        cells = ", ".join(f"coalesce({one.text}, '') AS {one.sql}" for one in self.fields)
        height = min(SAMPLE_ROWS, max(20, _SAMPLE_CELLS // len(self.fields)))
        rows = self.first(f"SELECT {cells} FROM {self.rows} LIMIT {height}")
        return {one: [row[place] for row in rows] for place, one in enumerate(self.fields)}

    def first(self, query: str) -> list[tuple[Any, ...]]:
        """Run a query for which the first part of the data is enough."""
        with explained(f"cannot read {self.name}"):
            return self.connection.execute(query).fetchall()

    def parts(self, query: str) -> str:
        """A table expression for the results of `query` on each part of the data, stacked.

        On one machine there is one part. What is asked of the result must hold for any number.
        """
        return f"({query})"

    def ask(self, each: str, merged: str = "SELECT * FROM parts") -> list[tuple[Any, ...]]:
        """Run `each` on every part of the data, then `merged` on the results, which it knows as `parts`."""
        with explained(f"cannot read {self.name}"):
            return self.connection.execute(f"WITH parts AS {self.parts(each)} {merged}").fetchall()

    def ask_arrays(self, each: str, merged: str = "SELECT * FROM parts") -> dict[str, Column]:
        with explained(f"cannot read {self.name}"):
            return fetch(self.connection, f"WITH parts AS {self.parts(each)} {merged}")

    def lookup(self, columns: dict[str, Column]) -> str:
        """Make a small table available to queries, and return its name."""
        name = f"lookup_{len(self.lookups)}_"
        self.lookups[name] = columns
        self.connection.register(name, columns)
        return name

    def require(
        self, column: Field, fault: str, cause: str, shown_as: str | None = None, rows: str | None = None
    ) -> None:
        """Raise an error that names the first cell for which the SQL condition `fault` is true."""
        found = self.ask(
            f"SELECT min(r) AS r, arg_min_null({shown_as or column.text}, r) AS cell "
            f"FROM {rows or self.rows} WHERE {fault}",
            "SELECT r, cell FROM parts WHERE r IS NOT NULL ORDER BY r LIMIT 1",
        )
        if found:
            raise InputError(self.about_cell(column, found[0][0], found[0][1], cause))

    def about_cell(self, column: Field, row: int, cell: str | None, cause: str) -> str:
        content = "a blank" if cell is None else repr(cell[:60])
        return f"{self.place(row)}, column {column.name!r}: {content} {cause}"


def fetch(connection: Connection, query: str) -> dict[str, Column]:
    """The result as plain arrays. NULL is NaN among numbers and None among text."""
    columns: dict[str, Any] = connection.execute(query).fetchnumpy()
    for name, column in columns.items():
        if isinstance(column, np.ma.MaskedArray):
            filler: Any = None if column.dtype.kind in "Ob" else np.nan
            columns[name] = np.where(column.mask, filler, column.data) if column.mask.any() else column.data
    return columns


def key_text(keys: Sequence[Field]) -> str:
    """SQL for the name of a row's group."""
    return " || '/' || ".join(f"coalesce({key.label}, '{BLANK_KEY}')" for key in keys) or "''"


def key_order(name: str) -> str:
    """SQL that sorts the names of groups: numbers by size, then text."""
    return f"try_cast({name} AS DOUBLE) NULLS LAST, {name}"

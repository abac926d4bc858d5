"""What the results of `track`, `estimate` and `study` have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from priorly.storage import FilePath
from priorly.tables.frames import Column, Table, Tabular
from priorly.tables.writing import check_outputs, writing

if TYPE_CHECKING:
    from priorly.jobs.pages import Page


@dataclass(frozen=True, eq=False, repr=False)
class Result(Tabular):
    """`result["name"]` is a column of its `table`. Nothing that it writes replaces one of its `inputs`."""

    inputs: Sequence[Path] = field(kw_only=True)

    if TYPE_CHECKING:

        @property
        def table(self) -> Table: ...

    def summary(self) -> str:
        """The result in plain words, as the command prints it."""
        raise NotImplementedError

    def to_table(self) -> Table:
        return self.table

    def write(self, path: FilePath) -> None:
        """Write the table as CSV, Parquet or JSON Lines."""
        with writing(path, self.inputs) as write:
            write(self.table)

    def __getitem__(self, column: str) -> Column:
        return self.table[column]

    def __repr__(self) -> str:
        return self.summary()

    def _save(self, page: "Page", path: FilePath) -> None:
        check_outputs([path], self.inputs)
        page.save(path)

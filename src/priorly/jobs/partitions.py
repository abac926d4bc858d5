"""A table whose rows stay with a cluster's workers: Parquet files, or the partitions of a Dask frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from glob import escape
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import dask
import pyarrow

from priorly.errors import InputError
from priorly.tables.database import Connection, connect, explained, literal
from priorly.tables.frames import Column
from priorly.tables.options import ReadOptions
from priorly.tables.sources.typed import memory_scan, parquet_scan
from priorly.tables.sql.dataset import ROWS_PER_PART, SAMPLE_ROWS, Dataset, Field

PARTITION_ROWS = 4_000_000


class FileRows(NamedTuple):
    """A run of rows in a Parquet file."""

    path: Path
    label: str
    partitioned: bool
    start: int
    stop: int


@dataclass(frozen=True)
class Schema:
    """What a worker needs to present any partition as the view `part`, with the same columns."""

    name: str
    columns: Sequence[tuple[Field, str]]  # each with its SQL type
    lookups: Mapping[str, Mapping[str, Column]]

    def query(self, source: Any, number: int, sql: str) -> Any:
        """The result of `sql` on one partition, as an Arrow table."""
        with connect() as connection, explained(f"cannot read {self.name}"):
            self._present(connection, source, number)
            for name, columns in self.lookups.items():
                connection.register(name, dict(columns))
            return pyarrow.table(connection.sql(sql))

    def _present(self, connection: Connection, source: Any, number: int) -> None:
        if isinstance(source, FileRows):
            fields, rows = parquet_scan(connection, [source.path], source.partitioned)
            rows = f"{rows} WHERE place >= {source.start} AND place < {source.stop}"
            own = {"origin": literal(source.label)}
        else:
            (fields, rows), own = memory_scan(connection, source), {}
        by_name = {one.name: one.sql for one in fields if one.kind != "other"}
        cells = (
            f"{own.get(one.sql) or by_name.get(one.name, 'NULL')}::{type} AS {one.sql}"
            for one, type in self.columns
        )
        connection.execute(
            f"CREATE TEMP VIEW part AS SELECT {', '.join(cells)}, {number * ROWS_PER_PART} + place AS r "
            f"FROM {rows}"
        )


class Partitioned(Dataset):
    """Queries run on every partition, and only their results travel. The first rows are kept here."""

    sources: Sequence[tuple[Any, int]]  # each partition, and the number of its file or frame
    stored: Sequence[Field]
    types: Sequence[str]

    def tasks(self, sql: str) -> list[Any]:
        """For each partition, the delayed result of `sql`."""
        used = {name: columns for name, columns in self.lookups.items() if name in sql}
        schema = Schema(self.name, list(zip(self.stored, self.types, strict=True)), used)
        shared = dask.delayed(schema, traverse=False)
        return [dask.delayed(Schema.query)(shared, source, number, sql) for source, number in self.sources]

    def parts(self, query: str) -> str:
        results = self.cluster.gather(self.cluster.compute(self.tasks(query)))
        self.connection.register("gathered", pyarrow.concat_tables(results))
        return "(FROM gathered)"

    @staticmethod
    def like(local: Dataset, sources: Sequence[tuple[Any, int]], client: Any) -> "Partitioned":
        """The table that has the columns of `local`, and the rows of `sources`."""
        connection = local.connection
        stored = dict(row[:2] for row in connection.execute(f"DESCRIBE FROM {local.rows}").fetchall())
        dataset = Partitioned(
            local.name,
            connection,
            local.fields,
            "part",
            local.options,
            local.place,
            local.paths,
            cluster=client,
        )
        dataset.sources, dataset.stored, dataset.part_count = sources, local.fields, len(sources)
        dataset.types = ["VARCHAR" if one.kind == "other" else stored[one.sql] for one in local.fields]
        heads: list[Any] = []
        for task in dataset.tasks(f"FROM part LIMIT {SAMPLE_ROWS}"):
            heads.append(client.compute(task).result())
            if sum(map(len, heads)) >= SAMPLE_ROWS:
                break
        if not sum(map(len, heads)):
            raise InputError(f"{local.name} has no rows of data")
        connection.register("part", pyarrow.concat_tables(heads))
        return dataset


def parquet_partitions(local: Dataset, files: Mapping[str, Path]) -> list[tuple[FileRows, int]]:
    partitioned, sources = any("=" in label for label in files), []
    for number, (label, path) in enumerate(files.items()):
        [(height,)] = local.connection.execute(
            "SELECT num_rows FROM parquet_file_metadata(?)", [escape(str(path))]
        ).fetchall()
        cuts = [*range(0, height, PARTITION_ROWS), height]
        sources += [(FileRows(path, label, partitioned, *run), number) for run in pairwise(cuts)]
    return sources


def frame_layout(connection: Connection, frame: Any, options: ReadOptions) -> Dataset:
    """A Dask frame's columns, as a table without rows."""

    def place(row: int) -> str:
        return f"partition {row // ROWS_PER_PART}, row {row % ROWS_PER_PART} (counting from 0)"

    return Dataset("the data", connection, *memory_scan(connection, frame._meta), options, place)

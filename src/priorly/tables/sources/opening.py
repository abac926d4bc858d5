"""The one way in: a path, a glob, a folder, `-`, or data in memory."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from priorly.errors import InputError
from priorly.tables.database import connect, explained
from priorly.tables.notation.names import folded
from priorly.tables.options import ReadOptions
from priorly.tables.sources.textual import read_textual
from priorly.tables.sources.typed import read_memory, read_parquet
from priorly.tables.sql.dataset import Dataset

_TABLE_ENDINGS = {".parquet", ".pq", ".csv", ".tsv", ".gz", ".jsonl", ".ndjson", ".xlsx"}


@contextmanager
def open_table(
    source: Any, options: ReadOptions | None = None, asked: Iterable[str] = ()
) -> Iterator[Dataset]:
    """Open any source. `asked` are column names that the user gave, which help to find the header."""
    options = options or ReadOptions()
    names = set(map(folded, asked))
    with connect() as connection, tempfile.TemporaryDirectory(prefix="priorly-") as scratch:
        name = source_name(source)
        with explained(f"cannot read {name}"):
            try:
                if not is_path(source):
                    dataset = read_memory(connection, source, options)
                elif is_parquet(files := _spooled(find_files(source), Path(scratch))):
                    dataset = read_parquet(connection, name, files, options)
                else:
                    dataset = read_textual(connection, name, files, options, names, Path(scratch))
            except OSError as error:
                raise InputError(f"cannot read {name}: {error.strerror or error}") from error
        dataset.paths = input_paths(source)
        if not dataset.first(f"SELECT 1 FROM {dataset.rows} LIMIT 1"):
            raise InputError(f"{name} has no rows of data")
        yield dataset


def is_path(source: Any) -> bool:
    """Whether `source` is one path or a list of them."""
    if isinstance(source, list | tuple) and source:
        return all(
            isinstance(one, os.PathLike) or (isinstance(one, str) and _names_file(one)) for one in source
        )
    return isinstance(source, str | os.PathLike)


def _names_file(text: str) -> bool:
    return text == "-" or Path(text).suffix.lower() in _TABLE_ENDINGS or os.path.exists(text)


def source_name(source: Any) -> str:
    if not is_path(source):
        return "the data"
    if isinstance(source, list | tuple):
        return f"{source[0]} and {len(source) - 1} more" if len(source) > 1 else source_name(source[0])
    return "standard input" if os.fspath(source) == "-" else os.fspath(source)


def find_files(source: Any) -> dict[str, Path]:
    """The files that a source names, by what to call each."""
    if isinstance(source, list | tuple):
        return {label: path for one in source for label, path in find_files(one).items()}
    if os.fspath(source) == "-":
        return {"standard input": Path("-")}
    pattern = os.path.expanduser(source)
    if os.path.isdir(pattern):
        inside = glob.glob(os.path.join(glob.escape(pattern), "**", "*"), recursive=True)
        found = [
            path for path in inside if Path(path).suffix.lower() in _TABLE_ENDINGS and os.path.isfile(path)
        ]
    elif os.path.exists(pattern):
        found = [pattern]
    else:
        found = list(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
    if not found:
        cause = "the folder holds no tables" if os.path.isdir(pattern) else "no such file"
        raise InputError(f"cannot read {os.fspath(source)}: {cause}")
    return {label: Path(label).absolute() for label in sorted(found, key=_natural)}


def input_paths(source: Any) -> list[Path]:
    """The files that must not be overwritten. A shell may have redirected standard input from one."""
    if not is_path(source):
        return []
    return [Path("/dev/stdin") if path == Path("-") else path for path in find_files(source).values()]


def is_parquet(files: dict[str, Path]) -> bool:
    kinds = set()
    for path in files.values():
        with path.open("rb") as file:
            kinds.add(file.read(4) == b"PAR1")
    if len(kinds) > 1:
        raise InputError("Parquet files cannot be read together with files of other kinds")
    return kinds.pop()


def _natural(label: str) -> tuple[str, int, str]:
    """Sort `part.2` before `part.10`."""
    return label.translate(dict.fromkeys(range(48, 58))), len(label), label


def _spooled(files: dict[str, Path], scratch: Path) -> dict[str, Path]:
    """Copy pipes, which can be read only once, to files."""
    for number, (label, path) in enumerate(files.items()):
        if path == Path("-") or not path.is_file():
            files[label] = scratch / f"{number}.piped"
            with files[label].open("wb") as copy:
                if path == Path("-"):
                    shutil.copyfileobj(sys.stdin.buffer, copy)
                else:
                    with path.open("rb") as pipe:
                        shutil.copyfileobj(pipe, copy)
    return files

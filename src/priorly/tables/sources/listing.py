"""The files that a path, a glob or a folder names."""

import glob
import os
from pathlib import Path
from typing import Any, NamedTuple

from priorly.errors import InputError

STANDARD_INPUT = Path("-")
_TABLE_ENDINGS = {".parquet", ".pq", ".csv", ".tsv", ".gz", ".jsonl", ".ndjson", ".xlsx"}
_OTHER_TABLE_ENDINGS = {".xlsm", ".xlsb", ".xls", ".ods"}
_DOUBTFUL_ENDINGS = {".json", ".txt", ".dat", ".tab", ".prn"}  # as often a README or metadata
_OFFICE_LOCK = "~$"
_IGNORED = (".", "_", _OFFICE_LOCK)  # in a folder; the first two as in Arrow's datasets


class Listed(NamedTuple):
    """A `doubtful` file was found in a folder, and counts only if it has the columns of the others."""

    label: str
    path: Path
    doubtful: bool = False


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


def find_files(source: Any) -> list[Listed]:
    if isinstance(source, list | tuple):
        return list({file.label: file for one in source for file in find_files(one)}.values())
    if os.fspath(source) == "-":
        return [Listed("standard input", STANDARD_INPUT)]
    pattern = os.path.expanduser(source)
    if os.path.isdir(pattern):
        if not (found := _in_folder(pattern)):
            raise InputError(f"cannot read {os.fspath(source)}: the folder holds no tables")
    elif os.path.exists(pattern):
        found = {pattern: False}
    else:
        matches = filter(os.path.isfile, glob.glob(pattern, recursive=True))
        if not (found := {path: False for path in matches if not Path(path).name.startswith(_OFFICE_LOCK)}):
            raise InputError(f"cannot read {os.fspath(source)}: no such file")
    return [Listed(label, Path(label).absolute(), found[label]) for label in sorted(found, key=_natural)]


def input_paths(source: Any) -> list[Path]:
    """The files that must not be overwritten. A shell may have redirected standard input from one."""
    paths = [file.path for file in find_files(source)] if is_path(source) else []
    return [Path("/dev/stdin") if path == STANDARD_INPUT else path for path in paths]


def _in_folder(folder: str) -> dict[str, bool]:
    """Each file, and whether it is doubtful."""
    found = {}
    for relative in glob.glob("**/*", root_dir=folder, recursive=True):
        path, ending = os.path.join(folder, relative), Path(relative).suffix.lower()
        readable = ending in _TABLE_ENDINGS | _OTHER_TABLE_ENDINGS | _DOUBTFUL_ENDINGS
        ignored = any(part.startswith(_IGNORED) for part in Path(relative).parts)
        if readable and not ignored and os.path.isfile(path):
            found[path] = ending in _DOUBTFUL_ENDINGS
    return found


def _natural(label: str) -> tuple[str, int, str]:
    """Sort `part.2` before `part.10`."""
    return label.translate(dict.fromkeys(range(ord("0"), ord("9") + 1))), len(label), label

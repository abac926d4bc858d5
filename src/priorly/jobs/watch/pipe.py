"""`watch` as a filter between two pipes: what it writes, what it reports, and how it stops."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from priorly._arrays import Ints
from priorly.errors import InputError
from priorly.jobs.watch.watcher import PIECE, Watcher, opened
from priorly.streams.results import CSV_HEADER, Results
from priorly.streams.stepping import STATUSES
from priorly.tables.notation.names import printable
from priorly.tables.rows.parser import LineParser

FORMATS = ("csv", "jsonl")
_ENDINGS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_ALL_REPORTED, _THEN_EVERY = 100, 1000
_GRACE_SECONDS = 5.0


class Stopper:
    """SIGINT and SIGTERM end the input. Rows in hand are finished first, so the state stays whole."""

    def __init__(self) -> None:
        self.signal, self.writing, self._waiting = 0, False, False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)

    def pieces(self, file: BinaryIO) -> Iterator[bytes]:
        """All that is waiting, each time. The end of the input is an empty piece; a signal gives none."""
        while True:
            piece = None
            try:
                self._waiting = True
                if not self.signal:
                    piece = os.read(file.fileno(), PIECE)
                self._waiting = False
            except _Stopped:
                pass
            except OSError as error:
                raise InputError(f"cannot read the input: {error.strerror}") from error
            if piece is None:
                return
            yield piece

    def _stop(self, number: int, _: object) -> None:
        if not self.signal:
            threading.Thread(target=self._leave_if_stuck, daemon=True).start()
        self.signal = self.signal or number
        if self._waiting:
            self._waiting = False
            raise _Stopped

    def _leave_if_stuck(self) -> None:
        """Nobody reads the output. The last checkpoint holds no row that was not written, so it is safe."""
        while not threading.Event().wait(_GRACE_SECONDS):
            if self.writing:
                os._exit(128 + self.signal)


class _Stopped(BaseException):
    pass


@dataclass
class Outlet:
    """Writes results as they come, and reports the rows that were not used."""

    file: BinaryIO
    format: str | None
    alarms_only: bool
    source: str
    stopper: Stopper
    report: Callable[[str], None]
    headed: bool = False
    terminal: bool = False
    counts: Ints = field(default_factory=lambda: np.zeros(len(STATUSES) + 1, np.int64))
    _complaints: int = 0

    def __call__(self, results: Results, parser: LineParser) -> None:
        assert parser.rows
        self.format = self.format or parser.format
        plain = parser.known.clock in (None, "number")
        self.write(
            results.text(as_json=self.format == "jsonl", plain_times=plain, alarms_only=self.alarms_only)
        )
        self.counts += results.count()
        while parser.rows.notes:
            self.report(parser.rows.notes.pop(0))
        for line, cause in results.complaints():
            self._complaints += 1
            if self._complaints <= _ALL_REPORTED or not self._complaints % _THEN_EVERY:
                self.report(f"{self.source}, line {line}: {cause}")
            if self._complaints == _ALL_REPORTED:
                self.report(
                    f"from here on, one such row in {_THEN_EVERY:,} is described; each has its status"
                )

    def write(self, text: str) -> None:
        if not self.headed and self.format != "jsonl":
            text, self.headed = CSV_HEADER + text, True
        text = printable(text) if self.terminal else text
        data = memoryview(text.encode(errors="backslashreplace"))
        self.stopper.writing = True
        while data:
            data = data[os.write(self.file.fileno(), data) :]
        self.stopper.writing = False

    def summary(self) -> str:
        *statuses, alarms = self.counts.tolist()
        parts = [
            f"{count:,} {name.replace('_', ' ')}"
            for name, count in zip(STATUSES, statuses, strict=True)
            if count
        ]
        rows = f"{sum(statuses):,} {'row' if sum(statuses) == 1 else 'rows'}"
        return (
            f"{rows} ({', '.join(parts)}); {alarms:,} {'alarm' if alarms == 1 else 'alarms'}."
            if parts
            else "No rows."
        )


def output_format(out: str | None, asked: str | None) -> str | None:
    """None means that of the input."""
    if asked not in (None, *FORMATS):
        raise InputError(f"--format is {asked!r}, but must be csv or jsonl")
    if asked or out in (None, "-"):
        return asked
    if Path(out).suffix.lower() not in _ENDINGS:
        raise InputError(f"cannot write {out}: watch adds rows as they come, to a .csv or .jsonl file")
    return _ENDINGS[Path(out).suffix.lower()]


def run_pipe(
    watcher: Watcher,
    path: str | None,
    out: str | None,
    format: str | None,
    alarms_only: bool,
    report: Callable[[str], None],
) -> tuple[str, int]:
    """Watch a file or standard input until it ends. Returns a summary, and the exit status."""
    stopper, source = Stopper(), path or "standard input"
    try:
        with (
            watcher,
            opened(path) if path else sys.stdin.buffer as file,
            _appending(out, format) as (target, headed),
        ):
            outlet = Outlet(target, format, alarms_only, source, stopper, report, headed, target.isatty())
            watcher.pipe(stopper.pieces(file), source, outlet)
            outlet.write("")
    except BrokenPipeError:
        return "", 0
    except OSError as error:
        raise InputError(f"cannot write {out or 'the output'}: {error.strerror}") from error
    return outlet.summary(), 128 + stopper.signal if stopper.signal else 0


@contextmanager
def _appending(out: str | None, format: str | None) -> Iterator[tuple[BinaryIO, bool]]:
    """The output, and whether it has a header. A restart adds to the rows of earlier runs."""
    if out is None:
        yield sys.stdout.buffer, False
        return
    with Path(out).open("a+b", buffering=0) as file:
        size = file.tell() if Path(out).is_file() else 0
        if size:
            start = b'{"series":' if format == "jsonl" else CSV_HEADER.encode()
            file.seek(0)
            if not start.startswith(file.read(len(start))):
                raise InputError(
                    f"cannot add rows to {out}: it holds something other than the output of watch"
                )
            file.seek(size - 1)
            if file.read(1) != b"\n":  # a killed run left half a row
                file.write(b"\n")
        yield file, bool(size)

"""A line that shows how far a long run has come, in a terminal or a notebook."""

import logging
import sys
import time
from typing import Self

_QUIET, _INTERVAL = 2.0, 0.25  # seconds before the first line, and between lines


class Progress:
    """Where the error stream is a file, the lines go to the logger `priorly.progress` instead."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._due, self._width = self._began + _QUIET, 0

    def show(self, stage: str, done: int, total: int) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _INTERVAL
        line = f"{stage}: {done:,} of {total:,} ({now - self._began:.0f} s; Ctrl-C stops it)"
        if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            self._write(line)
        else:
            logging.getLogger("priorly.progress").info(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._write("")

    def _write(self, line: str) -> None:
        print(f"\r{line:<{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._width = len(line)

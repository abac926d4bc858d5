"""The `priorly` program: finds the commands, and turns errors into one message and exit status 2."""

import gc
import os
import pkgutil
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from priorly import __version__
from priorly.cli import commands
from priorly.cli.console import BAD_INPUT, announce_compiling, say
from priorly.errors import PriorlyError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for _module in pkgutil.iter_modules(commands.__path__):
    _command = import_module(f"{commands.__name__}.{_module.name}")
    app.command(cls=getattr(_command, "Command", None))(getattr(_command, _module.name))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"priorly {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn from data as it arrives, and say how sure the result is."""
    announce_compiling()


def main() -> None:
    # Unwinding, as after Ctrl-C, removes temporary files.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Searching the imports' many lasting objects for cycles would be a good part of a short run.
    gc.set_threshold(10_000)
    try:
        try:
            app(prog_name="priorly")
        finally:
            sys.stdout.flush()
    except (PriorlyError, OSError, MemoryError) as error:
        with suppress(OSError):
            say(f"priorly: {_cause(error)}", error=True)
        if isinstance(error, OSError):  # or Python would try to flush again as it ends
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(BAD_INPUT)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        what = f"use {error.filename}" if error.filename else "write the output"
        return f"cannot {what}: {error.strerror or error}"
    return "there is not enough memory" if isinstance(error, MemoryError) else str(error)

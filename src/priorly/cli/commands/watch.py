"""`priorly watch`."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Exit, Option

from priorly.cli import options
from priorly.cli.console import say
from priorly.tables.options import Reading

_STATE = "Carry on from this file, if it exists, and keep the state in it."
_OUT = "Add the rows to this .csv or .jsonl file, in place of standard output."


@options.reads_tables
def watch(
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="CSV or JSON Lines; by default, standard input.")
    ] = None,
    state: Annotated[str | None, Option(metavar="FILE", help=_STATE)] = None,
    time: options.Time = None,
    value: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The column to watch. May be repeated.")
    ] = None,
    by: options.By = None,
    alarms_only: Annotated[
        bool, Option("--alarms-only", help="Write only the rows with is_anomaly.")
    ] = False,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="The anomaly_score that raises an alarm: 0.5.")
    ] = None,
    level: Annotated[
        float | None, Option(metavar="SHARE", help="The probability that an interval holds: 0.95.")
    ] = None,
    replay: Annotated[
        bool, Option("--replay", help="The input has no times, and starts again from its first row.")
    ] = False,
    checkpoint_every: Annotated[float, Option(metavar="SECONDS", help="The time between saves.")] = 1.0,
    format: Annotated[
        str | None, Option(metavar="NAME", help="Write csv or jsonl; by default, what comes in.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help=_OUT)] = None,
    **reading: Unpack[Reading],
) -> None:
    """Learn from a live stream, row by row, and raise alarms."""
    from priorly.jobs.watch import pipe
    from priorly.jobs.watch.watcher import watch as start_watching
    from priorly.tables.writing import check_outputs

    def report(message: str) -> None:
        say(f"priorly: {message}", error=True)

    file, out = (None if path == "-" else path for path in (file, out))
    format = pipe.output_format(out, format)
    check_outputs([out, state], [Path(file or "/dev/stdin")])
    watcher = start_watching(
        state=state,
        time=time,
        value=value,
        by=by,
        level=level / 100 if level and 50 <= level < 100 else level,
        threshold=threshold,
        replay=replay,
        checkpoint_every=checkpoint_every,
        warn=report,
        **reading,
    )
    summary, status = pipe.run_pipe(watcher, file, out, format, alarms_only, report)
    if summary:
        say(summary, error=out is None)
    raise Exit(status)

"""`priorly watch`."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Exit, Option

from priorly.cli import options
from priorly.cli.console import say
from priorly.errors import InputError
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
    regressors: Annotated[
        list[str] | None, Option("--with", metavar="COLUMN", help="A regressor. May be repeated.")
    ] = None,
    holidays: Annotated[
        str | None, Option(metavar="COUNTRY", help="Learn the effects of public holidays: US, GB, DE-BY.")
    ] = None,
    events: Annotated[
        str | None, Option(metavar="FILE", help="Your own events, past and future: name, start and end.")
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="NAME", help="The clock that those follow, for times with an offset.")
    ] = None,
    alarms_only: Annotated[
        bool, Option("--alarms-only", help="Write only the rows with is_anomaly.")
    ] = False,
    incidents_only: Annotated[
        bool,
        Option("--incidents-only", help="Write only the rows where an incident opens, changes or closes."),
    ] = False,
    false_alarms: Annotated[
        float | None, Option(metavar="COUNT", help="How many a key may raise in 10,000 rows: 1.")
    ] = None,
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
    serve: Annotated[
        str | None,
        Option(metavar="PORT", help="Expose metrics for Prometheus, on 127.0.0.1 or at HOST:PORT."),
    ] = None,
    prometheus: Annotated[
        str | None, Option(metavar="URL", help="Read --query from this server, in place of a file.")
    ] = None,
    query: Annotated[
        str | None, Option(metavar="PROMQL", help="Each series that it gives is watched.")
    ] = None,
    step: Annotated[int, Option(metavar="SECONDS", help="The time between the points of --query.")] = 60,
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
    poller = None
    if prometheus is not None or query is not None:
        from priorly.jobs.watch import polling

        if not (prometheus and query):
            raise InputError("--prometheus and --query need each other")
        if file or time or value or by or regressors:
            raise InputError(
                "--query says what to watch, so leave out FILE, --time, --value, --by and --with"
            )
        poller = polling.Poller(prometheus, query, step, report)
        time, value, by = [polling.TIME], [polling.VALUE], [polling.KEY]
    watcher = start_watching(
        state=state,
        time=time,
        value=value,
        by=by,
        regressors=regressors,
        holidays=holidays,
        events=events,
        timezone=timezone,
        level=level / 100 if level and 50 <= level < 100 else level,
        threshold=threshold,
        false_alarms=false_alarms,
        replay=replay,
        checkpoint_every=checkpoint_every,
        warn=report,
        **reading,
    )
    only = "is_anomaly" if alarms_only else "is_news" if incidents_only else None
    summary, status = pipe.run_pipe(watcher, poller or file, pipe.Output(out, format, only, serve), report)
    if summary:
        say(summary, error=out is None)
    raise Exit(status)

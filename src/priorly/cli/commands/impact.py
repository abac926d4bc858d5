"""`priorly impact`."""

from typing import Annotated, Unpack

from typer import Option

from priorly.cli import options
from priorly.cli.console import checked_source, finish
from priorly.tables.options import Reading

_CONTROL = (
    "A series that moves with this one and was not affected; or a pattern such as '*'. May be repeated."
)


@options.reads_tables
def impact(
    files: options.Files,
    at: Annotated[str, Option(metavar="TIME", help="The first time that may have been affected.")],
    value: Annotated[str | None, Option(metavar="COLUMN", help="The series in question.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="The last time to count.")] = None,
    controls: Annotated[list[str] | None, Option("--control", metavar="COLUMN", help=_CONTROL)] = None,
    time: options.Time = None,
    season: options.Season = None,
    holidays: options.Holidays = None,
    events: options.Events = None,
    timezone: options.Timezone = None,
    level: options.Level = 0.95,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.Report = None,
    **reading: Unpack[Reading],
) -> None:
    """Did what happened at this time change the series, and by how much?"""
    source = checked_source(files, out, plot, report)
    if events:
        checked_source([events], out, plot, report)
    from priorly.jobs.impact import job

    result = job.impact(
        source,
        at=at,
        value=value,
        until=until,
        controls=controls,
        time=time,
        season=season,
        holidays=holidays,
        events=events,
        timezone=timezone,
        level=level,
        **reading,
    )
    if out:
        result.write(out)
    if plot:
        from priorly.plots.canvas import save_figure

        save_figure(result.plot(), plot)
    if report:
        result.report(report)
    finish(result.summary(), out)

"""`priorly track`."""

from typing import Annotated, Any, Unpack

from typer import Option
from typer.core import TyperCommand

from priorly.cli import options
from priorly.cli.console import checked_source, finish, progress_bar
from priorly.tables.options import Reading

_MODELS = "auto; level or trend; motion, for a path; or a learner such as nassar, hgf or change-points."


class Command(TyperCommand):
    """`--total` may stand without a column, which Typer has no setting for."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = [*args[1:], "--"]
        args = [
            "--total=" if one == "--total" and following[place].startswith("--") else one
            for place, one in enumerate(args)
        ]
        return super().parse_args(ctx, args)


@options.reads_tables
def track(
    files: options.OptionalFiles = None,
    time: options.Time = None,
    value: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The column to track. May be repeated.")
    ] = None,
    by: options.By = None,
    forecast: Annotated[int, Option(metavar="N", help="Forecast this many usual steps.")] = 0,
    season: options.Season = None,
    model: Annotated[str, Option(metavar="NAME", help=_MODELS)] = "auto",
    lat: Annotated[str | None, Option(metavar="COLUMN", help="The latitude of a path, in degrees.")] = None,
    lon: Annotated[str | None, Option(metavar="COLUMN", help="Its longitude.")] = None,
    regressors: Annotated[
        list[str] | None, Option("--with", metavar="COLUMN", help="A regressor. May be repeated.")
    ] = None,
    holidays: options.Holidays = None,
    events: options.Events = None,
    timezone: options.Timezone = None,
    sensitivity: Annotated[
        float, Option(metavar="FACTOR", help="Above 1 flags weaker events; below 1, only stronger ones.")
    ] = 1.0,
    holdout: Annotated[int, Option(metavar="N", help="Backtest on the last N readings.")] = 0,
    origins: Annotated[
        int, Option(metavar="K", help="Backtest K times, each N readings earlier than the next.")
    ] = 1,
    total: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN]", help="Sum the forecasts of all series, or by this column. May be repeated."
        ),
    ] = None,
    per: Annotated[
        str | None,
        Option(metavar="PERIOD", help="Sum over each hour, day, week, month, quarter or year, or all."),
    ] = None,
    example: Annotated[str | None, Option(metavar="NAME", help="Bundled data: nile or co2.")] = None,
    level: options.Level = 0.95,
    quantiles: Annotated[
        str | None,
        Option(metavar="P,P", help="Add these quantiles of the predicted reading, such as 0.1,0.9."),
    ] = None,
    fill: Annotated[bool, Option("--fill", help="Add a row for each step that has none.")] = False,
    no_pool: Annotated[
        bool, Option("--no-pool", help="Fit each series alone, without shared priors.")
    ] = False,
    out: options.Out = None,
    totals: Annotated[str | None, Option(metavar="FILE", help="Write the totals.")] = None,
    effects: Annotated[
        str | None, Option(metavar="FILE", help="Write the effect of each regressor, holiday and event.")
    ] = None,
    components: Annotated[
        str | None, Option(metavar="FILE", help="Write the level, seasons and other parts of each row.")
    ] = None,
    backtest: Annotated[str | None, Option(metavar="FILE", help="Write the backtest's forecasts.")] = None,
    plot: options.Plot = None,
    report: options.Report = None,
    save_state: Annotated[
        str | None, Option(metavar="FILE", help="Write the state from which watch --state carries on.")
    ] = None,
    cluster: options.Cluster = None,
    **reading: Unpack[Reading],
) -> None:
    """What is this signal really doing, what comes next, what was odd, and when did it change?"""
    tables = totals, effects, components, backtest
    source = checked_source(files or [], out, plot, report, save_state, *tables) or None
    if events:
        checked_source([events], out, plot, report, save_state, *tables)
    from priorly.jobs.track import job

    with progress_bar("Tracking") as progress:
        result = job.track(
            source,
            time=time,
            value=value,
            by=by,
            forecast=forecast,
            season=season,
            model=model,
            lat=lat,
            lon=lon,
            regressors=regressors,
            holidays=holidays,
            events=events,
            timezone=timezone,
            sensitivity=sensitivity,
            holdout=holdout,
            origins=origins,
            total=total or None,
            per=per,
            level=level,
            quantiles=quantiles,
            fill=fill,
            pool=not no_pool,
            example=example,
            out=out,
            totals=totals,
            effects=effects,
            components=components,
            backtest=backtest,
            save_state=save_state,
            keep_rows=False,
            keep_pictures=bool(plot or report),
            cluster=cluster,
            progress=progress,
            **reading,
        )
    if plot:
        from priorly.plots.canvas import save_figure

        save_figure(result.plot(), plot)
    if report:
        result.report(report)
    finish(result.summary(), "-" if "-" in tables else out, result.failures)

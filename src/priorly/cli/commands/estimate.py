"""`priorly estimate`."""

from typing import Annotated, Unpack

from typer import Option

from priorly.cli import options
from priorly.cli.console import checked_source, finish, progress_bar
from priorly.tables.options import Reading

_LIKELIHOODS = "bernoulli, binomial, poisson, negative-binomial, exponential, normal, hurdle or categorical."


@options.reads_tables
def estimate(
    files: options.Files,
    value: Annotated[
        str | None, Option(metavar="COLUMN", help="The outcomes: yes/no, counts, categories or measurements.")
    ] = None,
    trials: Annotated[
        str | None, Option(metavar="COLUMN", help="The trials, of which the value counts the successes.")
    ] = None,
    exposure: Annotated[
        str | None, Option(metavar="COLUMN", help="The time or size over which the value counts events.")
    ] = None,
    by: options.By = None,
    regressors: Annotated[
        list[str] | None,
        Option("--with", metavar="COLUMN", help="Adjust for this, known before the test. May be repeated."),
    ] = None,
    pool: Annotated[bool, Option("--pool", help="Learn the prior from the groups.")] = False,
    control: Annotated[
        str | None, Option(metavar="GROUP", help="Give each group's lift against this one.")
    ] = None,
    best: Annotated[str, Option(metavar="END", help="Which mean is best: highest or lowest.")] = "highest",
    likelihood: Annotated[str | None, Option(metavar="NAME", help=_LIKELIHOODS)] = None,
    prior: Annotated[
        str | None, Option(metavar="BELIEF", help="A prior for each group, such as 'Beta(2, 8)'.")
    ] = None,
    success: Annotated[
        list[str] | None, Option(metavar="TEXT", help="The text that counts as yes. May be repeated.")
    ] = None,
    level: options.Level = 0.95,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.Report = None,
    cluster: options.Cluster = None,
    **reading: Unpack[Reading],
) -> None:
    """Rates, counts and means per group; A/B tests."""
    from priorly.jobs.estimate import job

    source = checked_source(files, out, plot, report)
    with progress_bar("Estimating"):
        result = job.estimate(
            source,
            value,
            trials=trials,
            exposure=exposure,
            by=by,
            regressors=regressors,
            pool=pool,
            control=control,
            likelihood=likelihood,
            prior=prior,
            success=success,
            best=best,
            level=level,
            cluster=cluster,
            **reading,
        )
    if plot:
        from priorly.plots.canvas import save_figure

        save_figure(result.plot(), plot)
    if report:
        result.report(report)
    if out:
        result.write(out)
    finish(result.summary(), out)

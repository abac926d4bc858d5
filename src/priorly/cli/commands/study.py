"""`priorly study`."""

from typing import Annotated, Any, Unpack

import typer

from priorly.cli import options
from priorly.cli.console import checked_source, finish, progress_bar
from priorly.tables.options import Reading

_MODELS_HELP = (
    "Learners to compare, separated by commas: rw, average, hgf, hgf-2, hgf-classic, ehgf, vkf, kalman, "
    "nassar, nassar-2010, nassar-noise, wilson, k1, k2, idbd, change-points, pln."
)


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text, show_default=False)


@options.reads_tables
def study(
    files: options.Files,
    input: Annotated[
        str, _column("What participants learn from: the outcome, or the chosen option's payoff.")
    ],
    response: Annotated[str, _column("What they chose or predicted, before they saw that row's input.")],
    models: Annotated[list[str], typer.Option(metavar="A,B", help=_MODELS_HELP, show_default=False)],
    by: Annotated[list[str] | None, _column("The participant. May be repeated.")] = None,
    pool: Annotated[
        bool, typer.Option("--pool", help="Fit the participants under a prior learned from their group.")
    ] = False,
    group: Annotated[str | None, _column("Give each parameter's difference between these groups.")] = None,
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="The response model: sigmoid, softmax or report.")
    ] = None,
    bandit: Annotated[
        bool | None,
        typer.Option("--bandit/--no-bandit", help="The input is the payoff of the chosen option."),
    ] = None,
    bias: Annotated[bool, typer.Option("--bias", help="Fit a constant bias.")] = False,
    covariate: Annotated[
        list[str] | None, _column("Fit a bias that follows this column. May be repeated.")
    ] = None,
    perseveration: Annotated[
        bool, typer.Option("--perseveration", help="Fit a tendency to repeat the last choice.")
    ] = False,
    fit_start: Annotated[
        bool, typer.Option("--fit-start", help="Fit the belief before the first trial, as mean0.")
    ] = False,
    block: Annotated[str | None, _column("Learning starts afresh when this changes.")] = None,
    reset: Annotated[str | None, _column("Learning starts afresh where this is 1 or true.")] = None,
    cue: Annotated[str | None, _column("Each value of this is learned about separately.")] = None,
    time: Annotated[list[str] | None, _column("Orders the trials, and gives the HGF their gaps.")] = None,
    x: Annotated[
        list[str] | None, _column("One of several cues that are present together. Repeat it.")
    ] = None,
    payoff: Annotated[
        list[str] | None, _column("What an arm would have paid, for --recover. One per arm.")
    ] = None,
    missed: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="Stands for a missed response. May be repeated.")
    ] = None,
    restarts: Annotated[int, typer.Option(metavar="N", help="Further starts for each search.")] = 3,
    recover: Annotated[
        bool, typer.Option("--recover", help="Simulate the participants from each model, and fit them again.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The seed of --recover.")] = 0,
    regressors: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write each fitted learner's trace, trial by trial.")
    ] = None,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.Report = None,
    cluster: options.Cluster = None,
    **reading: Unpack[Reading],
) -> None:
    """Find which learning model explains each participant."""
    from priorly.errors import InputError
    from priorly.jobs.study.job import study as run_study
    from priorly.jobs.study.report import recovery_summary
    from priorly.tables.writing import table_format

    source = checked_source(files, out, plot, report, regressors)
    if regressors is not None:
        table_format(regressors)
    if out == regressors == "-":
        raise InputError("--out and --regressors cannot both be standard output")
    with progress_bar("Fitting") as progress:
        result = run_study(
            source,
            input=input,
            response=response,
            models=models,
            by=by,
            pool=pool,
            group=group,
            rule=rule,
            bandit=bandit,
            bias=bias,
            covariates=covariate,
            perseveration=perseveration,
            fit_start=fit_start,
            block=block,
            reset=reset,
            cue=cue,
            time=time,
            x=x,
            payoffs=payoff,
            missed=missed,
            restarts=restarts,
            regressors=regressors,
            cluster=cluster,
            progress=progress,
            **reading,
        )
    recovery = result.recover(seed=seed) if recover else None
    if plot is not None:
        from priorly.plots.canvas import save_figure

        save_figure(result.plot(), plot)
    if report is not None:
        result.report(report, recovery)
    if out is not None:
        result.write(out)
    summary = result.summary() if recovery is None else f"{result.summary()}\n\n{recovery_summary(recovery)}"
    finish(summary, "-" if regressors == "-" else out, result.failures)

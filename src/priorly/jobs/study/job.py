"""Which learning model explains each participant?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Unpack

import numpy as np

from priorly.cohorts.fitting import DEFAULT_RESTARTS, Fits, fit_on_all_cores, fit_participants
from priorly.cohorts.observer import Observer
from priorly.cohorts.plan import Plan
from priorly.cohorts.pooling import pool_on_all_cores
from priorly.cohorts.responses import ResponseModel
from priorly.cohorts.trials import Trials
from priorly.errors import InputError, ModelError, PriorlyError
from priorly.jobs.running import Failure, Piece, Progress, run_series
from priorly.jobs.sources import open_source
from priorly.jobs.study.findings import HELD_TRIALS, regressor_table
from priorly.jobs.study.groups import Grouping, Populations
from priorly.jobs.study.models import named_models, observer_for, rule_class
from priorly.jobs.study.reading import Coding, Columns
from priorly.jobs.study.results import Study
from priorly.jobs.study.value_counts import ValueCounts
from priorly.learners.base import check_count
from priorly.storage import FilePath
from priorly.tables.batches import Series
from priorly.tables.notation.names import BLANK_KEY
from priorly.tables.options import Reading, listed
from priorly.tables.writing import writing


def study(
    source: Any,
    *,
    input: str,
    response: str,
    models: Any,
    by: Any = None,
    pool: bool = False,
    group: str | None = None,
    rule: "str | ResponseModel | None" = None,
    bandit: bool | None = None,
    bias: bool = False,
    covariates: Any = None,
    perseveration: bool = False,
    fit_start: bool = False,
    block: str | None = None,
    reset: str | None = None,
    cue: str | None = None,
    time: Any = None,
    x: Any = None,
    payoffs: Any = None,
    missed: Any = None,
    restarts: int = DEFAULT_RESTARTS,
    regressors: "FilePath | None" = None,
    cluster: Any = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Study:
    """Fit every model to every participant, and compare the models across the group.

    Args:
        source: A file, a data frame or a mapping of columns, with one row per trial.
        input: The column that participants learn from.
        response: The column with what they chose or reported, before they saw that trial's input.
        models: Names such as "rw,hgf", learners or `Observer`s; in a list, or by name in a mapping.
        by: The column or columns that tell participants apart. By default "participant" or "subject".
        pool: Fit the participants under a prior that is learned from their group.
        group: The column that names each participant's group. `Study.contrast` compares the groups.
        rule: The response model of those that have none: "sigmoid", "softmax", "report" or a model.
        bandit: Whether the input is the payoff of the chosen option. Left out, the values decide.
        bias: Whether the rule has a constant bias.
        covariates: Columns that add to the rule's bias.
        perseveration: Whether the rule favours the option chosen last.
        fit_start: Fit the belief before the first trial, for models of numbers that were given none.
        block: Learning starts afresh when this column changes.
        reset: Learning starts afresh where this column is 1 or true.
        cue: Each value of this column is learned about separately.
        time: Orders the trials, and gives the gaps to learners that take times.
        x: Columns of cues that are present together, for learners that weigh them.
        payoffs: For a bandit, a column per arm with what it would have paid. Only `recover` needs them.
        missed: Values that stand for a missed response. A blank always does.
        restarts: How many starts each search has besides the centre of the prior.
        regressors: A file to which to write `Study.regressors`, which then need not fit in memory.
        cluster: A Dask scheduler's address, a `distributed.Client`, or "local".
    """
    named, restarts = named_models(models), check_count(restarts, "restarts", 0, 1000)
    terms = {"covariates": listed(covariates), "bias": None if bias else 0.0}
    terms["perseveration"] = None if perseveration else 0.0
    if isinstance(rule, ResponseModel) and (bias or covariates or perseveration):
        raise InputError("give bias, covariates and perseveration to the response model that rule is")
    observers = [model for model in named.values() if isinstance(model, Observer)]
    rules = [one for one in (rule, *(observer.response for observer in observers)) if one is not None]
    reports = (rule_class(rules[0]) if isinstance(rules[0], str) else rules[0]).reports if rules else None
    if bandit is None and any(observer.bandit for observer in observers):
        bandit = True
    needed = [*listed(covariates), *(name for one in rules for name in getattr(one, "column_names", ()))]
    others = list(dict.fromkeys([*needed, *(observer.input for observer in observers if observer.input)]))
    lists = (listed(x), listed(payoffs), others, listed(missed))
    columns = Columns(input, response, block, cue, reset, bool(listed(time)), *lists, group=group)

    asked = (by, input, response, block, cue, reset, time, x, payoffs, others, group)
    with open_source(source, asked, cluster, reading) as dataset:
        view, columns = columns.view(dataset, listed(by), listed(time))
        names, bounds = view.index
        held = frozenset(
            names[: max(1, int(np.searchsorted(bounds, HELD_TRIALS, side="right")) - 1)].tolist()
        )
        if (hierarchical := pool or group is not None) and len(held) < len(names):
            raise InputError(
                f"--pool and --group take up to {HELD_TRIALS:,} trials, and this has {bounds[-1]:,}"
            )
        # The coding and the priors are settled for the whole group, before anyone is fitted.
        read = run_series(view, partial(_survey, columns, held))
        inputs, responses, series = zip(*read.kept, strict=True)
        everyone = list(chain.from_iterable(series))
        try:
            coding = Coding.of(
                columns, ValueCounts.merged(inputs), ValueCounts.merged(responses), bandit, reports
            )
            cohort, failures = _cohort(coding, everyone, needed)
            if not cohort:
                raise InputError([*read.failures, *failures][-1].cause)
            trials = Trials.join(list(cohort.values()))
            if bandit is None and (coding := coding.judged_by(trials)).kind == "bandit":
                trials = Trials.join(list(_cohort(coding, everyone, needed)[0].values()))
            grouping = Grouping.of(group, [columns.group_of(one) for one in everyone if one.key in cohort])
        except InputError as error:
            raise InputError(f"{dataset.name}: {error}") from None
        plans = _plans(named, coding, trials, rule, terms, fit_start)
        if in_memory := hierarchical or (dataset.cluster is None and len(held) == len(names)):
            people, failures = list(cohort), [*read.failures, *failures]
            fits = fit_on_all_cores(plans, trials, restarts, progress)
        else:
            work = _Fitter(coding, needed, plans, restarts, regressors is not None)
            _, kept, failed = run_series(view, work, out=regressors, keep_rows=False, progress=progress)
            people, failures = [name for part, _ in kept for name in part], list(failed)
            fits = {name: Fits.join([part[name] for _, part in kept]) for name in plans}
        notes, populations = [coding.description, *_starts(plans, coding), *view.notes], None
        if hierarchical:
            pooled = pool_on_all_cores(plans, trials, fits, grouping.members)
            parameters = {name: plan.names for name, plan in plans.items()}
            populations = Populations(
                grouping, parameters, {name: one.populations for name, one in pooled.items()}
            )
            if pool:
                fits = {name: one.fits for name, one in pooled.items()}
                notes.append("Each participant is fitted under a prior learned from the others in the group.")
        result = Study(
            people,
            trials,
            plans,
            fits,
            failures,
            notes,
            restarts,
            dataset.name,
            pool,
            populations,
            inputs=dataset.paths,
        )
        if np.isnan(result.log_evidence).all():
            raise ModelError("no fit succeeded. {}: {}".format(*result.failures[-1]))
        if in_memory and regressors is not None:
            with writing(regressors, dataset.paths) as write:
                write(result.regressors())
    return result


def _survey(columns: Columns, held: frozenset[str], series: Sequence[Series]) -> Piece:
    inputs = ValueCounts.of([columns.inputs(one) for one in series])
    responses = ValueCounts.of([columns.responses(one) for one in series])
    return Piece(kept=[(inputs, responses, [one for one in series if one.key in held])])


def _cohort(
    coding: Coding, everyone: Sequence[Series], needed: Sequence[str]
) -> tuple[dict[str, Trials], list[Failure]]:
    """The trials of each participant whose rows can be used, who has every `needed` value."""
    cohort, failures = {}, []
    for series in everyone:
        try:
            if series.key == BLANK_KEY:
                raise InputError("these rows name no participant; give it on every row")
            trials = coding.trials(series)
            coding.columns.group_of(series)
            for name in needed:
                trials.complete(name)
            cohort[series.key] = trials
        except InputError as error:
            failures.append(Failure(series.key, str(error)))
    return cohort, failures


def _plans(
    models: Mapping[str, Any],
    coding: Coding,
    trials: Trials,
    rule: Any,
    terms: Mapping[str, Any],
    fit_start: bool,
) -> dict[str, Plan]:
    if coding.columns.payoffs and len(coding.columns.payoffs) != trials.options:
        raise InputError(f"payoffs must name a column for each arm. {coding.description}")
    plans = {}
    for name, model in models.items():
        try:
            plans[name] = Plan.of(observer_for(model, coding, rule, terms), trials, fit_start)
        except PriorlyError as error:
            raise type(error)(f"{name}: {error}") from None
    if coding.columns.x and not any("x" in plan.observer.learner.inputs for plan in plans.values()):
        raise InputError("none of the models weighs cues, so x has no use; rw, k1, k2 and idbd do")
    return plans


def _starts(plans: Mapping[str, Plan], coding: Coding) -> list[str]:
    """Where each model starts, unless that is a binary task's even odds."""
    if coding.kind == "binary":
        return []
    starts: dict[str, list[str]] = {}
    for name, plan in plans.items():
        values = plan.first_beliefs()
        numbers = dict.fromkeys(f"{value:.4g}" for value in (() if values is None else values))
        starts.setdefault(" or ".join(numbers) or "the fitted mean0", []).append(name)
    listing = "; ".join(f"at {start} under {', '.join(names)}" for start, names in starts.items())
    return [f"{'The arms' if coding.kind == 'bandit' else 'Predictions'} start {listing}."]


@dataclass(frozen=True)
class _Fitter:
    """The work on one batch of participants, when there are too many to hold or a cluster fits them."""

    coding: Coding
    needed: Sequence[str]
    plans: Mapping[str, Plan]
    restarts: int
    with_regressors: bool

    def __call__(self, series: Sequence[Series]) -> Piece:
        cohort, failures = _cohort(self.coding, series, self.needed)
        if not cohort:
            return Piece(failures=failures)
        trials, people = Trials.join(list(cohort.values())), list(cohort)
        fits = {name: fit_participants(plan, trials, self.restarts) for name, plan in self.plans.items()}
        rows = regressor_table(people, trials, self.plans, fits) if self.with_regressors else None
        return Piece(rows, [(people, fits)], failures)

"""What a study found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from priorly._arrays import Bools, Floats, Seed
from priorly.cohorts.fitting import Fits
from priorly.cohorts.observer import Observer
from priorly.cohorts.plan import Plan
from priorly.cohorts.recovery import Recovery, refit
from priorly.cohorts.regressors import regressors
from priorly.cohorts.selection import ModelSelection, select_models
from priorly.cohorts.simulation import simulate_at
from priorly.cohorts.trials import INPUT, Trials
from priorly.distributions import Distribution, Weighted
from priorly.errors import InputError, ModelError
from priorly.jobs.results import Result
from priorly.jobs.running import Failure
from priorly.jobs.study.groups import Populations
from priorly.learners.base import check_count
from priorly.tables.frames import Column, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HELD_TRIALS = 2_000_000

_SCORES = ("log_evidence", "log_likelihood", "log_joint", "aic", "bic")


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Result):
    """A study's numbers. `Study` adds the words."""

    participants: Sequence[str]
    trials: Trials  # of the first participants, as many as `HELD_TRIALS` allows
    plans: Mapping[str, Plan]
    fits: Mapping[str, Fits]
    unread: Sequence[Failure]  # participants whose rows could not be used
    notes: Sequence[str]  # how the table was read
    restarts: int
    source: str
    pooled: bool = False  # whether `fits` are under the learned priors
    populations: Populations | None = None

    @cached_property
    def log_evidence(self) -> Floats:
        """As (participant, model); NaN where a fit failed."""
        return np.column_stack([fit.log_evidence for fit in self.fits.values()])

    @cached_property
    def failures(self) -> list[Failure]:
        """Each participant, or participant and model, that has no result, with the reason."""
        names, failed = list(self.fits), np.argwhere(np.isnan(self.log_evidence)).tolist()
        unfitted = [
            Failure(
                f"{self.participants[who]} under {names[model]}".strip(), self.fits[names[model]].notes[who]
            )
            for who, model in failed
        ]
        return [*self.unread, *unfitted]

    @cached_property
    def compared(self) -> tuple[Bools, Bools]:
        """Which participants and models `selection` covers: it leaves out the models that fit nobody, and
        then the participants whom some model does not fit."""
        fitted: Any = ~np.isnan(self.log_evidence)
        models = fitted.any(axis=0)
        return fitted[:, models].all(axis=1), models

    @cached_property
    def selection(self) -> ModelSelection:
        """Random-effects model selection."""
        who, models = self.compared
        if not who.any():
            raise ModelError("the models cannot be compared, because no participant was fitted by them all")
        names = [name for name, kept in zip(self.fits, models, strict=True) if kept]
        return select_models(self.log_evidence[np.ix_(who, models)], names)

    @cached_property
    def table(self) -> Table:
        """One row per participant and model, with each parameter's estimate and posterior sd."""
        probability, count = np.full(self.log_evidence.shape, np.nan), len(self.participants)
        if self.compared[0].any():
            probability[np.ix_(*self.compared)] = self.selection.probability
        parts = []
        for index, (name, fit) in enumerate(self.fits.items()):
            plan, status = self.plans[name], np.where(np.isnan(fit.log_evidence), "failed", "ok")
            columns: dict[str, Any] = {
                "participant": np.array(self.participants, dtype=object),
                **self._group_column(),
                "model": np.full(count, name, dtype=object),
                **{score: getattr(fit, score) for score in _SCORES},
                "probability": probability[:, index],
                "responses": fit.responses,
                "status": status.astype(object),
                "note": fit.notes,
                "learner": np.full(count, plan.observer.learner.label, dtype=object),
            }
            sd = np.sqrt(np.diagonal(fit.cov, axis1=1, axis2=2))
            spreads = (plan.values(fit.points + 1e-4 * sd) - plan.values(fit.points)) / 1e-4
            for parameter, values, spread in zip(
                plan.names, plan.values(fit.points).T, spreads.T, strict=True
            ):
                columns |= {parameter: values, f"{parameter}_sd": np.abs(spread)}
            parts.append(columns)
        return _stacked(parts, np.tile(np.arange(count), len(parts)))

    def estimates(self, model: str) -> dict[str, Floats]:
        """Each parameter's estimate for each participant."""
        plan = self._plan(model)
        return dict(zip(plan.names, plan.values(self.fits[model].points).T, strict=True))

    @cached_property
    def population(self) -> Table:
        """Each group's `mean` of each parameter with its 95% interval, and the `sd` between participants."""
        if self.populations is None:
            raise InputError("the population is learned only with pool=True or group=")
        return self.populations.means()

    @cached_property
    def contrasts(self) -> Table:
        """For each model, parameter and pair of groups: mean `a` less mean `b`, with its 95% interval."""
        return self._groups().differences()

    def contrast(self, model: str, parameter: str, a: Any, b: Any) -> Distribution:
        """The distribution of group `a`'s mean less group `b`'s, on the parameter's own scale."""
        groups, _ = self._groups(), self._plan(model)
        first, second = groups.grouping.place_of(a), groups.grouping.place_of(b)
        if first == second:
            raise InputError(f"a contrast needs two different groups, but both are {a!r}")
        draws = groups.difference(model, parameter.replace("[", "_").replace("]", ""), first, second)
        return Weighted(draws, np.full(len(draws), 1 / len(draws)))

    def observer(self, participant: Any, model: str) -> Observer:
        """A model with one participant's estimates."""
        plan = self._plan(model)
        if str(participant) not in self.participants:
            raise InputError(f"there is no participant {participant!r}")
        who, fit = self.participants.index(str(participant)), self.fits[model]
        if np.isnan(fit.log_evidence[who]):
            raise ModelError(f"this fit failed: {fit.notes[who]}")
        observer: Observer = plan.fitted(plan.values(fit.points[who]))
        return observer

    def regressors(self) -> Table:
        """One row per participant, model and trial, with the fitted learner's trace.

        `trial` counts a participant's rows from 1. Inputs and options are as the learners see them: from 0.
        """
        if len(self.trials) < len(self.participants):
            raise InputError(f"a study holds only {HELD_TRIALS:,} trials; give study a file as regressors=")
        return regressor_table(self.participants, self.trials, self.plans, self.fits)

    def recover(self, participants: int | None = None, *, seed: Seed = None) -> Recovery:
        """Simulate participants from each model, with real ones' trials and estimates, and fit them again.

        By default there is one for each real participant; more take them in turn.
        """
        rng, simulated = np.random.default_rng(seed), {}
        for name, plan in self.plans.items():
            fit = self.fits[name]
            who = np.flatnonzero(~np.isnan(fit.log_evidence[: len(self.trials)]))
            if not len(who):
                continue
            if participants is not None:
                who = np.resize(rng.permutation(who), check_count(participants, "participants", 1, 100_000))
            trials, failed = simulate_at(plan, self.trials.take(who), fit.points[who], rng)
            simulated[name] = trials.take(np.flatnonzero(~failed)), fit.points[who[~failed]]
        return refit({name: self.plans[name] for name in simulated}, simulated, self.restarts)

    def plot(self) -> "Figure":
        """The models' frequencies in the group, and their probabilities for each participant."""
        from priorly.plots.studies import plot_selection

        selection = self.selection
        people = [name for name, kept in zip(self.participants, self.compared[0], strict=True) if kept]
        shares = (
            (selection.frequency.mean, *selection.frequency.interval(0.95))
            if len(selection.names) > 1
            else None
        )
        return plot_selection(
            selection.names, shares, selection.protected_exceedance, people, selection.probability
        )

    def _groups(self) -> Populations:
        if self.populations is None or self.populations.grouping.column is None:
            raise InputError("to compare groups, give study the column that names them, as group=")
        return self.populations

    def _group_column(self) -> dict[str, Column]:
        if self.populations is None or (grouping := self.populations.grouping).column is None:
            return {}
        return {"group": np.array(grouping.names, dtype=object)[grouping.members]}

    def _plan(self, model: str) -> Plan:
        if model not in self.plans:
            raise InputError(f"there is no model {model!r}; the models are {', '.join(self.plans)}")
        return self.plans[model]


def regressor_table(
    participants: Sequence[str], trials: Trials, plans: Mapping[str, Plan], fits: Mapping[str, Fits]
) -> Table:
    parts, owners = [], []
    for name, plan in plans.items():
        who = np.flatnonzero(~np.isnan(fits[name].log_evidence))
        # A model that fits nobody here still has its columns, so that all batches have the same.
        shown = who if len(who) else [0]
        own, points = trials.take(shown), fits[name].points[shown]
        columns = {
            "participant": np.array(participants, dtype=object)[shown][own.owners],
            "model": np.full(len(own.responses), name, dtype=object),
            "trial": own.positions + 1,
            "input": own.column(plan.observer.input or INPUT),
            "response": own.responses,
            **regressors(plan, own, np.nan_to_num(points)),
        }
        order = own.file_order[: None if len(who) else 0]
        parts.append({key: values[order] for key, values in columns.items()})
        owners.append(who[own.owners[order]])
    return _stacked(parts, np.concatenate(owners))


def _stacked(parts: Sequence[Mapping[str, Column]], participants: Column) -> Table:
    """Each model's columns in one table, by participant. A column that a model lacks is empty."""
    names = dict.fromkeys(name for part in parts for name in part)
    blanks = [np.full(len(part["model"]), np.nan) for part in parts]
    columns = {
        name: np.concatenate([part.get(name, blank) for part, blank in zip(parts, blanks, strict=True)])
        for name in names
    }
    return Table(columns).take(np.argsort(participants, kind="stable"))

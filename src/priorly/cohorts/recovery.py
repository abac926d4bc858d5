"""Can a design tell its models apart, and find their parameters? Simulate from each, and fit them all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from priorly._arrays import Floats, Seed
from priorly.cohorts.fitting import DEFAULT_RESTARTS, fit_on_all_cores
from priorly.cohorts.observer import Observer, blank_trials
from priorly.cohorts.plan import Plan
from priorly.cohorts.simulation import simulate_from_prior
from priorly.cohorts.trials import Trials
from priorly.errors import InputError
from priorly.sequential.comparison import by_label
from priorly.tables.frames import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Recovery:
    """What came back from simulated participants.

    Attributes:
        names: The models.
        confusion: The share of participants simulated from each model (row) for whom each model
            (column) has the highest evidence. A row falls short of 1 by those whom no model fits.
        parameters: Each participant's `true` value and `estimate`, by `model` and `parameter`.
    """

    names: list[str]
    confusion: Floats
    parameters: Table

    def pairs(self) -> dict[tuple[str, str], tuple[Floats, Floats]]:
        """The true values and the estimates, by model and parameter."""
        table, pairs = self.parameters, {}
        for model, name in dict.fromkeys(zip(table["model"], table["parameter"], strict=True)):
            rows = (table["model"] == model) & (table["parameter"] == name) & ~np.isnan(table["estimate"])
            pairs[model, name] = table["true"][rows], table["estimate"][rows]
        return pairs

    @property
    def correlations(self) -> Table:
        """Spearman's rank correlation of the estimates with the true values."""
        pairs = self.pairs()
        models, names = np.array(list(pairs), dtype=object).reshape(-1, 2).T
        ranked = np.array([_rank_correlation(*pair) for pair in pairs.values()])
        return Table({"model": models, "parameter": names, "correlation": ranked})

    def confusion_table(self) -> Table:
        return Table({"simulated from": self.names, **dict(zip(self.names, self.confusion.T, strict=True))})

    def plot(self) -> "Figure":
        from priorly.plots.studies import plot_recovery

        return plot_recovery(self.names, self.confusion, self.pairs())

    def __repr__(self) -> str:
        return f"{self.confusion_table()!r}\n\n{self.correlations!r}"


def recover(
    models: Iterable[Observer] | Mapping[str, Observer],
    inputs: Any,
    participants: int = 30,
    *,
    restarts: int = DEFAULT_RESTARTS,
    seed: Seed = None,
    **more: Any,
) -> Recovery:
    """Parameter and model recovery on `inputs`, with each participant's parameters drawn from the priors.

    The other arguments are those of `Observer.simulate`.
    """
    observers: list[Any] = list(models.values() if isinstance(models, Mapping) else models)
    if not observers or not all(isinstance(observer, Observer) for observer in observers):
        raise InputError("models must hold one or more observers, such as Observer(HGF(binary=True))")
    names: Any = models if isinstance(models, Mapping) else by_label([one.learner for one in observers])
    trials, rng = blank_trials(observers, inputs, participants, more), np.random.default_rng(seed)
    plans = {name: Plan.of(observer, trials) for name, observer in zip(names, observers, strict=True)}
    return refit(
        plans, {name: simulate_from_prior(plan, trials, rng) for name, plan in plans.items()}, restarts
    )


def refit(
    plans: Mapping[str, Plan], simulated: Mapping[str, tuple[Trials, Floats]], restarts: int
) -> Recovery:
    """Fit every model to the participants simulated from each, whose true points come with them."""
    confusion, tables = np.zeros((len(plans), len(plans))), []
    for row, (source, plan) in enumerate(plans.items()):
        trials, points = simulated[source]
        if not len(trials):
            continue
        fits = fit_on_all_cores(plans, trials, restarts)
        evidence = np.nan_to_num([fit.log_evidence for fit in fits.values()], nan=-np.inf, neginf=-np.inf)
        winners = evidence.argmax(axis=0)[np.isfinite(evidence).any(axis=0)]
        confusion[row] = np.bincount(winners, minlength=len(plans)) / len(trials)
        columns = {
            "model": np.full(points.size, source, dtype=object),
            "parameter": np.repeat(np.array(plan.names, dtype=object), len(points)),
            "true": plan.values(points).T.ravel(),
            "estimate": plan.values(fits[source].points).T.ravel(),
        }
        tables.append(Table(columns))
    return Recovery(list(plans), confusion, Table.concat(tables))


def _rank_correlation(first: Floats, second: Floats) -> float:
    from scipy.stats import spearmanr

    varied = len(first) > 2 and np.ptp(first) and np.ptp(second)
    return float(spearmanr(first, second).statistic) if varied else np.nan

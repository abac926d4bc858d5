"""Criticising a model: predictive checks (Gelman, Meng and Stern, 1996) and cross-validation."""

import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.errors import ConvergenceWarning, InputError
from priorly.inference.model.layout import Plates
from priorly.inference.model.simulation import simulate
from priorly.numerics.diagnostics import HIGHEST_PARETO_K, pareto_smoothed
from priorly.tables.frames import Table, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LOO_DRAWS, _FEWEST_DRAWS, _MOST_NUMBERS = 4000, 100, 3e7
_ROWS_AT_ONCE = 256
_STATISTICS: dict[str, Callable[..., Any]] = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}


class FittedModel(NamedTuple):
    """A model with its data, and a way to draw its unknowns."""

    layout: Plates
    names: dict[Any, str]
    draw: Callable[[list[Any], int, np.random.Generator], dict[Any, Any]]

    def observed(self) -> dict[Any, Floats]:
        """The data of each variable, as given, or with the rows of all batches along a first axis."""
        parts: dict[Any, list[Any]] = {}
        for batch in self.layout.batches:
            for variable, seen in batch.items():
                parts.setdefault(variable, []).append(seen.values)
        return {
            v: own[0] if len(own) == 1 else np.concatenate([part.reshape(-1, *v.value_shape) for part in own])
            for v, own in parts.items()
        }

    def affordable(self, count: int) -> int:
        """As many of `count` draws as fit in memory, with a number for each row."""
        rows = sum(values.size for values in self.observed().values())
        return min(count, max(int(_MOST_NUMBERS / max(rows, 1)), _FEWEST_DRAWS))


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """Leave-one-out cross-validation (Vehtari, Gelman and Gabry, 2017).

    Attributes:
        elpd: The sum over rows of the log density of each, given all the others. Higher is better.
        se: Its standard error.
        effective_parameters: How much better the rows fit when they are not left out.
        pointwise: The terms of the sum, by variable. A missing row has NaN.
        pareto_k: Likewise; above 0.7 a term is unreliable, because the row has much influence.
    """

    elpd: float
    se: float
    effective_parameters: float
    pointwise: dict[str, Floats]
    pareto_k: dict[str, Floats]

    def __repr__(self) -> str:
        worst = max(np.nanmax(k) for k in self.pareto_k.values())
        return (
            f"elpd {self.elpd:.1f} ± {self.se:.1f}, {self.effective_parameters:.1f} effective parameters, "
            f"highest Pareto k {worst:.2f}"
        )


class PredictiveCheck(Tabular):
    """Data beside replicates that the model made of them.

    Attributes:
        observed: The data, by the variable's name.
        replicates: Likewise, with a first axis of draws.
    """

    def __init__(self, observed: dict[str, Floats], replicates: dict[str, Any], discrete: set[str]) -> None:
        self.observed, self.replicates, self._discrete = observed, replicates, discrete

    def summary(self, statistics: dict[str, Callable[[Floats], float]] | None = None) -> Table:
        """Each statistic of the data, its 95% range in the replicates, and the share of those that exceed it.

        A share near 0 or 1 shows something that the model cannot produce. Ties count half.
        """
        rows = []
        for name, (data, replicates) in self._flat().items():
            zeros = {"zeros": lambda values: np.mean(values == 0)} if name in self._discrete else {}
            for label, statistic in (statistics or _STATISTICS | zeros).items():
                own, others = statistic(data), np.array([statistic(values) for values in replicates])
                share = np.mean((others > own) + 0.5 * (others == own))
                rows.append((name, label, own, *np.quantile(others, [0.025, 0.975]), share))
        headings = ("variable", "statistic", "observed", "lower", "upper", "share_above")
        columns = zip(headings, zip(*rows, strict=True), strict=True)
        return Table(
            {key: np.array(own, dtype=object if key in headings[:2] else float) for key, own in columns}
        )

    def to_table(self) -> Table:
        return self.summary()

    def plot(self) -> "Figure":
        """For each variable, the distribution of the data over the band of those of the replicates."""
        from priorly.plots.beliefs import plot_replicates

        return plot_replicates(self._flat(), self._discrete)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _flat(self) -> dict[str, tuple[Floats, Floats]]:
        present = {name: ~np.isnan(values) for name, values in self.observed.items()}
        return {
            name: (self.observed[name][own], self.replicates[name][:, own])
            for name, own in present.items()
            if own.any()
        }


@np.errstate(all="ignore")
def replicate(
    fit: FittedModel,
    draws: dict[Any, Any],
    count: int,
    rng: np.random.Generator,
    variables: list[Any] | None = None,
) -> dict[Any, Any]:
    """A simulated world for each of the `draws` of the unknowns; with none, from the prior."""
    observed = fit.observed()
    known = {variable: values for variable, values in draws.items() if variable not in observed}
    found: dict[Any, list[Any]] = {variable: [] for variable in variables or observed}
    for index in range(count):
        world = simulate(fit.layout, {variable: values[index] for variable, values in known.items()}, rng)
        for variable, values in found.items():
            values.append(world[variable])
    shapes = {v: observed[v].shape if v in observed else fit.layout.value_shape(v) for v in found}
    return {variable: np.reshape(values, (count, *shapes[variable])) for variable, values in found.items()}


def predictive_check(fit: FittedModel, size: int, rng: np.random.Generator) -> PredictiveCheck:
    if size < 1:
        raise InputError(f"size is {size}, but must be 1 or more")
    count, observed = fit.affordable(size), fit.observed()
    replicates = replicate(fit, fit.draw(list(fit.layout.counts), count, rng), count, rng)
    named = [
        {fit.names[variable]: values for variable, values in own.items()} for own in (observed, replicates)
    ]
    return PredictiveCheck(
        named[0], named[1], {fit.names[variable] for variable in observed if variable.discrete}
    )


@np.errstate(all="ignore")
def log_likelihoods(fit: FittedModel, draws: dict[Any, Any], count: int) -> dict[Any, tuple[Floats, Floats]]:
    """By variable: those of its rows for each draw, in the shape of its data, and the rows' weights."""
    from priorly.inference.density.conditionals import Conditionals  # a conjugate model never loads the tape

    found, observed = Conditionals(fit.layout).log_likelihoods(draws, count), fit.observed()
    result = {}
    for variable in dict.fromkeys(own for own, _, _ in found):
        shape = observed[variable].shape[: observed[variable].ndim - len(variable.event_shape)]
        logs, weights = (
            np.concatenate([own[part] for own in found if own[0] is variable], -1) for part in (1, 2)
        )
        result[variable] = logs.reshape(count, *shape), weights.reshape(shape)
    return result


def cross_validate(fit: FittedModel) -> CrossValidation:
    count, rng = fit.affordable(_LOO_DRAWS), np.random.default_rng(0)
    draws = fit.draw([variable for variable in fit.layout.counts if not variable.categories], count, rng)
    pointwise, shapes, parts = {}, {}, []
    for variable, (logs, weights) in log_likelihoods(fit, draws, count).items():
        columns = logs.reshape(count, -1)
        blocks = [
            _leave_out(columns[:, first : first + _ROWS_AT_ONCE].T.copy())
            for first in range(0, weights.size, _ROWS_AT_ONCE)
        ]
        left_out, fitted, k = np.where(weights.ravel() > 0, np.concatenate(blocks, axis=1), np.nan)
        pointwise[fit.names[variable]], shapes[fit.names[variable]] = (
            left_out.reshape(weights.shape),
            k.reshape(weights.shape),
        )
        parts.append(np.stack([left_out, fitted, k, weights.ravel()])[:, weights.ravel() > 0])
    if not sum(part.size for part in parts):
        raise InputError("there are no rows to leave out")
    left_out, fitted, k, weights = np.concatenate(parts, axis=1)
    if unreliable := np.count_nonzero(k > HIGHEST_PARETO_K):
        name = max(shapes, key=lambda name: np.nanmax(shapes[name], initial=-np.inf))
        where = list(map(int, np.unravel_index(np.nanargmax(shapes[name]), shapes[name].shape)))
        warn(
            f"{unreliable} of {len(k)} rows have a Pareto k above {HIGHEST_PARETO_K}, most of all "
            f"{name}{where}, so elpd may be too high. Such a row is an outlier, or has an unknown of its own"
        )
    elpd = float(weights @ left_out)
    se = math.sqrt(weights @ np.square(left_out - elpd / weights.sum()))
    return CrossValidation(elpd, se, float(weights @ fitted) - elpd, pointwise, shapes)


def _leave_out(logs: Floats) -> Any:
    """From (row, draw): the log predictive density without the row, that with it, and Pareto k."""
    log_weights, k = pareto_smoothed(-logs)
    without = special.logsumexp(log_weights + logs, axis=1) - special.logsumexp(log_weights, axis=1)
    return without, special.logsumexp(logs, axis=1) - math.log(logs.shape[1]), k


def warn(message: str) -> None:
    """A `ConvergenceWarning`, from the first line outside the library."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("priorly."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)

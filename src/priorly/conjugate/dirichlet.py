"""A Dirichlet belief about the chances of several outcomes. The state is alpha."""

import math
from typing import Any

import numpy as np

from priorly._arrays import Floats, require
from priorly._numba.jit import inlined, lean
from priorly.conjugate.densities import log_negative_binomial
from priorly.conjugate.pair import Known, Pair, PairRows, Steps, add, stacked
from priorly.distributions import Categorical, Dirichlet, DirichletMultinomial
from priorly.distributions.base import Distribution
from priorly.distributions.special import log_factorial, log_multinomial
from priorly.distributions.terms import Shape


class DirichletPair(Pair):
    @property
    def parameter_shape(self) -> Shape:
        return (self.size,)

    def belief(self, states: Floats) -> Distribution:
        return Dirichlet.unchecked(states)

    def from_totals(self, count: Any, total: Any, *, known_total: Any = None, scatter: Any = None) -> Floats:
        """`total` holds the count of each category along its last axis."""
        return np.asarray(total, dtype=float)

    def log_rows(self, rows: PairRows, summaries: Floats, at: Floats) -> float:
        return float((summaries * np.log(self.belief(at)._mean())).sum())

    def log_normaliser(self, states: Floats, at: Floats) -> Any:
        return -self.belief(states)._logpdf(self.belief(at)._mean())


@inlined
def _sum(values: Floats) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total


@lean
def _describe(state: Floats, work: Floats, out: Floats) -> None:
    total, size = _sum(state), len(state)
    for index in range(size):
        out[index] = share = state[index] / total
        out[size + index] = share * (1 - share) / (total + 1)


@inlined
def _is_label(y: Any, count: int) -> Any:
    return (y >= 0) & (y < count) & (y == np.floor(y))


@inlined
def _observe_label(state: Floats, y: Floats, known: Floats, work: Floats) -> None:
    state[int(y[0])] += 1


@inlined
def _log_label(state: Floats, y: Floats, known: Floats, work: Floats) -> float:
    return math.log(state[int(y[0])] / _sum(state)) if _is_label(y[0], len(state)) else -math.inf


@lean
def _predict_label(state: Floats, known: Floats, work: Floats, out: Floats) -> None:
    total, mean, square = _sum(state), 0.0, 0.0
    for index in range(len(state)):
        mean += index * state[index] / total
    for index in range(len(state)):
        square += (index - mean) ** 2 * state[index] / total
    out[0], out[1], out[2] = mean, square, 1 / (total + 1)


class CategoricalDirichlet(DirichletPair):
    """Nothing else is known."""

    steps = Steps(_observe_label, _log_label, _predict_label, _describe, add)

    def check(self, y: Floats, name: str = "y", known: Known = None) -> None:
        require(_is_label(y, self.size) | np.isnan(y), y, name, f"a whole number from 0 to {self.size - 1}")

    def summarise(self, rows: PairRows) -> Floats:
        cells = rows.y.astype(np.intp) + (0 if rows.copies is None else rows.copies * self.size)
        counts = np.bincount(cells, rows.weights, rows.count * self.size)
        return counts.reshape(-1, self.size).astype(float)

    def _predictive(self, states: Floats, known: Known) -> Distribution:
        return Categorical.unchecked(self.belief(states)._mean())


@inlined
def _observe_counts(state: Floats, y: Floats, known: Floats, work: Floats) -> None:
    add(state, 1.0, y, 1.0, work)


@lean
def _log_counts(state: Floats, y: Floats, known: Floats, work: Floats) -> float:
    if _sum(y) != known[0]:
        return -math.inf
    total = _sum(state)
    odds = known[0] / total
    density = -log_negative_binomial(known[0], total, odds)
    for index in range(len(state)):
        if y[index] < 0 or y[index] != math.floor(y[index]):
            return -math.inf
        density += log_negative_binomial(y[index], state[index], odds)
    return density


@lean
def _predict_counts(state: Floats, known: Floats, work: Floats, out: Floats) -> None:
    size, trials, after = len(state), known[0], _sum(state) + known[0]
    _describe(state, work, out)
    for index in range(size):
        out[index] *= trials
        out[size + index] *= trials * after
    out[2 * size] = trials / after


class MultinomialDirichlet(DirichletPair):
    """Known: trials."""

    steps = Steps(_observe_counts, _log_counts, _predict_counts, _describe, add)

    def check(self, y: Floats, name: str = "y", known: Known = None) -> None:
        trials, missing = self.known["trials"] if known is None else known[0], np.isnan(y).all(axis=-1)
        whole = (y >= 0) & (y < np.inf) & (y == np.floor(y))
        require(
            whole | np.expand_dims(missing, -1),
            y,
            name,
            "a whole number, 0 or more, unless its whole row is missing",
        )
        total = y.sum(axis=-1)
        require((total == trials) | missing, total, f"the sum of {name}", "the number of trials")

    def summarise(self, rows: PairRows) -> Floats:
        return stacked(*map(rows.total, rows.y.T))

    def log_rows(self, rows: PairRows, summaries: Floats, at: Floats) -> float:
        if np.max(rows.known[0], initial=0) > 1e4:  # the terms below would cancel
            return rows.sum(log_multinomial(rows.y, rows.each(self.belief(at)._mean())))
        ways = log_factorial(rows.known[0]) - log_factorial(rows.y).sum(axis=-1)
        return rows.sum(ways) + super().log_rows(rows, summaries, at)

    def _predictive(self, states: Floats, known: Known) -> Distribution:
        return DirichletMultinomial.unchecked(known[0], states)

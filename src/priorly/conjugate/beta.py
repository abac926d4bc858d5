"""A Beta belief about the chance of success. The state is (alpha, beta)."""

import math
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean
from priorly.conjugate.densities import log_beta_binomial, over
from priorly.conjugate.exponential_family import TwoStatisticPair
from priorly.conjugate.pair import Known, Steps, add
from priorly.distributions import (
    Bernoulli,
    Beta,
    BetaBinomial,
    BetaNegativeBinomial,
    Binomial,
    NegativeBinomial,
)
from priorly.distributions.base import Distribution
from priorly.distributions.special import log_factorial
from priorly.errors import InputError


class BetaPair(TwoStatisticPair):
    def conjugate(self, states: Floats) -> Beta:
        return Beta.unchecked(states[..., 0], states[..., 1])

    def belief(self, states: Floats) -> Distribution:
        return self.conjugate(states)

    def centre(self, states: Floats) -> Any:
        return np.clip(super().centre(states), 1e-300, 1 - 2**-53)

    def log_kernel(self, summaries: Floats, parameter: Any) -> Any:
        return summaries[..., 0] * np.log(parameter) + summaries[..., 1] * np.log1p(-parameter)


@inlined
def _describe(state: Floats, work: Floats, out: Floats) -> None:
    total = state[0] + state[1]
    out[0] = state[0] / total
    out[1] = out[0] * (state[1] / total) / (total + 1)


@inlined
def _trial_counts(y: Any, known: Known) -> tuple[Any, Any]:
    return y, known[-1] - y


@inlined
def _within_trials(y: Any, known: Known) -> Any:
    return (y >= 0) & (y <= known[-1]) & (y == np.floor(y)) & (known[-1] == np.floor(known[-1]))


@inlined
def _observe_trials(state: Floats, y: Floats, known: Floats, work: Floats) -> None:
    successes, failures = _trial_counts(y[0], known)
    state[0] += successes
    state[1] += failures


@inlined
def _log_trials(state: Floats, y: Floats, known: Floats, work: Floats) -> float:
    if not _within_trials(y[0], known):
        return -math.inf
    if known[-1] == 1:
        return math.log((state[0] if y[0] else state[1]) / (state[0] + state[1]))
    successes, failures = _trial_counts(y[0], known)
    return log_beta_binomial(successes, failures, state[0], state[1])


@inlined
def _predict_trials(state: Floats, known: Floats, work: Floats, out: Floats) -> None:
    trials, after = known[-1], state[0] + state[1] + known[-1]
    _describe(state, work, out)
    out[0] *= trials
    out[1] *= trials * after
    out[2] = trials / after


class BinomialBeta(BetaPair):
    """Known: trials."""

    steps = Steps(_observe_trials, _log_trials, _predict_trials, _describe, add)
    counts, possible = _trial_counts, _within_trials
    expected = "a whole number from 0 to the number of trials"

    @staticmethod
    def log_base(y: Any, known: Known) -> Any:
        return log_factorial(known[-1]) - log_factorial(y) - log_factorial(known[-1] - y)

    def likelihood(self, parameter: Any, known: Known) -> Distribution:
        return Binomial.unchecked(known[-1], parameter)

    def _predictive(self, states: Floats, known: Known) -> Distribution:
        return BetaBinomial.unchecked(known[-1], states[..., 0], states[..., 1])


class BernoulliBeta(BinomialBeta):
    """Known: trials, which is 1."""

    expected = "0 or 1"

    @staticmethod
    def log_base(y: Any, known: Known) -> Any:
        return 0.0

    def _predictive(self, states: Floats, known: Known) -> Distribution:
        return Bernoulli.unchecked(self.conjugate(states)._mean())


@lean
def _log_draws(state: Floats, y: Floats, known: Floats, work: Floats) -> float:
    left = known[0] - state[0] - state[1]
    return _log_trials(state, y, known, work) if known[-1] < left + 0.5 else -math.inf


class HypergeometricBetaBinomial(BinomialBeta):
    """Items are never returned, so they are trials at the chance with which the population was marked.

    Known: the alpha + beta that a census would reach, and draws. `describe` gives the chance, and `belief`
    the number of marked items in the whole population.
    """

    steps = BinomialBeta.steps._replace(log_predictive=_log_draws)
    expected = "a whole number from 0 to the number of draws"

    def belief(self, states: Floats) -> Distribution:
        marked, seen = self.variables[0], np.round(states - self.prior)
        left = marked.trials - seen.sum(axis=-1)
        if np.any(left < 0):
            raise InputError(
                f"the draws take {-left.min():g} more items than the population has; items are never returned"
            )
        return BetaBinomial.unchecked(left, states[..., 0], states[..., 1], start=seen[..., 0])


@inlined
def _run_counts(y: Any, known: Known) -> tuple[Any, Any]:
    on_success, run = known[0], y - known[1]
    return on_success * known[2] + (1 - on_success) * run, on_success * run + (1 - on_success) * known[2]


@inlined
def _from_start(y: Any, known: Known) -> Any:
    return (y >= known[1]) & (y < math.inf) & (y == np.floor(y))


@inlined
def _observe_run(state: Floats, y: Floats, known: Floats, work: Floats) -> None:
    successes, failures = _run_counts(y[0], known)
    state[0] += successes
    state[1] += failures


@inlined
def _log_run(state: Floats, y: Floats, known: Floats, work: Floats) -> float:
    if not _from_start(y[0], known):
        return -math.inf
    successes, failures = _run_counts(y[0], known)
    return log_beta_binomial(successes, failures, state[0], state[1]) - math.log1p(
        (y[0] - known[1]) / known[2]
    )


@inlined
def _predict_run(state: Floats, known: Floats, work: Floats, out: Floats) -> None:
    stops, stop, go = known[2], state[0 if known[0] else 1], state[1 if known[0] else 0]
    out[0] = known[1] + over(stops * go, stop - 1)
    out[1] = over(stops * go * (stops + stop - 1) * (go + stop - 1) / (stop - 1) ** 2, stop - 2)
    out[2] = stops / (stop - 1 + stops) if stop > 1 else 1.0


class RunLengthBeta(BetaPair):
    """The negative binomial and the geometric. Known: 1 if successes stop the run, start, stops."""

    steps = Steps(_observe_run, _log_run, _predict_run, _describe, add)
    counts, possible = _run_counts, _from_start

    @property
    def expected(self) -> str:  # type: ignore[override]
        return f"a whole number, {np.max(self.known['start']):g} or more"

    @staticmethod
    def log_base(y: Any, known: Known) -> Any:
        run, stops = y - known[1], known[2]
        return 0.0 if np.all(stops == 1) else -special.betaln(run + 1, stops) - np.log(run + stops)

    def likelihood(self, parameter: Any, known: Known) -> Distribution:
        if "start" in self.model.parameters:
            return self.model.unchecked(parameter, start=known[1])
        return NegativeBinomial.unchecked(parameter, **self._stop(known))

    def _total_counts(self, count: Any, total: Any, known: Known) -> tuple[Any, Any]:
        return _run_counts(total, (known[0], count * known[1], known[2]))

    def _stop(self, known: Known) -> dict[str, Any]:
        return {"successes" if self.known["on_success"] else "failures": known[2]}

    def _predictive(self, states: Floats, known: Known) -> Distribution:
        start = {"start": known[1]} if np.any(known[1]) else {}
        return BetaNegativeBinomial.unchecked(states[..., 0], states[..., 1], **self._stop(known), **start)

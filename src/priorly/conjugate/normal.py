"""Beliefs about the mean of measurements. States hold centred sums, because raw squares cancel."""

import math
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly._numba.jit import inlined
from priorly.conjugate.densities import log_student_1d, over
from priorly.conjugate.gamma import rate_belief
from priorly.conjugate.pair import Known, Pair, PairRows, Steps, stacked
from priorly.distributions import InverseGamma, Normal, StudentT
from priorly.distributions.base import Distribution
from priorly.distributions.special import LOG_2PI


@inlined
def pooled(mean: Any, weight: Any, other_mean: Any, other_weight: Any) -> tuple[Any, Any]:
    """The pooled mean, and the weight that the squared gap between the means has in the pooled scatter."""
    total = weight + other_weight
    rate = other_weight / (total + (total == 0))
    # Starting from the heavier side keeps the digits that a far and vague mean would wipe out.
    heavier = rate > 0.5
    start = heavier * other_mean + (1 - heavier) * mean
    share = (1 - heavier) * rate - heavier * weight / (total + (total == 0))
    return start + share * (other_mean - mean), weight * rate


@inlined
def _absorb(state: Floats, mean: Any, weight: Any, shape: Any, rate: Any) -> None:
    centre, gap_weight = pooled(state[0], state[1], mean, weight)
    state[3] += rate + gap_weight * (mean - state[0]) ** 2 / 2
    state[2] += shape
    state[1] += weight
    state[0] = centre


@inlined
def _blend(state: Floats, keep: float, other: Floats, weight: float, work: Floats) -> None:
    for index in range(1, 4):
        state[index] *= keep
    _absorb(state, other[0], weight * other[1], weight * other[2], weight * other[3])


@inlined
def _observe(state: Floats, y: Floats, known: Floats, work: Floats) -> None:
    _absorb(state, y[0], known[0], 0.5, 0.0)


@inlined
def _predict(state: Floats, known: Floats, work: Floats, out: Floats) -> None:
    out[0] = state[0] if state[1] else math.nan
    out[1] = 1 / state[1] + 1 / known[0]
    out[2] = known[0] / (state[1] + known[0])


@inlined
def _log_normal(state: Floats, y: Floats, known: Floats, work: Floats) -> float:
    var: float = 1 / state[1] + 1 / known[0]
    squared: float = (y[0] - state[0]) ** 2 / var
    return -(squared + math.log(var) + LOG_2PI) / 2 if state[1] or math.isinf(y[0]) else math.nan


@inlined
def _describe(state: Floats, work: Floats, out: Floats) -> None:
    out[0], out[1] = state[0], 1 / state[1]


class NormalMean(Pair):
    """State: mean, its precision, half the rows seen, half their squared errors. Known: precision."""

    steps = Steps(_observe, _log_normal, _predict, _describe, _blend)

    def belief(self, states: Floats) -> Distribution:
        with np.errstate(divide="ignore"):
            return Normal.unchecked(states[..., 0], sd=states[..., 1] ** -0.5)

    def summarise(self, rows: PairRows) -> Floats:
        precision = rows.known[0]
        weight = rows.total(precision)
        divisor = weight + (weight == 0)
        rough = rows.total(precision * rows.y) / divisor
        errors = rows.y - rows.each(rough)
        weighted = precision * errors
        correction = rows.total(weighted) / divisor
        scatter = np.maximum(rows.total(weighted * errors) - weight * correction**2, 0)
        return stacked(rough + correction, weight, rows.total(0.5), scatter / 2)

    def from_totals(self, count: Any, total: Any, *, known_total: Any = None, scatter: Any = None) -> Floats:
        (precision,), mean = self.known.values(), total / (count + (count == 0))
        return stacked(mean, count * precision, count / 2, precision * scatter / 2)

    def log_rows(self, rows: PairRows, summaries: Floats, at: Floats) -> float:
        return rows.sum((np.log(rows.known[0]) - LOG_2PI) / 2)

    def log_normaliser(self, states: Floats, at: Floats) -> Any:
        precision = states[..., 1]
        return np.where(precision > 0, (LOG_2PI - np.log(precision)) / 2, 0.0) - states[..., 3]

    def _predictive(self, states: Floats, known: Known) -> Distribution:
        with np.errstate(divide="ignore"):
            return Normal.unchecked(states[..., 0], sd=np.sqrt(1 / states[..., 1] + 1 / known[0]))


@inlined
def _predict_student(state: Floats, known: Floats, work: Floats, out: Floats) -> None:
    _predict(state, known, work, out)
    out[1] *= over(state[3], state[2] - 1)


@inlined
def _log_student(state: Floats, y: Floats, known: Floats, work: Floats) -> float:
    spread = 2 * state[3] * (1 / state[1] + 1 / known[0])
    if not state[1]:
        return math.nan
    return log_student_1d(y[0] - state[0], state[2], spread)


@inlined
def _describe_student(state: Floats, work: Floats, out: Floats) -> None:
    out[0], out[1] = state[0], over(state[3] / state[1], state[2] - 1)


class NormalGamma(NormalMean):
    """State: mean, its factor on the precision, shape, rate. Known: the observation's factor on it."""

    steps = Steps(_observe, _log_student, _predict_student, _describe_student, _blend)

    def belief(self, states: Floats) -> Distribution:
        return self._predictive(states, (math.inf,))

    def posterior(self, states: Floats) -> tuple[Distribution, ...]:
        noise = rate_belief(self.variables[1], states[..., 2], states[..., 3])
        if isinstance(noise, InverseGamma):
            return Normal(states[..., 0], var=noise / states[..., 1]), noise
        return Normal(states[..., 0], precision=noise * states[..., 1]), noise

    def log_normaliser(self, states: Floats, at: Floats) -> Any:
        weight, shape, rate = states[..., 1], states[..., 2], states[..., 3]
        return (LOG_2PI - np.log(weight)) / 2 + special.gammaln(shape) - shape * np.log(rate)

    def _predictive(self, states: Floats, known: Known) -> Distribution:
        mean, weight, shape, rate = np.moveaxis(states, -1, 0)
        return StudentT.unchecked(2 * shape, mean, scale=np.sqrt(rate / shape * (1 / weight + 1 / known[0])))

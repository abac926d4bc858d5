"""Priors learned from the groups. The posterior is averaged over the priors that the groups allow.

Each prior is placed by a location and the log of its concentration.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.conjugate.pair import Pair, stacked
from priorly.distributions import BetaPrime, Distribution, GammaPoisson, Mixture
from priorly.distributions.special import log_gamma_ratio
from priorly.errors import InputError
from priorly.groups.hyperposterior import HyperDensity, integrate

_BLOCK = 1 << 16


def pool_proportions(pair: Pair, summaries: Floats) -> tuple[Distribution, Distribution]:
    """Beta(a, b) under the hyperprior (a + b)^-5/2, placed by log(a / b) and log(a + b)."""
    if not (summaries > 0).all(axis=1).any():
        raise InputError("--pool needs a group with both outcomes, to tell how much the groups differ")

    def prior(location: Any, concentration: Any) -> Floats:
        return np.asarray(np.exp(concentration)[..., None] * special.expit(stacked(location, -location)))

    def hyperprior(location: Floats, concentration: Floats) -> Floats:
        return np.asarray(special.log_expit(location) + special.log_expit(-location) - concentration / 2)

    successes, failures = summaries.sum(axis=0)
    return _pooled(pair, summaries, prior, _beta_evidence, hyperprior, (np.log(successes / failures), 3.0))


def pool_rates(pair: Pair, summaries: Floats) -> tuple[Distribution, Distribution]:
    """A Gamma whose sd over its mean is half-Cauchy, and whose mean is vaguely near the overall rate."""
    count, exposure = summaries.sum(axis=0)
    overall = np.log((count + 0.5) / exposure)

    def prior(location: Any, concentration: Any) -> Floats:
        return stacked(np.exp(concentration), np.exp(concentration - location))

    def evidence(states: Floats, seen: Floats) -> Any:
        mean = states[..., 0] / states[..., 1] * seen[..., 1]
        return GammaPoisson.unchecked(states[..., 0], mean=mean).logpdf(seen[..., 0])

    return _pooled(pair, summaries, prior, evidence, _near(overall), (overall, 2.0))


def pool_odds(pair: Pair, summaries: Floats, scale: float) -> tuple[Distribution, Distribution]:
    """Rates that are `scale` times the odds of a Beta. As `scale` grows, this becomes `pool_rates`."""
    count, stops = summaries.sum(axis=0)
    overall = np.log(count / stops)

    def prior(location: Any, concentration: Any) -> Floats:
        alpha = np.exp(concentration) * (1 + np.exp(location))
        return stacked(alpha, 1 + alpha * np.exp(-location))

    def belief(states: Floats) -> Distribution:
        return BetaPrime.unchecked(states[..., 0], states[..., 1], scale=scale)

    return _pooled(pair, summaries, prior, _beta_evidence, _near(overall), (overall, 2.0), belief)


def pool_means(pair: Pair, summaries: Floats, unit: float) -> tuple[Distribution, Distribution]:
    """A Normal with a flat prior on its mean, and a half-Cauchy of scale `unit` on its sd."""
    origin = np.median(summaries[:, 0])

    def prior(location: Any, concentration: Any) -> Floats:
        return stacked(origin + unit * location, np.exp(concentration) / unit**2, 0.0, 0.0)

    def evidence(states: Floats, seen: Floats) -> Any:
        var = 1 / states[..., 1] + 1 / seen[..., 1]
        return -((seen[..., 0] - states[..., 0]) ** 2 / var + np.log(var)) / 2

    return _pooled(
        pair, summaries, prior, evidence, lambda _, concentration: _half_cauchy(concentration), (0.0, 2.0)
    )


def _beta_evidence(states: Floats, seen: Floats) -> Any:
    parts = log_gamma_ratio(states[..., 0], seen[..., 0]) + log_gamma_ratio(states[..., 1], seen[..., 1])
    return parts - log_gamma_ratio(states.sum(axis=-1), seen.sum(axis=-1))


def _near(overall: float) -> HyperDensity:
    return lambda location, concentration: _half_cauchy(concentration) - ((location - overall) / 3) ** 2 / 2


def _half_cauchy(concentration: Floats) -> Floats:
    """The log density of -2 log x, if x is half-Cauchy."""
    return np.asarray(-concentration / 2 + special.log_expit(concentration))


def _pooled(
    pair: Pair,
    summaries: Floats,
    prior: Callable[[Any, Any], Floats],
    evidence: Callable[[Floats, Floats], Any],
    hyperprior: HyperDensity,
    start: tuple[float, float],
    belief: Callable[[Floats], Distribution] | None = None,
) -> tuple[Distribution, Distribution]:
    """The belief about each group, and the most probable prior."""
    different, copies = np.unique(summaries, axis=0, return_counts=True)

    def log_density(location: Floats, concentration: Floats) -> Floats:
        states = prior(location, concentration)[:, None]
        blocks = np.array_split(states, min(len(states), len(states) * len(different) // _BLOCK + 1))
        total = np.concatenate([evidence(block, different) @ copies for block in blocks])
        total += hyperprior(location, concentration)
        return np.where(np.isfinite(total), total, -1e300)

    with np.errstate(all="ignore"):
        points = integrate(log_density, start, len(summaries))
    states = pair.combine(prior(points.location, points.log_concentration), summaries[:, None])
    belief = belief or pair.belief
    return Mixture.unchecked(points.weights, belief(states)), belief(prior(*points.mode))

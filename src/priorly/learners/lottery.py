"""The distribution of a bandit's payoff."""

from typing import Any, ClassVar, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions import Categorical, domains
from priorly.distributions.base import Distribution, Options
from priorly.distributions.terms import Shape


class Lottery(Distribution):
    """`Lottery(p, payoffs)`: `payoffs[k]` with probability `p[k]`."""

    domains: ClassVar = {"p": domains.PROBABILITIES, "payoffs": domains.VECTOR}
    positional = 2
    discrete = True
    p: Any
    payoffs: Any

    def __init__(self, p: Any, payoffs: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, p=p, payoffs=payoffs)

    @property
    def support(self) -> tuple[Any, Any]:
        return self.payoffs.min(axis=-1), self.payoffs.max(axis=-1)

    def _mean(self) -> Any:
        return (self.p * self.payoffs).sum(axis=-1)

    def _var(self) -> Any:
        return (self.p * (self.payoffs - self._mean()[..., None]) ** 2).sum(axis=-1)

    def _entropy(self) -> Any:
        return special.entr(self.p).sum(axis=-1)

    def _logpdf(self, x: Floats) -> Any:
        return np.where(np.isnan(x), np.nan, np.log((self.p * (self.payoffs == x[..., None])).sum(axis=-1)))

    def _cdf(self, x: Floats) -> Any:
        return np.where(np.isnan(x), np.nan, (self.p * (self.payoffs <= x[..., None])).sum(axis=-1))

    def _quantile(self, probability: Floats) -> Any:
        below = (self.p[..., None, :] * (self.payoffs[..., None, :] <= self.payoffs[..., None])).sum(axis=-1)
        short = below < np.asarray(probability)[..., None] * (1 - 1e-14)
        return np.where(short, np.inf, self.payoffs).min(axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        labels = Categorical.unchecked(self.p)._sample(rng, shape)
        return (self.payoffs * (labels[..., None] == np.arange(self.p.shape[-1]))).sum(axis=-1)

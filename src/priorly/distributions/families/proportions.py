"""Beliefs about probabilities."""

from typing import Any, ClassVar, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions import domains
from priorly.distributions.base import Options, within
from priorly.distributions.exponential import ExponentialFamily, Parts
from priorly.distributions.marginals import CoordinateWise
from priorly.distributions.special import gamma_entropy, log_binomial, log_multinomial
from priorly.distributions.terms import Shape, shape_of


class Beta(ExponentialFamily):
    """`Beta(alpha, beta)`: a probability, after `alpha` successes and `beta` failures."""

    domains: ClassVar = {"alpha": domains.POSITIVE, "beta": domains.POSITIVE}
    positional = 2
    statistic_ndims = (0, 0)
    alpha: Any
    beta: Any

    def __init__(self, alpha: Any, beta: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, alpha=alpha, beta=beta)

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _mean(self) -> Any:
        return self.alpha / (self.alpha + self.beta)

    def _var(self) -> Any:
        total = self.alpha + self.beta
        return self.alpha / total * (self.beta / total) / (total + 1)

    def _logpdf(self, x: Floats) -> Any:
        a, b = self.alpha, self.beta
        inner = log_binomial(a, b, x, 1 - x) + np.log(a / (a + b) * b) - np.log(x) - np.log1p(-x)
        edge = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
        return within((x >= 0) & (x <= 1), x, np.where((x == 0) | (x == 1), edge, inner))

    def _cdf(self, x: Floats) -> Any:
        return special.betainc(self.alpha, self.beta, np.clip(x, 0, 1))

    def _quantile(self, probability: Floats) -> Any:
        return special.betaincinv(self.alpha, self.beta, probability)

    def _entropy(self) -> Any:
        return Dirichlet.unchecked(np.stack(np.broadcast_arrays(self.alpha, self.beta), axis=-1))._entropy()

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return rng.beta(self.alpha, self.beta, shape)

    def _natural(self) -> Parts:
        return self.alpha - 1, self.beta - 1

    def with_natural(self, natural: Parts) -> Self:
        return self.unchecked(natural[0] + 1, natural[1] + 1)

    def _statistics(self, x: Floats) -> Parts:
        return np.log(x), np.log1p(-x)

    def _log_partition(self) -> Any:
        return special.betaln(self.alpha, self.beta)

    def _expected_statistics(self) -> Parts:
        total = special.digamma(self.alpha + self.beta)
        return special.digamma(self.alpha) - total, special.digamma(self.beta) - total


class Dirichlet(CoordinateWise, ExponentialFamily):
    """`Dirichlet(alpha)`: probabilities of categories, after `alpha[k]` sightings of each."""

    domains: ClassVar = {"alpha": domains.POSITIVE_VECTOR}
    statistic_ndims = (1,)
    alpha: Any

    def __init__(self, alpha: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, alpha=alpha)

    @property
    def event_shape(self) -> Shape:
        return shape_of(self.alpha)[-1:]

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def coordinates(self) -> Beta:
        """The belief about each probability on its own."""
        rest = self.alpha.sum(axis=-1, keepdims=True) - self.alpha
        return Beta.unchecked(self.alpha, np.maximum(rest, np.finfo(float).tiny))

    def _mean(self) -> Any:
        return self.alpha / self.alpha.sum(axis=-1, keepdims=True)

    def _logpdf(self, x: Floats) -> Any:
        alpha, total = self.alpha, x.sum(axis=-1)
        inner = log_multinomial(alpha, x) + np.log(alpha / x).sum(axis=-1) - np.log(alpha.sum(axis=-1))
        edge = special.xlogy(alpha - 1, x).sum(axis=-1) - self._log_partition()
        lowest = x.min(axis=-1)
        return within((lowest >= 0) & (abs(total - 1) < 1e-6), total, np.where(lowest == 0, edge, inner))

    def _entropy(self) -> Any:
        # Independent Gammas are their proportions and their sum; the last term is the change of variables.
        total = self.alpha.sum(axis=-1)
        parts = gamma_entropy(self.alpha).sum(axis=-1)
        return parts - gamma_entropy(total) - (self.event_shape[0] - 1) * special.digamma(total)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        # Gamma(a) = Gamma(a + 1) U^(1/a), in logs, because small shapes underflow to zero.
        shape += self.event_shape
        logs = (
            np.log(rng.standard_gamma(self.alpha + 1, shape)) - rng.standard_exponential(shape) / self.alpha
        )
        return special.softmax(logs, axis=-1)

    def _natural(self) -> Parts:
        return (self.alpha - 1,)

    def with_natural(self, natural: Parts) -> Self:
        return self.unchecked(natural[0] + 1)

    def _statistics(self, x: Floats) -> Parts:
        return (np.log(x),)

    def _log_partition(self) -> Any:
        return special.gammaln(self.alpha).sum(axis=-1) - special.gammaln(self.alpha.sum(axis=-1))

    def _expected_statistics(self) -> Parts:
        return (special.digamma(self.alpha) - special.digamma(self.alpha.sum(axis=-1, keepdims=True)),)

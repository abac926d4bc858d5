"""Beliefs about precision and covariance matrices."""

import math
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats, require
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, one_of, within
from priorly.distributions.exponential import ExponentialFamily, Parts
from priorly.distributions.families.positive import Gamma, InverseGamma
from priorly.distributions.families.vectors import outer
from priorly.distributions.special import log_multigamma
from priorly.distributions.terms import Shape, Term, shape_of
from priorly.errors import InputError


def diagonal(matrix: Any) -> Any:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def log_determinant(matrix: Any) -> Any:
    return np.linalg.slogdet(matrix)[1]


def symmetric_inverse(matrix: Any) -> Any:
    result = np.linalg.inv(matrix)
    return (result + result.mT) / 2


class RandomMatrix(ExponentialFamily):
    """A precision matrix or its inverse, after `df` observations whose outer products sum to `scatter`.

    `cdf`, `quantile` and `interval` describe each diagonal entry alone, and are NaN elsewhere.
    """

    statistic_ndims = (0, 2)
    power: ClassVar[int]  # the value is the precision matrix to this power
    df: Any

    def __init__(self, options: Options, **parameters: Any) -> None:
        super().__init__(options, **parameters)
        if not isinstance(self.df, Term):
            require(self.df > self._order - 1, self.df, "df", f"above {self._order - 1}")

    @property
    def scatter(self) -> Any:
        raise NotImplementedError

    def diagonal(self) -> Distribution:
        """The belief about each diagonal entry on its own."""
        raise NotImplementedError

    @property
    def event_shape(self) -> Shape:
        return shape_of(self.parameters.get("scale", self.parameters.get("rate")))[-2:]

    @property
    def _order(self) -> int:
        return self.event_shape[0]

    def _on_diagonal(self, method: str, x: Floats) -> Any:
        entries = diagonal(np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.event_shape)))
        values = getattr(self.diagonal(), method)(entries)
        return np.where(np.eye(self._order, dtype=bool), values[..., None], np.nan)

    def _cdf(self, x: Floats) -> Any:
        return self._on_diagonal("_cdf", x)

    def _quantile(self, probability: Floats) -> Any:
        return self._on_diagonal("_quantile", probability)

    def _logpdf(self, x: Floats) -> Any:
        total, identity = x.sum(axis=(-2, -1)), np.eye(self._order)
        correlation, _ = domains.to_correlation(np.where(np.isfinite(total)[..., None, None], x, 0.0))
        symmetric = (abs(correlation - correlation.mT) < 1e-6).all(axis=(-2, -1))
        inside = symmetric & (np.linalg.eigvalsh(correlation)[..., 0] > 0)
        statistics = self._statistics(np.where(inside[..., None, None], x, identity))
        return within(inside, total, self.dot(self._natural(), statistics) - self._log_partition())

    def _entropy(self) -> Any:
        return self._log_partition() - self.dot(self._natural(), self._expected_statistics())

    def _natural(self) -> Parts:
        return (self.power * self.df - self._order - 1) / 2, -self.scatter / 2

    def with_natural(self, natural: Parts) -> Self:
        df = self.power * (2 * natural[0] + self._order + 1)
        return self.unchecked(df, **{"rate" if self.power == 1 else "scale": -2 * natural[1]})

    def _statistics(self, x: Floats) -> Parts:
        return log_determinant(x), x if self.power == 1 else symmetric_inverse(x)

    def _log_partition(self) -> Any:
        return log_multigamma(self.df / 2, self._order) - self.df / 2 * log_determinant(self.scatter / 2)

    def _expected_statistics(self) -> Parts:
        digammas = special.digamma((self.df[..., None] - np.arange(self._order)) / 2).sum(axis=-1)
        logs = digammas + self._order * math.log(2) - log_determinant(self.scatter)
        return self.power * logs, self.df[..., None, None] * symmetric_inverse(self.scatter)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        # Bartlett's decomposition, because SciPy draws from one matrix at a time.
        order = self._order
        lower = np.tril(rng.standard_normal((*shape, order, order)), -1)
        chi = np.sqrt(rng.chisquare(self.df[..., None] - np.arange(order), (*shape, order)))
        lower = lower + np.maximum(chi, 1e-100)[..., None] * np.eye(order)
        root = np.linalg.cholesky(self.scatter)
        factor = np.linalg.inv(root).mT @ lower if self.power == 1 else root @ np.linalg.inv(lower).mT
        return factor @ factor.mT


class Wishart(RandomMatrix):
    """`Wishart(df, scale=)`, whose mean is `df * scale`, or with `rate=`, its inverse: a precision matrix."""

    domains: ClassVar = {"df": domains.POSITIVE, "scale": domains.DEFINITE, "rate": domains.DEFINITE}
    power = 1

    def __init__(self, df: Any, *, scale: Any = None, rate: Any = None, **options: Unpack[Options]) -> None:
        super().__init__(options, df=df, **one_of("Wishart", scale=scale, rate=rate))

    @cached_property
    def scale(self) -> Any:
        return self.parameters["scale"] if "scale" in self.parameters else symmetric_inverse(self.rate)

    @cached_property
    def rate(self) -> Any:
        return self.parameters["rate"] if "rate" in self.parameters else symmetric_inverse(self.scale)

    @property
    def scatter(self) -> Any:
        return self.rate

    def diagonal(self) -> Gamma:
        return Gamma.unchecked(self.df[..., None] / 2, scale=2 * diagonal(self.scale))

    def _mean(self) -> Any:
        return self.df[..., None, None] * self.scale

    def _var(self) -> Any:
        return self.df[..., None, None] * (self.scale**2 + outer(diagonal(self.scale)))


class InverseWishart(RandomMatrix):
    """`InverseWishart(df, scale=)`: the inverse of `Wishart(df, rate=scale)`; a covariance matrix."""

    domains: ClassVar = {"df": domains.POSITIVE, "scale": domains.DEFINITE}
    power = -1
    scale: Any

    def __init__(self, df: Any, *, scale: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, df=df, scale=scale)

    @property
    def scatter(self) -> Any:
        return self.scale

    def diagonal(self) -> InverseGamma:
        return InverseGamma.unchecked(
            (self.df[..., None] - self._order + 1) / 2, scale=diagonal(self.scale) / 2
        )

    def _mean(self) -> Any:
        excess = self.df[..., None, None] - self._order
        return np.where(excess > 1, self.scale / (excess - 1), np.where(np.eye(self._order), np.inf, np.nan))

    def _var(self) -> Any:
        excess = self.df[..., None, None] - self._order
        spread = (excess + 1) * self.scale**2 + (excess - 1) * outer(diagonal(self.scale))
        return np.where(excess > 3, spread / (excess * (excess - 1) ** 2 * (excess - 3)), np.inf)


class LKJ(Distribution):
    """`LKJ(dimension, concentration)`: a correlation matrix, with density det ** (concentration - 1).

    A concentration of 1 is uniform, and a higher one favours the identity (Lewandowski, Kurowicka and Joe,
    2009). `cdf`, `quantile` and `interval` describe each entry alone.
    """

    domains: ClassVar = {"dimension": domains.COUNT, "concentration": domains.POSITIVE}
    positional = 2
    dimension: Any
    concentration: Any

    def __init__(self, dimension: int, concentration: Any = 1.0, **options: Unpack[Options]) -> None:
        if isinstance(dimension, Term) or np.ndim(dimension) or not dimension >= 2:
            raise InputError(f"dimension is {dimension!r}, but must be one whole number, 2 or more")
        super().__init__(options, dimension=dimension, concentration=concentration)

    @property
    def event_shape(self) -> Shape:
        return (int(np.max(self.dimension)),) * 2

    @property
    def support(self) -> tuple[Any, Any]:
        return -1.0, 1.0

    def log_normaliser(self) -> Any:
        """The sum over the rows of the Cholesky factor, each of which lies on a half sphere."""
        order = self.event_shape[0]
        top = self.concentration + (order - 1) / 2
        return sum(
            row / 2 * math.log(math.pi) + special.gammaln(top - row / 2) - special.gammaln(top)
            for row in range(1, order)
        )

    def _entry_shape(self) -> Any:
        """Each correlation is a symmetric Beta with this shape, stretched from -1 to 1."""
        return (self.concentration - 1 + self.dimension / 2)[..., None, None]

    def _mean(self) -> Any:
        return np.eye(self.event_shape[0])

    def _var(self) -> Any:
        return (1 - self._mean()) / (2 * self._entry_shape() + 1)

    def _cdf(self, x: Floats) -> Any:
        shape = self._entry_shape()
        return np.where(self._mean(), x >= 1, special.betainc(shape, shape, np.clip((x + 1) / 2, 0, 1)))

    def _quantile(self, probability: Floats) -> Any:
        shape = self._entry_shape()
        return np.where(self._mean(), 1.0, 2 * special.betaincinv(shape, shape, probability) - 1)

    def _logpdf(self, x: Floats) -> Any:
        total = x.sum(axis=(-2, -1))
        x = np.where(np.isfinite(total)[..., None, None], x, 0.0)
        shaped = (abs(x - x.mT).max(axis=(-2, -1)) < 1e-6) & (abs(diagonal(x) - 1).max(axis=-1) < 1e-6)
        density = (self.concentration - 1) * log_determinant(x) - self.log_normaliser()
        return within(shaped & (np.linalg.eigvalsh(x)[..., 0] > 0), total, density)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        # The correlations of a Wishart matrix, by Bartlett's decomposition.
        order = self.event_shape[0]
        df = 2 * self.concentration[..., None] + order - 1 - np.arange(order)
        lower = np.tril(rng.standard_normal((*shape, order, order)), -1)
        lower += np.sqrt(rng.chisquare(df, (*shape, order)) + 1e-300)[..., None] * np.eye(order)
        lower /= np.linalg.norm(lower, axis=-1, keepdims=True)
        return np.where(np.eye(order), 1.0, lower @ lower.mT)

"""The multivariate Normal and Student t."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats, as_floats
from priorly.distributions import domains
from priorly.distributions.base import Options, one_of
from priorly.distributions.exponential import ExponentialFamily, Parts
from priorly.distributions.families.real import Normal, StudentT
from priorly.distributions.marginals import CoordinateWise
from priorly.distributions.special import LOG_2PI, log_gamma_ratio
from priorly.distributions.terms import Shape, Term, gathered, shape_of
from priorly.errors import InputError, UndefinedError


class Factors(NamedTuple):
    """A covariance as `root @ root.T`. It is singular along the rows of `whitener` that are not `kept`."""

    root: Floats
    whitener: Floats
    kept: Any
    log_determinant: Floats  # on the subspace where there is variance


def factorise(cov: Floats) -> Factors:
    correlation, units = domains.to_correlation(cov)
    undefined: Any = np.isnan(correlation).any(axis=(-2, -1))
    values, vectors = np.linalg.eigh(np.where(undefined[..., None, None], 0.0, correlation))
    kept = values > 8 * np.finfo(float).eps * cov.shape[-1]
    lengths = np.where(undefined[..., None], np.nan, np.sqrt(np.where(kept, values, 1.0)))
    with np.errstate(invalid="ignore"):
        root = units[..., None] * vectors * (lengths * kept)[..., None, :]
        log_determinant = 2 * np.log(units * lengths).sum(axis=-1)
        if not kept.all():
            on_subspace = np.linalg.slogdet(root.mT @ root + ~kept[..., None] * np.eye(cov.shape[-1]))[1]
            regular = kept.all(axis=-1) | ~np.isfinite(log_determinant)
            log_determinant = np.where(regular, log_determinant, on_subspace)
    return Factors(root, (vectors / units[..., None] / lengths[..., None, :]).mT, kept, log_determinant)


def inverse(matrix: Floats) -> Floats:
    """The inverse of a covariance or precision. A zero on the diagonal becomes infinite, and the reverse."""
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    factors = factorise(matrix)
    if np.any((~factors.kept).sum(axis=-1) > (diagonal == 0).sum(axis=-1)):
        raise UndefinedError("the matrix is singular, so it has no inverse")
    whitener = factors.whitener * factors.kept[..., None]
    return np.where(
        (diagonal == 0)[..., None] & np.eye(matrix.shape[-1], dtype=bool), np.inf, whitener.mT @ whitener
    )


def apply(matrix: Any, vectors: Any) -> Any:
    """Matrices times vectors, both in batches."""
    return vectors @ matrix.T if matrix.ndim == 2 else (matrix @ vectors[..., None])[..., 0]


def outer(vectors: Any) -> Any:
    return vectors[..., :, None] * vectors[..., None, :]


class Elliptical(CoordinateWise):
    """A centre and a matrix of spread. `cdf`, `quantile` and `interval` describe each coordinate alone."""

    def _centre(self) -> Any:
        raise NotImplementedError

    def _spread(self) -> Any:
        raise NotImplementedError

    @property
    def event_shape(self) -> Shape:
        return shape_of(self._centre())[-1:]

    @cached_property
    def _factors(self) -> Factors:
        return factorise(self._spread())

    def _squared_distance(self, x: Floats) -> Any:
        """The squared Mahalanobis distance; infinite off the subspace of a singular matrix."""
        _, whitener, kept, _ = self._factors
        z = apply(whitener, x - self._centre())
        if kept.all():
            return np.einsum("...k,...k->...", z, z)
        rounding = 1e-7 * abs(z * kept).max(axis=-1, keepdims=True) + apply(abs(whitener), 1e-12 * abs(x))
        return np.where(kept | np.isnan(z), z * z, np.where(abs(z) > rounding, np.inf, 0.0)).sum(axis=-1)

    def _noise(self, rng: np.random.Generator, shape: Shape) -> Any:
        if np.isinf(self._spread()).any():
            raise UndefinedError("a flat distribution (infinite variance) cannot be sampled")
        return apply(self._factors.root, rng.standard_normal(shape + self.event_shape))


def _numbers_or_term(value: Any, keyword: str) -> Any:
    return term if isinstance(term := gathered(value), Term) else as_floats(value, keyword)


def _as_matrix(centre: Any, keyword: str, spread: Any) -> Any:
    """A number means that multiple of the identity, and a vector a diagonal."""
    length = (shape_of(centre) or (1,))[-1]
    spread = _numbers_or_term(spread, keyword)
    shape = shape_of(spread)
    if shape[-2:] not in ((), (length,), (length, length)):
        raise InputError(f"{keyword} has shape {shape}, but the vector has {length} entries")
    if len(shape) >= 2:
        return spread
    return spread * np.eye(length) if isinstance(spread, Term) else np.diag(np.broadcast_to(spread, length))


class MultivariateNormal(Elliptical, ExponentialFamily):
    """`MultivariateNormal(mean, cov=)`, or with `precision=`. `cov` may be singular or partly inf."""

    domains: ClassVar = {"mean": domains.VECTOR, "cov": domains.COVARIANCE, "precision": domains.SEMIDEFINITE}
    statistic_ndims = (1, 2)

    def __init__(
        self, mean: Any, *, cov: Any = None, precision: Any = None, **options: Unpack[Options]
    ) -> None:
        ((keyword, spread),) = one_of("MultivariateNormal", cov=cov, precision=precision).items()
        mean = _numbers_or_term(mean, "mean")
        super().__init__(options, mean=mean, **{keyword: _as_matrix(mean, keyword, spread)})

    @property
    def cov(self) -> Floats:
        return self._summary("_cov", self.value_shape + self.event_shape)

    @cached_property
    def precision(self) -> Any:
        return self.parameters["precision"] if "precision" in self.parameters else inverse(self._cov())

    def coordinates(self) -> Normal:
        return Normal.unchecked(self._centre(), var=np.diagonal(self._cov(), axis1=-2, axis2=-1))

    def _centre(self) -> Any:
        return self.parameters["mean"]

    def _cov(self) -> Any:
        return self.parameters["cov"] if "cov" in self.parameters else inverse(self.precision)

    _spread = _cov
    _mean = _centre

    def _log_peak(self) -> Any:
        return -(self._factors.kept.sum(axis=-1) * LOG_2PI + self._factors.log_determinant) / 2

    def _logpdf(self, x: Floats) -> Any:
        return self._log_peak() - self._squared_distance(x) / 2

    def _entropy(self) -> Any:
        return self._factors.kept.sum(axis=-1) / 2 - self._log_peak()

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self._centre() + self._noise(rng, shape)

    def _natural(self) -> Parts:
        return apply(self.precision, self._centre()), -self.precision / 2

    def with_natural(self, natural: Parts) -> Self:
        cov = inverse(-2 * natural[1])
        return self.unchecked(apply(np.where(np.isinf(cov), 0.0, cov), natural[0]), cov=cov)

    def _statistics(self, x: Floats) -> Parts:
        return x, outer(x)

    def _log_partition(self) -> Any:
        return -self._logpdf(np.zeros(self.event_shape))

    def _expected_statistics(self) -> Parts:
        return self._centre(), self._cov() + outer(self._centre())

    def _origin(self, other: Self) -> Any:
        return np.where(self.var <= other.var, self._centre(), other._centre())

    def _shifted(self, offset: Any) -> Self:
        return self.unchecked(**{**self.parameters, "mean": self._centre() + offset})


class MultivariateStudentT(Elliptical):
    """`MultivariateStudentT(df, loc, scale=)`. `scale` is the limit of the covariance as df grows."""

    domains: ClassVar = {"df": domains.POSITIVE, "loc": domains.VECTOR, "scale": domains.COVARIANCE}
    positional = 2
    df: Any
    loc: Any
    scale: Any

    def __init__(self, df: Any, loc: Any, *, scale: Any, **options: Unpack[Options]) -> None:
        loc = _numbers_or_term(loc, "loc")
        super().__init__(options, df=df, loc=loc, scale=_as_matrix(loc, "scale", scale))

    @property
    def cov(self) -> Floats:
        return self._summary("_cov", self.value_shape + self.event_shape)

    def coordinates(self) -> StudentT:
        scale = np.sqrt(np.diagonal(self.scale, axis1=-2, axis2=-1))
        return StudentT.unchecked(self.df[..., None], self.loc, scale=scale)

    def _centre(self) -> Any:
        return self.loc

    def _spread(self) -> Any:
        return self.scale

    def _cov(self) -> Any:
        return self.scale * StudentT.unchecked(self.df, 0.0, scale=1.0)._var()[..., None, None]

    def _half_rank(self) -> Any:
        return self._factors.kept.sum(axis=-1) / 2

    def _log_peak(self) -> Any:
        half = self._half_rank()
        return (
            log_gamma_ratio(self.df / 2, half)
            - half * np.log(self.df * np.pi)
            - self._factors.log_determinant / 2
        )

    def _logpdf(self, x: Floats) -> Any:
        return self._log_peak() - (self.df / 2 + self._half_rank()) * np.log1p(
            self._squared_distance(x) / self.df
        )

    def _entropy(self) -> Any:
        power = self.df / 2 + self._half_rank()
        return power * (special.digamma(power) - special.digamma(self.df / 2)) - self._log_peak()

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return (
            self.loc + self._noise(rng, shape) * np.sqrt(self.df / rng.chisquare(self.df, shape))[..., None]
        )

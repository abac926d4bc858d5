"""Distributions on the whole real line, and the uniform."""

import math
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats, require
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, one_of, within
from priorly.distributions.exponential import ExponentialFamily, Parts
from priorly.distributions.special import LOG_2PI, log_gamma_ratio
from priorly.distributions.terms import Shape
from priorly.errors import UndefinedError


class Normal(ExponentialFamily):
    """`Normal(mean, sd=)`, or with `var=` or `precision=`. `sd=inf` is flat; `sd=0` is certain."""

    domains: ClassVar = {
        "mean": domains.REAL,
        "sd": domains.SPREAD,
        "var": domains.SPREAD,
        "precision": domains.SPREAD,
    }
    statistic_ndims = (0, 0)

    def __init__(
        self, mean: Any, *, sd: Any = None, var: Any = None, precision: Any = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(options, mean=mean, **one_of("Normal", sd=sd, var=var, precision=precision))

    @property
    def precision(self) -> Any:
        if "precision" in self.parameters:
            return self.parameters["precision"]
        with np.errstate(divide="ignore"):
            return 1 / self._var()

    def _mean(self) -> Any:
        return self.parameters["mean"]

    def _var(self) -> Any:
        given = self.parameters
        return given["var"] if "var" in given else given["sd"] ** 2 if "sd" in given else 1 / self.precision

    def _sd(self) -> Any:
        return self.parameters["sd"] if "sd" in self.parameters else np.sqrt(self._var())

    def _logpdf(self, x: Floats) -> Any:
        error, sd = x - self._mean(), self._sd()
        density = -0.5 * ((error / sd) ** 2 + LOG_2PI) - np.log(sd)
        return density if np.all(sd) else np.where(sd == 0, within(error == 0, error, np.inf), density)

    def _cdf(self, x: Floats) -> Any:
        error, sd = x - self._mean(), self._sd()
        return np.where((error == 0) & (sd == 0), 1.0, special.ndtr(error / sd))

    def _quantile(self, probability: Floats) -> Any:
        return located(self._mean(), self._sd(), special.ndtri(probability))

    def _survival(self, x: Floats) -> Any:
        return special.ndtr((self._mean() - x) / self._sd())

    def _inverse_survival(self, probability: Floats) -> Any:
        return located(self._mean(), self._sd(), -special.ndtri(probability))

    def _entropy(self) -> Any:
        return (LOG_2PI + 1) / 2 + np.log(self._sd())

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        with np.errstate(divide="ignore"):
            sd = self._sd()
        if np.isinf(sd).any():
            raise UndefinedError("a flat distribution (sd=inf) cannot be sampled")
        return self._mean() + sd * rng.standard_normal(shape)

    def _natural(self) -> Parts:
        return self.precision * self._mean(), -self.precision / 2

    def with_natural(self, natural: Parts) -> Self:
        precision = -2 * natural[1]
        return self.unchecked(natural[0] / np.where(precision == 0, 1.0, precision), precision=precision)

    def _statistics(self, x: Floats) -> Parts:
        return x, x * x

    def _log_partition(self) -> Any:
        return (self.precision * self._mean() ** 2 + LOG_2PI) / 2 + np.log(self._sd())

    def _expected_statistics(self) -> Parts:
        return self._mean(), self._mean() ** 2 + self._var()

    def _origin(self, other: Self) -> Any:
        return np.where(self.precision >= other.precision, self._mean(), other._mean())

    def _shifted(self, offset: Any) -> Self:
        return self.unchecked(**{**self.parameters, "mean": self._mean() + offset})

    def _times(self, other: Self) -> Self:
        result = super()._times(other)
        # A certain belief is the origin and stays there; two that disagree leave NaN, which is refused.
        clash = np.isinf(np.minimum(self.precision, other.precision)) & (self._mean() != other._mean())
        certain = np.isinf(result.precision) & ~clash
        return self.unchecked(np.where(certain, 0.0, result._mean()), precision=result.precision)


class LocationScale(Distribution):
    """A shifted and stretched standard form, given `scale=` or `precision=`, which is 1 / scale²."""

    loc: Any

    @property
    def scale(self) -> Any:
        given = self.parameters
        with np.errstate(divide="ignore"):
            return given["scale"] if "scale" in given else 1 / np.sqrt(given["precision"])

    @property
    def precision(self) -> Any:
        with np.errstate(divide="ignore"):
            return self.parameters["precision"] if "precision" in self.parameters else self.scale**-2.0


_LOCATION_SCALE = {
    "loc": domains.REAL,
    "scale": domains.POSITIVE_OR_INFINITE,
    "precision": domains.NON_NEGATIVE,
}


class StudentT(LocationScale):
    """`StudentT(df, loc, scale=)`, or with `precision=`: a Normal with a Gamma factor on its precision."""

    domains: ClassVar = {"df": domains.POSITIVE, **_LOCATION_SCALE}
    positional = 2
    df: Any

    def __init__(
        self, df: Any, loc: Any = 0.0, *, scale: Any = None, precision: Any = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(options, df=df, loc=loc, **one_of("StudentT", scale=scale, precision=precision))

    def _mean(self) -> Any:
        return np.where(self.df > 1, self.loc, np.nan)

    def _var(self) -> Any:
        df = self.df
        return self.scale**2 * np.where(df > 2, df / (df - 2), np.where(df > 1, np.inf, np.nan))

    def _log_peak(self) -> Any:
        return log_gamma_ratio(self.df / 2, 0.5) - np.log(self.df * math.pi) / 2 - np.log(self.scale)

    def _logpdf(self, x: Floats) -> Any:
        return self._log_peak() - (self.df + 1) / 2 * np.log1p(((x - self.loc) / self.scale) ** 2 / self.df)

    def _cdf(self, x: Floats) -> Any:
        return special.stdtr(self.df, (x - self.loc) / self.scale)

    def _quantile(self, probability: Floats) -> Any:
        standard = np.where(probability == 0, -np.inf, special.stdtrit(self.df, probability))
        return located(self.loc, self.scale, standard)

    def _entropy(self) -> Any:
        df = self.df
        gap = np.where(
            df > 1e5, 1 / df + 0.5 / df**2, special.digamma((df + 1) / 2) - special.digamma(df / 2)
        )
        return (df + 1) / 2 * gap - self._log_peak()

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.loc + self.scale * rng.standard_t(self.df, shape)


class Cauchy(StudentT):
    """`Cauchy(loc, scale=)`, or with `precision=`: a Student t with one degree of freedom."""

    domains: ClassVar = _LOCATION_SCALE
    positional = 1
    df = np.float64(1.0)

    def __init__(
        self, loc: Any = 0.0, *, scale: Any = None, precision: Any = None, **options: Unpack[Options]
    ) -> None:
        Distribution.__init__(self, options, loc=loc, **one_of("Cauchy", scale=scale, precision=precision))


class Laplace(LocationScale):
    """`Laplace(loc, scale=)`, or with `precision=`: a Normal whose variance is exponentially distributed."""

    domains: ClassVar = _LOCATION_SCALE

    def __init__(
        self, loc: Any = 0.0, *, scale: Any = None, precision: Any = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(options, loc=loc, **one_of("Laplace", scale=scale, precision=precision))

    def _mean(self) -> Any:
        return self.loc

    def _var(self) -> Any:
        return 2 * self.scale**2

    def _logpdf(self, x: Floats) -> Any:
        return -abs(x - self.loc) / self.scale - np.log(2 * self.scale)

    def _cdf(self, x: Floats) -> Any:
        tail = np.exp(-abs(x - self.loc) / self.scale) / 2
        return np.where(x < self.loc, tail, 1 - tail)

    def _quantile(self, probability: Floats) -> Any:
        standard = np.where(probability < 0.5, np.log(2 * probability), -np.log(2 * (1 - probability)))
        return located(self.loc, self.scale, standard)

    def _entropy(self) -> Any:
        return 1 + np.log(2 * self.scale)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return rng.laplace(self.loc, self.scale, shape)


class Uniform(Distribution):
    """`Uniform(lower, upper)`."""

    domains: ClassVar = {"lower": domains.REAL, "upper": domains.REAL}
    positional = 2
    lower: Any
    upper: Any

    def __init__(self, lower: Any, upper: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, lower=lower, upper=upper)
        if not self.is_model:
            require(self.upper > self.lower, self.upper, "upper", "above lower")

    @property
    def support(self) -> tuple[Any, Any]:
        return self.lower, self.upper

    def _mean(self) -> Any:
        return (self.lower + self.upper) / 2

    def _var(self) -> Any:
        return (self.upper - self.lower) ** 2 / 12

    def _logpdf(self, x: Floats) -> Any:
        return within((x >= self.lower) & (x <= self.upper), x, -self._entropy())

    def _cdf(self, x: Floats) -> Any:
        return np.clip((x - self.lower) / (self.upper - self.lower), 0, 1)

    def _quantile(self, probability: Floats) -> Any:
        return self.lower + probability * (self.upper - self.lower)

    def _entropy(self) -> Any:
        return np.log(self.upper - self.lower)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return rng.uniform(self.lower, self.upper, shape)


def located(loc: Any, scale: Any, standard: Any) -> Any:
    """loc + scale * standard, where zero times infinity is zero and an infinite scale ignores `loc`."""
    offset = scale * standard
    if np.isfinite(offset).all():
        return loc + offset
    return np.where(np.isinf(offset), offset, loc + np.where((scale == 0) | (standard == 0), 0.0, offset))

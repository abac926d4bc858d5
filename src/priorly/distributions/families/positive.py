"""Distributions on the positive numbers."""

import math
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, one_of, within
from priorly.distributions.exponential import ExponentialFamily, Parts
from priorly.distributions.special import LOG_2PI, gamma_entropy, log_poisson
from priorly.distributions.terms import Shape

_TINY = np.finfo(float).tiny


class Positive(Distribution):
    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, math.inf


class Gamma(Positive, ExponentialFamily):
    """`Gamma(shape, rate=)`, or with `scale=`, which is 1 / rate."""

    domains: ClassVar = {"shape": domains.POSITIVE, "rate": domains.POSITIVE, "scale": domains.POSITIVE}
    statistic_ndims = (0, 0)
    shape: Any

    def __init__(
        self, shape: Any, *, rate: Any = None, scale: Any = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(options, shape=shape, **one_of("Gamma", rate=rate, scale=scale))

    @property
    def rate(self) -> Any:
        return self.parameters["rate"] if "rate" in self.parameters else 1 / self.parameters["scale"]

    @property
    def scale(self) -> Any:
        return self.parameters["scale"] if "scale" in self.parameters else 1 / self.rate

    def _mean(self) -> Any:
        return self.shape / self.rate

    def _var(self) -> Any:
        return self.shape / self.rate**2

    def _logpdf(self, x: Floats) -> Any:
        at_zero = special.xlogy(self.shape - 1, 0.0) + np.log(self.rate)
        density = log_poisson(self.shape, self.rate * x) + np.log(self.shape) - np.log(x)
        return within((x >= 0) & (x < np.inf), x, np.where(x == 0, at_zero, density))

    def _cdf(self, x: Floats) -> Any:
        return special.gammainc(self.shape, self.rate * np.maximum(x, 0))

    def _quantile(self, probability: Floats) -> Any:
        return special.gammaincinv(self.shape, probability) / self.rate

    def _survival(self, x: Floats) -> Any:
        return special.gammaincc(self.shape, self.rate * np.maximum(x, 0))

    def _inverse_survival(self, probability: Floats) -> Any:
        return special.gammainccinv(self.shape, probability) / self.rate

    def _entropy(self) -> Any:
        return gamma_entropy(self.shape) - np.log(self.rate)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return np.maximum(rng.standard_gamma(self.shape, shape) / self.rate, _TINY)

    def _natural(self) -> Parts:
        return self.shape - 1, -self.rate

    def with_natural(self, natural: Parts) -> Any:
        return Gamma.unchecked(natural[0] + 1, rate=-natural[1])

    def _statistics(self, x: Floats) -> Parts:
        return np.log(x), x

    def _log_partition(self) -> Any:
        return special.gammaln(self.shape) - self.shape * np.log(self.rate)

    def _expected_statistics(self) -> Parts:
        return special.digamma(self.shape) - np.log(self.rate), self._mean()


class Exponential(Gamma):
    """`Exponential(rate)`, or with `scale=`, the mean."""

    domains: ClassVar = {"rate": domains.POSITIVE, "scale": domains.POSITIVE}
    shape = np.float64(1.0)

    def __init__(self, rate: Any = None, *, scale: Any = None, **options: Unpack[Options]) -> None:
        Distribution.__init__(self, options, **one_of("Exponential", rate=rate, scale=scale))


class ChiSquared(Gamma):
    """`ChiSquared(df)`, which is `Gamma(df / 2, rate=1 / 2)`."""

    domains: ClassVar = {"df": domains.POSITIVE}
    df: Any

    def __init__(self, df: Any, **options: Unpack[Options]) -> None:
        Distribution.__init__(self, options, df=df)

    @property
    def shape(self) -> Any:
        return self.df / 2

    @property
    def rate(self) -> Any:
        return np.float64(0.5)


class InverseGamma(Positive, ExponentialFamily):
    """`InverseGamma(shape, scale=)`: the reciprocal of `Gamma(shape, rate=scale)`; a prior for a variance."""

    domains: ClassVar = {"shape": domains.POSITIVE, "scale": domains.POSITIVE}
    statistic_ndims = (0, 0)
    shape: Any
    scale: Any

    def __init__(self, shape: Any, *, scale: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, shape=shape, scale=scale)

    def _mean(self) -> Any:
        return self.scale / np.maximum(self.shape - 1, 0)

    def _var(self) -> Any:
        return self._mean() ** 2 / np.maximum(self.shape - 2, 0)

    def _logpdf(self, x: Floats) -> Any:
        return within(x > 0, x, log_poisson(self.shape, self.scale / x) + np.log(self.shape) - np.log(x))

    def _cdf(self, x: Floats) -> Any:
        return special.gammaincc(self.shape, self.scale / np.maximum(x, 0))

    def _quantile(self, probability: Floats) -> Any:
        return self.scale / special.gammainccinv(self.shape, probability)

    def _entropy(self) -> Any:
        return gamma_entropy(self.shape) + np.log(self.scale) - 2 * special.digamma(self.shape)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.scale / np.maximum(rng.standard_gamma(self.shape, shape), _TINY)

    def _natural(self) -> Parts:
        return -self.shape - 1, -self.scale

    def with_natural(self, natural: Parts) -> Self:
        return self.unchecked(-natural[0] - 1, scale=-natural[1])

    def _statistics(self, x: Floats) -> Parts:
        return np.log(x), 1 / x

    def _log_partition(self) -> Any:
        return special.gammaln(self.shape) - self.shape * np.log(self.scale)

    def _expected_statistics(self) -> Parts:
        return np.log(self.scale) - special.digamma(self.shape), self.shape / self.scale


class LogNormal(Positive):
    """`LogNormal(log_mean, log_sd=)`: its logarithm is Normal with that mean and sd."""

    domains: ClassVar = {"log_mean": domains.REAL, "log_sd": domains.POSITIVE}
    log_mean: Any
    log_sd: Any

    def __init__(self, log_mean: Any, *, log_sd: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, log_mean=log_mean, log_sd=log_sd)

    def _mean(self) -> Any:
        return np.exp(self.log_mean + self.log_sd**2 / 2)

    def _var(self) -> Any:
        return np.expm1(self.log_sd**2) * self._mean() ** 2

    def _logpdf(self, x: Floats) -> Any:
        z = (np.log(x) - self.log_mean) / self.log_sd
        return within(x > 0, x, -(z * z + LOG_2PI) / 2 - np.log(x * self.log_sd))

    def _cdf(self, x: Floats) -> Any:
        return special.ndtr((np.log(np.maximum(x, 0)) - self.log_mean) / self.log_sd)

    def _quantile(self, probability: Floats) -> Any:
        return np.exp(self.log_mean + self.log_sd * special.ndtri(probability))

    def _entropy(self) -> Any:
        return self.log_mean + np.log(self.log_sd) + (LOG_2PI + 1) / 2

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return rng.lognormal(self.log_mean, self.log_sd, shape)


class Weibull(Positive):
    """`Weibull(shape, scale=)`: a lifetime that outlasts t with probability exp(-(t / scale) ** shape)."""

    domains: ClassVar = {"shape": domains.POSITIVE, "scale": domains.POSITIVE}
    shape: Any
    scale: Any

    def __init__(self, shape: Any, *, scale: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, shape=shape, scale=scale)

    def _mean(self) -> Any:
        return self.scale * special.gamma(1 + 1 / self.shape)

    def _var(self) -> Any:
        excess = special.gammaln(1 + 2 / self.shape) - 2 * special.gammaln(1 + 1 / self.shape)
        return self._mean() ** 2 * np.expm1(excess)

    def _cumulative_hazard(self, x: Floats) -> Any:
        return (np.maximum(x, 0) / self.scale) ** self.shape

    def _logpdf(self, x: Floats) -> Any:
        log_hazard = np.log(self.shape / self.scale) + special.xlogy(self.shape - 1, x / self.scale)
        return within((x >= 0) & (x < np.inf), x, log_hazard - self._cumulative_hazard(x))

    def _cdf(self, x: Floats) -> Any:
        return -np.expm1(-self._cumulative_hazard(x))

    def _survival(self, x: Floats) -> Any:
        return np.exp(-self._cumulative_hazard(x))

    def _quantile(self, probability: Floats) -> Any:
        return self.scale * (-np.log1p(-probability)) ** (1 / self.shape)

    def _inverse_survival(self, probability: Floats) -> Any:
        return self.scale * (-np.log(probability)) ** (1 / self.shape)

    def _entropy(self) -> Any:
        return np.euler_gamma * (1 - 1 / self.shape) + np.log(self.scale / self.shape) + 1

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.scale * rng.weibull(self.shape, shape)


class HalfNormal(Positive):
    """`HalfNormal(scale)`: the absolute value of `Normal(0, sd=scale)`; a prior for an sd."""

    domains: ClassVar = {"scale": domains.POSITIVE}
    scale: Any

    def __init__(self, scale: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, scale=scale)

    def _mean(self) -> Any:
        return self.scale * math.sqrt(2 / math.pi)

    def _var(self) -> Any:
        return self.scale**2 * (1 - 2 / math.pi)

    def _logpdf(self, x: Floats) -> Any:
        return within(x >= 0, x, (math.log(2 / math.pi) - (x / self.scale) ** 2) / 2 - np.log(self.scale))

    def _cdf(self, x: Floats) -> Any:
        return special.erf(np.maximum(x, 0) / self.scale / math.sqrt(2))

    def _quantile(self, probability: Floats) -> Any:
        return self.scale * math.sqrt(2) * special.erfinv(probability)

    def _entropy(self) -> Any:
        return np.log(self.scale) + (math.log(math.pi / 2) + 1) / 2

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.scale * abs(rng.standard_normal(shape))


class HalfCauchy(Positive):
    """`HalfCauchy(scale)`: the absolute value of `Cauchy(0, scale=scale)`; a wide prior for an sd."""

    domains: ClassVar = {"scale": domains.POSITIVE}
    scale: Any

    def __init__(self, scale: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, scale=scale)

    def _mean(self) -> Any:
        return np.inf

    _var = _mean

    def _logpdf(self, x: Floats) -> Any:
        return within(x >= 0, x, -np.log(self.scale * math.pi / 2) - np.log1p((x / self.scale) ** 2))

    def _cdf(self, x: Floats) -> Any:
        return np.arctan(np.maximum(x, 0) / self.scale) * 2 / math.pi

    def _quantile(self, probability: Floats) -> Any:
        return np.where(probability == 1, np.inf, self.scale * np.tan(probability * math.pi / 2))

    def _entropy(self) -> Any:
        return np.log(2 * math.pi * self.scale)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.scale * abs(rng.standard_cauchy(shape))


class Lomax(Positive):
    """`Lomax(shape, scale=)`: a waiting time whose exponential rate is `Gamma(shape, rate=scale)`."""

    domains: ClassVar = {"shape": domains.POSITIVE, "scale": domains.POSITIVE}
    shape: Any
    scale: Any

    def __init__(self, shape: Any, *, scale: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, shape=shape, scale=scale)

    def _mean(self) -> Any:
        return self.scale / np.maximum(self.shape - 1, 0)

    def _var(self) -> Any:
        return self._mean() ** 2 * self.shape / np.maximum(self.shape - 2, 0)

    def _logpdf(self, x: Floats) -> Any:
        return within(
            x >= 0, x, np.log(self.shape / self.scale) - (self.shape + 1) * np.log1p(x / self.scale)
        )

    def _cdf(self, x: Floats) -> Any:
        return -np.expm1(-self.shape * np.log1p(np.maximum(x, 0) / self.scale))

    def _quantile(self, probability: Floats) -> Any:
        return self.scale * np.expm1(-np.log1p(-probability) / self.shape)

    def _entropy(self) -> Any:
        return np.log(self.scale / self.shape) + 1 / self.shape + 1

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.scale * rng.pareto(self.shape, shape)

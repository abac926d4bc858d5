"""The prior that published studies put on rates."""

from typing import Any, ClassVar, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, within
from priorly.distributions.special import LOG_2PI
from priorly.distributions.terms import Shape


class LogitNormal(Distribution):
    """`LogitNormal(logit_mean, logit_sd=)`: the logit of its share of `upper` (by default 1) is Normal."""

    domains: ClassVar = {"logit_mean": domains.REAL, "logit_sd": domains.POSITIVE, "upper": domains.POSITIVE}
    logit_mean: Any
    logit_sd: Any
    upper: Any

    def __init__(
        self, logit_mean: Any, *, logit_sd: Any, upper: Any = 1.0, **options: Unpack[Options]
    ) -> None:
        super().__init__(options, logit_mean=logit_mean, logit_sd=logit_sd, upper=upper)

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.upper

    def _standard(self, x: Floats) -> Any:
        return (special.logit(np.clip(x / self.upper, 0, 1)) - self.logit_mean) / self.logit_sd

    def _value(self, standard: Any) -> Any:
        return self.upper * special.expit(self.logit_mean + self.logit_sd * standard)

    def _expected(self, function: Any) -> Any:
        """By the trapezoid rule, which converges exponentially for a smooth integrand under a Normal."""
        nodes = np.linspace(-9, 9, 2001).reshape(-1, *(1,) * len(self.batch_shape))
        weights = np.exp(-(nodes**2) / 2)
        return (weights * function(nodes)).sum(axis=0) / weights.sum()

    def _mean(self) -> Any:
        return self._expected(self._value)

    def _var(self) -> Any:
        return self._expected(lambda standard: (self._value(standard) - self._mean()) ** 2)

    def _entropy(self) -> Any:
        bend = self._expected(lambda z: special.log_expit(self.logit_mean + self.logit_sd * z))
        return (LOG_2PI + 1) / 2 + np.log(self.logit_sd * self.upper) + 2 * bend - self.logit_mean

    def _logpdf(self, x: Floats) -> Any:
        slope = self.logit_sd * x * (1 - x / self.upper)
        return within((x > 0) & (x < self.upper), x, -(self._standard(x) ** 2 + LOG_2PI) / 2 - np.log(slope))

    def _cdf(self, x: Floats) -> Any:
        return special.ndtr(self._standard(x))

    def _quantile(self, probability: Floats) -> Any:
        return self._value(special.ndtri(probability))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self._value(rng.standard_normal(shape))

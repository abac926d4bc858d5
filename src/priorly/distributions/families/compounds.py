"""Predictives: likelihoods whose parameter has been integrated out under its conjugate prior."""

import math
from typing import Any, ClassVar, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, one_of, within
from priorly.distributions.exponential import Parts
from priorly.distributions.families.counts import NegativeBinomial
from priorly.distributions.families.discrete import Discrete
from priorly.distributions.families.outcomes import CountVector
from priorly.distributions.families.positive import Positive
from priorly.distributions.families.proportions import Beta, Dirichlet
from priorly.distributions.special import log_binomial, log_dirichlet_multinomial
from priorly.distributions.terms import Shape, shape_of

_ZERO = np.float64(0.0)


def _log_beta_binomial(successes: Any, failures: Any, alpha: Any, beta: Any) -> Any:
    counts, alphas = (
        np.stack(np.broadcast_arrays(*two), -1) for two in ((successes, failures), (alpha, beta))
    )
    return log_dirichlet_multinomial(counts, alphas)


class BetaBinomial(Discrete):
    """`BetaBinomial(trials, alpha, beta)`: successes at a chance drawn from a Beta, added to `start=`."""

    domains: ClassVar = {
        "trials": domains.COUNT,
        "alpha": domains.POSITIVE,
        "beta": domains.POSITIVE,
        "start": domains.COUNT,
    }
    positional = 3
    trials: Any
    alpha: Any
    beta: Any

    def __init__(
        self, trials: Any, alpha: Any, beta: Any, *, start: Any = None, **options: Unpack[Options]
    ) -> None:
        shift = {} if start is None else {"start": start}
        super().__init__(options, trials=trials, alpha=alpha, beta=beta, **shift)

    @property
    def start(self) -> Any:
        return self.parameters.get("start", _ZERO)

    @property
    def support(self) -> tuple[Any, Any]:
        return self.start, self.start + self.trials

    def _mean(self) -> Any:
        return self.start + self.trials * self.alpha / (self.alpha + self.beta)

    def _var(self) -> Any:
        chance = Beta.unchecked(self.alpha, self.beta)
        return self.trials * (self.alpha + self.beta + self.trials) * chance._var()

    def _log_mass(self, k: Floats) -> Any:
        return _log_beta_binomial(k - self.start, self.trials + self.start - k, self.alpha, self.beta)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        trials, start = (np.asarray(count, dtype=np.int64) for count in (self.trials, self.start))
        return start + rng.binomial(trials, rng.beta(self.alpha, self.beta, shape))


class BetaNegativeBinomial(Discrete):
    """`BetaNegativeBinomial(alpha, beta, successes=)`, or with `failures=`.

    A `NegativeBinomial` whose `p` is drawn from `Beta(alpha, beta)`, added to `start=`.
    """

    domains: ClassVar = {
        "alpha": domains.POSITIVE,
        "beta": domains.POSITIVE,
        "successes": domains.POSITIVE,
        "failures": domains.POSITIVE,
        "start": domains.COUNT,
    }
    positional = 2

    def __init__(
        self,
        alpha: Any,
        beta: Any,
        *,
        successes: Any = None,
        failures: Any = None,
        start: Any = None,
        **options: Unpack[Options],
    ) -> None:
        stop = one_of("BetaNegativeBinomial", successes=successes, failures=failures)
        super().__init__(
            options, alpha=alpha, beta=beta, **stop, **({} if start is None else {"start": start})
        )

    @property
    def start(self) -> Any:
        return self.parameters.get("start", _ZERO)

    @property
    def support(self) -> tuple[Any, Any]:
        return self.start, math.inf

    def _terms(self) -> tuple[Any, Any, Any]:
        """The number of stops, and the Beta's counts for stopping and for going on."""
        given = self.parameters
        if "successes" in given:
            return given["successes"], given["alpha"], given["beta"]
        return given["failures"], given["beta"], given["alpha"]

    def _mean(self) -> Any:
        stops, stop, go = self._terms()
        return self.start + stops * go / np.maximum(stop - 1, 0)

    def _var(self) -> Any:
        stops, stop, go = self._terms()
        return stops * go * (stops + stop - 1) * (go + stop - 1) / (np.maximum(stop - 2, 0) * (stop - 1) ** 2)

    def _log_mass(self, k: Floats) -> Any:
        (stops, stop, go), run = self._terms(), k - self.start
        return _log_beta_binomial(stops, run, stop, go) - np.log1p(run / stops)

    def _cumulative(self, k: Floats) -> Any:
        stops, stop, go = self._terms()
        if np.any(stops % 1) or np.max(stops) > 1000:
            return super()._cumulative(k)
        # The run is longer if its first k + stops trials hold too few stops: a short sum for any k.
        trials, seen = (k - self.start + stops)[..., None], np.arange(np.max(stops))
        masses = np.exp(_log_beta_binomial(seen, trials - seen, stop[..., None], go[..., None]))
        return 1 - np.where(seen < stops[..., None], masses, 0.0).sum(axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        stops, stop, go = self._terms()
        chance = np.maximum(rng.beta(stop, go, shape), 1e-200)
        runs = NegativeBinomial.unchecked(chance, successes=stops)._sample(rng, shape)
        return runs + np.asarray(self.start, dtype=np.int64)


class GammaPoisson(NegativeBinomial):
    """`GammaPoisson(shape, rate=)`, or with `mean=`: a Poisson count whose mean is drawn from that Gamma.

    It is the negative binomial with `successes=shape`. Its variance is mean + mean² / shape.
    """

    domains: ClassVar = {"shape": domains.POSITIVE, "rate": domains.POSITIVE, "mean": domains.NON_NEGATIVE}
    held = ("shape",)
    shape: Any

    def __init__(self, shape: Any, *, rate: Any = None, mean: Any = None, **options: Unpack[Options]) -> None:
        Distribution.__init__(self, options, shape=shape, **one_of("GammaPoisson", rate=rate, mean=mean))

    @property
    def p(self) -> Any:
        return self._chances()[0]

    @property
    def stops(self) -> Any:
        return self.shape

    successes = stops

    def _chances(self) -> tuple[Any, Any]:
        given = self.parameters
        odds = 1 / given["rate"] if "rate" in given else given["mean"] / self.shape
        return 1 / (1 + odds), odds / (1 + odds)

    def _cumulative(self, k: Floats) -> Any:
        stop, go = self._chances()
        return np.where(
            stop < go, special.betainc(self.shape, k + 1, stop), special.betaincc(k + 1, self.shape, go)
        )

    def with_natural(self, natural: Parts) -> Any:
        return self.unchecked(self.shape, rate=np.expm1(-natural[0]))


class DirichletMultinomial(CountVector):
    """`DirichletMultinomial(trials, alpha)`: counts at chances drawn from `Dirichlet(alpha)`."""

    domains: ClassVar = {"trials": domains.COUNT, "alpha": domains.POSITIVE_VECTOR}
    alpha: Any

    def __init__(self, trials: Any, alpha: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, trials=trials, alpha=alpha)

    @property
    def event_shape(self) -> Shape:
        return shape_of(self.alpha)[-1:]

    def coordinates(self) -> BetaBinomial:
        chances = Dirichlet.unchecked(self.alpha).coordinates()
        return BetaBinomial.unchecked(self.trials[..., None], chances.alpha, chances.beta)

    def _log_mass(self, counts: Floats) -> Any:
        return log_dirichlet_multinomial(counts, self.alpha)

    def _entropy(self) -> Any:
        def log_ways(k: Any, alpha: Any = self.alpha) -> Any:
            return -np.log(alpha + k) - special.betaln(alpha, k + 1)

        return log_ways(self.trials, self.alpha.sum(axis=-1)) - self._expected_sum(log_ways)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        chances = Dirichlet.unchecked(self.alpha)._sample(rng, shape)
        return rng.multinomial(np.asarray(self.trials, dtype=np.int64), chances)


class BetaPrime(Positive):
    """`BetaPrime(alpha, beta, scale=)`: a Gamma of shape `alpha` whose rate is `Gamma(beta, rate=scale)`."""

    domains: ClassVar = {"alpha": domains.POSITIVE, "beta": domains.POSITIVE, "scale": domains.POSITIVE}
    positional = 2
    alpha: Any
    beta: Any
    scale: Any

    def __init__(self, alpha: Any, beta: Any, *, scale: Any = 1.0, **options: Unpack[Options]) -> None:
        super().__init__(options, alpha=alpha, beta=beta, scale=scale)

    def _mean(self) -> Any:
        return self.scale * self.alpha / np.maximum(self.beta - 1, 0)

    def _var(self) -> Any:
        excess = (self.alpha + self.beta - 1) / self.alpha
        return np.where(self.beta > 2, self._mean() ** 2 * excess / (self.beta - 2), np.inf)

    def _logpdf(self, x: Floats) -> Any:
        a, b, total = self.alpha, self.beta, x + self.scale
        inner = log_binomial(a, b, x / total, self.scale / total) + np.log(a / (a + b) * b) - np.log(x)
        at_zero = special.xlogy(a - 1, 0.0) + np.log(b / self.scale)
        return within((x >= 0) & (x < np.inf), x, np.where(x == 0, at_zero, inner))

    def _cdf(self, x: Floats) -> Any:
        return special.betainc(self.alpha, self.beta, 1 / (1 + self.scale / np.maximum(x, 0)))

    def _quantile(self, probability: Floats) -> Any:
        share = special.betaincinv(self.alpha, self.beta, probability)
        return self.scale * share / special.betainccinv(self.beta, self.alpha, probability)

    def _entropy(self) -> Any:
        logs = special.digamma(self.beta) - special.digamma(self.alpha + self.beta)
        return Beta.unchecked(self.alpha, self.beta)._entropy() + np.log(self.scale) - 2 * logs

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.scale * rng.standard_gamma(self.alpha, shape) / rng.standard_gamma(self.beta, shape)

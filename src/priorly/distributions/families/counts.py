"""Counts of events, of trials until a stop, and of marked items in a draw."""

import math
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats, require
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, one_of
from priorly.distributions.exponential import ExponentialFamily, Parts
from priorly.distributions.families.discrete import Discrete
from priorly.distributions.special import log_binomial, log_negative_binomial, log_poisson
from priorly.distributions.terms import Shape, Term


class Poisson(Discrete, ExponentialFamily):
    """`Poisson(rate)`: a count with mean `rate`, or `rate * exposure` if `exposure=` is given."""

    domains: ClassVar = {"rate": domains.NON_NEGATIVE, "exposure": domains.NON_NEGATIVE}
    flat_base = False
    rate: Any

    def __init__(self, rate: Any, *, exposure: Any = None, **options: Unpack[Options]) -> None:
        super().__init__(options, rate=rate, **({} if exposure is None else {"exposure": exposure}))

    @property
    def exposure(self) -> Any:
        return self.parameters.get("exposure", np.float64(1.0))

    def _mean(self) -> Any:
        return self.rate * self.exposure

    _var = _mean

    def _log_mass(self, k: Floats) -> Any:
        return log_poisson(k, self._mean())

    def _cumulative(self, k: Floats) -> Any:
        return special.gammaincc(k + 1, self._mean())

    def _entropy(self) -> Any:
        mean = self._mean()
        series = np.log(2 * math.pi * math.e * mean) / 2 - (1 / 12 + (1 / 24 + 19 / 360 / mean) / mean) / mean
        summed = Discrete._entropy(self.unchecked(np.where(mean < 1000, mean, 1.0)))
        return np.where(mean < 1000, summed, series)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return rng.poisson(self._mean(), shape)

    def _natural(self) -> Parts:
        return (np.log(self._mean()),)

    def with_natural(self, natural: Parts) -> Self:
        return self.unchecked(np.exp(natural[0]))

    def _log_base(self, x: Floats) -> Any:
        return -special.gammaln(x + 1)

    _log_partition = _mean


class RunLength(Discrete, ExponentialFamily):
    """`start` plus the number of trials that go on, until `stops` trials have come out the other way."""

    p: Any
    start: Any = np.float64(0.0)

    @property
    def stops(self) -> Any:
        raise NotImplementedError

    @property
    def stops_on_success(self) -> bool:
        return "failures" not in self.parameters

    @property
    def support(self) -> tuple[Any, Any]:
        return self.start, math.inf

    def _check_that_it_stops(self) -> None:
        if not isinstance(self.p, Term):
            require(self._chances()[0] > 0, self.p, "p", "one with which the trials can stop")

    def _chances(self) -> tuple[Any, Any]:
        """Of stopping and of going on."""
        return (self.p, 1 - self.p) if self.stops_on_success else (1 - self.p, self.p)

    def _mean(self) -> Any:
        stop, go = self._chances()
        return self.start + self.stops * go / stop

    def _var(self) -> Any:
        stop, go = self._chances()
        return self.stops * go / stop**2

    def _log_mass(self, k: Floats) -> Any:
        return log_negative_binomial(k - self.start, self.stops, *self._chances())

    def _cumulative(self, k: Floats) -> Any:
        if self.stops_on_success:
            return special.betainc(self.stops, k - self.start + 1, self.p)
        return special.betaincc(k + 1, self.stops, self.p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        stop, go = self._chances()
        means = np.minimum(rng.standard_gamma(self.stops, shape) * go / stop, 1e18)  # the limit of an int64
        return rng.poisson(means) + self.start.astype(np.int64)

    def _natural(self) -> Parts:
        return (np.log(self._chances()[1]),)

    def with_natural(self, natural: Parts) -> Self:
        p = -np.expm1(natural[0]) if self.stops_on_success else np.exp(natural[0])
        return self.unchecked(**{**self.parameters, "p": p})

    def _statistics(self, x: Floats) -> Parts:
        return (x - self.start,)

    def _expected_statistics(self) -> Parts:
        return (self._mean() - self.start,)

    def _log_base(self, x: Floats) -> Any:
        run = x - self.start
        return -special.betaln(run + 1, self.stops) - np.log(run + self.stops)

    def _log_partition(self) -> Any:
        return -self.stops * np.log(self._chances()[0])


class NegativeBinomial(RunLength):
    """Trials succeed with probability `p`.

    `NegativeBinomial(p, successes=r)` counts the failures before success number r.
    `NegativeBinomial(p, failures=r)` counts the successes before failure number r.
    """

    domains: ClassVar = {
        "p": domains.PROBABILITY,
        "successes": domains.POSITIVE,
        "failures": domains.POSITIVE,
    }
    flat_base = False
    held: ClassVar[tuple[str, ...]] = ("successes", "failures")

    def __init__(
        self, p: Any, *, successes: Any = None, failures: Any = None, **options: Unpack[Options]
    ) -> None:
        stop = one_of("NegativeBinomial", successes=successes, failures=failures)
        Distribution.__init__(self, options, p=p, **stop)
        self._check_that_it_stops()

    @property
    def stops(self) -> Any:
        return self.parameters["successes" if self.stops_on_success else "failures"]


class Geometric(RunLength):
    """`Geometric(p, start=0)` counts the failures before the first success; `start=1` counts that too."""

    domains: ClassVar = {"p": domains.PROBABILITY, "start": domains.ZERO_OR_ONE}
    held = ("start",)

    def __init__(self, p: Any, *, start: Any, **options: Unpack[Options]) -> None:
        Distribution.__init__(self, options, p=p, start=start)
        self._check_that_it_stops()

    @property
    def start(self) -> Any:
        return self.parameters["start"]

    @property
    def stops(self) -> Any:
        return np.float64(1.0)

    def _entropy(self) -> Any:
        return (special.entr(self.p) - special.xlog1py(1 - self.p, -self.p)) / self.p


class Hypergeometric(Discrete):
    """`Hypergeometric(population, marked, draws)`: marked items among those drawn without replacement."""

    domains: ClassVar = {"population": domains.COUNT, "marked": domains.COUNT, "draws": domains.COUNT}
    positional = 0
    population: Any
    marked: Any
    draws: Any

    def __init__(self, population: Any, marked: Any, draws: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, population=population, marked=marked, draws=draws)
        for keyword in ("marked", "draws"):
            part = self.parameters[keyword]
            if not isinstance(part, Term) and not isinstance(self.population, Term):
                require(part <= self.population, part, keyword, "at most the population")

    @property
    def support(self) -> tuple[Any, Any]:
        if self.is_model:
            return 0.0, self.draws
        return np.maximum(self.draws + self.marked - self.population, 0), np.minimum(self.draws, self.marked)

    def _mean(self) -> Any:
        return self.draws * self.marked / np.maximum(self.population, 1)

    def _var(self) -> Any:
        total = self.population
        left = (total - self.marked) * (total - self.draws) / np.maximum(total * (total - 1), 1)
        return self._mean() * left

    def _log_mass(self, k: Floats) -> Any:
        p = self.draws / np.maximum(self.population, 1)  # any p cancels; this one keeps each term small
        marked = log_binomial(k, self.marked - k, p, 1 - p)
        unmarked = log_binomial(self.draws - k, self.population - self.marked - self.draws + k, p, 1 - p)
        return marked + unmarked - log_binomial(self.draws, self.population - self.draws, p, 1 - p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        counts = (self.marked, self.population - self.marked, self.draws)
        marked, unmarked, draws = (np.asarray(count, dtype=np.int64) for count in counts)
        return rng.hypergeometric(marked, unmarked, draws, shape)

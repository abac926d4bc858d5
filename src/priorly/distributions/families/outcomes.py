"""Outcomes of trials: one of two, one of several, and how often each came up."""

from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats, require
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, one_of, within
from priorly.distributions.exponential import ExponentialFamily, Parts
from priorly.distributions.families.discrete import Discrete
from priorly.distributions.marginals import CoordinateWise
from priorly.distributions.special import log_binomial, log_multinomial
from priorly.distributions.terms import Shape, Term, shape_of


class Binomial(Discrete, ExponentialFamily):
    """`Binomial(trials, p)`, or with `logit=`: the number of successes."""

    domains: ClassVar = {"trials": domains.COUNT, "p": domains.PROBABILITY, "logit": domains.EXTENDED_REAL}
    positional = 2
    flat_base = False
    held: ClassVar[tuple[str, ...]] = ("trials",)
    trials: Any

    def __init__(self, trials: Any, p: Any = None, *, logit: Any = None, **options: Unpack[Options]) -> None:
        super().__init__(options, trials=trials, **one_of("Binomial", p=p, logit=logit))

    @property
    def p(self) -> Any:
        return self.parameters["p"] if "p" in self.parameters else special.expit(self.parameters["logit"])

    @property
    def logit(self) -> Any:
        return self.parameters["logit"] if "logit" in self.parameters else special.logit(self.p)

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def _failure(self) -> Any:
        return 1 - self.p if "p" in self.parameters else special.expit(-self.logit)

    def _mean(self) -> Any:
        return self.trials * self.p

    def _var(self) -> Any:
        return self.trials * self.p * self._failure()

    def _log_mass(self, k: Floats) -> Any:
        return log_binomial(k, self.trials - k, self.p, self._failure())

    def _cumulative(self, k: Floats) -> Any:
        return special.betaincc(k + 1, self.trials - k, self.p)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return rng.binomial(np.asarray(self.trials, dtype=np.int64), self.p, shape)

    def _natural(self) -> Parts:
        return (self.logit,)

    def with_natural(self, natural: Parts) -> Self:
        return self.unchecked(**{key: self.parameters[key] for key in self.held}, p=special.expit(natural[0]))

    def _log_base(self, x: Floats) -> Any:
        return -np.log1p(self.trials) - special.betaln(x + 1, self.trials - x + 1)

    def _log_partition(self) -> Any:
        return self.trials * np.logaddexp(0, self.logit)

    def _divergence(self, other: Self) -> Any:
        # The general form is infinity minus infinity at p = 1.
        return self.trials * (
            special.rel_entr(self.p, other.p) + special.rel_entr(self._failure(), other._failure())
        )


class Bernoulli(Binomial):
    """`Bernoulli(p)`, or with `logit=`: 1 with probability `p`, otherwise 0."""

    domains: ClassVar = {"p": domains.PROBABILITY, "logit": domains.EXTENDED_REAL}
    positional = 1
    flat_base = True
    held = ()
    trials = np.float64(1.0)

    def __init__(self, p: Any = None, *, logit: Any = None, **options: Unpack[Options]) -> None:
        Distribution.__init__(self, options, **one_of("Bernoulli", p=p, logit=logit))

    @property
    def categories(self) -> int:
        return 2

    def _log_mass(self, k: Floats) -> Any:
        if "logit" in self.parameters:
            return special.log_expit(np.where(k == 1, self.logit, -self.logit))
        return np.where(k == 1, np.log(self.p), np.log1p(-self.p))

    def _cumulative(self, k: Floats) -> Any:
        return self._failure()

    def _quantile(self, probability: Floats) -> Any:
        return np.where(np.isnan(self.p), np.nan, probability > self._failure())

    def _entropy(self) -> Any:
        return special.entr(self.p) + special.entr(self._failure())

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return np.asarray(rng.random(shape) < self.p, dtype=np.int64)


class Categorical(Discrete, ExponentialFamily):
    """`Categorical(p)`: k with probability `p[k]`, counting from 0. With `logit=`, `p` is its softmax."""

    domains: ClassVar = {"p": domains.PROBABILITIES, "logit": domains.VECTOR}
    statistic_ndims = (1,)

    def __init__(self, p: Any = None, *, logit: Any = None, **options: Unpack[Options]) -> None:
        super().__init__(options, **one_of("Categorical", p=p, logit=logit))

    @cached_property
    def p(self) -> Any:
        if "p" in self.parameters:
            return self.parameters["p"]
        odds = (
            np.exp(self.parameters["logit"])
            if self.is_model
            else special.softmax(self.parameters["logit"], -1)
        )
        return odds / np.sum(odds, -1, keepdims=True)

    @property
    def categories(self) -> int:
        return shape_of(self.parameters.get("p", self.parameters.get("logit")))[-1]

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.categories - 1.0

    @property
    def mode(self) -> Any:
        """The most probable category."""
        belief: Any = self.marginal()
        return np.broadcast_to(belief.p.argmax(axis=-1), self.batch_shape)[()]

    def _mean(self) -> Any:
        return self.p @ np.arange(self.categories)

    def _var(self) -> Any:
        return (self.p * (np.arange(self.categories) - self._mean()[..., None]) ** 2).sum(axis=-1)

    def _entry(self, table: Floats, k: Floats) -> Any:
        shape = np.broadcast_shapes(np.shape(k), table.shape[:-1])
        index = np.broadcast_to(np.clip(np.nan_to_num(k), *self.support).astype(np.intp), shape)
        return np.take_along_axis(np.broadcast_to(table, (*shape, self.categories)), index[..., None], -1)[
            ..., 0
        ]

    def _log_mass(self, k: Floats) -> Any:
        return np.log(self._entry(self.p, k))

    def _cumulative(self, k: Floats) -> Any:
        return self._entry(np.cumsum(self.p, axis=-1), k)

    def _quantile(self, probability: Floats) -> Any:
        below = np.cumsum(self.p[..., :-1], axis=-1) < np.asarray(probability)[..., None] * (1 - 1e-14)
        return np.where(np.isnan(self.p[..., 0]), np.nan, below.sum(axis=-1))

    def _entropy(self) -> Any:
        return special.entr(self.p).sum(axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return (np.cumsum(self.p[..., :-1], axis=-1) <= rng.random((*shape, 1))).sum(axis=-1)

    def _natural(self) -> Parts:
        return (np.log(self.p),)

    def with_natural(self, natural: Parts) -> Any:
        return Categorical.unchecked(special.softmax(natural[0], axis=-1))

    def _statistics(self, x: Floats) -> Parts:
        return ((x[..., None] == np.arange(self.categories)).astype(float),)

    def _log_partition(self) -> Any:
        return np.zeros(self.batch_shape)

    def _expected_statistics(self) -> Parts:
        return (self.p,)


class OrderedLogit(Categorical):
    """`OrderedLogit(logit, cuts)`: how many of the rising `cuts` lie below `logit` plus logistic noise.

    This is the proportional-odds model (McCullagh, 1980). To learn the cuts, use `Ordered`.
    """

    domains: ClassVar = {"logit": domains.REAL, "cuts": domains.VECTOR}
    positional = 2
    logit: Any
    cuts: Any

    def __init__(self, logit: Any, cuts: Any, **options: Unpack[Options]) -> None:
        Distribution.__init__(self, options, logit=logit, cuts=cuts)
        if not isinstance(self.cuts, Term):
            require(np.diff(self.cuts, prepend=-np.inf) > 0, self.cuts, "cuts", "above the cut before it")

    @cached_property
    def p(self) -> Any:
        logit = np.expand_dims(self.logit, -1)
        edge = np.ones((*np.broadcast_shapes(np.shape(logit), np.shape(self.cuts))[:-1], 1))
        # expit(b) - expit(a) as a product, which keeps its digits in both tails.
        below = np.concatenate([special.expit(self.cuts - logit), edge], -1)
        above = np.concatenate([edge, special.expit(logit - self.cuts)], -1)
        return below * above * np.concatenate([edge, -np.expm1(-np.diff(self.cuts)) * edge, edge], -1)

    @property
    def categories(self) -> int:
        return shape_of(self.cuts)[-1] + 1


class CountVector(CoordinateWise):
    """Counts per category that add up to `trials`."""

    discrete = True
    positional = 2
    trials: Any

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def _log_mass(self, counts: Floats) -> Any:
        raise NotImplementedError

    def _logpdf(self, x: Floats) -> Any:
        total = x.sum(axis=-1)
        return within(
            ((x >= 0) & (x % 1 == 0)).all(axis=-1) & (total == self.trials), total, self._log_mass(x)
        )

    def _expected_sum(self, function: Any) -> Any:
        """The expected sum of `function` over the counts."""
        each: Any = self.coordinates()
        counts = each._run(0.0, np.max(self.trials) + 1)
        return (np.exp(each._logpdf(counts)) * function(counts)).sum(axis=(0, -1))


class Multinomial(CountVector, ExponentialFamily):
    """`Multinomial(trials, p)`: how often each category came up."""

    domains: ClassVar = {"trials": domains.COUNT, "p": domains.PROBABILITIES}
    statistic_ndims = (1,)
    flat_base = False
    held = ("trials",)
    p: Any

    def __init__(self, trials: Any, p: Any, **options: Unpack[Options]) -> None:
        super().__init__(options, trials=trials, p=p)

    @property
    def event_shape(self) -> Shape:
        return shape_of(self.p)[-1:]

    def coordinates(self) -> Binomial:
        return Binomial.unchecked(self.trials[..., None], self.p)

    def _log_mass(self, counts: Floats) -> Any:
        return log_multinomial(counts, self.p)

    def _entropy(self) -> Any:
        factorials = self._expected_sum(lambda k: special.gammaln(k + 1)) - special.gammaln(self.trials + 1)
        return self.trials * special.entr(self.p).sum(axis=-1) + factorials

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return rng.multinomial(np.asarray(self.trials, dtype=np.int64), self.p, shape)

    def _natural(self) -> Parts:
        return (np.log(self.p),)

    def with_natural(self, natural: Parts) -> Self:
        return self.unchecked(self.trials, special.softmax(natural[0], axis=-1))

    def _log_base(self, x: Floats) -> Any:
        return special.gammaln(self.trials + 1) - special.gammaln(x + 1).sum(axis=-1)

    def _log_partition(self) -> Any:
        return np.zeros(self.batch_shape)

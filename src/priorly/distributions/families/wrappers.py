"""Distributions made from another one: truncated, censored, ordered, or with extra zeros."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import scipy  # loads `integrate` only when that is used
from scipy import special

from priorly._arrays import Floats, require
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, within
from priorly.distributions.families.discrete import Discrete
from priorly.distributions.operators import Shape, broadcast, padded
from priorly.distributions.terms import Term, describe, shape_of
from priorly.errors import InputError, ModelError, UndefinedError

# The tanh-sinh rule on (0, 1), for expectations as integrals of the quantile function.
_STEPS = np.linspace(-3, 3, 49)
_LEVELS = special.expit(math.pi * np.sinh(_STEPS))
_MASSES = np.cosh(_STEPS) * _LEVELS * _LEVELS[::-1] / (np.cosh(_STEPS) @ (_LEVELS * _LEVELS[::-1]))
_ORDER_GRID = 4001  # levels of each entry on which the chance of being in order is integrated
_MOST_REJECTIONS = 10_000


class Wrapper(Distribution):
    """`inner` describes this variable, and is not one itself. Its name and `per_observation` carry over."""

    def __init__(self, inner: Any, options: Options, **parameters: Any) -> None:
        if not isinstance(inner, Distribution) or inner.event_shape or inner.chained:
            raise InputError(f"{type(self).__name__} needs a distribution of single numbers, not {inner!r}")
        vars(self)["inner"] = inner
        inherited: Any = {key: value for key, value in inner.options.items() if key != "size"}
        super().__init__(inherited | options, **parameters)
        vars(self).update(parameters={**self.parameters, "inner": inner})
        vars(self)["is_model"] = self.is_model or inner.is_model

    @cached_property
    def inner(self) -> Any:
        return self.parameters["inner"]

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return bool(self.inner.discrete)

    @property
    def parents(self) -> tuple[Term, ...]:
        return (*(value for value in self._own.values() if isinstance(value, Term)), *self.inner.parents)

    def given(self, draws: Mapping[Term, Any], ndim: int | None = None) -> Self:
        ndim = ndim or len(self.batch_shape) + 1
        own = {k: padded(draws[v], ndim) if isinstance(v, Term) else v for k, v in self._own.items()}
        return self.unchecked(**own, inner=self.inner.given(draws, ndim))

    def __repr__(self) -> str:
        own = (f", {keyword}={describe(value)}" for keyword, value in self._own.items())
        return f"{type(self).__name__}({self.inner!r}{''.join(own)})"

    @property
    def _own(self) -> dict[str, Any]:
        return {keyword: value for keyword, value in self.parameters.items() if keyword != "inner"}

    def _broadcast_parameters(self) -> Shape:
        return broadcast([self.inner.batch_shape, *map(shape_of, self._own.values())], "the parameters")

    def _select(self, index: Any) -> Self:
        own = {key: np.broadcast_to(value, self.batch_shape)[index] for key, value in self._own.items()}
        return self.unchecked(**own, inner=self.inner.spread_to(self.batch_shape).at[index])


class Bounded(Wrapper):
    domains: ClassVar = {"lower": domains.EXTENDED_REAL, "upper": domains.EXTENDED_REAL}

    def __init__(
        self, inner: Distribution, *, lower: Any = None, upper: Any = None, **options: Unpack[Options]
    ) -> None:
        bounds = {key: value for key, value in (("lower", lower), ("upper", upper)) if value is not None}
        if not bounds:
            raise InputError(f"{type(self).__name__} needs lower= or upper=")
        super().__init__(inner, options, **bounds)
        if not isinstance(self.lower, Term) and not isinstance(self.upper, Term):
            require(self.upper > self.lower, self.upper, "upper", "above lower")

    @property
    def lower(self) -> Any:
        return self.parameters.get("lower", np.float64(-np.inf))

    @property
    def upper(self) -> Any:
        return self.parameters.get("upper", np.float64(np.inf))

    @property
    def support(self) -> tuple[Any, Any]:
        low, high = self.inner.support
        # An infinite end is left out, because a variable cannot be combined with it.
        if isinstance(low, float) and low == -math.inf:
            low = self.lower
        elif "lower" in self.parameters:
            low = np.maximum(low, self.lower)
        if isinstance(high, float) and high == math.inf:
            high = self.upper
        elif "upper" in self.parameters:
            high = np.minimum(high, self.upper)
        return (np.ceil(low), np.floor(high)) if self.discrete and not self.is_model else (low, high)

    def _below(self, bound: Any) -> Any:
        """The value up to which the cdf leaves `bound` itself out."""
        return np.ceil(bound) - 1 if self.discrete else bound

    def _expectation(self, function: Callable[[Any], Any]) -> Any:
        if self.discrete:
            first, last = (self._quantile(np.asarray(level)) for level in (1e-14, 1 - 1e-12))
            values = Discrete._run(self, first, np.max(last - first) + 1)  # type: ignore[arg-type]
            return (np.exp(self._logpdf(values)) * function(values)).sum(axis=0)
        return sum(
            mass * function(self._quantile(level)) for level, mass in zip(_LEVELS, _MASSES, strict=True)
        )

    def _moment(self, function: Callable[[Any], Any], unbounded: Any) -> Any:
        """A tail that is too heavy for the moment stays so if it is left."""
        low, high = self.support
        return np.where(np.isfinite(unbounded) | np.isfinite(high - low), self._expectation(function), np.inf)

    def _mean(self) -> Any:
        sign = np.where(np.isfinite(self.support[0]), 1.0, -1.0)
        return sign * self._moment(lambda x: sign * x, self.inner._mean())

    def _var(self) -> Any:
        mean = self._mean()
        return self._moment(lambda x: (x - mean) ** 2, self.inner._var())


class Truncated(Bounded):
    """`Truncated(inner, lower=, upper=)`: `inner`, given that it lies on or between the bounds."""

    def _ends(self) -> tuple[Any, Any, Any]:
        """Whether the upper tail is the smaller, and that tail's probability at each bound."""
        inner, low = self.inner, self._below(self.lower)
        upper_tail = inner._cdf(low) > 0.5
        first, last = (np.where(upper_tail, inner._survival(x), inner._cdf(x)) for x in (low, self.upper))
        return upper_tail, first, last

    def _logpdf(self, x: Floats) -> Any:
        _, first, last = self._ends()
        inside = (x >= self.lower) & (x <= self.upper)
        return within(inside, x, self.inner._logpdf(x) - np.log(abs(last - first)))

    def _cdf(self, x: Floats) -> Any:
        upper_tail, first, last = self._ends()
        tail = np.where(upper_tail, self.inner._survival(x), self.inner._cdf(x))
        return np.clip((tail - first) / (last - first), 0, 1)

    def _quantile(self, probability: Floats) -> Any:
        upper_tail, first, last = self._ends()
        tail = np.asarray(first + probability * (last - first))
        x = self.inner._quantile(tail)
        if upper_tail.any():
            x = np.where(upper_tail, self.inner._inverse_survival(tail), x)
        return np.clip(x, *self.support)

    def _entropy(self) -> Any:
        return -self._expectation(lambda x: np.maximum(self._logpdf(x), -1e300))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        with np.errstate(all="ignore"):
            draws = self._quantile(rng.random(shape))
        if np.isnan(draws).any():
            raise UndefinedError(
                f"{self!r} is flat, or has no mass within its bounds, so it cannot be sampled"
            )
        return draws.astype(np.int64) if self.discrete else draws


class Censored(Bounded):
    """`Censored(inner, lower=, upper=)`: `inner`, recorded as a bound whenever it lies at or beyond that.

    At a bound, `logpdf` gives the log of that probability. The bounds are numbers, and may differ by row.
    """

    def __init__(self, inner: Distribution, **keywords: Any) -> None:
        super().__init__(inner, **keywords)
        if isinstance(self.lower, Term) or isinstance(self.upper, Term):
            raise ModelError(
                "the bounds of Censored must be numbers, because the data are compared with them"
            )

    def _logpdf(self, x: Floats) -> Any:
        inner = self.inner
        at_upper = np.where(x == self.upper, np.log(inner._survival(self._below(x))), inner._logpdf(x))
        density = np.where(x == self.lower, np.log(inner._cdf(x)), at_upper)
        return within((x >= self.lower) & (x <= self.upper), x, density)

    def _cdf(self, x: Floats) -> Any:
        return np.where(x >= self.upper, 1.0, np.where(x < self.lower, 0.0, self.inner._cdf(x)))

    def _quantile(self, probability: Floats) -> Any:
        return np.clip(self.inner._quantile(probability), self.lower, self.upper)

    def _expectation(self, function: Callable[[Any], Any]) -> Any:
        if self.discrete:
            return super()._expectation(function)
        low, high = self.inner._cdf(self.lower), self.inner._survival(self.upper)
        between = Truncated.unchecked(**self.parameters)._expectation(function)
        parts = ((low, function(self.lower)), (high, function(self.upper)), (1 - low - high, between))
        return sum(np.where(mass > 1e-15, mass * value, 0.0) for mass, value in parts)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return np.clip(self.inner._sample(rng, shape), self.lower, self.upper)


class ZeroInflated(Wrapper):
    """`ZeroInflated(p, counts)`: 0 with probability `p`, or else a draw from `counts` (Lambert, 1992)."""

    domains: ClassVar = {"p": domains.PROBABILITY}
    p: Any

    def __init__(self, p: Any, counts: Any = None, *, inner: Any = None, **options: Unpack[Options]) -> None:
        """`inner` is the name of `counts` in saved files."""
        super().__init__(counts or inner, options, p=p)
        if not self.discrete:
            raise InputError(f"counts must be a distribution of whole numbers, not {self.inner!r}")

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.inner.support[1]

    def __repr__(self) -> str:
        return f"ZeroInflated({describe(self.p)}, {self.inner!r})"

    def _mean(self) -> Any:
        return (1 - self.p) * self.inner._mean()

    def _var(self) -> Any:
        return (1 - self.p) * (self.inner._var() + self.p * self.inner._mean() ** 2)

    def _logpdf(self, x: Floats) -> Any:
        counted = np.log1p(-self.p) + self.inner._logpdf(x)
        return np.where(x == 0, np.logaddexp(np.log(self.p), counted), counted)

    def _cdf(self, x: Floats) -> Any:
        return self.p * (x >= 0) + (1 - self.p) * self.inner._cdf(x)

    def _quantile(self, probability: Floats) -> Any:
        rest = np.where(probability > self.p, (probability - self.p) / (1 - self.p), 0.0)
        return np.where(probability > self.p, self.inner._quantile(rest), 0.0)

    _run, _entropy = Discrete._run, Discrete._entropy

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.inner._sample(rng, shape) * (rng.random(shape) >= self.p)


class Ordered(Wrapper):
    """`Ordered(plate)`: the entries of `plate`, given that they rise along its last axis, as one vector."""

    def __init__(self, inner: Distribution, **options: Unpack[Options]) -> None:
        super().__init__(inner, options)
        if not inner.batch_shape or inner.discrete:
            raise InputError(f"Ordered needs a plate of continuous values, as in size=3, not {inner!r}")
        if inner.is_model and not self.is_exchangeable:
            raise ModelError(
                f"the entries of {describe(inner)} have priors that differ and are themselves unknown, so "
                "the chance that they are in order is too; give them one prior, or use np.cumsum of gaps"
            )

    @property
    def event_shape(self) -> Shape:
        return tuple(self.inner.batch_shape[-1:])

    @property
    def support(self) -> tuple[Any, Any]:
        return self.inner.support  # type: ignore[no-any-return]

    @property
    def is_exchangeable(self) -> bool:
        return self.inner._broadcast_parameters()[-1:] in ((), (1,))

    def given(self, draws: Mapping[Term, Any], ndim: int | None = None) -> Self:
        inner = self.inner.given(draws, (ndim or len(self.batch_shape) + 1) + 1)
        return self.unchecked(inner=inner.spread_to(np.broadcast_shapes(inner.batch_shape, self.event_shape)))

    def log_normaliser(self) -> Any:
        """The log probability that independent entries are in order."""
        if self.is_exchangeable:
            return -math.lgamma(self.event_shape[0] + 1)
        levels = special.ndtr(np.linspace(-7, 7, _ORDER_GRID)).reshape(-1, *(1,) * len(self.value_shape))
        grid = np.sort(np.moveaxis(self.inner.quantile(levels), -1, 0).reshape(-1, *self.batch_shape), axis=0)
        ordered_below = np.ones(grid.shape)
        for cdf in np.moveaxis(self.inner.cdf(grid[..., None]), -1, 0):
            ordered_below = scipy.integrate.cumulative_trapezoid(ordered_below, cdf, axis=0, initial=0)
        return np.log(ordered_below[-1])

    def _broadcast_parameters(self) -> Shape:
        return tuple(self.inner.batch_shape[:-1])

    def _select(self, index: Any) -> Self:
        return self.unchecked(inner=self.inner.spread_to(self.value_shape).at[*np.index_exp[index], :])

    def _logpdf(self, x: Floats) -> Any:
        density = self.inner._logpdf(x).sum(axis=-1) - self.log_normaliser()
        return within((np.diff(x) >= 0).all(axis=-1), x.sum(axis=-1), density)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        draws = self.inner._sample(rng, shape + self.event_shape)
        if self.is_exchangeable:
            return np.sort(draws)
        for _ in range(_MOST_REJECTIONS):
            if not (wrong := (np.diff(draws) < 0).any(axis=-1, keepdims=True)).any():
                return draws
            draws = np.where(wrong, self.inner._sample(rng, draws.shape), draws)
        raise UndefinedError(f"the entries of {self.inner!r} are too rarely in order to be sampled")

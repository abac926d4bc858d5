"""A belief that is known through weighted points."""

from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, within
from priorly.distributions.families.mixture import Mixture
from priorly.distributions.families.real import Normal
from priorly.distributions.terms import Shape, describe
from priorly.errors import InputError
from priorly.numerics.transforms import from_free, to_free

_SMOOTHING = 0.17  # the kernels' share of the sd
_MANY = 1000  # points, from which their own cdf is smooth enough


class Weighted(Distribution):
    """`Weighted(points, weights)`: a variable between `lower=` and `upper=`, known by draws or quadrature.

    The first axis of `points` runs with `weights`. Moments are weighted sums. `logpdf`, `cdf` and `quantile`
    describe each entry alone. The density is smoothed by Gaussian kernels on a scale without bounds, and so
    are the others below 1,000 points. `sample` is joint, and smoothed too unless the entries are `tied=True`,
    as shares are by their sum.
    """

    domains: ClassVar = {
        "points": domains.VECTOR,
        "weights": domains.PROBABILITIES,
        "lower": domains.EXTENDED_REAL,
        "upper": domains.EXTENDED_REAL,
        "tied": domains.ZERO_OR_ONE,
    }
    points: Any
    weights: Any
    lower: Any
    upper: Any
    tied: Any

    def __init__(
        self,
        points: Any,
        weights: Any,
        *,
        lower: Any = -np.inf,
        upper: Any = np.inf,
        tied: Any = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(options, points=points, weights=weights, lower=lower, upper=upper, tied=tied)
        if self.weights.shape != self.points.shape[:1]:
            raise InputError(
                f"there are {len(self.points)} points, but weights has shape {self.weights.shape}"
            )

    @property
    def support(self) -> tuple[Any, Any]:
        return self.lower, self.upper

    @property
    def cov(self) -> Floats:
        """The covariance between the entries along the last axis."""
        offsets = np.moveaxis(self.points - self._mean(), 0, -1)
        cov: Floats = offsets * self.weights @ offsets.mT
        return cov

    def __repr__(self) -> str:
        return f"Weighted(mean={describe(self.mean)}, sd={describe(self.sd)})"

    def _broadcast_parameters(self) -> Shape:
        return tuple(self.points.shape[1:])

    def _select(self, index: Any) -> Self:
        lower, upper = (np.broadcast_to(end, self.batch_shape)[index] for end in self.support)
        points = self.points[:, *(index if isinstance(index, tuple) else (index,))]
        return self.unchecked(points, self.weights, lower, upper, self.tied)

    def _mean(self) -> Any:
        return np.tensordot(self.weights, self.points, 1)

    def _var(self) -> Any:
        return np.tensordot(self.weights, (self.points - self._mean()) ** 2, 1)

    @cached_property
    def _kernels(self) -> Mixture:
        free = np.moveaxis(to_free(self.points, *self.support), 0, -1)
        mean = (free @ self.weights)[..., None]
        sd = np.sqrt((free - mean) ** 2 @ self.weights)[..., None]
        # Shrinking the centres keeps the variance that the kernels would add to (Liu and West, 2001).
        centres = mean + np.sqrt(1 - _SMOOTHING**2) * (free - mean)
        return Mixture.unchecked(self.weights, Normal.unchecked(centres, sd=_SMOOTHING * sd))

    def _logpdf(self, x: Floats) -> Any:
        free = to_free(x, *self.support)
        inside = (x > self.lower) & (x < self.upper)
        return within(inside, x, self._kernels._logpdf(free) - from_free(free, *self.support)[1])

    @cached_property
    def _empirical(self) -> tuple[Any, Any]:
        """The sorted points of each entry along a last axis, and the probability up to the middle of each."""
        points = np.moveaxis(self.points, 0, -1)
        if self.weights.min() == self.weights.max():
            return np.sort(points), np.broadcast_to(np.cumsum(self.weights) - self.weights / 2, points.shape)
        weights = self.weights[order := np.argsort(points)]
        return np.take_along_axis(points, order, -1), np.cumsum(weights, -1) - weights / 2

    def _interpolated(self, at: Any, known: Any, wanted: Any, **ends: float) -> Any:
        at = np.broadcast_to(at, np.broadcast_shapes(np.shape(at), self.batch_shape))
        entries = np.broadcast_to(np.arange(known[..., 0].size).reshape(self.batch_shape), at.shape)
        order = np.argsort(entries, axis=None, kind="stable").reshape(known[..., 0].size, -1)
        result = np.empty(at.size)
        for index, own in zip(np.ndindex(self.batch_shape), order, strict=True):
            result[own] = np.interp(at.flat[own], known[index], wanted[index], **ends)
        return result.reshape(at.shape)

    def _cdf(self, x: Floats) -> Any:
        if len(self.points) >= _MANY:
            return self._interpolated(x, *self._empirical, left=0.0, right=1.0)
        inner = self._kernels._cdf(to_free(x, *self.support))
        return np.where(x <= self.lower, 0.0, np.where(x >= self.upper, 1.0, inner))

    def _quantile(self, probability: Floats) -> Any:
        if len(self.points) >= _MANY:
            return self._interpolated(probability, *self._empirical[::-1])
        return from_free(self._kernels._quantile(probability), *self.support)[0]

    def _entropy(self) -> Any:
        step = len(self.points) // 500 + 1
        return -np.average(self._logpdf(self.points[::step]), axis=0, weights=self.weights[::step])

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        rows = shape[: len(shape) - len(self.batch_shape)]
        picks = rng.choice(len(self.points), (5, *rows), p=self.weights)
        if self.tied:
            return self.points[picks[0]]
        # A random sum of other points is nearly Gaussian noise with the right covariance between the entries.
        free = to_free(self.points, *self.support)
        mean = np.tensordot(self.weights, free, 1)
        factors = rng.standard_normal((4, *rows, *(1,) * len(self.batch_shape)))
        noise = (factors * (free[picks[1:]] - mean)).sum(axis=0) / 2
        with np.errstate(all="ignore"):
            return from_free(
                mean + np.sqrt(1 - _SMOOTHING**2) * (free[picks[0]] - mean) + _SMOOTHING * noise,
                *self.support,
            )[0]

"""The exponential family, f(x) = h(x) exp(eta . T(x) - A), and what follows from that form."""

from functools import reduce
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from priorly._arrays import Floats, as_floats
from priorly.distributions.base import Distribution
from priorly.distributions.terms import describe
from priorly.errors import InputError, ModelError

Parts: TypeAlias = tuple[Any, ...]
Member = TypeVar("Member", bound="ExponentialFamily")


class ExponentialFamily(Distribution):
    """A member states eta, T, h and A. Natural parameters and statistics are tuples of arrays."""

    statistic_ndims: ClassVar[tuple[int, ...]] = (0,)  # trailing axes of each part of eta and T
    flat_base: ClassVar[bool] = True  # h is constant, so a product of densities stays in the family
    held: ClassVar[tuple[str, ...]] = ()  # parameters that belong to h, such as a number of trials

    def natural(self) -> Parts:
        """eta."""
        with np.errstate(all="ignore"):
            return self._as_belief()._natural()

    def statistics(self, x: Any) -> Parts:
        """T(x)."""
        with np.errstate(all="ignore"):
            return self._statistics(as_floats(x, "x"))

    def log_base(self, x: Any) -> Any:
        """log h(x)."""
        with np.errstate(all="ignore"):
            return self._log_base(as_floats(x, "x"))

    def log_partition(self) -> Any:
        """A."""
        with np.errstate(all="ignore"):
            return self._as_belief()._log_partition()

    def expected_statistics(self) -> Parts:
        """E[T(x)], which is the gradient of A."""
        with np.errstate(all="ignore"):
            return self._as_belief()._expected_statistics()

    def with_natural(self, natural: Parts) -> Self:
        """The member of this family that has these natural parameters."""
        raise NotImplementedError

    def dot(self, natural: Parts, statistics: Parts) -> Any:
        """eta . T, in which a statistic of zero cancels an infinite parameter."""
        with np.errstate(invalid="ignore"):
            return sum(
                np.where(statistic == 0, 0.0, eta * statistic).sum(axis=tuple(range(-ndim, 0)))
                for eta, statistic, ndim in zip(natural, statistics, self.statistic_ndims, strict=True)
            )

    def _as_belief(self) -> Self:
        if self.is_model:
            raise ModelError(
                f"{describe(self)} is a model; this needs a belief, whose parameters are numbers"
            )
        return self

    def _origin(self, other: Self) -> Any:
        """A point near both beliefs. Statistics of a location family are centred on it, or they cancel."""
        return None

    def _shifted(self, offset: Any) -> Self:
        raise NotImplementedError

    def _natural(self) -> Parts:
        raise NotImplementedError

    def _statistics(self, x: Floats) -> Parts:
        return (x,)

    def _log_base(self, x: Floats) -> Any:
        return np.zeros(x.shape[: x.ndim - len(self.event_shape)])

    def _log_partition(self) -> Any:
        raise NotImplementedError

    def _expected_statistics(self) -> Parts:
        return (self._mean(),)

    def _divergence(self, other: Self) -> Any:
        difference = tuple(a - b for a, b in zip(self._natural(), other._natural(), strict=True))
        expected = self.dot(difference, self._expected_statistics())
        return expected - self._log_partition() + other._log_partition()

    def _times(self, other: Self) -> Self:
        return self.with_natural(tuple(a + b for a, b in zip(self._natural(), other._natural(), strict=True)))


def product(first: Member, *others: Member) -> Member:
    """The normalised product of densities of one family: independent evidence about one quantity."""
    return reduce(_product, others, first)


def kl_divergence(belief: Member, reference: Member) -> Floats:
    """KL(belief || reference) in nats, for two members of one family."""
    belief, reference, _ = _aligned(belief, reference, "the KL divergence")
    with np.errstate(all="ignore"):
        divergence: Floats = np.maximum(belief._divergence(reference), 0.0)
    return divergence


def _product(a: Member, b: Member) -> Member:
    left, right, origin = _aligned(a, b, "a product")
    if not a.flat_base:
        raise ModelError(f"the product of two {type(a).__name__} densities is not a {type(a).__name__}")
    with np.errstate(all="ignore"):
        result = left._times(right)
    try:
        return type(result)(**(result if origin is None else result._shifted(origin)).parameters)
    except InputError as error:
        raise ModelError(f"the product of {a!r} and {b!r} cannot be normalised: {error}") from None


def _aligned(a: Member, b: Member, what: str) -> tuple[Member, Member, Any]:
    related = isinstance(a, ExponentialFamily) and type(a)._natural is getattr(type(b), "_natural", None)
    if not related or a.event_shape != b.event_shape or a.categories != b.categories:
        raise ModelError(f"{what} needs two members of one exponential family, not {a!r} and {b!r}")
    for keyword in a.held:
        if np.any(a.parameters.get(keyword) != b.parameters.get(keyword)):
            raise ModelError(f"{what} needs the same {keyword} in {a!r} and {b!r}")
    origin = a._as_belief()._origin(b._as_belief())
    return (a, b, None) if origin is None else (a._shifted(-origin), b._shifted(-origin), origin)

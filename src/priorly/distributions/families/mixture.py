"""Finite mixtures."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options
from priorly.distributions.families.discrete import Discrete
from priorly.distributions.families.outcomes import Categorical
from priorly.distributions.operators import broadcast, padded
from priorly.distributions.terms import Shape, Term, describe, shape_of
from priorly.errors import InputError


class Mixture(Distribution):
    """`Mixture(weights, components)`: a draw from component k, with probability `weights[k]`.

    `components` is one distribution whose last batch axis runs over the components (the quick form), or a
    list of beliefs, which may be of different families.
    """

    domains: ClassVar = {"weights": domains.PROBABILITIES}
    positional = 2
    weights: Any

    def __init__(
        self, weights: Any, components: Distribution | Sequence[Distribution], **options: Unpack[Options]
    ) -> None:
        parts = [components] if isinstance(components, Distribution) else list(components)
        if not parts or not all(isinstance(part, Distribution) for part in parts):
            raise InputError("components must be a distribution, or a list of distributions")
        if len({(part.event_shape, part.discrete) for part in parts}) > 1:
            raise InputError("components must all be discrete or all continuous, with values of one shape")
        fields = vars(self)
        fields["components"] = components if isinstance(components, Distribution) else tuple(parts)
        super().__init__(options, weights=weights)
        fields["parameters"]["components"] = self.components
        fields["is_model"] = self.is_model or any(part.is_model for part in parts)
        given = components.batch_shape[-1:] if isinstance(components, Distribution) else (len(parts),)
        if given != (self._count,):
            raise InputError(
                f"there are {self._count} weights, but {given[0] if given else 'no axis of'} components"
            )

    @cached_property
    def components(self) -> Any:
        return self.parameters["components"]

    @cached_property
    def label(self) -> Categorical:
        """The variable that says which component each value came from: `posterior[x.label]`."""
        name = self.name and f"{self.name}.label"
        return Categorical(self.weights, size=self.batch_shape or None, name=name)

    @classmethod
    def unchecked(cls, weights: Any, components: Any) -> Self:
        return super().unchecked(weights, components=components)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self._parts[0].discrete

    @property
    def event_shape(self) -> Shape:
        return self._parts[0].event_shape

    @property
    def parents(self) -> tuple[Term, ...]:
        # The components describe this variable; they are not variables themselves.
        own = (self.weights,) if isinstance(self.weights, Term) else ()
        return own + tuple(parent for part in self._parts for parent in part.parents)

    @property
    def support(self) -> tuple[Any, Any]:
        lowers, uppers = zip(*(part.support for part in self._parts), strict=True)
        return min(map(np.min, lowers)), max(map(np.max, uppers))

    @property
    def cov(self) -> Floats:
        """The covariance, for components that are vectors."""
        belief: Any = self.marginal()
        offsets = belief._each("mean") - belief._mean()[..., None, :]
        total: Floats = belief._average(belief._each("cov") + offsets[..., None] * offsets[..., None, :], 2)
        return total

    def coordinates(self) -> "Mixture":
        """The belief about each coordinate on its own, for components that are vectors."""
        weights = self.weights[..., None, :]
        if not self._stacked:
            return self.unchecked(weights, [part.coordinates() for part in self.components])
        each = self.components.coordinates().at[:]
        return self.unchecked(weights, each.unchecked(**{k: v.mT for k, v in each.parameters.items()}))

    def responsibilities(self, x: Any) -> Floats:
        """The probability that each component produced `x`, along a last axis."""
        belief: Any = self.marginal()
        with np.errstate(divide="ignore"):
            shares: Floats = special.softmax(belief._log_terms(np.asarray(x, dtype=float)), axis=-1)
        return shares

    def given(self, draws: Mapping[Term, Any], ndim: int | None = None) -> Self:
        weights, ndim = self.weights, ndim or len(self.batch_shape) + 1
        if isinstance(weights, Term):
            weights = padded(draws[weights], ndim + 1)
        parts = [part.given(draws, ndim + self._stacked) for part in self._parts]
        return self.unchecked(weights, parts[0] if self._stacked else parts)

    def __repr__(self) -> str:
        if self._count > 12 and not self.is_model:
            return f"Mixture({self._count} components, mean={describe(self.mean)}, sd={describe(self.sd)})"
        return (
            f"Mixture({describe(self.weights)}, {self.components if self._stacked else list(self._parts)!r})"
        )

    @property
    def _count(self) -> int:
        return shape_of(self.weights)[-1]

    @property
    def _stacked(self) -> bool:
        return isinstance(self.components, Distribution)

    @property
    def _parts(self) -> Sequence[Distribution]:
        return [self.components] if self._stacked else self.components

    def _broadcast_parameters(self) -> Shape:
        shapes = [part.batch_shape[:-1] if self._stacked else part.batch_shape for part in self._parts]
        return broadcast([shape_of(self.weights)[:-1], *shapes], "the weights and the components")

    def _select(self, index: Any) -> Self:
        index = index if isinstance(index, tuple) else (index,)
        weights = np.broadcast_to(self.weights, (*self.batch_shape, self._count))[*index, :]
        if self._stacked:
            return self.unchecked(
                weights, self.components.spread_to((*self.batch_shape, self._count)).at[*index, :]
            )
        return self.unchecked(weights, [part.spread_to(self.batch_shape).at[index] for part in self._parts])

    def _each(self, name: str, x: Any = None) -> Any:
        """A property or method of every component, along the axis that follows the batch's."""
        event = len(self.event_shape)
        if self._stacked:
            if x is None:
                return getattr(self.components, name)
            return getattr(self.components, name)(x if x.ndim < event else np.expand_dims(x, -event - 1))
        values = [getattr(part, name) if x is None else getattr(part, name)(x) for part in self._parts]
        trailing = {"logpdf": 0, "cov": 2}.get(name, event)
        return np.stack(np.broadcast_arrays(*values), axis=-trailing - 1)

    def _average(self, values: Any, trailing: int | None = None) -> Any:
        trailing = len(self.event_shape) if trailing is None else trailing
        weights = self.weights.reshape(self.weights.shape + (1,) * trailing)
        return (weights * (values if weights.all() else np.where(weights == 0, 0.0, values))).sum(
            axis=-trailing - 1
        )

    def _log_terms(self, x: Floats) -> Any:
        return np.log(self.weights) + self._each("logpdf", x)

    def _mean(self) -> Any:
        return self._average(self._each("mean"))

    def _var(self) -> Any:
        offsets = self._each("mean") - np.expand_dims(self._mean(), -len(self.event_shape) - 1)
        return self._average(self._each("var") + np.where(np.isinf(self._each("var")), 0.0, offsets**2))

    def _logpdf(self, x: Floats) -> Any:
        return special.logsumexp(self._log_terms(x), axis=-1)

    def _cdf(self, x: Floats) -> Any:
        return np.minimum(self._average(self._each("cdf", np.asarray(x))), 1.0)

    def _quantile(self, probability: Floats) -> Any:
        """Interpolate the cdf on the probit scale, where it is nearly straight, within a bracket."""
        if self.discrete:
            return Discrete._quantile(self, probability)  # type: ignore[arg-type]
        event = len(self.event_shape)
        ends = self._each("quantile", np.asarray(probability))
        unused = self.weights.reshape(self.weights.shape + (1,) * event) == 0
        low = np.where(unused, np.inf, ends).min(axis=-event - 1)
        high = np.where(unused, -np.inf, ends).max(axis=-event - 1)
        outermost = np.where(probability < 0.5, low, high)
        searched = np.isfinite(high - low) & (probability > 0) & (probability < 1)
        target = special.ndtri(probability)

        def miss(x: Any) -> Any:
            return np.clip(special.ndtri(self._cdf(x)), -40, 40) - target

        below, above, x = miss(low), miss(high), low
        done = ~searched | (below >= 0)
        side = np.zeros(np.shape(done))
        for step in range(200):
            share = np.nan_to_num(below / (below - above), nan=0.5) if step % 4 < 3 else 0.5
            x = np.where(done, x, low + np.clip(share, 0, 1) * (high - low))
            error = miss(x)
            done = done | (abs(error) < 1e-12) | (high - low <= 4 * np.spacing(abs(x)))
            if done.all():
                break
            # The Illinois rule (Dowell and Jarratt, 1971): an end that stays twice has its error halved.
            short, stays = error < 0, np.where(np.sign(error) == side, 0.5, 1.0)
            low, below = np.where(short, x, low), np.where(short, error, below * stays)
            high, above = np.where(short, high, x), np.where(short, above * stays, error)
            side = np.sign(error)
        return np.where(searched, x, outermost)

    def _entropy(self) -> Any:
        """By quadrature over each component's quantiles, or by summation."""
        if self.event_shape:
            return self._undefined("entropy")
        if self.discrete:
            return Discrete._entropy(self)  # type: ignore[arg-type]
        nodes, masses = special.roots_hermitenorm(200)
        levels = special.ndtr(nodes[abs(nodes) < 8]).reshape(-1, *(1,) * len(self.batch_shape))
        log_densities = self._logpdf(np.moveaxis(self._each("quantile", levels), -1, 0))
        return -np.tensordot(
            masses[abs(nodes) < 8] / masses.sum(), self._average(np.moveaxis(log_densities, 0, -1)), 1
        )

    _run = Discrete._run

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Any:
        labels = Categorical.unchecked(self.weights)._sample(rng, shape)
        if self._stacked:
            chosen = self.components.spread_to((*shape, self._count)).at[
                *np.indices(shape, sparse=True), labels
            ]
            return chosen._sample(rng, shape)
        draws = np.stack([part._sample(rng, shape) for part in self._parts])
        return draws[labels, *np.indices(shape, sparse=True)]

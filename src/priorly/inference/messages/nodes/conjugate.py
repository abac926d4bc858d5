"""Beliefs about rates, chances and precision matrices. Their parameters are the sums of the pairs' counts."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.conjugate.gamma import rate_belief
from priorly.distributions import Beta, Dirichlet, InverseGamma, InverseWishart, Wishart
from priorly.distributions.base import Distribution
from priorly.distributions.terms import Shape
from priorly.inference.messages.base import Node, State


class ExpectedStatistics(NamedTuple):
    """With the axes (world, copy, ...). `log` is the expected log, or log determinant."""

    entropy: Floats
    mean: Floats
    log: Floats
    count: Any = None  # shape, alpha or df; None if certain
    total: Any = None  # rate, or scatter


class Parameter(Node):
    def __init__(self, variable: Any, shape: Shape) -> None:
        super().__init__({variable: shape})
        self.variable, self.shape, self.count = variable, shape, math.prod(shape)

    def update(self, factors: list[Any] | None = None) -> None:
        first, *others = (factor.message(self) for factor in factors or self.factors)
        self.state = self._moments(*(sum(rest, own) for own, *rest in zip(first, *others, strict=True)))

    def _moments(self, *counts: Any) -> ExpectedStatistics:
        raise NotImplementedError

    def _shaped(self, array: Floats) -> Floats:
        """From (world, copy, ...) to the variable's own shape, for every world."""
        array = np.broadcast_to(array, self.state.mean.shape[:2] + array.shape[2:])
        return array.reshape(len(array), *self.shape, *array.shape[2:])


class RateNode(Parameter):
    """A Gamma, or the reciprocal of an InverseGamma."""

    def __init__(self, variable: Any, shape: Shape) -> None:
        super().__init__(variable, shape)
        self.dims = self.count

    def _moments(self, *counts: Any) -> ExpectedStatistics:
        shape, rate = counts
        log = special.digamma(shape) - (log_rate := np.log(rate))
        entropy = special.gammaln(shape) + shape * (1 - log_rate - log) + log
        return ExpectedStatistics(entropy.sum(axis=1), shape / rate, log, shape, rate)

    def belief(self, variable: Any) -> Distribution:
        return rate_belief(variable, self._shaped(self.state.count), self._shaped(self.state.total))

    def offsets(self, anchor: State) -> Any:
        return np.log(self.state.mean / anchor.mean) * np.sqrt(anchor.count)

    def move(self, anchor: State, offsets: Floats, *, certain: bool) -> None:
        log = np.log(anchor.mean) + offsets / np.sqrt(anchor.count)
        if certain:
            self.state = ExpectedStatistics((log - np.log(anchor.count) / 2).sum(axis=1), np.exp(log), log)
        else:
            self.state = self._moments(anchor.count, anchor.count * np.exp(-log))

    def values(self, variable: Any) -> Any:
        return 1 / self.state.mean if isinstance(variable, InverseGamma) else self.state.mean


class SharesNode(Parameter):
    """A Dirichlet, or a Beta as the shares of success and of failure."""

    def __init__(self, variable: Any, shape: Shape) -> None:
        super().__init__(variable, shape)
        self.width = variable.event_shape[0] if variable.event_shape else 2
        self.dims = self.count * (self.width - 1)

    def _moments(self, *counts: Any) -> ExpectedStatistics:
        (alpha,) = counts
        belief = Dirichlet.unchecked(alpha)
        (log,) = belief._expected_statistics()
        entropy = belief._log_partition() - np.vecdot(alpha - 1, log)
        return ExpectedStatistics(entropy.sum(axis=1), belief._mean(), log, alpha)

    def belief(self, variable: Any) -> Distribution:
        alpha = self._shaped(self.state.count)
        return (
            Dirichlet.unchecked(alpha)
            if variable.event_shape
            else Beta.unchecked(alpha[..., 0], alpha[..., 1])
        )

    def _reflected(self, anchor: State, vectors: Floats) -> Any:
        """A reflection that turns the one direction in which the shares do not change into the last axis."""
        normal = np.sqrt(anchor.mean)
        normal[..., -1] += 1
        return vectors - normal * (np.vecdot(normal, vectors) / normal[..., -1])[..., None]

    def _free(self, anchor: State, vectors: Floats) -> Any:
        free = self._reflected(anchor, vectors)[..., :-1]
        return free.reshape(len(free), -1)

    def offsets(self, anchor: State) -> Any:
        return self._free(anchor, np.log(self.state.mean / anchor.mean) * np.sqrt(anchor.count))

    def move(self, anchor: State, offsets: Floats, *, certain: bool) -> None:
        vectors = np.zeros((len(offsets), self.count, self.width))
        vectors[..., :-1] = offsets.reshape(len(offsets), self.count, -1)
        log = np.log(anchor.mean) + self._reflected(anchor, vectors) / np.sqrt(anchor.count)
        log -= np.logaddexp.reduce(log, axis=-1, keepdims=True)
        total = anchor.count.sum(axis=-1, keepdims=True)
        if certain:
            volume = np.log(total).sum(axis=(1, 2)) - np.log(anchor.count).sum(axis=(1, 2))
            self.state = ExpectedStatistics(log.sum(axis=(1, 2)) + volume / 2, np.exp(log), log)
        else:
            self.state = self._moments(total * np.exp(log))

    def values(self, variable: Any) -> Any:
        mean = self.state.mean
        return mean.reshape(len(mean), -1) if variable.event_shape else mean[..., 0]


class MatrixNode(Parameter):
    """A Wishart, or the inverse of an InverseWishart. Offsets fill a triangle on the anchor's root."""

    def __init__(self, variable: Any, shape: Shape) -> None:
        super().__init__(variable, shape)
        self.order = variable.event_shape[0]
        self.dims = self.count * self.order * (self.order + 1) // 2

    @cached_property
    def _lower(self) -> Any:
        return np.tril_indices(self.order)

    def _moments(self, *counts: Any) -> ExpectedStatistics:
        df, scatter = counts
        belief = Wishart.unchecked(df, rate=scatter)
        log, mean = belief._expected_statistics()
        entropy = belief._log_partition() - (df - self.order - 1) / 2 * log + df * self.order / 2
        return ExpectedStatistics(entropy.sum(axis=1), mean, log, df, scatter)

    def belief(self, variable: Any) -> Distribution:
        df, scatter = self._shaped(self.state.count), self._shaped(self.state.total)
        if isinstance(variable, InverseWishart):
            return InverseWishart.unchecked(df, scale=scatter)
        return Wishart.unchecked(df, rate=scatter)

    def _units(self, anchor: State) -> Any:
        return np.sqrt(anchor.count[..., None] * np.where(np.equal(*self._lower), 2.0, 1.0))

    def _triangle(self, anchor: State, offsets: Floats) -> Floats:
        entries = offsets.reshape(len(offsets), self.count, -1) / self._units(anchor)
        triangle = np.zeros((*entries.shape[:2], self.order, self.order))
        triangle[..., *self._lower] = np.where(
            np.equal(*self._lower), np.exp(np.clip(entries, -30, 30)), entries
        )
        return triangle

    def _offsets_of(self, anchor: State, triangle: Floats) -> Any:
        entries = triangle[..., *self._lower]
        entries = np.where(np.equal(*self._lower), np.log(entries), entries) * self._units(anchor)
        return entries.reshape(len(entries), -1)

    def offsets(self, anchor: State) -> Any:
        roots = np.linalg.cholesky(anchor.mean), np.linalg.cholesky(self.state.mean)
        return self._offsets_of(anchor, np.linalg.solve(*roots))

    def move(self, anchor: State, offsets: Floats, *, certain: bool) -> None:
        """It is never made certain: a matrix has too many numbers to integrate over."""
        base, triangle = np.linalg.cholesky(anchor.mean), self._triangle(anchor, offsets)
        whitener = np.linalg.inv(triangle) @ np.linalg.inv(base)
        self.state = self._moments(anchor.count, anchor.count[..., None, None] * (whitener.mT @ whitener))

"""Distributions of vectors that are summarised by their marginals."""

from typing import Any

from priorly._arrays import Floats
from priorly.distributions.base import Distribution


class CoordinateWise(Distribution):
    """The mean, variance, `cdf` and `quantile` are those of each coordinate alone."""

    def coordinates(self) -> Distribution:
        """The distribution of each coordinate on its own."""
        raise NotImplementedError

    def _mean(self) -> Any:
        return self.coordinates()._mean()

    def _var(self) -> Any:
        return self.coordinates()._var()

    def _cdf(self, x: Floats) -> Any:
        return self.coordinates()._cdf(x)

    def _quantile(self, probability: Floats) -> Any:
        return self.coordinates()._quantile(probability)

"""The mass matrix of Hamiltonian Monte Carlo: scales, and a few directions that are stretched further."""

from typing import Any, NamedTuple, Self

import numpy as np

from priorly._arrays import Floats

_WORTHWHILE = np.log(1.7)  # a direction is kept if its variance differs from 1 by this factor or more
_MOST_DRAWS = 250  # from which the directions are found, where there are far more dimensions


class Metric(NamedTuple):
    """A standard Normal y stands for the step `scale * (y + (stretch * (axes @ y)) @ axes)`."""

    scale: Floats
    axes: Floats  # orthonormal rows
    stretch: Floats

    @classmethod
    def diagonal(cls, scale: Floats) -> Self:
        return cls(scale, np.zeros((0, len(scale))), np.zeros(0))

    @classmethod
    def of_covariance(cls, cov: Floats) -> Self:
        scale = np.sqrt(np.diag(cov))
        variances, axes = np.linalg.eigh(cov / scale / scale[:, None])
        return cls._kept(scale, variances, axes.T, len(scale))

    @classmethod
    def fitted(cls, draws: Floats, gradients: Floats, most_axes: int, previous: Floats) -> Self:
        """From centred draws and gradients, by the least Fisher divergence (Seyboldt, Carlson and Carpenter).

        The covariance is the geometric mean of that of the draws and the inverse of that of the gradients,
        which is exact for a Gaussian from very few draws. `previous` scales serve where nothing moved.
        """
        scale = np.sqrt(draws.std(axis=0) / gradients.std(axis=0))
        scale = np.where((scale > 0) & (scale < np.inf), scale, previous)
        count, dims = draws.shape
        if not most_axes or dims == 1:
            return cls.diagonal(scale)
        step = 1 + count // _MOST_DRAWS if dims > 2 * _MOST_DRAWS else 1
        x, g, basis = draws[::step] / scale, gradients[::step] * scale, np.eye(dims) if step == 1 else None
        if dims > 2 * len(x) or basis is None:
            basis = np.linalg.qr(np.vstack([x, g]).T)[0]
            x, g = x @ basis, g @ basis
        ridge = (1e-9 + 0.3 * max(dims / len(x) - 0.3, 0.0)) * np.eye(x.shape[1])
        sizes, axes = np.linalg.eigh(g.T @ g / len(g) + ridge)
        root = axes * np.sqrt(np.maximum(sizes, 1e-12))
        inner_sizes, inner = np.linalg.eigh(root.T @ (x.T @ x / len(x) + ridge) @ root)
        factor = axes / np.sqrt(np.maximum(sizes, 1e-12)) @ inner * np.maximum(inner_sizes, 1e-24) ** 0.25
        variances, axes = np.linalg.eigh(factor @ factor.T)
        return cls._kept(scale, variances, (basis @ axes).T, most_axes)

    @classmethod
    def _kept(cls, scale: Floats, variances: Floats, axes: Floats, most: int) -> Self:
        variances = np.maximum(variances, 1e-14)
        typical = np.median(variances) if len(variances) == len(scale) else 1.0
        gaps = abs(np.log(variances / typical))
        kept = np.argsort(-gaps)[: min(most, np.count_nonzero(gaps > _WORTHWHILE))]
        return cls(
            scale * np.sqrt(typical), np.ascontiguousarray(axes[kept]), np.sqrt(variances[kept] / typical) - 1
        )

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.scale).sum() + np.log1p(self.stretch).sum())

    def colour(self, standard: Floats) -> Any:
        return self.scale * (standard + (standard @ self.axes.T * self.stretch) @ self.axes)

    def whiten(self, steps: Floats) -> Any:
        scaled = steps / self.scale
        return scaled - (scaled @ self.axes.T * (self.stretch / (1 + self.stretch))) @ self.axes

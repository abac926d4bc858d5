"""Mixtures of Student-t distributions, as proposals for importance sampling and SMC."""

from typing import Any, Self

import numpy as np
from scipy import special

from priorly._arrays import Floats

_GAUSSIAN_DF = 1e7
_HEAVY_DF, _HEAVY_SHARE, _HEAVY_WIDTH = 3.0, 0.15, 1.2  # of the defensive copy of each component
_LEAST_SHARE = 0.02  # of a component, so that an underrated one is still looked at


def antithetic_normals(count: int, dims: int, rng: np.random.Generator) -> Floats:
    """Standard Normal draws in opposite pairs. If there are enough, their covariance is made exact too."""
    half = rng.standard_normal(((count + 1) // 2, dims))
    if len(half) > 10 * dims:
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])


class StudentMixture:
    """Component k has the centre `means[k]` and the scale matrix `roots[k] @ roots[k].T`."""

    def __init__(self, shares: Floats, means: Floats, roots: Floats, df: Floats | None = None) -> None:
        """Without `df`, the components are Gaussian."""
        shares = np.maximum(shares / shares.sum(), _LEAST_SHARE / len(shares) * (df is None))
        self.shares, self.means, self.roots = shares / shares.sum(), means, roots
        self.df = np.full(len(shares), _GAUSSIAN_DF) if df is None else df
        self._whiteners, dims = np.linalg.inv(roots), means.shape[1]
        peaks = special.gammaln(dims / 2) - special.betaln(self.df / 2, dims / 2)
        self._log_peaks = peaks - dims / 2 * np.log(self.df * np.pi) - np.linalg.slogdet(roots)[1]

    def defensive(self, share: float = _HEAVY_SHARE, width: float = _HEAVY_WIDTH) -> "StudentMixture":
        """With a heavy-tailed copy of each component, which bounds the weights (Hesterberg, 1995)."""
        return StudentMixture(
            np.concatenate([(1 - share) * self.shares, share * self.shares]),
            np.concatenate([self.means, self.means]),
            np.concatenate([self.roots, width * self.roots]),
            np.concatenate([self.df, np.full(len(self.df), _HEAVY_DF)]),
        )

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Each component gets its share of the points, which lie together and in opposite pairs."""
        ends = np.floor(np.cumsum(self.shares) * (count // 2) + rng.random()).astype(int)
        parts = []
        for pairs, mean, root, df in zip(
            np.diff(ends, prepend=0), self.means, self.roots, self.df, strict=True
        ):
            steps = antithetic_normals(2 * pairs, len(mean), rng)
            if df < _GAUSSIAN_DF:
                steps *= np.tile(np.sqrt(df / rng.chisquare(df, (pairs, 1))), (2, 1))
            parts.append(mean + steps @ root.T)
        return np.concatenate(parts)

    def log_density(self, points: Floats) -> Floats:
        return _normalised(self._components(points)[0])[0]

    def gradients(self, points: Floats) -> tuple[Floats, Floats]:
        logs, errors, stiffness = self._components(points)
        total, shares = _normalised(logs)
        return total, -((errors * (shares * stiffness)[..., None]) @ self._whiteners).sum(axis=0)

    def refitted(self, points: Floats, weights: Floats, steps: int = 1) -> Self:
        """Gaussian components, by weighted expectation-maximisation (Cappé and others, 2008)."""
        fitted, dims = self, points.shape[1]
        for _ in range(steps):
            masses = _normalised(fitted._components(points)[0])[1] * weights + 1e-100
            shares = masses.sum(axis=1)
            masses /= shares[:, None]
            means = masses @ points
            errors = (points - means[:, None]) @ fitted._whiteners.mT
            # A component with few effective points keeps most of its shape.
            kept = (dims / (dims + 1 / np.vecdot(masses, masses)))[:, None, None]
            covs = (1 - kept) * (errors.mT * masses[:, None] @ errors) + kept * np.eye(dims)
            fitted = type(self)(shares, means, fitted.roots @ np.linalg.cholesky(covs))
        return fitted

    def _components(self, points: Floats) -> tuple[Any, Any, Any]:
        errors = (points - self.means[:, None]) @ self._whiteners.mT
        squares, df = np.einsum("knd,knd->kn", errors, errors), self.df[:, None]
        power = df + points.shape[1]
        heights = (np.log(self.shares) + self._log_peaks)[:, None]
        return heights - power / 2 * np.log1p(squares / df), errors, power / (df + squares)


def _normalised(logs: Floats) -> tuple[Floats, Floats]:
    """The log of the sum over the first axis, and each term's share of it."""
    peak = logs.max(axis=0)
    terms = np.exp(logs - peak)
    total = terms.sum(axis=0)
    return peak + np.log(total), terms / total

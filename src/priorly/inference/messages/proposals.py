"""A mixture of Student-t bumps, which places the points of an integral over ridges and several peaks."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from priorly._arrays import Floats

_DF = 6
_BUMPS = 10


class Bumps(NamedTuple):
    shares: Floats
    centres: Floats
    covs: Floats

    @classmethod
    def about(cls, clouds: Floats) -> Self:
        """One for each cloud of (cloud, point, number), twice as wide in variance."""
        centres = clouds.mean(axis=1)
        errors = clouds - centres[:, None]
        return cls(np.full(len(clouds), 1 / len(clouds)), centres, 2 * errors.mT @ errors / clouds.shape[1])

    @classmethod
    def fitted(cls, points: Floats, weights: Floats, rng: np.random.Generator) -> Self:
        """By a few steps of expectation-maximisation, from the points nearest to random ones."""
        dims = points.shape[1]
        scaled = points / points.std(axis=0)
        seeds = scaled[rng.choice(len(points), _BUMPS, replace=False, p=weights)]
        parts = 1.0 * (
            ((scaled[:, None] - seeds) ** 2).sum(axis=2).argmin(axis=1) == np.arange(_BUMPS)[:, None]
        )
        for _ in range(5):
            masses = parts * weights + 1e-12
            shares = masses.sum(axis=1)
            masses /= shares[:, None]
            centres = masses @ points
            errors = points - centres[:, None]
            covs = errors.mT * masses[:, None] @ errors
            # Few points give noisy correlations, and perhaps no width at all.
            doubt = (dims / (dims + 8 / np.vecdot(masses, masses)))[:, None, None]
            widths = np.diagonal(covs, 0, 1, 2)
            widths = widths + doubt[:, 0] * np.median(widths, axis=0)
            bumps = cls(
                shares / shares.sum(), centres, (1 - doubt) * covs + doubt * widths[:, None] * np.eye(dims)
            )
            logs = bumps._log_parts(points)
            parts = np.exp(logs - logs.max(axis=0))
            parts /= parts.sum(axis=0)
        return bumps

    def draw(self, count: int, rng: np.random.Generator) -> Any:
        own = rng.choice(len(self.shares), count, p=self.shares)
        standard = rng.standard_normal((count, self.centres.shape[1], 1))
        steps = (np.linalg.cholesky(self.covs)[own] @ standard)[..., 0]
        return self.centres[own] + steps * np.sqrt(_DF / rng.chisquare(_DF, (count, 1)))

    def density(self, points: Floats) -> Any:
        return np.exp(self._log_parts(points)).sum(axis=0)

    def _log_parts(self, points: Floats) -> Any:
        dims, roots = points.shape[1], np.linalg.cholesky(self.covs)
        whiteners = np.linalg.inv(roots)
        errors = whiteners @ points.T - whiteners @ self.centres[..., None]
        peak = math.lgamma((_DF + dims) / 2) - math.lgamma(_DF / 2) - dims / 2 * math.log(_DF * math.pi)
        heights = peak + np.log(self.shares) - np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1)
        return heights[:, None] - (_DF + dims) / 2 * np.log(
            1 + np.einsum("bdn,bdn->bn", errors, errors) / _DF
        )

"""Multivariate Student-t proposals for importance sampling, one for each problem of a batch."""

import math

import numpy as np
from scipy import special

from priorly._arrays import Floats

_DF = 5.0  # tails heavy enough for a likelihood that levels off, at a modest loss on a Gaussian


class StudentProposal:
    def __init__(self, centre: Floats, scale: Floats) -> None:
        self.centre, self.root = centre, np.linalg.cholesky(scale)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """As (problem, draw, coordinate): Sobol points, so `count` must be a power of 2.

        Each problem shifts them at random (Cranley and Patterson, 1976).
        """
        from scipy.stats import qmc

        problems, size = self.centre.shape
        cube = (qmc.Sobol(size + 1, rng=rng).random(count) + rng.random((problems, 1, size + 1))) % 1
        cube = np.clip(cube, 1e-9, 1 - 1e-9)
        radii = np.sqrt(_DF / special.chdtri(_DF, cube[..., -1:]))
        return np.asarray(self.centre[:, None] + special.ndtri(cube[..., :-1]) * radii @ self.root.mT)

    def log_density(self, points: Floats) -> Floats:
        size, standard = points.shape[-1], (points - self.centre[:, None]) @ np.linalg.inv(self.root).mT
        constant = math.lgamma((_DF + size) / 2) - math.lgamma(_DF / 2) - size * math.log(_DF * math.pi) / 2
        log_peak = constant - np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return np.asarray(log_peak - (_DF + size) / 2 * np.log1p(np.vecdot(standard, standard) / _DF))

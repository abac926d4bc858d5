"""Laplace's approximation for a log density that is only estimated, such as a particle filter's.

Differences of such a density are all noise. So a quadratic is regressed on its values at points drawn from
the present Gaussian, and gives the next (Box and Wilson, 1951; Salimans and Knowles, 2013).
"""

import math
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.errors import NumericalError
from priorly.numerics.differences import LogDensity
from priorly.numerics.laplace import LEAST_CURVATURE, LaplaceFit, laplace

_POINTS_PER_TERM, _FEWEST_POINTS = 3, 20  # in each round
_MOST_ROUNDS, _POOLED_ROUNDS = 30, 3  # the points of so many settled rounds give the result
_FIRST_SD = 0.5  # in a log or logit
_LONGEST_STEP, _MOST_WIDENING = 3.0, 2.0  # in a round, in sds and as a factor
_SETTLED_STEP, _SETTLED_NARROWING = 1.0, 2.0  # likewise: the points then lay about where they should
_SEED = 0


class _Surface(NamedTuple):
    """A quadratic in standard coordinates, and the sd of the density's values about it."""

    value: float
    gradient: Floats
    curvature: Floats
    noise: float


def fit_noisy_laplace(log_density: LogDensity, start: Floats, bounds: Floats) -> tuple[LaplaceFit, float]:
    """Also returns the sd of the noise. The shortfall is zero unless the search ran out of rounds."""
    size, rng = len(start), np.random.default_rng(_SEED)
    count = max(_FEWEST_POINTS, _POINTS_PER_TERM * (size + 1) * (size + 2) // 2)
    mean, root, rounds = start, _FIRST_SD * np.eye(size), list[tuple[Floats, Floats]]()
    for _ in range(_MOST_ROUNDS):
        half = rng.standard_normal((-(-count // 2), size)) @ root.T
        points = np.clip(mean + np.vstack([half, -half]), *bounds.T)
        rounds.append((points, log_density(points)))
        points, values = map(np.concatenate, zip(*rounds, strict=True))
        surface = _regress(np.linalg.solve(root, (points - mean).T).T.astype(float), values)
        precisions, axes = np.linalg.eigh(surface.curvature)
        precisions = np.maximum(precisions, _MOST_WIDENING**-2)
        step = axes @ (surface.gradient @ axes / precisions)
        length = float(np.linalg.norm(step))
        step *= min(1.0, _LONGEST_STEP / (length or 1.0))
        peak = surface.value + step @ (surface.gradient - surface.curvature @ step / 2)
        mean, root = np.clip(mean + root @ step, *bounds.T), root @ axes / np.sqrt(precisions)
        directions, sds, _ = np.linalg.svd(root)
        sds = np.minimum(sds, LEAST_CURVATURE**-0.5)
        root = directions * sds
        if length > _SETTLED_STEP or precisions.max() > _SETTLED_NARROWING**2:
            rounds.clear()
        elif len(rounds) == _POOLED_ROUNDS:
            length = 0.0
            break
    fitted = laplace(mean, float(peak), directions / sds**2 @ directions.T)
    return fitted._replace(shortfall=length**2 / 2), surface.noise


def _regress(points: Floats, values: Floats) -> _Surface:
    """Points far below the best count less: there the density is least quadratic, and the noisiest."""
    finite, size = np.isfinite(values), points.shape[1]
    if not finite.any():
        raise NumericalError("the data are impossible under every value of the parameters that was tried")
    drops = np.where(finite, values - values[finite].max(), values[finite].min() - values[finite].max())
    usual = max(-float(np.median(drops)), size)
    weights = 1 / (1 + (drops / (2 * usual)) ** 2)
    rows, columns = np.triu_indices(size)
    design = np.column_stack([np.ones(len(points)), points, points[:, rows] * points[:, columns]])
    terms = np.linalg.lstsq(design * weights[:, None], drops * weights)[0]
    upper = np.zeros((size, size))
    upper[rows, columns] = terms[1 + size :]
    squares = np.sum((weights * (drops - design @ terms)) ** 2) / np.mean(weights**2)
    noise = math.sqrt(squares / (len(points) - len(terms)))
    return _Surface(values[finite].max() + terms[0], terms[1 : 1 + size], -(upper + upper.T), noise)

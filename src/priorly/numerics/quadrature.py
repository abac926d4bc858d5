"""Integration over a few hyperparameters: weighted nodes that stand for their posterior.

Every rule is the trapezoid rule after a sinh substitution, which converges exponentially for smooth
integrands and reaches far into heavy tails (Trefethen and Weideman, 2014).
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.numerics.differences import LogDensity

# By dimension: the spacing and the radius in sds, before stretching.
_BALLS = {1: (0.25, 6.5), 2: (0.65, 5.3), 3: (0.9, 4.9)}
_LINEAR_RANGE = 3.5  # sds within which the sinh substitution hardly stretches
_MOST_ADAPTATIONS = 12
_MATCHED_VARIANCE = (0.5, 1.9)  # of the density, relative to the grid's, at which the grid is accepted


class Nodes(NamedTuple):
    """Points as rows, weights that sum to 1, and the log of the density's integral."""

    points: Floats
    weights: Floats
    log_evidence: float

    @classmethod
    def weighted(cls, points: Any, log_masses: Floats) -> "Nodes":
        masses = np.exp(log_masses - log_masses.max())
        return cls(points, masses / masses.sum(), float(log_masses.max() + np.log(masses.sum())))

    @property
    def effective(self) -> float:
        """Kish's effective sample size."""
        return float(1 / (self.weights @ self.weights))

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.weights @ self.points
        return mean, (self.points - mean).T * self.weights @ (self.points - mean)


@cache
def standard_grid(dims: int) -> tuple[Floats, Floats]:
    """Nodes for a density like the standard Normal in 1 to 3 dimensions, and the log volume about each."""
    spacing, radius = _BALLS[dims]
    reach = int(radius / spacing + 1e-9)
    even = spacing * (np.indices((2 * reach + 1,) * dims).reshape(dims, -1).T - reach)
    even = even[np.linalg.norm(even, axis=1) <= radius + 1e-9] / _LINEAR_RANGE
    # Rotated, so that no two nodes share a coordinate and each marginal is finely resolved.
    turn = np.linalg.qr(np.array([[1.0, 0.4, -0.7], [0.618, -1.0, 0.3], [0.38, 0.9, 1.0]])[:dims, :dims])[0]
    return _LINEAR_RANGE * np.sinh(even) @ turn, np.log(spacing * np.cosh(even)).sum(axis=1)


def adaptive_grid(log_density: LogDensity, mean: Floats, cov: Floats) -> Nodes | None:
    """A grid in 1 to 3 dimensions, moved until it matches the density's moments (Naylor and Smith, 1982).

    It starts from a guess of them, such as Laplace's. Returns None if it does not settle.
    """
    (standard, log_volumes), root = standard_grid(len(mean)), np.linalg.cholesky(cov)
    cell_cov = np.eye(len(mean)) * _BALLS[len(mean)][0] ** 2 / 12
    for _ in range(_MOST_ADAPTATIONS):
        points = mean + standard @ root.T
        nodes = Nodes.weighted(points, log_density(points) + log_volumes + np.log(np.diag(root)).sum())
        if not np.isfinite(nodes.log_evidence):
            return None
        shift, relative_cov = nodes._replace(points=standard).moments()
        variances = np.linalg.eigvalsh(relative_cov)
        if shift @ shift < 1 and _MATCHED_VARIANCE[0] < variances[0] <= variances[-1] < _MATCHED_VARIANCE[1]:
            return nodes
        mean, root = mean + root @ shift, root @ np.linalg.cholesky(relative_cov + cell_cov)
    return None


def sinh_grid(centre: Any, width: Any, count: int, reach: float) -> tuple[Floats, Floats]:
    """Nodes `centre + width * sinh(t)` for `t` within `reach`, on a last axis, and their log volumes."""
    t, spacing = np.linspace(-reach, reach, count, retstep=True)
    centre, width = np.asarray(centre)[..., None], np.asarray(width)[..., None]
    return centre + width * np.sinh(t), np.log(spacing * width * np.cosh(t))


def gauss_rule(points: Floats, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` nodes and weights with the first 2 `count` moments of a discrete distribution.

    They come from the eigenvectors of its Jacobi matrix (Golub and Welsch, 1969).
    """
    mean = points @ masses
    sd = np.sqrt((points - mean) ** 2 @ masses) + 1e-300
    standard = (points - mean) / sd
    polynomials = np.polynomial.hermite_e.hermevander(standard, count - 1)
    basis, _ = np.linalg.qr(np.sqrt(masses)[:, None] * polynomials)
    nodes, vectors = np.linalg.eigh(basis.T @ (standard[:, None] * basis))
    return mean + sd * nodes, vectors[0] ** 2


@cache
def gauss_hermite(count: int) -> tuple[Floats, Floats]:
    """Nodes and weights for expectations under the standard Normal."""
    nodes, weights = special.roots_hermitenorm(count)
    return nodes, weights / weights.sum()

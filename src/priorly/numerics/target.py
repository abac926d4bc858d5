"""What the samplers ask of a posterior, and what they return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from priorly._arrays import Floats
from priorly.numerics.differences import LogDensity

_STEP = 1e-5  # of central differences, for coordinates of order 1


class Target:
    """A log density on unconstrained coordinates. A plain function of rows of points is enough.

    A subclass may know its gradient, its symmetries, or better coordinates.
    """

    has_funnel = False  # its mode says nothing about its mass, as with a plate whose spread is unknown

    def __init__(self, log_density: LogDensity, names: list[str], cost: float = 1e-4) -> None:
        """`names` are those of the coordinates, and `cost` the rough seconds per gradient."""
        self._function, self._names, self.dims, self.cost = log_density, names, len(names), cost

    @property
    def reach(self) -> Floats:
        """How far an optimiser may have to travel along each coordinate, roughly."""
        return np.ones(self.dims)

    def log_density(self, points: Floats) -> Floats:
        """-inf where it is not defined."""
        values = self._function(points)
        return np.where(np.isfinite(values), values, -np.inf)

    def gradients(self, points: Floats) -> tuple[Floats, Floats]:
        """The log densities and their gradients."""
        moves = _STEP * np.vstack([np.zeros(self.dims), np.eye(self.dims), -np.eye(self.dims)])
        values = self.log_density((points[:, None] + moves).reshape(-1, self.dims)).reshape(len(points), -1)
        return values[:, 0], (values[:, 1 : self.dims + 1] - values[:, self.dims + 1 :]) / (2 * _STEP)

    def compiled_nuts(self) -> tuple[Callable[..., int], Any] | None:
        """`nuts.transitions` of a compiled gradient, and that one's first argument, for one thread."""
        return None

    def quantities(self, points: Floats) -> Floats:
        """What the user will look at, and so what the diagnostics judge, as columns."""
        return points

    def name(self, column: int) -> str:
        return self._names[column]

    def anchor(self, mean: Floats, sd: Floats) -> None:
        """Of the copies of the posterior that differ only by a symmetry, choose the one about here."""

    def folded(self, points: Floats) -> Floats:
        """The points moved into the chosen copy. Without a symmetry, the same array."""
        return points

    def recentred(self, points: Floats) -> tuple[Self, Floats] | None:
        """The same posterior in coordinates that suit these draws better, and the draws in them."""
        return None

    def restricted(self, points: Floats, values: Floats) -> Floats:
        """The log densities `values`, or -inf outside the chosen copy."""
        folded = self.folded(points)
        return values if folded is points else np.where((folded == points).all(axis=1), values, -np.inf)


@dataclass
class Sample:
    """Weighted points that stand for a posterior. Those of Markov chains lie chain after chain."""

    target: Target
    points: Floats
    weights: Floats
    method: str
    diagnostics: dict[str, float]
    # The log of the density's integral and its standard error, or how to work them out when they are wanted.
    evidence: tuple[float, float] | Callable[[], tuple[float, float]]
    failures: list[str] = field(default_factory=list)  # why it cannot be trusted
    chains: int = 1

    def log_evidence(self) -> tuple[float, float]:
        if callable(self.evidence):
            self.evidence = self.evidence()
        return self.evidence

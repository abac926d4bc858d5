"""Structures for the curvature of the loss, and the choice between them."""

from priorly.nn.curvature.base import Curvature, WeightCovariance
from priorly.nn.curvature.exact import DualCovariance, DualCurvature, Full
from priorly.nn.curvature.factored import LONGEST_FACTOR, Diagonal, Kronecker
from priorly.nn.jacobian import Shapes, count_weights

__all__ = [
    "DEFAULT_MEMORY",
    "STRUCTURES",
    "Curvature",
    "Diagonal",
    "DualCovariance",
    "DualCurvature",
    "Full",
    "Kronecker",
    "WeightCovariance",
    "bytes_needed",
]

STRUCTURES: dict[str, type[Curvature]] = {
    kind.name: kind for kind in (Full, DualCurvature, Kronecker, Diagonal)
}

DEFAULT_MEMORY = 2e9


def bytes_needed(kind: type[Curvature], shapes: Shapes, rows: int = 0) -> int:
    """Peak memory for building and factorising a structure. `rows` counts each output of a row."""
    weights = count_weights(shapes)
    numbers = 6 * weights
    if kind is Full:
        numbers += 5 * weights**2
    elif kind is DualCurvature:
        numbers += 4 * rows**2 + 3 * rows * sum(map(sum, shapes))
    elif kind is Kronecker:
        numbers += 4 * sum(side**2 for shape in shapes for side in shape if side <= LONGEST_FACTOR)
    return 8 * numbers

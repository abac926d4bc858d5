"""What every structure of curvature provides."""

import copy
from abc import ABC, abstractmethod
from typing import ClassVar, Self

import torch
from torch import Tensor

from priorly.errors import NumericalError
from priorly.nn.jacobian import Jacobian, Shapes


class WeightCovariance(ABC):
    """The inverse of curvature plus prior precision: the covariance of the weights."""

    @abstractmethod
    def log_det_ratio(self) -> float:
        """Log determinant of the posterior precision, less that of the prior."""

    @abstractmethod
    def effective_parameters(self) -> Tensor:
        """For each weight, the share of its prior variance that the data remove: MacKay's gamma.

        Only sums over a column of a weight matrix are meant to be used.
        """

    @abstractmethod
    def times(self, vector: Tensor) -> Tensor: ...

    @abstractmethod
    def of_outputs(self, jacobian: Jacobian) -> Tensor:
        """Covariance of the linearised network's outputs: (rows, outputs, outputs)."""

    @abstractmethod
    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Deviations from the mean weights: (count, weights)."""


class Curvature(ABC):
    """The generalised Gauss-Newton matrix J'J, where J carries the root of the loss's Hessian.

    Methods replace the tensors in `parts` and never write into them, so copies are cheap.
    """

    name: ClassVar[str]

    def __init__(self, shapes: Shapes, parts: dict[str, Tensor] | None = None) -> None:
        self.shapes = shapes
        self.parts = parts or {}

    def copy(self) -> Self:
        return type(self)(self.shapes, copy.copy(self.parts))

    @abstractmethod
    def add(self, jacobian: Jacobian) -> None: ...

    @abstractmethod
    def times(self, vector: Tensor) -> Tensor: ...

    @abstractmethod
    def scale(self, factor: float) -> None:
        """Multiply the matrix by `factor`."""

    @abstractmethod
    def covariance(self, prior: Tensor) -> WeightCovariance:
        """`prior` is a precision per weight, constant down each column of a weight matrix."""

    def _accumulate(self, key: str, term: Tensor) -> None:
        self.parts[key] = self.parts[key] + term if key in self.parts else term.double()


def standard_normal(like: Tensor, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that a seed gives the same numbers on every device."""
    return torch.randn(shape, generator=generator, dtype=like.dtype).to(like.device)


def factor_with_identity(matrix: Tensor) -> Tensor:
    """Cholesky factor of the identity plus a positive semidefinite matrix.

    Only the upper triangle is read, and the diagonal is overwritten.
    """
    diagonal = matrix.diagonal()
    # Rounding in a matrix with huge entries can outweigh the identity; the second term covers it.
    diagonal += 1 + diagonal * (len(matrix) * torch.finfo(matrix.dtype).eps)
    factor: Tensor
    factor, failure = torch.linalg.cholesky_ex(matrix.T)
    if failure:
        raise NumericalError("the curvature of the loss is not finite; rescale the inputs or the targets")
    return factor


def solve_factored(factor: Tensor, columns: Tensor) -> Tensor:
    """As `torch.cholesky_solve`, which copies the factor and is five times slower on one column."""
    half = torch.linalg.solve_triangular(factor, columns, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(factor.T, half, upper=True)
    return solution

"""The linear predictor: a linear function of the entries of one block of Gaussians, by case and row."""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from priorly._arrays import Ints
from priorly.distributions.algebra.forms import Form, Product, width
from priorly.inference.messages.base import Factor, Known, Nodes, evaluate
from priorly.inference.messages.indexing import Index, weigh


class DesignPart:
    """Coefficients (world, case, row, output, term) on the entries (case, row, term) of the block."""

    def __init__(self, parts: list[tuple[Product, Ints]], nodes: Nodes, size: int) -> None:
        self._parts, self._nodes = parts, nodes
        entries = [part.reshape(*part.shape[:2], -1) for _, part in parts]
        self.entries = _joined(entries)
        self.index = Index(self.entries, size + 1)
        self._fixed = None if any(product.uses for product, _ in parts) else self._evaluate()

    def coefficients(self) -> Any:
        return self._evaluate() if self._fixed is None else self._fixed

    def _evaluate(self) -> Any:
        blocks = []
        for product, entries in self._parts:
            terms, (outputs, count) = evaluate(product, self._nodes), entries.shape[2:]
            if terms.shape[-1] < count:
                terms = np.broadcast_to(terms, (*terms.shape[:-1], count))
            if outputs > 1:  # each output has entries of its own
                terms = terms[..., None, :] * np.eye(outputs)[..., None]
                terms = terms.reshape(*terms.shape[:4], -1)
            blocks.append(terms)
        return _joined(blocks)


class LinearPredictor:
    """Outputs run along a fourth axis, which has length 1 for a number."""

    def __init__(self, factor: Factor, form: Form, nodes: Nodes, outputs: int | None) -> None:
        self.rows, self.outputs = factor.rows, outputs or 1
        self.block: Any = None
        groups: dict[bool, list[tuple[Product, Ints]]] = {}
        rest = []
        for product in form:
            product = product if outputs else product.mapped(lambda array: array[:, :, None])
            own = [use for use in product.uses if hasattr(nodes[use.variable], "starts")]
            if not own:
                rest.append(product)
                continue
            ((variable, entries),), self.block = own, nodes[own[0].variable]
            entries = np.where(entries < 0, self.block.dims, entries + self.block.starts[variable])
            if entries.shape[-1] < width(product):
                entries = np.broadcast_to(entries, (*entries.shape[:-1], width(product)))
            others = product._replace(uses=tuple(use for use in product.uses if use is not own[0]))
            groups.setdefault(entries.shape[1] > 1, []).append((others, entries))
        self.offset = Known(rest or [Product(np.zeros((1, 1, 1, 1)))], nodes)
        self.pieces = [DesignPart(parts, nodes, self.block.dims) for parts in groups.values()]
        points = [
            nodes[use.variable] for parts in groups.values() for other, _ in parts for use in other.uses
        ]
        self.nodes = list(dict.fromkeys([*self.offset.nodes, *points, *([self.block] if self.block else [])]))
        factor.attach(*self.nodes)

    @property
    def terms(self) -> int:
        return sum(piece.entries.shape[-1] for piece in self.pieces)

    @cached_property
    def _pairs(self) -> list[tuple[DesignPart, DesignPart, Index]]:
        structure = self.block.structure
        return [
            (
                left,
                right,
                Index(
                    structure.slots(left.entries[..., None], right.entries[:, :, None]), structure.size + 1
                ),
            )
            for left, right in combinations_with_replacement(self.pieces, 2)
        ]

    def _coefficients(self, piece: DesignPart) -> Any:
        values = piece.coefficients()
        if values.shape[3] < self.outputs:
            return np.broadcast_to(values, (*values.shape[:3], self.outputs, values.shape[4]))
        return values

    def mean(self) -> Any:
        total = self.offset()
        for piece in self.pieces:
            total = total + _apply(self._coefficients(piece), piece.index.take(self.block.state.mean))
        return total

    def covariance(self) -> Any:
        """Between the outputs, along two last axes. None if the block is certain."""
        if self.block is None or self.block.state.cov is None:
            return None
        total: Any = None
        for left, right, slots in self._pairs:
            first, cov = self._coefficients(left), slots.take(self.block.state.cov)
            if cov.shape[2] == 1 < first.shape[2]:
                half = first.reshape(*first.shape[:2], -1, first.shape[4]) @ cov[:, :, 0]
                half = half.reshape(*half.shape[:2], *first.shape[2:4], -1)
            else:
                half = _product(first, cov)
            part = _product(half, self._coefficients(right).mT)
            part = part if left is right else part + part.mT
            total = part if total is None else total + part
        return total

    def gradient(self, weights: Any, slopes: Any) -> Any:
        """The sum over cases and rows of `weights * slopes`, carried back to the entries of the block."""
        total: Any = 0.0
        for piece in self.pieces:
            values = self._coefficients(piece)
            if piece.index.by_row:
                part = _apply(values.mT, weights[..., None] * slopes)
            elif values.shape[2] == 1:
                part = _apply(values.mT, weigh(weights, slopes, self.rows, False))
            else:
                flat = values.reshape(*values.shape[:2], 1, -1, values.shape[4])
                pull = weights[..., None] * slopes
                pull = np.broadcast_to(pull, (*pull.shape[:2], *values.shape[2:4]))
                part = _apply(flat.mT, pull.reshape(*pull.shape[:2], 1, -1))
            total = total + piece.index.add(part)
        return total

    def precision(self, weights: Any, matrix: Any) -> Any:
        """Likewise for the curvature `weights * matrix`, in the slots of the block. None is the identity."""
        total: Any = 0.0
        for left, right, slots in self._pairs:
            first, second = self._coefficients(left), self._coefficients(right)
            second = second if matrix is None else matrix @ second
            if slots.by_row or first.shape[2] == 1 == second.shape[2]:
                part = weigh(weights, _product(first.mT, second), self.rows, slots.by_row)
            else:
                uniform = weights.shape[2] == 1
                second = second if uniform else weights[..., None, None] * second
                first, second = (self._stacked(array) for array in (first, second))
                part = (first.mT @ second)[:, :, None] * (weights[..., None, None] if uniform else 1.0)
            total = total + slots.add(part if left is right else 2 * part)
        return total

    def _stacked(self, array: Any) -> Any:
        array = np.broadcast_to(array, (*array.shape[:2], self.rows, *array.shape[3:]))
        return array.reshape(*array.shape[:2], -1, array.shape[4])


def _joined(arrays: list[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    return np.concatenate([np.broadcast_to(array, shape + array.shape[-1:]) for array in arrays], axis=-1)


def _product(left: Any, right: Any) -> Any:
    """`left @ right`, which is slow for many tiny matrices."""
    if left.shape[-1] == 1:
        return left * right
    if left.shape[-2] == 1 == right.shape[-1]:
        return np.einsum("...ij,...jk->...ik", left, right)
    return left @ right


def _apply(matrices: Any, vectors: Any) -> Any:
    """(world, case, row, i, j) times (world, case, row, j), as one large product where the vectors allow."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0] * vectors
    if vectors.shape[2] > 1 or len(matrices) > 1:
        return _product(matrices, vectors[..., None])[..., 0]
    flat = matrices[0].reshape(matrices.shape[1], -1, matrices.shape[-1])
    result = (vectors[:, :, 0].swapaxes(0, 1) @ flat.mT).swapaxes(0, 1)
    return result.reshape(*result.shape[:2], *matrices.shape[2:4])

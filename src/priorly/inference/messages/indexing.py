"""Moving numbers between the rows of a factor and the copies of a variable.

Arrays have the axes (world, case, row, ...). A world is one setting of the variables that are held fixed, so
that many settings are solved in one pass. Any of the three may have length 1 if nothing changes along it.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from priorly._arrays import Floats, Ints

FLOOR = -1e200  # stands for log 0, because zero times it is zero


class Index:
    """Positions among `count` things, with the axes (case, row, ...)."""

    def __init__(self, positions: Ints, count: int) -> None:
        self.positions, self.count = positions, count
        self.by_row = positions.shape[1] > 1
        self.is_identity = positions.size == count and (
            count == 1 or bool((positions.ravel() == np.arange(count)).all())
        )

    def take(self, values: Any) -> Any:
        """From (world, thing, ...) to (world, case, row, ...)."""
        if self.is_identity:
            return values.reshape(len(values), *self.positions.shape, *values.shape[2:])
        return values.take(self.positions, axis=1)

    def add(self, values: Any) -> Any:
        """From (world, case, row, ...) to sums for (world, thing, ...). See `weigh` for shared rows."""
        shape = self.positions.shape
        if values.shape[1] > shape[0]:
            values = values.sum(axis=1, keepdims=True)
        worlds, own = len(values), values.shape[len(shape) + 1 :]
        if values.shape[1 : len(shape) + 1] != shape:
            values = np.broadcast_to(values, (worlds, *shape, *own))
        if self.is_identity:
            return values.reshape(worlds, self.count, *own)
        if worlds == 1 and not own:
            return np.bincount(self.positions.ravel(), values.ravel(), self.count)[None]
        columns = (
            values.reshape(worlds, self.positions.size, -1).swapaxes(0, 1).reshape(self.positions.size, -1)
        )
        return (self._incidence @ columns).reshape(self.count, worlds, *own).swapaxes(0, 1)

    @cached_property
    def _incidence(self) -> Any:
        flat = self.positions.ravel()
        if len(flat) * self.count <= 4096:
            return (flat == np.arange(self.count)[:, None]).astype(float)
        return sparse.csc_array((np.ones(len(flat)), flat, np.arange(len(flat) + 1)), (self.count, len(flat)))


def weigh(weights: Floats, values: Any, rows: int, by_row: bool) -> Any:
    """`weights * values`, where `values` may have more axes; unless `by_row`, summed over the `rows`."""
    if isinstance(values, float):
        values = np.full((1, 1, 1), values)
    own = (None,) * (values.ndim - 3)
    if by_row or rows == 1:
        return weights[..., *own] * values
    if weights.shape[2] == 1:
        return weights[..., *own] * (
            values * rows if values.shape[2] == 1 else values.sum(axis=2, keepdims=True)
        )
    if values.shape[2] == 1:
        return weights.sum(axis=2, keepdims=True)[..., *own] * values
    if not own:
        return np.vecdot(weights, values)[..., None]
    total = weights[:, :, None] @ values.reshape(*values.shape[:3], math.prod(values.shape[3:]))
    return total.reshape(*total.shape[:3], *values.shape[3:])

"""Bringing a table to the units that the priors assume, and finding rows that were entered twice."""

from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints


class Scaling(NamedTuple):
    """A centre and a scale per column. A column that has never varied has an infinite scale."""

    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, columns: Floats) -> "Scaling":
        size = np.abs(columns).max(0)
        relative = columns / np.where(size > 0, size, 1)  # squares of huge or tiny values would not fit
        span = np.ptp(relative, axis=0)
        # The span keeps rare flags and long tails within a few units.
        scale = np.maximum(relative.std(0), span / 8) * size
        varies = span > 8 * np.finfo(float).eps
        return cls(np.where(varies, relative.mean(0) * size, columns[0]), np.where(varies, scale, np.inf))

    def __call__(self, columns: Floats) -> Floats:
        return (columns - self.centre) / self.scale

    def widened(self, columns: Floats) -> "Scaling":
        """With a scale for columns that vary for the first time. Earlier rows were 0 there, and stay so."""
        fresh = Scaling.of(np.vstack([self.centre, columns])).scale
        return Scaling(self.centre, np.where(np.isinf(self.scale), fresh, self.scale))


def distinct_rows(x: Floats, y: Floats) -> Ints:
    """The rows to learn from. Copies, taken for independent readings, would suggest that there is no noise.

    Equal rows count as copies only where chance cannot explain them: some input takes many values, and
    rows with equal inputs nearly always have equal targets.
    """
    first = _first_occurrences(np.column_stack([x, y]))
    copies = len(x) - len(first)
    if copies and len(first) >= 20:
        replicates = len(first) - len(_first_occurrences(x[first]))
        if replicates < copies / 4 and any(len(np.unique(column)) > len(first) / 20 + 10 for column in x.T):
            return first
    return np.arange(len(x))


def _first_occurrences(table: Floats) -> Ints:
    rows = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}")
    return np.sort(np.unique(rows[:, 0], return_index=True)[1])

"""Bringing a table to the units that the priors assume, and finding rows that were entered twice."""

from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints

_WIDEST_SPAN = 8  # in standard units, which keeps rare flags and long tails within a few
_ROUNDING = 8 * np.finfo(float).eps
_FEWEST_DISTINCT = 20  # rows, among which chance repeats can be told from copies


class Scaling(NamedTuple):
    """A centre and a scale per column. A column that has never varied has an infinite scale."""

    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, columns: Floats) -> "Scaling":
        """Entries that are NaN are left out."""
        size = np.fmax.reduce(np.abs(columns), initial=0.0)
        relative = columns / np.where(size > 0, size, 1)  # squares of huge or tiny values would not fit
        unknown = np.isnan(relative).all(axis=0)
        relative[:, unknown] = 0.0
        span = np.nanmax(relative, axis=0) - np.nanmin(relative, axis=0)
        scale = np.maximum(np.nanstd(relative, axis=0), span / _WIDEST_SPAN) * size
        varies = span > _ROUNDING
        first = np.nan_to_num(columns[np.isnan(columns).argmin(axis=0), np.arange(len(size))])
        return cls(
            np.where(varies, np.nanmean(relative, axis=0) * size, first), np.where(varies, scale, np.inf)
        )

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
    if copies and len(first) >= _FEWEST_DISTINCT:
        replicates = len(first) - len(_first_occurrences(x[first]))
        if replicates < copies / 4 and any(len(np.unique(column)) > len(first) / 20 + 10 for column in x.T):
            return first
    return np.arange(len(x))


def _first_occurrences(table: Floats) -> Ints:
    rows = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}")
    return np.sort(np.unique(rows[:, 0], return_index=True)[1])

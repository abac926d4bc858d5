"""From a table with categories and missing values to a network's inputs.

A category is one-hot encoded. A number that is often missing gets a missing indicator, so that the network
learns what its absence means. Whatever the training rows cannot teach, such as a new category or a gap in a
column that had none, is marginalised by multiple imputation (Rubin, 1987) from the column's own distribution.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats, Ints
from priorly.nn.estimators.tables import Labels, MixedTable

MAX_LEVELS = 100  # of a category; the rarer ones are pooled
IMPUTATIONS = 32
_FEWEST_TO_LEARN = 20  # rows with a missing number or a rare level: they give its variance to a third
_IMPUTATION_SAMPLE = 4096  # rows


@dataclass(frozen=True)
class Encoding:
    """The inputs are the numeric columns, then the missing indicators, then the categories' levels.

    An input is NaN where it is unknown.
    """

    columns: int
    indicated: tuple[int, ...] = ()  # the positions of the numeric columns that have a missing indicator
    levels: tuple[tuple[int, Labels], ...] = ()  # each categorical column's position and levels
    pooled: tuple[int, ...] = ()  # the categories whose rare labels are learned together, as all inputs 0

    @classmethod
    def of(cls, table: MixedTable) -> "Encoding":
        levels, pooled = [], []
        for position, labels in table.labels.items():
            common = {label: count for label, count in Counter(labels).most_common(MAX_LEVELS) if count > 1}
            levels.append((position, list(common)))
            if len(labels) - sum(common.values()) >= _FEWEST_TO_LEARN:
                pooled.append(position)
        missing = np.isnan(table.numbers).sum(axis=0)
        indicated = np.flatnonzero((missing >= _FEWEST_TO_LEARN) & (missing < len(table.numbers)))
        return cls(table.numbers.shape[1], tuple(indicated.tolist()), tuple(levels), tuple(pooled))

    @cached_property
    def categorical(self) -> list[int]:
        return [position for position, _ in self.levels]

    @cached_property
    def numeric(self) -> Ints:
        return np.setdiff1d(np.arange(self.columns), self.categorical)

    @cached_property
    def sources(self) -> Ints:
        """The column that each input comes from."""
        of_levels = [position for position, levels in self.levels for _ in levels]
        return np.array([*self.numeric, *self.indicated, *of_levels], dtype=np.int64)

    def __call__(self, table: MixedTable) -> Floats:
        if not self.indicated and not self.levels:
            return table.numbers
        parts = [table.numbers[:, self.numeric], np.isnan(table.numbers[:, self.indicated])]
        for position, levels in self.levels:
            index = {label: number for number, label in enumerate(levels)}
            other = np.full(len(levels), 0.0 if position in self.pooled else np.nan)
            numbers = [index.get(label, -1) for label in table.labels[position]]
            parts.append(np.vstack([np.eye(len(levels)), other])[numbers])
        return np.hstack(parts, dtype=np.float64)

    def settle_indicated(self, standardised: Floats) -> Floats:
        """Put the mean, in place, where an indicator stands for a missing number."""
        if self.indicated:
            inputs = np.searchsorted(self.numeric, self.indicated)
            standardised[:, inputs] = np.nan_to_num(standardised[:, inputs])
        return standardised

    def imputations(self, standardised: Floats) -> Floats:
        """A Latin hypercube of rows: each column's evenly spaced order statistics, in an order of its own."""
        rng = np.random.default_rng(0)
        sample = standardised[rng.permutation(len(standardised))[:_IMPUTATION_SAMPLE]]
        imputed = np.zeros((IMPUTATIONS, len(self.sources)))
        for position in np.unique(self.sources):
            inputs = np.flatnonzero(self.sources == position)
            known = sample[:, inputs][~np.isnan(sample[:, inputs[0]])]
            if len(known):
                imputed[:, inputs] = known[np.lexsort(known.T)][(_strata(rng) * len(known)).astype(int)]
        return imputed

    def to_record(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("columns", "indicated", "levels", "pooled")}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Encoding":
        levels = tuple((position, levels) for position, levels in record["levels"])
        return cls(record["columns"], tuple(record["indicated"]), levels, tuple(record["pooled"]))


def normal_imputations(inputs: int) -> Floats:
    """For a saved model that holds only each input's centre and scale."""
    rng = np.random.default_rng(0)
    return np.column_stack([special.ndtri(_strata(rng)) for _ in range(inputs)])


def _strata(rng: np.random.Generator) -> Floats:
    return (rng.permutation(IMPUTATIONS) + 0.5) / IMPUTATIONS

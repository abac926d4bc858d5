"""Which values a column of a study holds, counted in bounded memory."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from priorly.tables.frames import Column

_MOST_VALUES = 200
_NEARLY_ALL = 0.9


class ValueCounts(NamedTuple):
    """The commonest values with their counts, and the count of all that are not missing."""

    counts: Counter[Any]
    total: int

    @classmethod
    def of(cls, parts: Sequence[Column]) -> "ValueCounts":
        whole = np.concatenate(parts)
        filled = whole[is_filled(whole)]
        if filled.dtype.kind == "f":
            values, counts = np.unique(filled, return_counts=True)
            kept = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
            return cls(
                Counter(dict(zip(values[kept].tolist(), counts[kept].tolist(), strict=True))), len(filled)
            )
        return cls(Counter(dict(Counter(filled.tolist()).most_common(_MOST_VALUES))), len(filled))

    @classmethod
    def merged(cls, parts: Iterable["ValueCounts"]) -> "ValueCounts":
        counts, total = Counter[Any](), 0
        for part in parts:
            counts.update(part.counts)
            total += part.total
        return cls(counts, total)

    @property
    def values(self) -> list[Any]:
        return in_order(self.counts)

    @property
    def usual(self) -> list[Any]:
        """The values without strays, if two make up nearly all of the column."""
        commonest = dict(self.counts.most_common(2))
        return in_order(commonest if sum(commonest.values()) >= _NEARLY_ALL * self.total else self.counts)


def is_filled(column: Column) -> Any:
    return (column == column) & (column.dtype.kind == "f" or np.not_equal(column, np.array(None)))


def in_order(values: Collection[Any]) -> list[Any]:
    """Numbers, and then words."""
    return sorted(values, key=lambda value: (isinstance(value, str), value))

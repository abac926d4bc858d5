"""A user's table as numbers and labels, either of which may be missing."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError

Labels = list[str | None]

# A column of text holds numbers with mistakes, if it has this many distinct numbers for each other value.
_NUMBERS_PER_MISTAKE = 20


class MixedTable(NamedTuple):
    """`numbers` has every column: NaN where one is missing, and 0 in the categorical ones."""

    numbers: Floats
    labels: dict[int, Labels]  # by the position of each categorical column

    def followed_by(self, later: "MixedTable") -> "MixedTable":
        labels = {position: own + later.labels[position] for position, own in self.labels.items()}
        return MixedTable(np.concatenate([self.numbers, later.numbers]), labels)


def separate_labels(X: Any, categorical: Collection[int] | None) -> tuple[Any, dict[int, Labels]]:
    """The numbers, for scikit-learn to check, and the labels. `categorical` is None before a fit."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if not categorical and all(kind.is_numeric() for kind in frame.schema.values()):
            return X, {}
        columns: list[Any] = list(frame.iter_columns())
    elif categorical and np.ndim(cells := np.asarray(X, dtype=object)) == 2:
        columns = list(cells.T)
    else:
        return (np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X), {}
    numbers, labels = np.zeros((len(columns[0]), len(columns))), {}
    for position, column in enumerate(columns):
        kind = column.dtype if isinstance(column, nw.Series) else nw.Object()
        if kind.is_numeric() and position not in (categorical or ()):
            numbers[:, position] = column.cast(nw.Float64).to_numpy()
            continue
        values, name = _values(column), repr(getattr(column, "name", position))
        if kind.is_temporal() or kind.is_nested():
            raise InputError(f"column {name} of X holds {kind}; turn it into numbers or categories")
        if categorical is None:
            is_category = kind in (nw.Categorical, nw.Enum) or _is_text(values)
        else:
            is_category = position in categorical
        if is_category:
            labels[position] = [None if value is None else _label(value) for value in values]
        else:
            numbers[:, position] = _numbers(values, name)
    return numbers, labels


def _values(column: Any) -> list[Any]:
    """With None for what is missing."""
    if isinstance(column, nw.Series):
        pairs = zip(column.to_list(), column.is_null().to_list(), strict=True)
        column = [None if missing else value for value, missing in pairs]
    return [None if _is_missing(value) else value for value in column]


def _is_missing(value: Any) -> bool:
    return value == "" if isinstance(value, str) else isinstance(value, float) and math.isnan(value)


def _label(value: Any) -> str:
    """A missing value makes pandas turn whole numbers into floats, which must not rename them."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _is_text(values: Sequence[Any]) -> bool:
    distinct = {value for value in values if isinstance(value, str)}
    words = sum(not _is_number(value) for value in distinct)
    numbers = len(distinct) - words + len({value for value in values if isinstance(value, int | float)})
    return words * _NUMBERS_PER_MISTAKE > numbers


def _numbers(values: Sequence[Any], name: str) -> Floats:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        row = next(row for row, value in enumerate(values) if value is not None and not _is_number(value))
        raise InputError(
            f"column {name} of X holds numbers, but row {row} is {values[row]!r}; mend it, mark it as "
            "missing, or give the column a categorical type"
        ) from None

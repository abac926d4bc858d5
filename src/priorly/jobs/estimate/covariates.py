"""The columns of `--with`, as numbers to adjust for."""

from collections.abc import Sequence

import numpy as np

from priorly._arrays import Bools
from priorly.errors import InputError
from priorly.groups.adjustment import Adjustment
from priorly.tables.database import literal
from priorly.tables.notation.names import shown
from priorly.tables.sql.codes import without_codes
from priorly.tables.sql.dataset import Dataset, Field
from priorly.tables.sql.numbers import read_numbers, require_numbers
from priorly.tables.sql.tallies import category_sql, count_categories, moments

MOST_TERMS = 40  # each pair of them is one aggregate of a query
_MOST_CATEGORIES = 20
_UNLIKELY = 1e-3  # a probability of the covariates' imbalance that is worth a note


def adjustment(
    dataset: Dataset,
    keys: Sequence[Field],
    covariates: Sequence[Field],
    y: str,
    size: str | None,
    kept: Bools,
) -> Adjustment:
    """For the groups that are `kept`. `y` and `size` are SQL."""
    named = [(field, sql) for field in covariates for sql in _terms(dataset, field)]
    if len(named) > MOST_TERMS:
        raise InputError(
            f"--with makes {len(named)} terms, counting each category; the limit is {MOST_TERMS}"
        )
    size = size or "1"
    found = moments(dataset, keys, [y, size, *(f"({size}) * {sql}" for _, sql in named)]).take(kept)
    try:
        adjusted = Adjustment.of(found)
    except InputError as error:
        raise InputError(f"{dataset.name}: {error}") from None
    used = {field.name for (field, _), varies in zip(named, adjusted.varies, strict=True) if varies}
    if unused := [field.name for field in covariates if field.name not in used]:
        raise InputError(
            f"{dataset.name}: --with {shown(unused)} does not vary within any group, "
            "so its effect cannot be told from the groups'"
        )
    names = shown([field.name for field in covariates])
    dataset.note(
        f"The means are adjusted to the overall average of {names}, "
        f"which explains {max(adjusted.explained, 0):.0%} of the variance within groups."
    )
    if adjusted.imbalance < _UNLIKELY:
        dataset.note(
            f"The groups differ in {names} more than randomised groups would. "
            "If a group's treatment changed it, the adjustment removes part of the effect."
        )
    return adjusted


def _terms(dataset: Dataset, field: Field) -> list[str]:
    """SQL that is never NULL: a number with an indicator of its blanks, or an indicator for each category."""
    numbers = read_numbers(dataset, field)
    if numbers.unreadable > numbers.count:
        _, categories, (counts,) = count_categories(dataset, [], field)
        if len(categories) > _MOST_CATEGORIES:
            dataset.note(f"Of {field.name!r}, all but the {_MOST_CATEGORIES} commonest values count as one.")
        commonest = categories[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
        return [
            f"coalesce({category_sql(dataset, field)} = {literal(one)}, false)::DOUBLE" for one in commonest
        ]
    [numbers] = without_codes(dataset, [numbers])
    require_numbers(dataset, numbers)
    dataset.notes += numbers.notes
    if not numbers.count:
        raise InputError(f"{dataset.name}: the column {field.name!r} has no values")
    centre = numbers.low / 2 + numbers.high / 2  # a far origin would cost the products their digits
    return [f"coalesce({numbers.sql} - ({centre!r})::DOUBLE, 0)", f"({numbers.sql} IS NULL)::DOUBLE"]

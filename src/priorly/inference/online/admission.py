"""Refusing at once the rows that could not be learned later, so that they never spoil the others."""

import math
from collections.abc import Container
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.operators import COMPARISONS
from priorly.distributions.terms import Expression, Term, ancestry, describe
from priorly.errors import ModelError
from priorly.inference.density.lowering import Lowering
from priorly.inference.density.rows import possible_rows
from priorly.inference.model.layout import lay_out
from priorly.inference.model.observations import Batch
from priorly.inference.model.ranges import check_ranges

_MOST_UNKNOWNS = 500  # numbers; their summary is a dense matrix, fitted from a few thousand draws
_IN_RANGE = ("exp", "expit", "[]")


@np.errstate(all="ignore")
def admit(batch: Batch, shared: dict[Any, None], observed: Container[Any]) -> dict[Any, None]:
    """`shared`, and the unknowns that `batch` adds to them. `observed` variables have had data."""
    layout = lay_out([batch], {})
    for variable in batch:
        if variable in shared:
            raise _refusal(variable, "has been inferred, and is now observed")
        if any(isinstance(end, Term) for end in variable.support):
            raise _refusal(variable, "has a bound that is unknown")
    for variable in layout.counts:
        if variable in observed and variable not in batch:
            raise _refusal(variable, "was observed earlier; give its values again, or use them as numbers")
        if variable.chained:
            raise _refusal(variable, "is a chain, for which there are sequence models such as pr.Kalman")
        if (variable in layout.local) != bool(variable.categories):
            kind = "a label that all rows share" if variable.categories else "a new number for each row"
            raise _refusal(variable, f"is {kind}")
        if variable not in layout.local and any(term in batch for term in ancestry([variable])):
            raise _refusal(variable, "has a prior that depends on data")
    found = shared | dict.fromkeys(variable for variable in layout.counts if variable not in layout.local)
    for term in ancestry([parent for variable in batch for parent in ancestry(variable.parents, Expression)]):
        jumps = isinstance(term, Expression) and (term.operator in COMPARISONS or term.operator == "sign")
        if jumps and any(parent in found for parent in ancestry(term.parents, Expression)):
            raise _refusal(term, "jumps as an unknown changes")
    if (size := sum(math.prod(variable.value_shape) for variable in found)) > _MOST_UNKNOWNS:
        raise ModelError(f"online() learns up to {_MOST_UNKNOWNS} unknown numbers, and this model has {size}")
    check_ranges(layout)
    Lowering(layout, None)  # it refuses values that are out of range
    return found


@np.errstate(invalid="ignore")
def is_plainly_sound(variable: Any, values: Floats) -> bool:
    """A quick check, for rows of a form that has been admitted before."""
    possible = possible_rows(variable, values) & np.isfinite(values) | np.isnan(values)
    return bool(possible.all()) and _stays_in_range(variable)


def _stays_in_range(family: Any) -> bool:
    """Whether its parameters do, whatever the covariates."""
    for keyword, value in family.parameters.items():
        if keyword not in family.domains:
            if not _stays_in_range(value):
                return False
        elif family.domains[keyword].lower > -1e300 and getattr(value, "operator", "exp") not in _IN_RANGE:
            return False
    return True


def _refusal(term: Any, reason: str) -> ModelError:
    return ModelError(f"online() cannot summarise these rows: {describe(term)} {reason}")

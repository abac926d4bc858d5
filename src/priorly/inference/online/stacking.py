"""Many small batches that were written alike, as one, since a tape for one row costs as much as for many."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Mixture
from priorly.distributions.base import Distribution
from priorly.distributions.operators import ELEMENTWISE
from priorly.distributions.terms import Expression, Term
from priorly.inference.model.observations import Batch, Observed


class _UnstackableError(Exception):
    pass


class Stackable(NamedTuple):
    """Rows of one variable. `form` is how it was written, and `numbers` are the arrays in that."""

    form: Any
    numbers: list[Any]
    values: Floats
    weights: Any


def taken_apart(variable: Distribution, seen: Observed, shared: Container[Any]) -> Stackable | None:
    """None unless each row is one number, and rests on just its own covariates and `shared` unknowns."""
    if seen.values.ndim > 1 or variable.event_shape:
        return None
    numbers: list[Any] = []
    try:
        form = _family_form(variable, shared, numbers)
    except (_UnstackableError, RecursionError):
        return None
    return Stackable(form, numbers, seen.values.ravel(), seen.weights)


def _family_form(family: Any, shared: Container[Any], numbers: list[Any]) -> Any:
    if isinstance(family, Mixture):
        raise _UnstackableError
    parts = []
    for keyword, value in family.parameters.items():
        if keyword not in family.domains:
            parts.append(_family_form(value, shared, numbers))
        elif not family.domains[keyword].ndim:
            parts.append(_form(value, shared, numbers))
        elif isinstance(value, Term) and value in shared and len(value.value_shape) == 1:
            parts.append(value)
        else:
            raise _UnstackableError
    return type(family), tuple(family.parameters), tuple(parts)


def _form(term: Any, shared: Container[Any], numbers: list[Any]) -> Any:
    """A shared unknown, the rank of one row of an array, or (operator, None, forms of the operands)."""
    if not isinstance(term, Term):
        numbers.append(term)
        return 0
    if not isinstance(term, Expression):
        if term in shared and not term.value_shape:
            return term
        raise _UnstackableError
    operator, (first, *rest) = term.operator, term.operands
    if operator in ELEMENTWISE:
        return operator, None, tuple(_form(operand, shared, numbers) for operand in term.operands)
    if operator == "@" and isinstance(first, np.ndarray) and _is_shared(rest[0], shared, 1):
        numbers.append(first)
        return operator, None, (1, rest[0])
    if operator == "[]" and _is_shared(first, shared, len(rest)) and len(term.parents) == 1:
        numbers += rest
        return operator, None, (first, *(0 for _ in rest))
    raise _UnstackableError


def _is_shared(term: Any, shared: Container[Any], rank: int) -> bool:
    return isinstance(term, Term) and term in shared and len(term.value_shape) == rank


def stack(parts: list[Stackable], discounts: Floats) -> Batch:
    """The rows of `parts`, which have one form, with the weights of each part times its discount."""
    counts = [len(part.values) for part in parts]
    columns = zip(*(part.numbers for part in parts), strict=True)
    variable = _built(parts[0].form, columns, counts)
    values = np.concatenate([part.values for part in parts])
    weights: Any = None
    if (discounts < 1).any() or any(part.weights is not None for part in parts):
        given = [1.0 if part.weights is None else part.weights for part in parts]
        weights = _joined(given, counts, 0) * np.repeat(discounts, counts)
    return {variable: Observed(values, () if variable.batch_shape else values.shape, weights)}


def _built(form: Any, columns: Iterator[Any], counts: list[int]) -> Any:
    if isinstance(form, Term):
        return form
    if isinstance(form, int):
        column = _joined(next(columns), counts, form)
        return column[0] if (column == column[0]).all() else column
    head, keywords, parts = form
    built = [_built(part, columns, counts) for part in parts]
    return head(**dict(zip(keywords, built, strict=True))) if keywords else Expression(head, built)


def _joined(arrays: Any, counts: list[int], rank: int) -> Any:
    joined = np.empty((sum(counts), *np.shape(arrays[0])[-1:] * rank), np.asarray(arrays[0]).dtype)
    start = 0
    for array, count in zip(arrays, counts, strict=True):
        joined[start : start + count] = array
        start += count
    return joined

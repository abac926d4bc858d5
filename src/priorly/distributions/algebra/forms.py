"""Expressions multiplied out: sums of products of numbers and entries of variables."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.distributions.terms import Expression, Term, describe, shape_of
from priorly.errors import ModelError

_POLYNOMIAL = ("+", "*", "@", "[]")  # the operators that can be multiplied out
# Beyond these an expression is a loop that was written out, whose form would explode.
_MOST_OPERATIONS, _MOST_PRODUCTS = 300, 200


class Use(NamedTuple):
    """Entries of a variable, as positions in its flattened value."""

    variable: Any
    entries: Ints


class Product(NamedTuple):
    """The coefficients times the used entries, summed over the last axis.

    The arrays have one number of axes and broadcast against each other; axes of length 1 stay so.
    """

    coefficients: Floats
    uses: tuple[Use, ...] = ()

    def mapped(self, change: Callable[[Any], Any]) -> "Product":
        uses = tuple(Use(variable, change(entries)) for variable, entries in self.uses)
        return Product(change(self.coefficients), uses)


Form: TypeAlias = list[Product]


class Link(NamedTuple):
    """A parameter that is `factor` times one variable, of which each row uses the copy `copies`."""

    variable: Any
    factor: Floats
    copies: Ints


class Expander:
    """Multiplies expressions out. Every array starts with `lead` axes that indexing leaves alone."""

    lead = 0

    def __call__(self, term: Any) -> Form:
        if not isinstance(term, Term):
            return self.constant(np.asarray(term)[(None,) * self.lead])
        if not isinstance(term, Expression):
            return self.variable(term)
        if not can_expand(term):
            raise ModelError(f"{describe(term)} is not a short sum of products")
        first, *rest = map(self, term.operands)
        if len(first) * len(rest[0]) > _MOST_PRODUCTS:
            raise ModelError(f"{describe(term)} is not a short sum of products")
        if term.operator == "[]":
            indices = [self._value(form, term) for form in rest]
            return [product.mapped(lambda array: self._take(array, indices)) for product in first]
        if term.operator == "+":
            rank = max(product.coefficients.ndim for product in first + rest[0])
            return [self.padded(product, rank) for product in first + rest[0]]
        products = [self._times(left, right, term) for left in first for right in rest[0]]
        if term.operator == "@":
            return [_folded(product, shape_of(term.operands[1])[0]) for product in products]
        return products

    def variable(self, variable: Any) -> Form:
        shape = variable.value_shape
        return self.entries(variable, np.arange(math.prod(shape)).reshape((1,) * self.lead + shape))

    def constant(self, values: Any) -> Form:
        return [Product(values[..., None])]

    def entries(self, variable: Any, entries: Ints) -> Form:
        return [Product(np.ones((1,) * (entries.ndim + 1)), (Use(variable, entries[..., None]),))]

    def padded(self, product: Product, rank: int) -> Product:
        if product.coefficients.ndim == rank:
            return product
        index = (slice(None),) * self.lead + (None,) * (rank - product.coefficients.ndim)
        return product.mapped(lambda array: array[index])

    def _times(self, left: Product, right: Product, term: Term) -> Product:
        rank = max(left.coefficients.ndim, right.coefficients.ndim)
        left, right = self.padded(left, rank), self.padded(right, rank)
        if width(left) > 1 and width(right) > 1:
            raise ModelError(f"{describe(term)} multiplies two sums of variables")
        if (
            right.coefficients.size == 1 and right.coefficients.item() == 1
        ):  # spares a copy of a design matrix
            return Product(left.coefficients, left.uses + right.uses)
        return Product(left.coefficients * right.coefficients, left.uses + right.uses)

    def _value(self, form: Form, term: Term) -> Ints:
        if len(form) > 1 or form[0].uses:
            raise ModelError(f"{describe(term)} has an index that is not known")
        return np.asarray(form[0].coefficients[..., 0], dtype=np.intp)

    def _take(self, array: Any, indices: list[Ints]) -> Any:
        lead, rank = self.lead, max(index.ndim for index in indices)
        keep = (slice(None),) * lead
        picks = [
            np.arange(length).reshape((-1,) + (1,) * (rank - axis - 1))
            for axis, length in enumerate(array.shape[:lead])
        ]
        for index, length in zip(indices, array.shape[lead:], strict=False):
            picks.append(
                index[keep + (None,) * (rank - index.ndim)] if length > 1 else np.zeros((1,) * rank, int)
            )
        return array[tuple(picks)]


def can_expand(term: Expression) -> bool:
    """Judging by its outermost operator, and its size."""
    return term.operator in _POLYNOMIAL and term.operations <= _MOST_OPERATIONS


def width(product: Product) -> int:
    """How many terms the product sums."""
    return int(max([product.coefficients.shape[-1], *(use.entries.shape[-1] for use in product.uses)]))


def link_of(term: Any, event_ndim: int = 0, expansion: Expander | None = None) -> Link | None:
    """`term` as a multiple of whole copies of one variable, each with `event_ndim` axes; else None."""
    try:
        return as_link((expansion or Expander())(term), event_ndim)
    except ModelError:
        return None


def as_link(form: Form, event_ndim: int = 0) -> Link | None:
    if len(form) != 1 or len(form[0].uses) != 1 or width(form[0]) > 1:
        return None
    factor, (variable, entries) = form[0].coefficients[..., 0], form[0].uses[0]
    event, entries = variable.event_shape, entries[..., 0]
    if len(event) != event_ndim:
        return None
    if not event:
        return Link(variable, factor, entries)
    size, rows = math.prod(event), entries.ndim - event_ndim
    if entries.shape[rows:] != event or math.prod(factor.shape[rows:]) > 1:
        return None
    flat = entries.reshape((*entries.shape[:rows], size))
    if np.any(flat % size != np.arange(size)) or np.any(flat[..., -1] - flat[..., 0] != size - 1):
        return None
    return Link(variable, factor.reshape(factor.shape[:rows]), flat[..., 0] // size)


def _folded(product: Product, length: int) -> Product:
    """Sum over the last axis of the value too."""
    summed = (length, width(product))

    def fold(array: Any) -> Any:
        return np.broadcast_to(array, array.shape[:-2] + summed).reshape(*array.shape[:-2], math.prod(summed))

    product = product.mapped(fold)
    return product if product.uses else Product(product.coefficients.sum(axis=-1, keepdims=True))

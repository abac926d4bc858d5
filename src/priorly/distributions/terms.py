"""Arithmetic on variables. `+`, `*`, `@` and indexing record what was asked; nothing is computed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from priorly._arrays import as_finite, require
from priorly.errors import InputError, ModelError, UndefinedError

Shape: TypeAlias = tuple[int, ...]


class Term:
    """A random quantity: a distribution, or an expression in distributions. Compared by identity."""

    __array_ufunc__ = None  # `array @ term` must come here, not loop over the array
    __pandas_priority__ = 5000

    @property
    def value_shape(self) -> Shape:
        """The shape of one draw."""
        raise NotImplementedError

    @property
    def parents(self) -> tuple["Term", ...]:
        raise NotImplementedError

    @property
    def categories(self) -> int | None:
        """K if the values are 0 to K - 1, so that the term can serve as an index."""
        return None

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} never changes; build a new one")

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(f"a {type(self).__name__} is not a sequence; slice a batch with .at[index]")

    def __array__(self, *_: Any, **__: Any) -> Any:
        # A pandas frame never passes `@` on, and np.dot would multiply entry by entry.
        if len(self.value_shape) == 1:
            raise UndefinedError(f"{describe(self)} is not an array; for a product, write np.asarray(X) @ w")
        boxed = np.empty((), object)
        boxed[()] = self
        return boxed

    def __add__(self, other: Any) -> "Expression":
        return Expression("+", [self, other])

    def __radd__(self, other: Any) -> "Expression":
        return Expression("+", [other, self])

    def __sub__(self, other: Any) -> "Expression":
        return Expression("+", [self, -1.0 * _operand(other)])

    def __rsub__(self, other: Any) -> "Expression":
        return Expression("+", [-self, other])

    def __neg__(self) -> "Expression":
        return -1.0 * self

    def __mul__(self, other: Any) -> "Expression":
        return Expression("*", [other, self])

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Expression":
        if isinstance(other, Term):
            raise ModelError("a model cannot divide by a variable; state it with a precision or a rate")
        with np.errstate(divide="ignore"):
            return Expression("*", [1 / _operand(other), self])

    def __matmul__(self, other: Any) -> "Expression":
        return Expression("@", [other if isinstance(other, Term) else _operand(other).T, self])

    def __rmatmul__(self, other: Any) -> "Expression":
        return Expression("@", [other, self])

    def __getitem__(self, index: Any) -> "Expression":
        return lookup(self, *(index if isinstance(index, tuple) else [index]))


class Expression(Term):
    """A sum, a product, a matrix times a vector, or an entry picked along leading axes."""

    operator: str
    operands: tuple[Any, ...]
    _shape: Shape

    def __init__(self, operator: str, operands: Sequence[Any]) -> None:
        if operator == "[]":
            table = _operand(operands[0])
            sizes, operands = shape_of(table), [table, *_indices(table, list(operands[1:]))]
            shape = broadcast(map(shape_of, operands[1:]), "the indices") + sizes[len(operands) - 1 :]
        else:
            operands = [_operand(operand) for operand in operands]
            left, right = map(shape_of, operands)
            if operator == "@" and (len(right) != 1 or left[-1:] != right):
                raise InputError(f"@ needs a matrix and a vector that fit, not shapes {left} and {right}")
            shape = left[:-1] if operator == "@" else broadcast([left, right], f"the sides of {operator}")
        vars(self).update(operator=operator, operands=tuple(operands), _shape=shape)

    @property
    def value_shape(self) -> Shape:
        return self._shape

    @property
    def parents(self) -> tuple[Term, ...]:
        return tuple(operand for operand in self.operands if isinstance(operand, Term))

    @property
    def categories(self) -> int | None:
        table = self.operands[0]
        return table.categories if self.operator == "[]" and isinstance(table, Term) else None

    def evaluate(self, draws: dict[Term, Any]) -> Any:
        """The value for draws of the parents. Each draw, and the result, has one leading axis."""
        values = [draws[item] if isinstance(item, Term) else item[None] for item in self.operands]
        if self.operator == "[]":
            table, *indices = values
            ndim = max(index.ndim for index in indices)
            rows = np.arange(len(table))
            return table[tuple(padded(index, ndim).astype(np.intp) for index in [rows, *indices])]
        if self.operator == "@":
            return np.einsum("d...k,dk->d...", *values, optimize=True)
        left, right = (padded(value, len(self._shape) + 1) for value in values)
        return left + right if self.operator == "+" else left * right

    def __repr__(self) -> str:
        first, *rest = map(describe, self.operands)
        if self.operator == "[]":
            return f"{first}[{', '.join(rest)}]"
        return f"({first} + {rest[0]})" if self.operator == "+" else f"{first} {self.operator} {rest[0]}"


def lookup(table: Any, *indices: Any) -> Expression:
    """`table[indices]` for a table of numbers and indices that are variables.

    Example: `pr.Bernoulli(pr.lookup([0.05, 0.9], ill))` is a test whose result depends on `ill`.
    """
    return Expression("[]", [table, *indices])


def ancestry(terms: Iterable[Term]) -> list[Term]:
    """The terms and all that they depend on, each once, parents first."""
    found: dict[Term, None] = {}
    pending = [(term, False) for term in reversed(list(terms))]
    while pending:
        term, ready = pending.pop()
        if ready:
            found[term] = None
        elif term not in found:
            pending += [(term, True), *((parent, False) for parent in reversed(term.parents))]
    return list(found)


def shape_of(value: Any) -> Shape:
    return value.value_shape if isinstance(value, Term) else getattr(value, "shape", ())


def broadcast(shapes: Iterable[Shape], what: str) -> Shape:
    distinct = [shape for shape in dict.fromkeys(shapes) if shape]
    if len(distinct) < 2:
        return distinct[0] if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        raise InputError(f"{what} have shapes {' and '.join(map(str, distinct))}, which do not fit") from None


def padded(draws: Any, ndim: int) -> Any:
    """Insert axes after the first, so that what follows it broadcasts from the right."""
    return draws.reshape(draws.shape[:1] + (1,) * (ndim - draws.ndim) + draws.shape[1:])


def describe(value: Any) -> str:
    """A short text for a parameter: its name, its few numbers, or its shape."""
    if isinstance(value, Term):
        return getattr(value, "name", None) or repr(value)
    if np.size(value) > 9:
        return f"<{' x '.join(map(str, np.shape(value)))} values>"
    if np.ndim(value):
        return f"[{', '.join(map(describe, value))}]"
    return f"{value:.3f}".rstrip("0").rstrip(".") if 1 <= abs(value) < 1e15 else f"{value:.3g}"


def _operand(value: Any) -> Any:
    if isinstance(value, Term):
        return value
    array = as_finite(value, "a constant of the model").copy()
    array.flags.writeable = False
    return array


def _indices(table: Any, items: list[Any]) -> list[Any]:
    """An array or a variable for each leading axis, which together pick what NumPy would."""
    sizes, used = shape_of(table), sum(item is not None and item is not ... for item in items)
    if used > len(sizes) or not sizes:
        if getattr(table, "chained", False):
            raise ModelError(f"{describe(table)} takes one step per row of the data; mark gaps with NaN")
        raise InputError(f"too many indices for {describe(table)}, of shape {sizes}; give it size=")
    items = [
        each for item in items for each in ([slice(None)] * (len(sizes) - used) if item is ... else [item])
    ]
    while len(items) > 1 and isinstance(items[-1], slice) and items[-1] == slice(None):
        items.pop()
    axes = [item for item in items if item is not None] or [slice(None)]
    checked = list(map(_index, axes, sizes))
    if all(item is not None and not isinstance(item, slice) for item in items):
        return checked
    if any(isinstance(item, Term) for item in items):
        if len(axes) < len(items) or sum(bool(shape_of(index)) for index in checked) > 1:
            raise ModelError(
                f"index {describe(table)} by a variable along its first axis, as in means[label]"
            )
        return checked
    own = iter(checked)
    key = [None if item is None else (item, next(own))[not isinstance(item, slice)] for item in items]
    return [grid[tuple(key)] for grid in np.indices(sizes[: len(axes)])]


def _index(index: Any, size: int) -> Any:
    if isinstance(index, Term):
        if index.categories != size:
            raise ModelError(f"{describe(index)} cannot index {size} entries: use a Categorical of {size}")
        return index
    if isinstance(index, slice):
        return np.arange(size)[index]
    array = np.asarray(index)
    if array.dtype == bool and size != 2:
        raise InputError("True and False index two groups; for a mask, use np.flatnonzero(mask)")
    if array.dtype.kind not in "iu":
        array = as_finite(index, "index")
        require(array == np.floor(array), array, "index", "a whole number")
    lowest = 0 if array.ndim else -size  # among group codes, -1 marks a missing key: never the last group
    if array.size and not lowest <= array.min() <= array.max() < size:
        require((array >= lowest) & (array < size), array, "index", f"from 0 to {size - 1}")
    array = array.astype(np.int64) if array.ndim else np.asarray(int(array) % size)
    array.flags.writeable = False
    return array

"""The operators of expressions: the shape of each one's result, and its value.

Values have one leading axis, of draws or of rows, which operators leave alone. They are arrays, or anything
that implements NumPy's protocols, so that one definition serves sampling and differentiation.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from priorly.errors import InputError

Shape: TypeAlias = tuple[int, ...]

COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
INFIX = {"+": np.add, "*": np.multiply, "/": np.divide, "**": np.power, **COMPARISONS}
_FROM_NUMPY = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "square", "absolute", "sign", "sin", "cos"),
    *("tan", "arctan", "sinh", "cosh", "tanh", "maximum", "minimum", "logaddexp", "where"),
)
_FROM_SCIPY = ("expit", "logit", "log_expit", "ndtr", "log_ndtr", "erf", "gammaln")
ELEMENTWISE: dict[str, Any] = (
    INFIX
    | {name: getattr(np, name) for name in _FROM_NUMPY}
    | {name: getattr(special, name) for name in _FROM_SCIPY}
)


def result_shape(operator: str, shapes: Sequence[Shape], operands: Sequence[Any]) -> Shape:
    """An operator that works along an axis has it as its last operand, counted from the end."""
    first = shapes[0]
    if operator in ELEMENTWISE or operator == "recurrence":
        return broadcast(shapes, f"the operands of {operator}")
    if operator == "[]":
        return broadcast(shapes[1:], "the indices") + first[len(shapes) - 1 :]
    if operator in ("@", "matmul"):
        if len(shapes[1]) != 1 + (operator == "matmul") or first[-1:] != shapes[1][:1]:
            raise InputError(f"@ needs a matrix and a vector that fit, not shapes {first} and {shapes[1]}")
        return first[:-1] + shapes[1][1:]
    if operator == "cholesky":
        if len(first) < 2 or first[-1] != first[-2]:
            raise InputError(f"cholesky needs a square matrix, not shape {first}")
        return first
    axis = len(first) + int(operands[-1])
    if operator == "stack":
        whole = broadcast(shapes[:-1], "the parts of stack")
        axis = len(whole) + int(operands[-1]) + 1
        return (*whole[:axis], len(shapes) - 1, *whole[axis:])
    if operator == "concatenate":
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes[:-1]}) > 1:
            raise InputError(f"the parts of concatenate have shapes {shapes[:-1]}, which do not fit")
        return (*first[:axis], sum(shape[axis] for shape in shapes[:-1]), *first[axis + 1 :])
    return first if operator == "cumsum" else first[:axis] + first[axis + 1 :]


def evaluate(operator: str, values: Sequence[Any], ndim: int) -> Any:
    """The result has `ndim` axes, the leading one included."""
    if operator in ELEMENTWISE:
        result = ELEMENTWISE[operator](*(padded(value, ndim) for value in values))
        return 1.0 * result if operator in COMPARISONS else result
    return _STRUCTURAL[operator](ndim, *values)


def linear_recurrence(inputs: Any, factors: Any) -> Any:
    """x[t] = factors[t] * x[t - 1] + inputs[t] along the last axis, from x[0] = inputs[0]."""
    for operand in (inputs, factors):
        if not isinstance(operand, np.ndarray):
            return operand.__array_function__(linear_recurrence, (), (inputs, factors), {})
    inputs, factors = np.broadcast_arrays(inputs, factors)
    result = inputs.astype(float)
    for step in range(1, result.shape[-1]):
        result[..., step] += factors[..., step] * result[..., step - 1]
    return result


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
    if draws.ndim >= ndim:
        return draws
    return draws.reshape(draws.shape[:1] + (1,) * (ndim - draws.ndim) + draws.shape[1:])


def _take(_: int, table: Any, *indices: Any) -> Any:
    ndim = max(index.ndim for index in indices)
    return table[tuple(padded(index, ndim).astype(np.intp) for index in [np.arange(len(table)), *indices])]


def _matvec(ndim: int, matrix: Any, vector: Any) -> Any:
    if len(matrix) == 1 and isinstance(matrix, np.ndarray) and isinstance(vector, np.ndarray):
        return np.tensordot(vector, matrix[0], (1, -1))
    return np.matmul(padded(matrix, 3), padded(vector, ndim)[..., None] if ndim > 2 else vector[..., None])[
        (..., 0) if ndim > 1 else (..., 0, 0)
    ]


def _matmul(ndim: int, left: Any, right: Any) -> Any:
    product = np.matmul(padded(left, 3), padded(right, ndim))
    return product if ndim > 2 else product[:, 0]


def _stack(ndim: int, *operands: Any) -> Any:
    parts = [padded(part, ndim - 1) for part in operands[:-1]]
    shape = np.broadcast_shapes(*{part.shape for part in parts})
    return np.stack([np.broadcast_to(part, shape) for part in parts], int(operands[-1][0]))


def _concatenate(_: int, *operands: Any) -> Any:
    count = max(map(len, operands))
    parts = [np.broadcast_to(part, (count, *part.shape[1:])) for part in operands[:-1]]
    return np.concatenate(parts, int(operands[-1][0]))


_STRUCTURAL: dict[str, Callable[..., Any]] = {
    "[]": _take,
    "@": _matvec,
    "matmul": _matmul,
    "stack": _stack,
    "concatenate": _concatenate,
    "sum": lambda _, value, axis: np.sum(value, int(axis[0])),
    "cumsum": lambda _, value, axis: np.cumsum(value, int(axis[0])),
    "cholesky": lambda _, matrix: np.linalg.cholesky(matrix),
    "recurrence": lambda ndim, *pair: linear_recurrence(*(padded(value, ndim) for value in pair)),
}

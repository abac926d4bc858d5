"""Arrays that depend on the input of a tape. NumPy's functions on them record instructions.

A tensor is kept as an affine function of slots for as long as possible, so that indexing, sums and products
with numbers fold into one linear map. Constants stay NumPy arrays, and cost nothing at run time.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from priorly.distributions.operators import Shape
from priorly.inference.autodiff.tape import Linear, Tape, is_run

_ONE, _ZERO = np.ones(()), np.zeros(())
_MOST_PARTS = 12  # of an affine form; a longer one is computed, so that a loop does not grow without bound


def spread(array: Any, shape: Shape) -> Any:
    """`np.broadcast_to`, at a fraction of its cost for a single number."""
    if array.shape == shape:
        return array
    if array.size == 1:
        return np.ndarray(shape, array.dtype, np.array(array), 0, (0,) * len(shape))
    return np.broadcast_to(array, shape)


def compact(array: Any) -> Any:
    """Undo broadcasting: an axis along which nothing moves gets length 1."""
    if 0 not in array.strides or not array.size:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


class Tensor:
    """`offset` plus the sum of `parts`. All their arrays are broadcast to the full shape.

    The result of a function is computed only if it is needed. It may know that it is `exp` or `expit` of
    another tensor, so that a density can take the log or the logit without a round trip.
    """

    functions: ClassVar[dict[Any, Callable[..., Any]]] = {}  # by NumPy's function; filled by `functions`
    __pandas_priority__ = 5000

    start: int | None = None  # the first of its slots, once it has some of its own
    link: str | None = None
    cholesky: "Tensor | None" = None  # of a matrix that was made from its factor
    _compute: Callable[[], "Tensor"]
    _argument: Callable[[], "Tensor"]

    def __init__(self, tape: Tape, shape: Shape, form: tuple[list[Linear], Any] | None = None) -> None:
        self.tape, self.shape, self.ndim, self.size = tape, shape, len(shape), math.prod(shape)
        if form:
            self.form = form

    @classmethod
    def at(cls, tape: Tape, start: int, shape: Shape) -> Self:
        """The slots from `start`."""
        tensor = cls(tape, shape)
        tensor.start = start
        return tensor

    @classmethod
    def of(cls, tape: Tape, value: Any) -> "Tensor":
        if isinstance(value, Tensor):
            return value
        return cls(tape, np.shape(value), ([], np.asarray(value, dtype=float)))

    def deferred(
        self, shape: Shape, compute: Callable[[], "Tensor"], link: str, argument: Callable[[], "Tensor"]
    ) -> "Tensor":
        tensor = Tensor(self.tape, shape)
        tensor._compute, tensor.link, tensor._argument = compute, link, argument
        return tensor

    @cached_property
    def argument(self) -> "Tensor":
        """What `link` was applied to."""
        return self._argument()

    @cached_property
    def _computed(self) -> "Tensor":
        return self._compute()

    @cached_property
    def form(self) -> tuple[list[Linear], Any]:
        if self.start is None:
            return self._computed.form
        slots = np.arange(self.start, self.start + self.size).reshape(*self.shape, 1)
        return [Linear(spread(_ONE, slots.shape), slots)], spread(_ZERO, self.shape)

    @property
    def width(self) -> int:
        """How many slots one entry sums."""
        return sum(part.slots.shape[-1] for part in self.form[0])

    def slot(self) -> int:
        """Compute it into slots of its own, if it has none, and return the first."""
        if self.start is None and self.link:
            self.start = self._computed.slot()
        if self.start is None:
            parts, offset = self.form
            if (
                self.size
                and self.width == 1
                and not offset.any()
                and (compact(parts[0].coefficients) == 1).all()
            ):
                slots = parts[0].slots.ravel()
                self.start = int(slots[0]) if is_run(slots) else None
            if self.start is None:
                self.write(start := self.tape.allocate(self.size))
                self.start = start
                del self.form
        return self.start

    def write(self, start: int) -> None:
        parts, offset = self.form
        self.tape.start_at(start, self.size, offset)
        self.tape.add(start, self.size, parts)

    def mapped(self, change: Callable[[Any], Any], shape: Shape) -> "Tensor":
        """With `change`, which moves entries and leaves a last axis alone, applied to each array."""
        if self.link:
            return self.deferred(
                shape,
                lambda: self._computed.mapped(change, shape),
                self.link,
                lambda: self.argument.mapped(change, shape),
            )
        if math.prod(shape) > self.size and self.width > 1:
            self.slot()  # cheaper than repeating its sums
        parts, offset = self.form
        moved = [Linear(change(part.coefficients), change(part.slots)) for part in parts]
        return Tensor(self.tape, shape, (moved, change(offset[..., None])[..., 0]))

    def reshape(self, *shape: Any) -> "Tensor":
        new = spread(_ZERO, self.shape).reshape(*shape).shape
        if new == self.shape:
            return self
        if self.start is not None and not self.link:
            result = Tensor.at(self.tape, self.start, new)
        else:
            result = self.mapped(lambda array: array.reshape(*new, array.shape[-1]), new)
        if self.cholesky is not None and new[-2:] == self.shape[-2:]:
            result.cholesky = self.cholesky.reshape(new)
        return result

    def broadcast_to(self, shape: Shape) -> "Tensor":
        if math.prod(shape) == self.size:
            return self.reshape(shape)
        return self.mapped(lambda array: spread(array, (*shape, array.shape[-1])), shape)

    def swapaxes(self, first: int, second: int) -> "Tensor":
        first, second = first % self.ndim, second % self.ndim
        shape = spread(_ZERO, self.shape).swapaxes(first, second).shape
        return self.mapped(lambda array: array.swapaxes(first, second), shape)

    def __getitem__(self, index: Any) -> "Tensor":
        index = index if isinstance(index, tuple) else (index,)
        whole = (*index, slice(None)) if any(item is ... for item in index) else index
        shape = spread(np.zeros((), bool), self.shape)[index].shape

        def change(array: Any) -> Any:
            same = compact(array).size == 1 and array.size
            return spread(compact(array), (*shape, array.shape[-1])) if same else array[whole]

        return self.mapped(change, shape)

    def sum(self, axis: Any = None) -> "Tensor":
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        kept = [own for own in range(self.ndim) if own not in axes]
        shape, (parts, offset), folded = tuple(self.shape[own] for own in kept), self.form, []
        for coefficients, slots in parts:
            if repeated := tuple(own for own in axes if not slots.strides[own] and slots.shape[own] > 1):
                coefficients = coefficients.sum(axis=repeated, keepdims=True)
                slots = slots[tuple(slice(1 if own in repeated else None) for own in range(self.ndim))]
            width = math.prod(slots.shape[own] for own in (*axes, -1))
            order, final = (*kept, *axes, -1), (*shape, width)
            folded.append(
                Linear(coefficients.transpose(order).reshape(final), slots.transpose(order).reshape(final))
            )
        return Tensor(self.tape, shape, (folded, np.asarray(offset.sum(axis=axes))))

    def scaled(self, factor: Any) -> Any:
        if factor.size == 1 and factor.ndim <= self.ndim and factor.item() in (0, 1):
            return self if factor.item() else np.zeros(self.shape)
        whole = self if factor.ndim == 0 else self.broadcast_to(np.broadcast_shapes(self.shape, factor.shape))
        (parts, offset), factor = whole.form, compact(factor)
        scaled = [Linear(spread(compact(c) * factor[..., None], c.shape), slots) for c, slots in parts]
        offset = (
            spread(np.asarray(compact(offset) * factor), whole.shape) if compact(offset).any() else offset
        )
        return Tensor(self.tape, whole.shape, (scaled, offset))

    def plus(self, other: Any) -> "Tensor":
        if not isinstance(other, Tensor) and other.size == 1 and other.ndim <= self.ndim and not other.item():
            return self
        shape = (
            self.shape if other.shape in (self.shape, ()) else np.broadcast_shapes(self.shape, other.shape)
        )
        parts, offset = self.broadcast_to(shape).form
        more, shift = other.broadcast_to(shape).form if isinstance(other, Tensor) else ([], other)
        total = Tensor(
            self.tape, shape, (parts + more, spread(np.asarray(compact(offset) + compact(shift)), shape))
        )
        if len(parts + more) > _MOST_PARTS:
            total.slot()
        return total

    def __len__(self) -> int:
        return self.shape[0]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> Any:
        return self.functions[ufunc](*inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return self.functions[function](*args, **kwargs)

    def __add__(self, other: Any) -> Any:
        return self.plus(other if isinstance(other, Tensor) else np.asarray(other, dtype=float))

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Tensor):
            return self.functions[np.multiply](self, other)
        return self.scaled(np.asarray(other, dtype=float))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1.0

    def __sub__(self, other: Any) -> Any:
        return self + -1.0 * other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> Any:
        return self.functions[np.reciprocal](self) * other

    def __pow__(self, other: Any) -> Any:
        return self.functions[np.power](self, other)

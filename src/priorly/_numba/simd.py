"""Raw pointers and SIMD vectors ("lanes") for compiled loops over short, padded rows.

Numba's own loops pay for alias checks and remainders, which dominate at a dozen entries. A pointer
carries a vector width in its type, so one source serves scalar and vector code. The bodies below
say what each function means at width 1, and run when Numba is switched off. Callers pad each row to
a multiple of the width. Under `NUMBA_BOUNDSCHECK=1` a pointer also carries the ends of its array, and every
access is checked against them.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import lower_builtin, models, register_model, type_callable

from priorly._arrays import Floats
from priorly._numba.jit import inlined, lean_where

Pointer: TypeAlias = Any
Lanes: TypeAlias = Any

WIDTH = 8
#: The length of such a tuple is known at compile time, which makes it a type's parameter.
SCALAR, VECTOR = (0,), (0,) * WIDTH


def padded(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


def pointer(array: Floats, lanes: "tuple[int, ...] | Pointer") -> Pointer:
    """The start of a contiguous array, which the caller keeps alive. `lanes` may be another pointer."""
    return array.reshape(-1)


def vector_view(start: Pointer, size: int) -> Floats:
    """An ordinary array over the numbers at `start`, for code outside the kernels."""
    view: Floats = start[:size]
    return view


def matrix_view(start: Pointer, rows: int, columns: int, row_step: int, column_step: int) -> Floats:
    steps = (row_step * start.itemsize, column_step * start.itemsize)
    return np.lib.stride_tricks.as_strided(start, (rows, columns), steps)


def at(start: Pointer, offset: int) -> Pointer:
    return start[offset:]


def width(start: Pointer) -> int:
    return 1


def zeros(like: Pointer) -> Lanes:
    return 0.0


def load(start: Pointer, offset: int) -> Lanes:
    return start[offset]


def store(start: Pointer, offset: int, value: Lanes) -> None:
    start[offset] = value


def times(factor: Lanes, value: Lanes) -> Lanes:
    """`factor` may be a single number, here and in `fma`."""
    return factor * value


def fma(factor: Lanes, value: Lanes, term: Lanes) -> Lanes:
    return factor * value + term


def total(value: Lanes) -> float:
    return float(value)


def from_lane(value: Lanes, first: int) -> Lanes:
    """Zero in the lanes before `first`."""
    return value if first <= 0 else 0.0


class _PointerType(types.CPointer):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(types.float64)  # type: ignore[no-untyped-call]
        self.name = f"pointer{lanes}"

    @property
    def key(self) -> int:
        return self.lanes


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_DOUBLES, _ADDRESS = ir.VectorType(ir.DoubleType(), WIDTH), ir.DoubleType().as_pointer()
_extend: Any = (register_model, type_callable, lower_builtin, models, cgutils, types, config)
_register_model, _type_callable, _lower, _models, _cgutils, _types, _config = _extend
_CHECKED = bool(_config.BOUNDSCHECK)
_POINTER = ir.LiteralStructType([_ADDRESS] * 3) if _CHECKED else _ADDRESS  # the address, the first, the end
_register_model(_PointerType)(lambda manager, kind: _models.PrimitiveModel(manager, kind, _POINTER))
_register_model(_LanesType)(lambda manager, kind: _models.PrimitiveModel(manager, kind, _DOUBLES))


def address_of(builder: Any, start: Any) -> Any:
    """The bare LLVM pointer in a value, which is returned as it is if it is no checked pointer."""
    return builder.extract_value(start, 0) if _CHECKED and start.type == _POINTER else start


def _check(context: Any, builder: Any, start: Any, offset: Any, count: Any) -> None:
    if _CHECKED:
        address, first, end = (builder.extract_value(start, field) for field in range(3))
        lowest = builder.gep(address, [offset])
        beyond = builder.icmp_unsigned(">", builder.gep(lowest, [count]), end)
        with _cgutils.if_unlikely(builder, builder.or_(builder.icmp_unsigned("<", lowest, first), beyond)):
            context.call_conv.return_user_exc(builder, IndexError, ("pointer is out of bounds",))


def _native(function: Callable[..., Any], typer: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Teach Numba `function`: `typer` gives its result's type, and `emit(builder, *values)` its code."""
    _type_callable(function)(lambda context: typer)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if function in (load, store):
            _check(context, builder, values[0], values[1], values[1].type(signature.args[0].lanes))
        bare = [address_of(builder, value) for value in values]
        result = emit(builder, context.get_value_type(signature.return_type), *bare)
        if _CHECKED and function is at:
            return builder.insert_value(values[0], result, 0)
        return context.get_dummy_value() if signature.return_type == _types.none else result

    _lower(function, _types.VarArg(_types.Any))(lower)


def _lower_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    if not _CHECKED:
        return array.data
    end = builder.gep(array.data, [array.nitems])
    return _cgutils.make_anonymous_struct(builder, [array.data, array.data, end])


def _lower_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """`start[offset]`, read or written."""
    offset = context.cast(builder, values[1], signature.args[1], _types.intp)
    _check(context, builder, values[0], offset, offset.type(1))
    address = builder.gep(address_of(builder, values[0]), [offset])
    if len(values) == 2:
        return builder.load(address)
    builder.store(context.cast(builder, values[2], signature.args[2], _types.float64), address)
    return context.get_dummy_value()


def _lower_view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start, *sizes = values
    one, item = sizes[0].type(1), sizes[0].type(8)
    shape, steps = (sizes[:2], sizes[2:]) if len(sizes) > 1 else (sizes, [one])
    extent = one
    for length, step in zip(shape, steps, strict=True):
        extent = builder.add(extent, builder.mul(builder.sub(length, one), step))
    _check(context, builder, start, one.type(0), extent)
    view = context.make_array(signature.return_type)(context, builder)
    strides = [builder.mul(step, item) for step in steps]
    data = address_of(builder, start)
    context.populate_array(view, data=data, shape=shape, strides=strides, itemsize=item, meminfo=None)
    return view._getvalue()


def _lanes_of(start: Any) -> Any:
    return _types.float64 if start.lanes == 1 else _LanesType()


def _spread(builder: Any, value: Any, like: Any) -> Any:
    if not isinstance(like, ir.VectorType) or isinstance(value.type, ir.VectorType):
        return value
    empty = ir.VectorType(value.type, WIDTH)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(builder: Any, start: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(start, [offset], inbounds=True), kind.as_pointer())


def _emit_times(builder: Any, kind: Any, factor: Any, value: Any) -> Any:
    return builder.fmul(_spread(builder, factor, kind), value, flags=["contract"])


def _emit_total(builder: Any, kind: Any, value: Any) -> Any:
    while isinstance(value.type, ir.VectorType):
        half = value.type.count // 2
        if not half:
            return builder.extract_element(value, ir.IntType(32)(0))
        picks = [ir.VectorType(ir.IntType(32), half)(list(range(first, first + half))) for first in (0, half)]
        value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
    return value


def _emit_from_lane(builder: Any, kind: Any, value: Any, first: Any) -> Any:
    lanes = ir.VectorType(first.type, WIDTH)(list(range(WIDTH))) if kind == _DOUBLES else first.type(0)
    return builder.select(builder.icmp_signed(">=", lanes, _spread(builder, first, kind)), value, kind(None))


_type_callable(pointer)(
    lambda context: (
        lambda array, lanes: lanes if isinstance(lanes, _PointerType) else _PointerType(len(lanes))
    )
)
_lower(pointer, _types.Array, _types.Any)(_lower_pointer)
_lower(operator.getitem, _PointerType, _types.Integer)(_lower_item)
_lower(operator.setitem, _PointerType, _types.Integer, _types.Any)(_lower_item)
_type_callable(vector_view)(lambda context: lambda start, size: _types.float64[::1])
_type_callable(matrix_view)(lambda context: lambda start, rows, columns, down, along: _types.float64[:, :])
_lower(vector_view, _types.VarArg(_types.Any))(_lower_view)
_lower(matrix_view, _types.VarArg(_types.Any))(_lower_view)
_native(
    at,
    lambda start, offset: start,
    lambda builder, kind, start, offset: builder.gep(start, [offset], inbounds=True),
)
_type_callable(width)(lambda context: lambda start: _types.intp)
_lower(width, _PointerType)(
    lambda context, builder, signature, values: context.get_constant(_types.intp, signature.args[0].lanes)
)
_native(zeros, lambda like: _lanes_of(like), lambda builder, kind, like: kind(None))
_native(
    load,
    lambda start, offset: _lanes_of(start),
    lambda builder, kind, start, offset: builder.load(_address(builder, start, offset, kind), align=8),
)
_native(
    store,
    lambda start, offset, value: _types.none,
    lambda builder, kind, start, offset, value: builder.store(
        value, _address(builder, start, offset, value.type), align=8
    ),
)
_native(times, lambda factor, value: value, _emit_times)
_native(
    fma,
    lambda factor, value, term: value,
    lambda builder, kind, factor, value, term: builder.fadd(
        _emit_times(builder, kind, factor, value), term, flags=["contract"]
    ),
)
_native(total, lambda value: _types.float64, _emit_total)
_native(from_lane, lambda value, first: value, _emit_from_lane)


#: Marks a procedure that is called only with a pointer to vectors as its first argument.
vector_only = lean_where(lambda start, *others: start.lanes > 1)


@inlined
def combine(weights: Pointer, spacing: int, rows: Pointer, stride: int, count: int) -> Lanes:
    """The sum over i of `weights[i * spacing]` times the lanes at `rows[i * stride]`."""
    even = odd = zeros(rows)  # two sums, so that each need not wait for the last
    index = 0
    while index + 1 < count:
        even = fma(weights[index * spacing], load(rows, index * stride), even)
        odd = fma(weights[(index + 1) * spacing], load(rows, (index + 1) * stride), odd)
        index += 2
    if index < count:
        even = fma(weights[index * spacing], load(rows, index * stride), even)
    return fma(1.0, odd, even) if count > 1 else even


@inlined
def combine_into(
    target: Pointer,
    weights: Pointer,
    spacing: int,
    rows: Pointer,
    stride: int,
    count: int,
    first: int,
    stop: int,
) -> None:
    """Store `combine` of the columns `first` to `stop`. Four vectors share each load of a weight."""
    lanes = width(rows)
    if stop - first <= lanes:  # the commonest case, for which the loops would cost more than the sum
        store(target, first, combine(weights, spacing, at(rows, first), stride, count))
        return
    while lanes > 1 and first + 3 * lanes < stop:
        one = two = three = four = zeros(rows)
        for index in range(count):
            weight, row = weights[index * spacing], at(rows, index * stride + first)
            one, two = fma(weight, load(row, 0), one), fma(weight, load(row, lanes), two)
            three, four = fma(weight, load(row, 2 * lanes), three), fma(weight, load(row, 3 * lanes), four)
        store(target, first, one)
        store(target, first + lanes, two)
        store(target, first + 2 * lanes, three)
        store(target, first + 3 * lanes, four)
        first += 4 * lanes
    while first < stop:
        store(target, first, combine(weights, spacing, at(rows, first), stride, count))
        first += lanes


@inlined
def dot(left: Pointer, right: Pointer, first: int, stop: int) -> float:
    """The inner product of two padded rows, one of which is zero outside `first` to `stop`."""
    index = first & -width(left)
    partial = times(load(left, index), load(right, index))
    index += width(left)
    while index < stop:
        partial = fma(load(left, index), load(right, index), partial)
        index += width(left)
    return total(partial)


@inlined
def add_scaled(target: Pointer, factor: float, source: Pointer, count: int) -> None:
    """Add a multiple of one padded row to another."""
    index = 0
    while index < count:
        store(target, index, fma(factor, load(source, index), load(target, index)))
        index += width(target)


@inlined
def copy(target: Pointer, source: Pointer, count: int) -> None:
    """Copy exactly `count` numbers."""
    index = 0
    while index + width(source) <= count:
        store(target, index, load(source, index))
        index += width(source)
    while index < count:
        target[index] = source[index]
        index += 1


@inlined
def clear(target: Pointer, count: int) -> None:
    for index in range(count):
        target[index] = 0.0

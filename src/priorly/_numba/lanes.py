"""Eight problems in one pass: arithmetic on SIMD vectors, written as on plain numbers.

`in_lanes(array)` views an array as a sequence of vectors of `WIDTH` numbers. Compiled code that indexes
it, and adds, subtracts, multiplies or divides the entries, works on all lanes at once. The same source
compiles for ordinary arrays, and runs on NumPy's rows when Numba is switched off.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model, type_callable

from priorly._arrays import Floats
from priorly._numba.simd import WIDTH

#: An array of numbers or of vectors, and one of its entries.
LaneArray: TypeAlias = Any
Entry: TypeAlias = Any


def in_lanes(array: Floats) -> LaneArray:
    """The array is contiguous, and the caller keeps it alive. Indices are not checked."""
    return array.reshape(-1, WIDTH)


class _LaneVectorType(types.Type):
    pass


class _LaneArrayType(types.Type):
    pass


_extend: Any = (register_model, type_callable, lower_builtin, models, templates, types)
_register_model, _type_callable, _lower, _models, _templates, _types = _extend
_VECTOR, _ARRAY = _LaneVectorType("lane_vector"), _LaneArrayType("lane_array")
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_POINTER = _DOUBLES.as_pointer()
_register_model(_LaneVectorType)(lambda manager, kind: _models.PrimitiveModel(manager, kind, _DOUBLES))
_register_model(_LaneArrayType)(lambda manager, kind: _models.PrimitiveModel(manager, kind, _POINTER))


def _define(function: Any, result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Teach Numba one signature of `function`. Numbers among its arguments are spread over the lanes."""

    def generic(self: Any, given: Any, keywords: Any) -> Any:
        fits = len(given) == len(arguments) and all(
            one == wanted or (isinstance(one, _types.Number) and isinstance(wanted, _types.Number))
            for one, wanted in zip(given, arguments, strict=True)
        )
        return result(*arguments) if fits else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        made = emit(builder, *(_spread(builder, value) for value in values))
        return context.get_dummy_value() if result == _types.none else made

    template = type("LaneTemplate", (_templates.AbstractTemplate,), {"key": function, "generic": generic})
    _templates.infer_global(function)(template)
    _lower(function, *arguments)(lower)


def _spread(builder: Any, value: Any) -> Any:
    if value.type != ir.DoubleType():
        return value
    first = builder.insert_element(_DOUBLES(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=("contract",))


def _load(builder: Any, start: Any, index: Any) -> Any:
    return builder.load(builder.gep(start, [index], inbounds=True), align=8)


def _store(builder: Any, start: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(start, [index], inbounds=True), align=8)


def _view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(context.make_array(signature.args[0])(context, builder, values[0]).data, _POINTER)


_type_callable(in_lanes)(lambda context: lambda array: _ARRAY)
_lower(in_lanes, _types.Array)(_view)
_define(operator.getitem, _VECTOR, (_ARRAY, _types.intp), _load)
for _entry in (_VECTOR, _types.float64):
    _define(operator.setitem, _types.none, (_ARRAY, _types.intp, _entry), _store)
for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _pair in ((_VECTOR, _VECTOR), (_VECTOR, _types.float64), (_types.float64, _VECTOR)):
        for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
            _define(_operator, _VECTOR, _pair, _arithmetic(_instruction))

"""Calling users' functions from compiled code.

A function is reached through its address, so the filters are compiled once, for all models. Behind
the address is a compiled loop over the points, or else a callback into Python. Either has the form
`(points, count, inputs, controls, results)`: `inputs` holds the gap and then the controls, and
`results` an outcome and then each point's values.
"""

import ctypes
import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from priorly._numba.jit import lean
from priorly._numba.simd import Pointer, address_of

#: The outcomes. A negative one is the ticket of an error that Python has kept.
UNFINISHED, DONE = 0.0, 1.0

#: A function's entry in `params`. `EXPLAIN` is a callback that finds out why a call went wrong.
EVALUATE, EXPLAIN, RESULT_SIZE, ENTRY_SIZE = range(4)

CALLBACK = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p
)


@lean
def call(
    entry: Pointer, points: Pointer, count: int, inputs: Pointer, controls: int, results: Pointer
) -> bool:
    """Evaluate a function at `count` points. False if it fails, or gives anything but finite numbers."""
    results[0] = UNFINISHED
    _call_address(int(entry[EVALUATE]), points, count, inputs, controls, results)
    sound = results[0] == DONE
    for index in range(count * int(entry[RESULT_SIZE])):
        sound &= math.isfinite(results[1 + index])
    if not sound and results[0] >= UNFINISHED:
        _call_address(int(entry[EXPLAIN]), points, count, inputs, controls, results)
    return bool(results[0] == DONE)


def _call_address(
    address: int, points: Pointer, count: int, inputs: Pointer, controls: int, results: Pointer
) -> None:
    """This body runs only when Numba is switched off."""
    CALLBACK(address)(points.ctypes.data, count, inputs.ctypes.data, controls, results.ctypes.data)


def _typed_call(
    context: Any, address: Any, points: Any, count: Any, inputs: Any, controls: Any, results: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [address_of(builder, value) for value in values[1:]]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)
        return context.get_dummy_value()

    return types.none(types.int64, points, types.int64, inputs, types.int64, results), emit


_intrinsic, _overload = list[Any]([intrinsic, overload])
_native_call = _intrinsic(_typed_call)
_overload(_call_address, jit_options={"_nrt": False}, strict=False)(
    lambda *kinds: (
        lambda address, points, count, inputs, controls, results: _native_call(
            address, points, count, inputs, controls, results
        )
    )
)

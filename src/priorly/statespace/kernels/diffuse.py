"""The exactly diffuse start: directions with a flat prior, until readings pin them down."""

import math

from priorly._numba.jit import lean
from priorly._numba.simd import Pointer, add_scaled, at, clear, copy
from priorly.statespace.kernels.factors import merge
from priorly.statespace.kernels.workspace import DIFFUSE_EVIDENCE, IS_DIFFUSE, Core

_CANCELLED = 1e-10
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@lean
def exact_dot(left: Pointer, left_step: int, right: Pointer, right_step: int, count: int) -> float:
    """An inner product that is 0 where its terms cancel: any rounding left would count as infinite."""
    result = size = 0.0
    for index in range(count):
        term = left[index * left_step] * right[index * right_step]
        result += term
        size += abs(term)
    return result if abs(result) > _CANCELLED * size else 0.0


@lean
def move_diffuse(core: Core) -> None:
    n, stride = core.n, core.stride
    for row in range(n):
        line = at(core.diffuse, row * stride)
        for column in range(n):
            core.spare[column] = exact_dot(line, 1, at(core.transition, column), stride, n)
        copy(line, core.spare, n)
    _check_end(core)


@lean
def isolate(core: Core, sensor: Pointer) -> int:
    """Rotate the flat rows so that `sensor` sees just one. Returns that row, or -1 if it sees none."""
    stride, pivot, seen = core.stride, -1, 0.0
    for row in range(core.n):
        line = at(core.diffuse, row * stride)
        effect = exact_dot(line, 1, sensor, 1, core.n)
        if effect == 0.0:
            continue
        if pivot < 0:
            pivot, seen = row, effect
            continue
        top, length = at(core.diffuse, pivot * stride), math.hypot(seen, effect)
        cos, sin = seen / length, effect / length
        for column in range(stride):
            upper, lower = top[column], line[column]
            top[column] = _exact_sum(cos * upper, sin * lower)
            line[column] = _exact_sum(cos * lower, -sin * upper)
        seen = length
    core.spare[0] = seen
    return pivot


@lean
def resolve(core: Core, pivot: int, index: int, precision: float) -> None:
    """Spend reading `index`, which `condition` has seen, on the flat row that `isolate` found."""
    stride, seen = core.stride, core.spare[0]
    flat, gain = at(core.diffuse, pivot * stride), at(core.gains, index * stride)
    doubt = at(core.moved, (core.n + index) * stride)
    spread = 1.0 / math.sqrt(precision) if precision > 0.0 else 0.0
    clear(doubt, stride)
    add_scaled(doubt, spread, gain, stride)
    for column in range(stride):
        gain[column] = flat[column] / seen
    add_scaled(doubt, -spread, gain, stride)
    merge(core.factor, doubt, 1, core.n - core.n, core.n, stride, core.spare)
    clear(flat, stride)
    core.status[DIFFUSE_EVIDENCE] -= _HALF_LOG_2PI + math.log(abs(seen))
    _check_end(core)


@lean
def _exact_sum(first: float, second: float) -> float:
    return first + second if abs(first + second) > _CANCELLED * abs(first) else 0.0


@lean
def _check_end(core: Core) -> None:
    for row in range(core.n):
        for column in range(core.n):
            if core.diffuse[row * core.stride + column] != 0.0:
                return
    core.status[IS_DIFFUSE] = 0.0

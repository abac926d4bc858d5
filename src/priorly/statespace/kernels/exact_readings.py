"""Readings without noise, of something that is already certain.

Such a reading's effects are pure rounding, and taking them at face value would wreck the belief. To
tell rounding from doubt, the size of the terms that cancelled inside the sensor's function is needed.

After the m `readings` comes room for their tolerances (2 m), and for m lines of n + 1 numbers.
"""

import math

from priorly._numba.jit import lean
from priorly._numba.simd import Pointer, at, copy
from priorly.statespace.kernels.callbacks import RESULT_SIZE
from priorly.statespace.kernels.nonlinear_system import PAIR, SENSOR_COUNT, Parts, evaluate, wrap
from priorly.statespace.kernels.workspace import Core

EPSILON = 2.0**-52
_CANCELLED, _AGREES = 1e-10, 1e-9  # as in the linear filter


@lean
def doubt_in(core: Core, sources: int, column: int) -> float:
    """The sum of the sizes of the sources' effects on a state: about its sd."""
    doubt = 0.0
    for row in range(sources):
        doubt += abs(core.factor[row * core.stride + column])
    return doubt


@lean
def measure_terms(
    core: Core, parts: Parts, reach: float, readings: Pointer, points: Pointer, results: Pointer
) -> bool:
    """For each exact reading, note how small an effect and an error can be. False if a function fails."""
    n, m, first = parts.n, parts.m, 0
    least_effect, least_error = at(readings, m), at(readings, 2 * m)
    for sensor in range(int(parts.params[SENSOR_COUNT])):
        pair = at(parts.motion, (1 + sensor) * PAIR)
        size, wanted = int(pair[RESULT_SIZE]), False
        for index in range(first, first + size):
            wanted |= core.sensor_cov[index * (m + 1)] == 0.0 and not math.isnan(parts.y[index])
        if wanted:
            doubts = at(points, (n + 1) * n)
            copy(points, core.mean, n)
            for column in range(n):
                doubts[column] = doubt_in(core, n, column)
                copy(at(points, (1 + column) * n), core.mean, n)
                points[(1 + column) * n + column] += 1e-4 * doubts[column] + 1e-8 * abs(core.mean[column])
            if not evaluate(parts, pair, first, points, n + 1, results):
                return False
            for index in range(size):
                centre = results[1 + index]
                doubt, terms = 0.0, abs(centre)
                for column in range(n):
                    shift = points[(1 + column) * n + column] - core.mean[column]
                    rise = results[1 + (1 + column) * size + index] - centre
                    slope = (
                        abs(wrap(rise) if parts.angles[n + first + index] else rise) / shift if shift else 0.0
                    )
                    doubt += slope * doubts[column]
                    terms += slope * abs(core.mean[column])
                least_effect[first + index] = _CANCELLED * doubt + 8.0 * EPSILON * terms / reach
                least_error[first + index] = _AGREES * terms
        first += size
    return True


@lean
def drop_certain(core: Core, n: int, readings: Pointer) -> bool:
    """Mark as missing each exact reading that the belief and earlier ones settle. False if it differs."""
    m, kept = core.m, 0
    least_effect, least_error, lines = at(readings, m), at(readings, 2 * m), at(readings, 3 * m)
    for index in range(m):
        if core.sensor_cov[index * (m + 1)] != 0.0 or math.isnan(readings[index]):
            continue
        line = at(lines, kept * (n + 1))  # the sources' effects, and the error
        for row in range(n):
            line[row] = core.factor[row * core.stride + n + index]
        line[n] = readings[index] - core.mean[n + index]
        for earlier in range(kept):
            unit, share = at(lines, earlier * (n + 1)), 0.0
            for row in range(n):
                share += unit[row] * line[row]
            for row in range(n + 1):
                line[row] -= share * unit[row]
        squares = curved = 0.0
        for row in range(n):
            squares += line[row] ** 2
        for row in range(n, n + index + 1):
            curved += core.factor[row * core.stride + n + index] ** 2
        if math.sqrt(squares) > least_effect[index]:
            for row in range(n + 1):
                line[row] /= math.sqrt(squares)
            kept += 1
        elif math.sqrt(curved) <= least_effect[index]:
            if abs(line[n]) > least_error[index] + _AGREES * abs(readings[index]) + 8.0 * least_effect[index]:
                return False
            readings[index] = math.nan
    return True

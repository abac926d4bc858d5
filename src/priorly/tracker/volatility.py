"""A noise level that changes: whether it does, how fast, and what it was at each row."""

import math

import numpy as np

from priorly._arrays import Floats
from priorly._jit import lean, lean_kernel

_MEMORIES = (300.0, 80.0, 25.0, 10.0)  # in rows
_NEEDED = 6.0  # the log evidence that a changing noise level must gain
_CAP = 12.0  # on a squared error, in units of its variance: more is a spike's doing
_LOWEST = 1e-3


@lean
def adapt(level: float, square: float, memory: float) -> float:
    """The noise level after one more squared error, both in units of the usual variance."""
    return max(level + (min(square, _CAP * level) - level) / memory, _LOWEST)


def choose_memory(squares: Floats) -> float:
    """The number of rows over which to average squared errors (NaN: missing); inf for a steady level."""
    count = len(squares)
    if count < 40:
        return math.inf
    scores = {memory: _score(squares, memory) - _NEEDED for memory in _MEMORIES if memory < count / 3}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > _score(squares, math.inf) else math.inf


def levels(squares: Floats, memory: float) -> Floats:
    """The noise level at each row, judged from both sides."""
    before, after = np.empty(len(squares)), np.empty(len(squares))
    _follow(squares, memory, before)
    _follow(squares[::-1].copy(), memory, after)
    return np.asarray(0.5 * (before + after[::-1]))


def _score(squares: Floats, memory: float) -> float:
    return _follow(squares, memory, np.empty(len(squares)))


@lean_kernel
def _follow(squares: Floats, memory: float, found: Floats) -> float:
    """Write the level that each row expects, and return the log score of those forecasts (Student-t, 8)."""
    level, seen, score = 1.0, 3.0, 0.0
    for index in range(len(squares)):
        found[index] = level
        if not math.isnan(squares[index]):
            ratio = 1.0 + squares[index] / (6.0 * level)
            score -= 0.5 * math.log(level * min(ratio, 1e10) ** 9)
            seen += 1.0
            level = adapt(level, squares[index], min(seen, memory))
    return score

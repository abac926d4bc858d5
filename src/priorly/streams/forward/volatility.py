"""A noise level that changes, slowly or with a season: whether it does, and what it was at each row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints
from priorly._numba.jit import lean, lean_kernel

_MEMORIES = (300.0, 80.0, 25.0, 10.0)  # in rows
_NEEDED = 6.0  # the log evidence that a changing noise level must gain
_CAP = 12.0  # on a squared error, in units of its variance: more is a spike's doing
_LOWEST = 1e-3
_MOST_PHASES = 48
_POOLINGS = ((0.0, 1.0), (0.5, 8.0), (1.0, 40.0))  # the weight of a neighbouring phase; the prior's rows


class Rhythm(NamedTuple):
    """The noise level in each of some equal parts of a period. Time 0 is the middle of the first."""

    period: float = 1.0
    factors: Floats = np.ones(1)

    def at(self, t: Floats) -> Floats:
        return self.factors[phase_of(t, self.period, len(self.factors)).astype(np.int64)]


@lean
def phase_of(t: Floats, period: float, phases: int) -> Floats:
    return np.floor(t * phases / period + 0.5) % phases


def choose_rhythm(squares: Floats, t: Floats, periods: Sequence[float]) -> Rhythm | None:
    """The period, if any, whose phases predict squared errors (NaN: missing) clearly better than none."""
    seen = ~np.isnan(squares)
    squares, t, best, needed = squares[seen], t[seen], None, 2 * _NEEDED
    for period in periods:
        count = min(round(period), _MOST_PHASES)
        if len(t) < max(40, 4 * count) or t[-1] - t[0] < 4 * period:
            continue
        phases = phase_of(t, period, count).astype(np.int64)
        steady = _pool(squares, np.zeros_like(phases), 0.0, 1.0, np.empty((3, 1)))
        for neighbour, usual in _POOLINGS:
            work = np.empty((3, count))
            gain = _pool(squares, phases, neighbour * (count > 7), usual, work) - steady
            if gain > needed:
                best, needed = Rhythm(period, work[0] / work[0, phases].mean()), gain
    return best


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
    """Write the level that each row expects, and return the log score of those forecasts."""
    level, seen, score = 1.0, 3.0, 0.0
    for index in range(len(squares)):
        found[index] = level
        if not math.isnan(squares[index]):
            score += _log_score(squares[index], level)
            seen += 1.0
            level = adapt(level, squares[index], min(seen, memory))
    return score


@lean_kernel
def _pool(squares: Floats, phases: Ints, neighbour: float, usual: float, work: Floats) -> float:
    """Write each phase's level to `work[0]`. Returns the log score of each row given all the others."""
    found, sums, counts, size = work[0], work[1], work[2], work.shape[1]
    for phase in range(size):
        found[phase] = 1.0
    for turn in range(4):  # the cap on a squared error follows the level
        for phase in range(size):
            if turn:
                found[phase] = max(sums[phase] / counts[phase], _LOWEST)
            # The prior's rows lie halfway to the usual level, or they would swamp a very quiet phase.
            sums[phase], counts[phase] = usual * math.sqrt(found[phase]), usual
        for index in range(len(squares)):
            phase = phases[index]
            square = min(squares[index], _CAP * found[phase])
            for other, weight in ((phase, 1.0), (phase - 1, neighbour), (phase + 1 - size, neighbour)):
                sums[other] += weight * square
                counts[other] += weight
    score = 0.0
    for index in range(len(squares)):
        phase = phases[index]
        rest = sums[phase] - min(squares[index], _CAP * found[phase])
        score += _log_score(squares[index], max(rest / (counts[phase] - 1.0), _LOWEST))
    return score


@lean
def _log_score(square: float, level: float) -> float:
    """Under a Student-t with 8 degrees of freedom and this variance, less a constant."""
    return -0.5 * math.log(level * min(1.0 + square / (6.0 * level), 1e10) ** 9)

"""One compiled step for a watched series: the tracker's causal step, its intervals and its evidence.

All that a series knows lies in one array, its block: the model, which only learning changes, and
then what the rows change, which starts as zeros.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import lean, quick_kernel
from priorly._numba.simd import SCALAR, Pointer, at, padded, pointer
from priorly.sequential.drivers import aligned_zeros
from priorly.streams.forward import bands, causal
from priorly.streams.forward.causal import Follower, step
from priorly.streams.forward.scales import Kind
from priorly.streams.surprise import SURPRISE_SIZE, evidence

# The columns of `out`. For counts and 0/1 values, the predictive's ends are left to `tracker.bands`:
# their places hold its variance and its reach in standard deviations.
OBSERVED, ESTIMATE, LOWER, UPPER, PREDICTED, PREDICTED_LOWER, PREDICTED_UPPER = range(7)
EVIDENCE, CHANGE_PROBABILITY, IS_ANOMALY, IS_CHANGE, IS_REPEAT, KIND, STATUS, COLUMNS = range(7, 15)
KINDS: tuple[Kind, ...] = ("measurement", "count", "binary")
STATUSES = ("ok", "warming_up", "missing", "late", "replayed", "invalid")
OK, WARMING_UP, MISSING, LATE, REPLAYED, INVALID = range(len(STATUSES))

QUIET = 64  # rows without evidence that end an incident
LONGEST_GAP = 1e12  # usual steps

# The model: where the block's parts start, the pace, the scale and the intervals; then the step's parameters.
_OWN, _MEMORY, _SIZE, _STEP, _SLACK, _POWER, _CENTRE, _UNIT = range(8)
_LOWEST, _HIGHEST, _KIND, _ADAPTS, _SDS, _MISS, _PARAMS = *range(8, 14), 16
# What rows change; then come the step's state and, once a model is learned, the memory of surprises.
_ROWS, _TIME, _WIDENING, _FIT, _ECHO, _ECHO_ROW, _ROW, _FOUND = *range(7), 8
_STATE = _FOUND + padded(len(causal.FIELDS))
_PREDICTED_MEAN, _PREDICTED_VAR, _MEAN, _VAR, _SCORE, _JUMP, _ADJUSTED, _CHANGE = (
    _FOUND + causal.FIELDS.index(name)
    for name in (
        *("predicted_mean", "predicted_var", "mean", "var"),
        *("score", "jump", "adjusted", "change_probability"),
    )
)
_CALIBRATION_RATE = 0.02
_FIT_ROWS = 512.0
_NO_ROWS = np.empty((2, 0))
_BLANK = np.array([[math.nan] * EVIDENCE + [0.0] * (COLUMNS - EVIDENCE)])


class Pace(NamedTuple):
    """The usual gap between rows. Gaps within `slack` of a whole number of steps are taken as whole."""

    step: float
    slack: float


def new_block(follower: Follower, pace: Pace, level: float, readings: int, *, learned: bool) -> Floats:
    recursion, numbers, scale = follower.recursion({"y": 1, "t": 1, "x": 0}), follower.numbers, follower.scale
    own = _PARAMS + padded(len(recursion.params))
    memory = own + _STATE + padded(len(recursion.flat_state) + recursion.scratch)
    block = aligned_zeros(memory + SURPRISE_SIZE * learned)
    block[:_LOWEST] = own, memory, len(block), *pace, scale.power, scale.centre, scale.unit
    block[_LOWEST : _MISS + 1] = (
        0.0 if numbers.floored or scale.power != 1.0 else -math.inf,
        1.0 if numbers.kind == "binary" else math.inf,
        KINDS.index(numbers.kind) if numbers.kind in KINDS else 0,
        numbers.kind == "measurement",
        bands.reach(level, readings),
        1.0 - level,
    )
    block[_PARAMS : _PARAMS + len(recursion.params)] = recursion.params
    return block


def rescaled(fresh: Floats, centre: float, unit: float, usual_gap: float) -> Floats:
    """A copy of a new block, for readings of another size and pace."""
    block = whole_block(fresh)
    block[_CENTRE] = block[_PARAMS + causal.CENTRE] = centre
    block[_UNIT] = block[_PARAMS + causal.UNIT] = unit
    block[_STEP] = usual_gap
    return block


def model_of(block: Floats) -> Floats:
    return block[: int(block[_OWN])]


def check_saved(saved: Floats, *, whole: bool) -> None:
    if len(saved) <= _PARAMS or len(saved) != saved[_SIZE if whole else _OWN]:
        raise ValueError("a model has the wrong length")


def whole_block(saved: Floats) -> Floats:
    """A block from itself, or from its model alone."""
    block = aligned_zeros(int(saved[_SIZE]))
    block[: len(saved)] = saved
    return block


def possible_values(block: Floats) -> tuple[float, float]:
    """The readings that the model can describe."""
    return float(block[_LOWEST]) or (math.ulp(0.0) if block[_POWER] == 0.0 else 0.0), float(block[_HIGHEST])


def recent_fit(block: Floats) -> float:
    """The mean log density of the last few hundred readings, with spikes cut down."""
    return float(block[int(block[_OWN]) + _FIT])


def blank_rows(count: int) -> Floats:
    return _BLANK.repeat(count, 0)


def advance(block: Floats, time: float, y: float, out: Floats, slot: int) -> float:
    """Take in a reading, which may be NaN, and fill a row of `out`. Returns the evidence for an alarm."""
    return _advance_rows(block, time, y, _NO_ROWS, out, slot, 0)


def advance_many(block: Floats, times: Any, values: Any, out: Floats, slot: int, spacing: int) -> float:
    """The rows of `out` are `spacing` apart."""
    return _advance_rows(block, 0.0, 0.0, np.array([times, values]), out, slot, spacing)


def evidence_for(score: float) -> float:
    """The evidence e at which the score, 1 - 2 ** -e², reaches this."""
    return math.sqrt(-math.log2(1.0 - score))


@quick_kernel
def finish(out: Floats, threshold: float) -> bool:
    """Turn evidence into scores, and round. Returns whether any row is of counts or 0/1 values."""
    whole = False
    for row in range(len(out)):
        score = 1.0 - np.exp2(-out[row, EVIDENCE] * out[row, EVIDENCE])
        if out[row, IS_REPEAT]:  # it stays under the threshold, so that score and flag always agree
            score *= 0.5 * threshold
        out[row, EVIDENCE] = max(np.floor(1e6 * score) / 1e6, threshold * out[row, IS_ANOMALY])
        out[row, CHANGE_PROBABILITY] = np.rint(1e6 * out[row, CHANGE_PROBABILITY]) / 1e6
        if math.isinf(out[row, OBSERVED]):
            out[row, OBSERVED] = math.nan
        whole |= out[row, KIND] != 0.0
    return whole


@quick_kernel
def _advance_rows(
    block: Floats, time: float, y: float, rows: Floats, out: Floats, slot: int, spacing: int
) -> float:
    """One kernel serves both, since two might fuse different operations and differ in the last bit."""
    found = 0.0
    for index in range(max(rows.shape[1], 1)):
        if rows.shape[1]:
            time, y = rows[0, index], rows[1, index]
        found = _advance(block, time, y, out, slot + index * spacing)
    return found


@lean
def _advance(block: Floats, time: float, y: float, out: Floats, slot: int) -> float:
    model, row = pointer(block, SCALAR), at(pointer(out, SCALAR), slot * COLUMNS)
    start, memory = int(model[_OWN]), int(model[_MEMORY])
    own = at(model, start)
    gap = min((time - own[_TIME]) / model[_STEP], LONGEST_GAP) if own[_ROWS] else 0.0
    whole = np.rint(gap)
    own[_ROW], own[_ROW + 1] = y, whole if whole and abs(gap - whole) <= model[_SLACK] else gap
    own[_TIME], own[_ROWS] = time, own[_ROWS] + 1.0
    step(
        block[_PARAMS:start],
        block[start + _STATE : memory],
        block[start + _ROW : start + _FOUND],
        block[start + _FOUND : start + _STATE],
    )
    sds, sd = model[_SDS] * math.exp(own[_WIDENING]), math.sqrt(own[_PREDICTED_VAR])
    _write_band(model, own[_MEAN], model[_SDS] * math.sqrt(own[_VAR]), at(row, ESTIMATE))
    _write_band(model, own[_PREDICTED_MEAN], sds * sd, at(row, PREDICTED))
    if model[_KIND]:
        row[PREDICTED_LOWER], row[PREDICTED_UPPER] = own[_PREDICTED_VAR] * model[_UNIT] ** 2, sds
    row[KIND], row[CHANGE_PROBABILITY], row[IS_CHANGE] = model[_KIND], own[_CHANGE], own[_JUMP] != 0.0
    row[STATUS] = OK if memory < len(block) else WARMING_UP
    if math.isnan(y):
        return 0.0

    score = own[_SCORE]
    if own[_ROWS] > 1.0:
        # The intervals widen after each miss and narrow after each hit, so they come to hold their share.
        change = _CALIBRATION_RATE * model[_ADAPTS] * ((abs(score) > sds) - model[_MISS])
        own[_WIDENING] = min(max(own[_WIDENING] + change, -0.7), 1.2)
        density = -0.5 * min(score * score, 16.0) - math.log(sd)
        own[_FIT] += (density - own[_FIT]) / min(own[_ROWS] - 1.0, _FIT_ROWS)
    if memory == len(block):
        return 0.0
    found = row[EVIDENCE] = evidence(at(model, memory), y, own[_ADJUSTED], score, sd)
    if found > own[_ECHO] or own[_ROWS] - own[_ECHO_ROW] > QUIET:
        own[_ECHO], own[_ECHO_ROW] = found, own[_ROWS]
    else:
        row[IS_REPEAT] = 1.0
    return found


@lean
def _write_band(model: Pointer, mean: float, half: float, band: Pointer) -> None:
    for place in range(3):
        value = model[_CENTRE] + model[_UNIT] * (mean, mean - half, mean + half)[place]
        if model[_POWER] == 0.0:
            value = math.exp(min(value, 700.0))
        elif model[_POWER] == 0.5:
            value *= abs(value)
        band[place] = min(max(value, model[_LOWEST]), model[_HIGHEST])

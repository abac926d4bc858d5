"""The evidence that something is wrong with a series, where 1 is enough for an alarm.

Three signals are averaged over several spans: the reading; the reading less its seasons, compressed
so that spikes cannot hide a shift of the bulk; and the model's standardised error. With the size of
the errors and the novelty of the recent shape, that gives the statistics. Evidence needs both a
statistic that is rare by its own past peaks, and errors that the model cannot put down to chance.
"""

import math

from priorly._numba.jit import lean
from priorly._numba.simd import Pointer, at
from priorly.streams.novelty import DIMENSIONS, NOVELTY_SIZE, novelty
from priorly.streams.peaks import RECORD_SIZE, forget, highest, is_gaussian, rarity

_SPANS = 4  # of 1, 4, 16 and 64 rows; for the bulk, four times those
_BASELINE = 2000.0  # rows
_CHANGED, _ACCEPTING = 3.0, 64.0  # standard deviations of the scatter, and the rows to accept them in
_SPIKE = 8.0  # times the usual error: more is not scatter
_SETTLING = 8  # rows after a start, whose errors say nothing
_WILDEST = 100.0  # times the highest peak; a larger glitch would linger in the averages

_RARE = 2.55  # enough rarity
_UNLIKELY = 4.5  # standard deviations that the model's errors must reach, within _RECENT rows
_CERTAIN = 6.0  # standard deviations that suffice where past peaks were all but Gaussian
_KNOWN = 500  # rows, to tell that
_RECENT = 32.0

_VALUE, _BULK, _ERROR, _SIGNALS = range(4)
_SCATTER, _NOVELTY, _STATISTICS = range(_SIGNALS * _SPANS, _SIGNALS * _SPANS + 3)

# The memory. Each signal has an average for each span.
_ROWS, _DOUBT, _USUAL_VALUE, _CENTRE, _SPREAD = range(5)
_SHORT_SCATTER, _LONG_SCATTER, _USUAL_SCATTER, _POINT = range(5, 9)
_AVERAGES = _POINT + DIMENSIONS
_RECORDS = _AVERAGES + _SIGNALS * _SPANS
_EXAMPLES = _RECORDS + _STATISTICS * RECORD_SIZE
SURPRISE_SIZE = _EXAMPLES + NOVELTY_SIZE


@lean
def evidence(memory: Pointer, value: float, adjusted: float, score: float, sd: float) -> float:
    """Take in a row. `adjusted` and the prediction's `sd` are on the model's standard scale."""
    memory[_ROWS] += 1.0
    row, records = memory[_ROWS], at(memory, _RECORDS)
    if row <= _SETTLING:
        score = sd = 0.0
    if row == 1.0:
        memory[_USUAL_VALUE], memory[_CENTRE] = value, adjusted
    rarest = sigmas = plain = 0.0
    for signal in range(_SIGNALS):
        averages = at(memory, _AVERAGES + signal * _SPANS)
        own = at(records, signal * _SPANS * RECORD_SIZE)
        if signal == _VALUE:
            baseline, span = memory[_USUAL_VALUE], 1.0
            reading = _within(value, baseline, _WILDEST * (highest(own) or math.inf))
            memory[_USUAL_VALUE] = _averaged(baseline, reading, min(row, _BASELINE))
        elif signal == _BULK:
            reading, baseline, span = _compressed(memory, adjusted, row), 0.0, 4.0
        else:
            score = _within(score, 0.0, _WILDEST * max(highest(own), _UNLIKELY))
            reading, baseline, span = score, 0.0, 1.0
        for index in range(_SPANS):
            record = at(own, index * RECORD_SIZE)
            averages[index] = _averaged(averages[index], reading, min(row, span))
            size = abs(averages[index] - baseline)
            if signal == _ERROR:
                size *= math.sqrt(min(2.0 * span - 1.0, row))
                sigmas = max(sigmas, size)
                plain = size if size > plain and is_gaussian(record, row) else plain
            rarest = max(rarest, rarity(record, size, row, 2.0 if signal == _ERROR else 0.0))
            span *= 4.0

    record = at(records, _SCATTER * RECORD_SIZE)
    short, long = _scatter(memory, abs(score) * sd, row)
    sigmas = max(sigmas, short, long)
    plain = short if short > plain and is_gaussian(record, row) else plain
    rarest = max(rarest, rarity(record, short, row, 2.0))
    record = at(records, _NOVELTY * RECORD_SIZE)
    novel = rarity(record, _novelty(memory, row), row, 0.0)
    rarest = max(rarest, novel + min(novel, 1.0))  # its early peaks, from few examples, set the bar too high
    if int(row) % 16 < _STATISTICS:
        forget(at(records, int(row) % 16 * RECORD_SIZE), row)

    memory[_DOUBT] = _RECENT if sigmas >= _UNLIKELY else max(memory[_DOUBT] - 1.0, 0.0)
    found = rarest / _RARE if memory[_DOUBT] else min(rarest / _RARE, sigmas / _UNLIKELY)
    gaussian = row > _KNOWN and is_gaussian(at(records, _ERROR * _SPANS * RECORD_SIZE), row)
    return max(found, plain / _CERTAIN if gaussian else 0.0)


@lean
def _averaged(average: float, reading: float, span: float) -> float:
    return reading if span == 1.0 else average + (reading - average) / span


@lean
def _within(reading: float, centre: float, reach: float) -> float:
    return min(max(reading, centre - reach), centre + reach)


@lean
def _compressed(memory: Pointer, adjusted: float, row: float) -> float:
    """The distance from a robust centre in robust spreads, growing only as its logarithm when far out."""
    if row == 1.0:
        return 0.0
    offset, spread, span = adjusted - memory[_CENTRE], memory[_SPREAD] + 1e-3, min(row - 1.0, _BASELINE)
    pull = _within(offset, 0.0, 2.0 * spread if row > _SETTLING else 10.0)
    memory[_CENTRE] += pull / span
    memory[_SPREAD] = _averaged(memory[_SPREAD], abs(pull), span)
    return math.asinh(offset / spread) if row > _SETTLING else 0.0


@lean
def _scatter(memory: Pointer, size: float, row: float) -> tuple[float, float]:
    """How far the errors' size over 16 and 64 rows is from the usual, in standard deviations of its log."""
    count = row - _SETTLING
    if count < 1.0:
        return 0.0, 0.0
    usual = (memory[_USUAL_SCATTER] if count > 1.0 else size) + 1e-3
    memory[_SHORT_SCATTER] = _averaged(memory[_SHORT_SCATTER], size, min(count, 16.0))
    size = min(size, _SPIKE * usual)
    memory[_LONG_SCATTER] = _averaged(memory[_LONG_SCATTER], size, min(count, 64.0))
    short = abs(math.log((memory[_SHORT_SCATTER] + 1e-3) / usual)) * math.sqrt(31.0) / 0.8
    long = abs(math.log((memory[_LONG_SCATTER] + 1e-3) / usual)) * math.sqrt(127.0) / 0.8
    # A lasting change soon becomes the usual, so that its incident ends.
    span = _ACCEPTING if long > _CHANGED else _BASELINE
    memory[_USUAL_SCATTER] = _averaged(memory[_USUAL_SCATTER], size, min(count, span))
    return short, long


@lean
def _novelty(memory: Pointer, row: float) -> float:
    """The recent shape is the reading, its means over 8 and 64 rows, and the mean size of its moves."""
    point, value = at(memory, _POINT), memory[_AVERAGES]
    move = abs(value - point[0]) if row > 1.0 else 0.0
    point[0], point[1] = value, _averaged(point[1], value, min(row, 8.0))
    point[2], point[3] = memory[_AVERAGES + _SPANS - 1], _averaged(point[3], move, min(row, 8.0))
    return novelty(at(memory, _EXAMPLES), point, int(row) - 1)

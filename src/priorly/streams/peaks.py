"""How rare a size is, judged by the largest that the same statistic reached before.

A statistic's excursions each leave one peak. A Pareto tail is fitted to the highest of them (Hill's
estimate, with a weak prior), so a series that often spikes needs a far larger spike to stand out.
"""

import math

from priorly._numba.jit import lean
from priorly._numba.simd import Pointer

KEPT = 10  # peaks
MEMORY = 8192  # rows after which a peak is forgotten

_APART = 16  # rows below the lowest peak that end an excursion
_LONGEST = 128  # a longer excursion leaves several peaks, and so becomes usual
_SHORT = 4  # the length of an excursion until there are enough peaks
_ALIKE = 1.15  # a size within this factor of a peak is no larger
_PRIOR_TAIL, _PRIOR_WEIGHT, _LIGHTEST_TAIL = 0.15, 2.0, 0.12  # about a Gaussian's

# A record: the open excursion's peak and rows; the tail; the peaks, highest first; and their rows.
_OPEN, _BEGAN, _LATEST, _TAIL, _PEAKS = range(5)
_FLOOR = _PEAKS + KEPT - 1
RECORD_SIZE = _PEAKS + 2 * KEPT


@lean
def rarity(record: Pointer, size: float, row: float, least: float) -> float:
    """Minus the log of the share of peaks that would reach `size`, or 0. `size` joins the record.

    While there are too few peaks, as in a constant series, they are taken to reach `least`.
    """
    longest = _LONGEST if record[_FLOOR] else _SHORT
    if record[_OPEN] and (row - record[_LATEST] > _APART or row - record[_BEGAN] >= longest):
        _keep(record, record[_OPEN], row)
        record[_OPEN] = 0.0
    if size <= record[_FLOOR]:
        return 0.0
    if not record[_OPEN]:
        record[_BEGAN] = row
    record[_OPEN], record[_LATEST] = max(record[_OPEN], size), row
    floor = record[_FLOOR] or least
    if not 0.0 < floor < size:
        return 0.0
    fitted, reached = math.log(size / floor) / max(record[_TAIL], _LIGHTEST_TAIL), 0
    while reached < KEPT and _ALIKE * record[_PEAKS + reached] >= size:
        reached += 1
    # One earlier peak may have been an incident. Two make a habit, whatever the tail says.
    return min(fitted, math.log(KEPT / reached)) if reached > 1 else fitted


@lean
def highest(record: Pointer) -> float:
    return float(max(record[_PEAKS], record[_OPEN]))


@lean
def is_gaussian(record: Pointer, row: float) -> bool:
    """Whether, a few incidents apart, the peaks are hardly above those of as many standard normal draws."""
    return bool(record[_FLOOR - 2] ** 2 < 2.0 * math.log(min(row, MEMORY) / (KEPT - 2)))


@lean
def forget(record: Pointer, row: float) -> None:
    """Put in place of an old peak the one that would be expected next below the lowest."""
    for place in range(_PEAKS, _FLOOR + 1):
        if record[place] and row - record[place + KEPT] > MEMORY:
            following = record[_FLOOR] * math.exp(-record[_TAIL] / KEPT)
            for lower in range(place, _FLOOR):
                record[lower], record[lower + KEPT] = record[lower + 1], record[lower + 1 + KEPT]
            _keep(record, following, row)
            return


@lean
def _keep(record: Pointer, peak: float, row: float) -> None:
    """Replace the lowest peak, and fit the tail again."""
    place = _FLOOR
    while place > _PEAKS and record[place - 1] < peak:
        record[place], record[place + KEPT] = record[place - 1], record[place - 1 + KEPT]
        place -= 1
    record[place], record[place + KEPT] = peak, row
    if record[_FLOOR]:
        total = _PRIOR_TAIL * _PRIOR_WEIGHT
        for place in range(_PEAKS, _FLOOR):
            total += math.log(record[place] / record[_FLOOR])
        record[_TAIL] = total / (KEPT - 1 + _PRIOR_WEIGHT)

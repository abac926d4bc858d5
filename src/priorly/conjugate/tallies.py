"""One compiled pass over a long array, which leaves a few rows or totals that say the same."""

from typing import Any

import numpy as np

from priorly._arrays import Floats, Ints
from priorly._jit import inlined, lean_kernel, reassociated
from priorly.conjugate.means import pooled

_LANES = 4  # copies of the table, so that equal values in a row do not wait for each other
_MOST_CELLS = 1 << 21
_STRETCH = 2048


def histogram(y: Any, keys: Any, key_count: int) -> tuple[Floats, Ints, Floats, Ints] | None:
    """The distinct small whole numbers of `y` under each key, with their counts; and the other rows.

    Missing values are dropped. None if there are too many other rows for this to pay.
    """
    largest = np.fmax.reduce(y[:: len(y) // 512 + 1].astype(float))
    if not 0 <= largest * key_count < _MOST_CELLS / 4:
        return None
    width = 2 if largest <= 1 and keys is not None else int(largest * (2 if keys is None else 1.3)) + 8
    cells = key_count * width
    if cells > min(_MOST_CELLS, len(y) / 4):
        return None
    counts, others = (
        np.zeros((_LANES if cells < 4096 else 1, cells), np.int64),
        np.empty(len(y) // 16, np.int64),
    )
    found = _count(y.view(np.uint8) if y.dtype == bool else y, keys, key_count, width, counts, others)
    if found > len(others):
        return None
    totals = counts.sum(axis=0)
    key, value = np.divmod(used := np.flatnonzero(totals), width)
    return value.astype(float), key, totals[used].astype(float), others[:found]


@inlined
def _tally(
    y: Any, keys: Any, key_count: int, width: int, counts: Ints, others: Ints, row: int, found: int
) -> int:
    value = y[row]
    cell = np.uint64(np.int64(value))
    fits = cell < np.uint64(width) and np.int64(value) == value
    if keys is not None:
        key = np.uint64(np.int64(keys[row]))
        cell, fits = cell + key * np.uint64(width), fits and key < np.uint64(key_count)
    if fits:
        counts[cell] += 1
    elif value == value:
        others[min(found, len(others) - 1)] = row
        return found + 1
    return found


@lean_kernel
def _count(y: Any, keys: Any, key_count: int, width: int, counts: Ints, others: Ints) -> int:
    found, lanes = 0, len(counts)
    first, second, third, fourth = counts[0], counts[1 % lanes], counts[2 % lanes], counts[3 % lanes]
    for quad in range(len(y) // 4):
        found = _tally(y, keys, key_count, width, first, others, 4 * quad, found)
        found = _tally(y, keys, key_count, width, second, others, 4 * quad + 1, found)
        found = _tally(y, keys, key_count, width, third, others, 4 * quad + 2, found)
        found = _tally(y, keys, key_count, width, fourth, others, 4 * quad + 3, found)
    for row in range(len(y) // 4 * 4, len(y)):
        found = _tally(y, keys, key_count, width, first, others, row, found)
    return found


def moments(y: Any, copies: Ints | None, count: int) -> tuple[Floats, Floats, Floats, bool]:
    """For each copy: the number of values, their mean and their scatter. And whether any is negative."""
    table = np.zeros((count, 4))
    if copies is None:
        negative = _moments(y, table[0])
        return table[:, 0], table[:, 1], table[:, 2], negative
    negative = _moments_by_copy(y, copies, table)
    seen, first, total, squares = table.T
    shift = total / np.maximum(seen, 1)
    return seen, first + shift, np.maximum(squares - total * shift, 0), negative


@reassociated
def _sums(y: Any, pivot: float) -> tuple[float, float, float, float]:
    seen = total = squares = negative = 0.0
    for row in range(len(y)):
        value = np.float64(y[row])
        offset = value - pivot if value == value else 0.0
        seen += 1.0 if value == value else 0.0
        negative += 1.0 if value < 0 else 0.0
        total += offset
        squares += offset * offset
    return seen, total, squares, negative


@lean_kernel
def _moments(y: Any, out: Floats) -> bool:
    """Each stretch is summed about one of its own values, which bounds the cancellation."""
    any_negative = False
    for start in range(0, len(y), _STRETCH):
        stretch, first = y[start : start + _STRETCH], 0
        while first < len(stretch) - 1 and stretch[first] != stretch[first]:
            first += 1
        pivot = np.float64(stretch[first])
        seen, total, squares, negative = _sums(stretch, pivot)
        if seen:
            mean = pivot + total / seen
            centre, gap_weight = pooled(out[1], out[0], mean, seen)
            out[2] += max(squares - total * total / seen, 0.0) + gap_weight * (mean - out[1]) ** 2
            out[0], out[1] = out[0] + seen, centre
            any_negative |= negative > 0
    return any_negative


@lean_kernel
def _moments_by_copy(y: Any, copies: Ints, table: Floats) -> bool:
    """Each copy is summed about its first value."""
    any_negative = False
    for row in range(len(y)):
        value, copy = np.float64(y[row]), np.uint64(copies[row])
        if value == value:
            if table[copy, 0] == 0:
                table[copy, 1] = value
            offset = value - table[copy, 1]
            table[copy, 0] += 1
            table[copy, 2] += offset
            table[copy, 3] += offset * offset
            any_negative |= bool(value < 0)
    return any_negative

"""How far a point lies from all that were seen before, kept as a bounded set of examples."""

import math

from priorly._numba.jit import lean
from priorly._numba.simd import Pointer, at

DIMENSIONS = 4
_EXAMPLES = 64
_DELAY = 8  # rows before a point becomes an example, so that an incident does not excuse itself

_COUNT, _RADIUS, _RECENT = range(3)  # the radius is squared
_BOOK = _RECENT + _DELAY * DIMENSIONS
NOVELTY_SIZE = _BOOK + _EXAMPLES * DIMENSIONS


@lean
def novelty(memory: Pointer, point: Pointer, row: int) -> float:
    """The distance from `point` to the nearest example. `row` counts from 0."""
    book, earlier = at(memory, _BOOK), at(memory, _RECENT + row % _DELAY * DIMENSIONS)
    count = int(memory[_COUNT])
    distance = math.sqrt(_nearest(book, count, point, 0.0)) if count else 0.0
    if row >= _DELAY:
        apart = _nearest(book, count, earlier, memory[_RADIUS])
        if apart > memory[_RADIUS]:
            _place(book, count, earlier)
            count += 1
            while count == _EXAMPLES:
                memory[_RADIUS] = 1.7 * memory[_RADIUS] if memory[_RADIUS] else max(0.01 * apart, 1e-300)
                count = _thin(book, memory[_RADIUS])
            memory[_COUNT] = count
    _place(earlier, 0, point)
    return distance


@lean
def _nearest(book: Pointer, count: int, point: Pointer, enough: float) -> float:
    """The least squared distance, or any that is at most `enough`."""
    least = math.inf
    for example in range(count):
        square = 0.0
        for axis in range(DIMENSIONS):
            offset = book[example * DIMENSIONS + axis] - point[axis]
            square += offset * offset
        least = min(least, square)
        if least <= enough:
            break
    return least


@lean
def _thin(book: Pointer, radius: float) -> int:
    """Drop each example that has an older one within the radius. Returns how many are left."""
    count = 0
    for example in range(_EXAMPLES):
        point = at(book, example * DIMENSIONS)
        if _nearest(book, count, point, radius) > radius:
            _place(book, count, point)
            count += 1
    return count


@lean
def _place(book: Pointer, example: int, point: Pointer) -> None:
    for axis in range(DIMENSIONS):
        book[example * DIMENSIONS + axis] = point[axis]

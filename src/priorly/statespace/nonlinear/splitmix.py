"""Random numbers from a key and a count of draws, for a step whose state is only floats.

The generator is SplitMix64 (Steele, Lea and Flood, 2014).
"""

import math
from typing import Any

import numpy as np

from priorly._numba.jit import inlined

_GOLDEN, _FIRST_MIX, _SECOND_MIX = (
    np.uint64(number) for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@inlined
def key_of(seed: float) -> Any:
    return _mix(np.uint64(seed))


@inlined
def _mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(key: Any, draw: int) -> float:
    return float(np.int64(_mix(key + np.uint64(draw + 1) * _GOLDEN) >> np.uint64(11))) * 2.0**-53


@inlined
def normal_pair(key: Any, draws: int) -> tuple[float, float, int]:
    """The polar method (Marsaglia and Bray, 1964). Also returns the new count of draws."""
    while True:
        first, second = 2.0 * uniform(key, draws) - 1.0, 2.0 * uniform(key, draws + 1) - 1.0
        square, draws = first * first + second * second, draws + 2
        if 0.0 < square < 1.0:
            stretch = math.sqrt(-2.0 * math.log(square) / square)
            return first * stretch, second * stretch, draws

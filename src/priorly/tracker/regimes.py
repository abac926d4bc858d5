"""Regimes in a series that moves more than it is noisy, such as an economic one.

There, drift can explain any turn away, and what makes a new regime is a matter of scale. So the
series is cut into straight lines, by a Bayesian segmentation that looks at it from a distance. A cut
stands only if a plain random walk would hardly have made it.
"""

import math

import numpy as np

from priorly._arrays import Floats, Ints
from priorly._numba.jit import lean, lean_kernel

_EFFECTIVE_ROWS = 100.0  # departures from a line are autocorrelated, so more rows add no more evidence
_NOISE_PRIOR, _LEVEL_PRIOR, _SLOPE_PRIOR = 0.3, 10.0, 300.0  # of the series' variance; of the noise's
_CUT_COST = 4.0  # minus the log of the prior odds of a cut
_SHORTEST = 3
_PLACES = 120  # at which cuts are tried first


def find_regimes(shape: Floats, walk: Floats, t: Floats, bias: float) -> list[tuple[int, int, Floats]]:
    """Each cut's row, and the probabilities of the rows from a first one on, as (row, first, chances).

    `shape` is the series without spikes or seasons, and `walk` is the same on the model's scale.
    """
    count, spread = len(shape), shape.std()
    if count < 4 * _SHORTEST or not spread > 0 or t[-1] == t[0]:
        return []
    y, x = (shape - shape.mean()) / spread, (t - t[0]) / (t[-1] - t[0])
    sums = np.zeros((count + 1, 5))
    np.cumsum(np.column_stack([x, y, x * x, x * y, y * y]), axis=0, out=sums[1:])
    places = np.append(np.arange(0, count, -(-count // _PLACES)), count)
    cuts, odds = np.zeros(len(places), np.int64), np.full(count, -np.inf)
    edges = cuts[: _segment(sums, places, _CUT_COST - bias, np.empty(len(places)), cuts, odds)].tolist()[::-1]
    moves, gaps, regimes = np.diff(walk), np.maximum(np.diff(t), 1e-3), []
    for before, row, after in zip(edges, edges[1:], edges[2:], strict=False):
        first, stop = (before + row + 1) // 2, (row + after + 1) // 2
        weights = np.exp(np.minimum(odds[first:stop] - odds[row], 0.0))
        chance = _logistic(odds[row] + math.log(weights.sum()))
        chance *= _logistic(bias + _against_a_walk(moves, gaps, before, row, after))
        regimes.append((row, first, chance * weights / weights.sum()))
    return regimes


def _against_a_walk(moves: Floats, gaps: Floats, before: int, row: int, after: int) -> float:
    """Log odds that the drift changed at `row`, or that the level moved there faster than a walk does."""
    scaled = np.sort(np.abs(moves - gaps * moves.sum() / gaps.sum()) / np.sqrt(gaps))
    sd = scaled[int(0.8 * len(scaled))] / 1.2816 or scaled.mean()
    sd = max(sd, 3e-3 * float(np.abs(moves).mean())) or 1.0
    sides = slice(before, row - 1), slice(row, after - 1)
    spans = [gaps[side].sum() for side in sides]
    rates = [moves[side].sum() / span for side, span in zip(sides, spans, strict=True)]
    bend = (rates[0] - rates[1]) ** 2 / (1 / spans[0] + 1 / spans[1])
    near = slice(max(row - 6, 0), row + 5)
    path, time = (np.cumsum([0.0, *one[near]]) for one in (moves - gaps * moves.sum() / gaps.sum(), gaps))
    rush = ((path - path[:, None]) ** 2 / np.maximum(np.abs(time - time[:, None]), 1e-9)).max()
    doubt = 1.0 + 10.0 / len(moves)  # about the sd
    return float(max(0.5 * bend / sd**2 - 6.0 * doubt, 0.5 * rush / sd**2 - 9.0 * doubt))


def _logistic(odds: float) -> float:
    return 1.0 / (1.0 + math.exp(-max(odds, -700.0)))


@lean_kernel
def _segment(sums: Floats, places: Ints, cost: float, best: Floats, cuts: Ints, odds: Floats) -> int:
    """Write the likeliest segments' edges to `cuts`, from the last, and return how many there are.

    `odds` gets the log odds of each cut being at each row near it, given its neighbours.
    """
    best[0] = 0.0
    for stop in range(1, len(places)):
        best[stop] = -math.inf
        for start in range(stop):
            height = best[start] + _line_evidence(sums, places[start], places[stop]) - cost
            if height > best[stop]:
                best[stop], cuts[stop] = height, start
    count, place = 0, len(places) - 1
    while place:
        best[count], count, place = places[place], count + 1, cuts[place]
    for index in range(count):
        cuts[index] = int(best[index])
    cuts[count] = 0
    for index in range(1, count):
        before, after, height = cuts[index + 1], cuts[index - 1], -math.inf
        whole = _line_evidence(sums, before, after) + cost
        for row in range((before + cuts[index] + 1) // 2, (cuts[index] + after + 1) // 2):
            odds[row] = _line_evidence(sums, before, row) + _line_evidence(sums, row, after) - whole
            if odds[row] > height:
                height, cuts[index] = odds[row], row
    return count + 1


@lean
def _line_evidence(sums: Floats, start: int, stop: int) -> float:
    """The discounted log evidence of one line with its own noise (Normal-inverse-Gamma), less a constant."""
    count = stop - start
    if count < _SHORTEST:
        return -math.inf
    weight = min(1.0, _EFFECTIVE_ROWS / (len(sums) - 1))
    x, y = sums[stop, 0] - sums[start, 0], sums[stop, 1] - sums[start, 1]
    xx = max(sums[stop, 2] - sums[start, 2] - x * x / count, 0.0)
    xy = sums[stop, 3] - sums[start, 3] - x * y / count
    level, slope = weight * count + 1.0 / _LEVEL_PRIOR, weight * xx + 1.0 / _SLOPE_PRIOR
    left = weight * (sums[stop, 4] - sums[start, 4]) - (weight * y) ** 2 / level - (weight * xy) ** 2 / slope
    shape = 1.0 + 0.5 * weight * count
    occam = 0.5 * math.log(level * _LEVEL_PRIOR * slope * _SLOPE_PRIOR / _NOISE_PRIOR**2)
    return math.lgamma(shape) - shape * math.log(_NOISE_PRIOR + 0.5 * left) - occam

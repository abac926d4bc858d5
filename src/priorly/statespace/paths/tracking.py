"""Following a path with nothing given: its noise, its wild readings, its jumps and its course."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from priorly._arrays import Bools, Floats, Ints
from priorly.statespace.paths.velocity import STANDARD, Wandering, learn, stretches_of

SPIKE, JUMP = range(2)

_PRIOR_LOG_ODDS = np.log([1e-3, 1e-4])  # of each kind of event, at a row
_SLAB = 100.0  # an event's size has this many times the variance of its estimate
_ROUNDS = 12
_RIVALS = 3  # rows on either side, among which one event is taken per round
_NEIGHBOURS = (21, 41)  # rows that show how rough the path is around each kind of event
_LEAP = 1e4  # times the usual speed
_CAUSAL = STANDARD.replace(noise_df=8)
_WHOLE_STATE = STANDARD.replace(H=np.eye(2))


class Course(NamedTuple):
    """Arrays are (time, coordinate), or for events (kind, time) and (kind, time, coordinate)."""

    wanderings: list[Wandering]
    mean: Floats
    sd: Floats
    velocity: Floats
    predicted: Floats
    predicted_sd: Floats
    chances: Floats
    events: Bools
    sizes: Floats


class _Hindsight(NamedTuple):
    mean: Floats
    sd: Floats
    velocity: Floats
    sizes: Floats  # of an event of each kind, if there were one
    squares: Floats  # of those sizes in their sds; NaN where nothing can be said


def follow(y: Floats, t: Floats, groupings: Sequence[Sequence[Sequence[int]]], sensitivity: float) -> Course:
    """`y` is (time, coordinate). The coordinates of a group share parameters; the evidence picks a grouping.

    Each round learns the parameters, and then takes the clearest events. A spike is left out from then
    on, unless it comes to look ordinary. The path starts afresh after a jump.
    """
    origin = np.nanmedian(y, axis=0)
    y, bias = y - origin, _PRIOR_LOG_ODDS[:, None] + 3.0 * math.log(sensitivity)
    events, guesses = np.zeros((2, len(y)), bool), dict[tuple[int, ...], Wandering]()
    observed = np.flatnonzero(~np.isnan(y).all(axis=1))
    events[JUMP] = _leaps(y, t)
    _mark_bursts(events, observed)
    enough = np.maximum(3, np.count_nonzero(~np.isnan(y), axis=0) / 2)  # ordinary readings
    for rounds_left in reversed(range(_ROUNDS)):
        starts = np.flatnonzero(events[JUMP]).tolist()
        wanderings = _learn(np.where(events[SPIKE, :, None], np.nan, y), t, starts, groupings, guesses)
        seen = _look_back(y, t, events[SPIKE], starts, wanderings)
        odds = _log_odds(seen.squares) + bias
        revised = _with_fresh(events, odds)
        if starts:  # a jump can be measured only across it
            across = _look_back(y, t, events[SPIKE], [], wanderings)
            jump_odds = _log_odds(across.squares, local=False)[JUMP] + bias[JUMP]
            odds[JUMP, starts], seen.sizes[JUMP, starts] = jump_odds[starts], across.sizes[JUMP, starts]
            _settle_jumps(revised[JUMP], starts, jump_odds)
        revised[SPIKE] &= odds[SPIKE] > 0
        _mark_bursts(revised, observed)
        left = np.count_nonzero(~np.isnan(y[~revised.any(axis=0)]), axis=0)
        if not rounds_left or np.array_equal(revised, events) or (left < enough).any():
            break
        events = revised
    predicted, spread = np.stack(
        [_predict(y[:, axis], t, one) for axis, one in enumerate(wanderings)], axis=-1
    )
    chances, exact = special.expit(odds), [one.exact for one in wanderings]
    seen.sd[:, exact] *= 0.0
    spread[:, exact] *= 0.0
    return Course(
        wanderings,
        seen.mean + origin,
        seen.sd,
        seen.velocity,
        predicted + origin,
        spread,
        chances,
        events,
        seen.sizes,
    )


def _leaps(y: Floats, t: Floats) -> Bools:
    """Steps so vast that a first fit would take them for noise, and then see nothing else."""
    leaps = np.zeros(len(y), bool)
    for column in y.T:
        rows = np.flatnonzero(~np.isnan(column))
        speeds = np.abs(np.diff(column[rows])) / np.maximum(np.diff(t[rows]), 1.0)
        if speeds.any():
            around = ndimage.median_filter(speeds, _NEIGHBOURS[SPIKE], mode="mirror")
            leaps[rows[1:]] |= speeds > _LEAP * np.maximum(around, np.median(speeds[speeds > 0]))
    return leaps


def _learn(
    y: Floats,
    t: Floats,
    starts: list[int],
    groupings: Sequence[Sequence[Sequence[int]]],
    guesses: dict[tuple[int, ...], Wandering],
) -> list[Wandering]:
    """Each coordinate's parameters. `guesses` holds the latest for each group."""
    stretches, evidence = [stretches_of(column, t, starts) for column in y.T], {}
    for group in {tuple(group) for grouping in groupings for group in grouping}:
        guesses[group], evidence[group] = learn(
            [one for axis in group for one in stretches[axis]], guesses.get(group)
        )
    best = max(groupings, key=lambda grouping: sum(evidence[tuple(group)] for group in grouping))
    by_axis = {axis: guesses[tuple(group)] for group in best for axis in group}
    return [by_axis[axis] for axis in range(y.shape[1])]


def _look_back(
    y: Floats, t: Floats, spikes: Bools, starts: list[int], wanderings: list[Wandering]
) -> _Hindsight:
    found = np.empty((7, *y.shape))
    for start, stop in pairwise([0, *starts, len(y)]):
        for axis, wandering in enumerate(wanderings):
            rows = slice(start, stop)
            with np.errstate(divide="ignore", invalid="ignore"):
                found[:, rows, axis] = list(_smooth(y[rows, axis], t[rows], spikes[rows], wandering))
    return _Hindsight(found[0], found[1], found[2], found[3::2], found[4::2])


def _smooth(y: Floats, t: Floats, spikes: Bools, wandering: Wandering) -> Iterator[Floats]:
    """The position, its sd and the velocity; then for each kind of event, the size and its square."""
    unit, given = wandering.unit, wandering.standardised(np.where(spikes, np.nan, y), t)
    smoothed = STANDARD.smooth(**given)
    known = np.where(np.isfinite(smoothed.cov[:, 0, 0]), 1.0, np.nan)
    mean, var = unit * smoothed.mean[:, 0] * known, unit**2 * smoothed.cov[:, 0, 0] * known
    yield from (mean, np.sqrt(var), unit / wandering.memory * smoothed.mean[:, 1])

    # Each reading against what all the others say.
    left = np.where(spikes, 1.0, 1.0 - var / wandering.noise_var)
    miss = np.where(left > 1e-10, (y - mean) / left, np.nan)
    yield from (miss, miss**2 * left / (wandering.noise_var + spikes * var))

    # The push on the position that hindsight sees in each step.
    ahead = _WHOLE_STATE.filter(**given | {"y": np.column_stack([given["y"], np.full(len(y), np.nan)])})
    (first, shared), (_, second) = np.moveaxis(ahead.predicted_signal_cov, 0, -1)
    weights = np.column_stack([second, -shared]) / (first * second - shared**2)[:, None]
    pull = np.einsum("ti,ti->t", weights, smoothed.mean - ahead.predicted_mean)
    precision = weights[:, 0] - np.einsum("ti,tij,tj->t", weights, smoothed.cov, weights)
    size = np.where((precision > 1e-9 * weights[:, 0]) & ~np.isnan(given["y"]), pull / precision, np.nan)
    yield from (unit * size, size**2 * precision)


def _log_odds(squares: Floats, local: bool = True) -> Floats:
    """The Bayes factor of an event, (kind, time). With `local`, a rough stretch needs a larger one."""
    odds = np.full(squares.shape[:2], -np.inf)
    for kind, mine in enumerate(squares):
        count = np.count_nonzero(~np.isnan(mine), axis=1)
        count, total = count[count > 0], np.nansum(mine[count > 0], axis=1)
        around = ndimage.median_filter(total / special.chdtri(count, 0.5), _NEIGHBOURS[kind], mode="mirror")
        odds[kind, ~np.isnan(mine).all(axis=1)] = 0.5 * (
            total / np.maximum(around * local, 1.0) * _SLAB / (1 + _SLAB) - count * math.log1p(_SLAB)
        )
    return odds


def _with_fresh(events: Bools, odds: Floats) -> Bools:
    """Add each likely event that is the clearest among its rivals."""
    fresh = np.where(events, -np.inf, odds)
    best = fresh.max(axis=0)
    chosen = (best > 0) & (best == ndimage.maximum_filter1d(best, 2 * _RIVALS + 1))
    return np.asarray(events | (chosen & (fresh.argmax(axis=0) == np.arange(2)[:, None])))


def _settle_jumps(jumps: Bools, starts: list[int], odds: Floats) -> None:
    """Move each earlier jump to the best row nearby, or drop it, now that more is known."""
    for row in starts:
        first = max(row - _RIVALS, 0)
        jumps[row] = False
        near = slice(first, row + _RIVALS + 1)
        best = row if jumps[near].any() else first + int(odds[near].argmax())
        jumps[best] = odds[best] > 0


def _mark_bursts(events: Bools, observed: Ints) -> None:
    """A few readings before a jump, since the last one or the start, are spikes and no regime."""
    for start, stop in pairwise([0, *np.flatnonzero(events[JUMP, observed]).tolist()]):
        if stop - start <= _RIVALS:
            events[JUMP, observed[[start, stop]]] = False
            events[SPIKE, observed[start:stop]] = True


def _predict(y: Floats, t: Floats, wandering: Wandering) -> Floats:
    """Each row's prediction and its sd. This filter sees only the past, so heavy tails guard it."""
    trace = _CAUSAL.filter(**wandering.standardised(y, t))
    var = wandering.unit**2 * trace.predicted_signal_cov[:, 0, 0] + wandering.noise_var
    return np.array([wandering.unit * trace.predicted_mean, np.sqrt(np.where(np.isinf(var), np.nan, var))])

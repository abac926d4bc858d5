"""Tracking a path with nothing given: its noise, its outliers, its jumps and its states.

Events are found from the smoother's auxiliary residuals (Harvey and Koopman, 1992; de Jong and Penzer, 1998),
under the priors of `statespace.events`.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from priorly._arrays import Bools, Floats, Ints
from priorly.statespace.events import JUMP, LONGEST_BURST, OUTLIER, log_bayes_factor, prior_log_odds
from priorly.statespace.paths.velocity import STANDARD, VelocityModel, fit_velocity, segments_of

_ROUNDS = 12  # of fitting and finding events; a few are usually enough
_RIVALS = LONGEST_BURST  # rows on either side, among which one event is taken per round
_NEIGHBOURS = (21, 41)  # rows that show how rough the path is around each kind of event
_LEAP = 1e4  # times the usual speed
_FEWEST_ORDINARY = 3  # readings of a coordinate that must be no event; so must half of them
_ROUNDING = 1e-9  # a share of a variance or a precision below which it is only rounding
_ROBUST = STANDARD.replace(noise_df=8)  # tails just heavy enough to shrug off a wild reading
_WHOLE_STATE = STANDARD.replace(H=np.eye(2))


class PathEstimate(NamedTuple):
    """Arrays are (time, coordinate), or for events (kind, time) and (kind, time, coordinate)."""

    velocity_models: list[VelocityModel]
    mean: Floats
    sd: Floats
    velocity: Floats
    predicted: Floats
    predicted_sd: Floats
    probabilities: Floats
    events: Bools
    sizes: Floats


class _SmoothedPath(NamedTuple):
    mean: Floats
    sd: Floats
    velocity: Floats
    sizes: Floats  # of an event of each kind, if there were one
    squares: Floats  # of those sizes in their sds; NaN where nothing can be said


def track_path(
    y: Floats, t: Floats, groupings: Sequence[Sequence[Sequence[int]]], sensitivity: float
) -> PathEstimate:
    """`y` is (time, coordinate). The coordinates of a group share parameters; the evidence picks a grouping.

    Each round learns the parameters, and then takes the clearest events. An outlier is left out from then
    on, unless it comes to look ordinary. The path starts afresh after a jump.
    """
    origin = np.nanmedian(y, axis=0)
    y, prior = y - origin, prior_log_odds(sensitivity)[:, None]
    events, guesses = np.zeros((2, len(y)), bool), dict[tuple[int, ...], VelocityModel]()
    observed = np.flatnonzero(~np.isnan(y).all(axis=1))
    events[JUMP] = _leaps(y, t)
    _mark_bursts(events, observed)
    enough = np.maximum(_FEWEST_ORDINARY, np.count_nonzero(~np.isnan(y), axis=0) / 2)
    for rounds_left in reversed(range(_ROUNDS)):
        starts = np.flatnonzero(events[JUMP]).tolist()
        velocity_models = _fit_groups(
            np.where(events[OUTLIER, :, None], np.nan, y), t, starts, groupings, guesses
        )
        smoothed_path = _smooth_path(y, t, events[OUTLIER], starts, velocity_models)
        odds = _log_bayes_factors(smoothed_path.squares) + prior
        revised = _with_new_events(events, odds)
        if starts:  # a jump can be measured only across it
            across = _smooth_path(y, t, events[OUTLIER], [], velocity_models)
            jump_odds = _log_bayes_factors(across.squares, local=False)[JUMP] + prior[JUMP]
            odds[JUMP, starts], smoothed_path.sizes[JUMP, starts] = (
                jump_odds[starts],
                across.sizes[JUMP, starts],
            )
            _settle_jumps(revised[JUMP], starts, jump_odds)
        revised[OUTLIER] &= odds[OUTLIER] > 0
        _mark_bursts(revised, observed)
        ordinary = np.count_nonzero(~np.isnan(y[~revised.any(axis=0)]), axis=0)
        if not rounds_left or np.array_equal(revised, events) or (ordinary < enough).any():
            break
        events = revised
    predicted, predicted_sd = np.stack(
        [_predict(y[:, axis], t, one) for axis, one in enumerate(velocity_models)], axis=-1
    )
    probabilities, exact = special.expit(odds), [one.exact for one in velocity_models]
    smoothed_path.sd[:, exact] *= 0.0
    predicted_sd[:, exact] *= 0.0
    return PathEstimate(
        velocity_models,
        smoothed_path.mean + origin,
        smoothed_path.sd,
        smoothed_path.velocity,
        predicted + origin,
        predicted_sd,
        probabilities,
        events,
        smoothed_path.sizes,
    )


def _leaps(y: Floats, t: Floats) -> Bools:
    """Steps so vast that a first fit would take them for noise, and then see nothing else."""
    leaps = np.zeros(len(y), bool)
    for column in y.T:
        rows = np.flatnonzero(~np.isnan(column))
        speeds = np.abs(np.diff(column[rows])) / np.maximum(np.diff(t[rows]), 1.0)
        if speeds.any():
            around = ndimage.median_filter(speeds, _NEIGHBOURS[OUTLIER], mode="mirror")
            leaps[rows[1:]] |= speeds > _LEAP * np.maximum(around, np.median(speeds[speeds > 0]))
    return leaps


def _fit_groups(
    y: Floats,
    t: Floats,
    starts: list[int],
    groupings: Sequence[Sequence[Sequence[int]]],
    guesses: dict[tuple[int, ...], VelocityModel],
) -> list[VelocityModel]:
    """Each coordinate's parameters. `guesses` holds the latest for each group."""
    segments, evidence = [segments_of(column, t, starts) for column in y.T], {}
    for group in {tuple(group) for grouping in groupings for group in grouping}:
        guesses[group], evidence[group] = fit_velocity(
            [one for axis in group for one in segments[axis]], guesses.get(group)
        )
    best = max(groupings, key=lambda grouping: sum(evidence[tuple(group)] for group in grouping))
    by_axis = {axis: guesses[tuple(group)] for group in best for axis in group}
    return [by_axis[axis] for axis in range(y.shape[1])]


def _smooth_path(
    y: Floats, t: Floats, outliers: Bools, starts: list[int], velocity_models: list[VelocityModel]
) -> _SmoothedPath:
    found = np.empty((7, *y.shape))
    for start, stop in pairwise([0, *starts, len(y)]):
        for axis, velocity_model in enumerate(velocity_models):
            rows = slice(start, stop)
            with np.errstate(divide="ignore", invalid="ignore"):
                found[:, rows, axis] = list(
                    _smooth_coordinate(y[rows, axis], t[rows], outliers[rows], velocity_model)
                )
    return _SmoothedPath(found[0], found[1], found[2], found[3::2], found[4::2])


def _smooth_coordinate(
    y: Floats, t: Floats, outliers: Bools, velocity_model: VelocityModel
) -> Iterator[Floats]:
    """The position, its sd and the velocity; then for each kind of event, the size and its square."""
    unit, given = velocity_model.unit, velocity_model.standardised(np.where(outliers, np.nan, y), t)
    smoothed = STANDARD.smooth(**given)
    known = np.where(np.isfinite(smoothed.cov[:, 0, 0]), 1.0, np.nan)
    mean, var = unit * smoothed.mean[:, 0] * known, unit**2 * smoothed.cov[:, 0, 0] * known
    yield from (mean, np.sqrt(var), unit / velocity_model.time_constant * smoothed.mean[:, 1])

    # The deletion residual: each reading against what all the others say.
    unexplained = np.where(outliers, 1.0, 1.0 - var / velocity_model.noise_var)
    residual = np.where(unexplained > 0.1 * _ROUNDING, (y - mean) / unexplained, np.nan)
    yield from (residual, residual**2 * unexplained / (velocity_model.noise_var + outliers * var))

    # The shock to the position in each step, from the smoothing cumulants r and N.
    ahead = _WHOLE_STATE.filter(**given | {"y": np.column_stack([given["y"], np.full(len(y), np.nan)])})
    (first, shared), (_, second) = np.moveaxis(ahead.predicted_signal_cov, 0, -1)
    weights = np.column_stack([second, -shared]) / (first * second - shared**2)[:, None]
    score = np.einsum("ti,ti->t", weights, smoothed.mean - ahead.predicted_mean)
    precision = weights[:, 0] - np.einsum("ti,tij,tj->t", weights, smoothed.cov, weights)
    size = np.where(
        (precision > _ROUNDING * weights[:, 0]) & ~np.isnan(given["y"]), score / precision, np.nan
    )
    yield from (unit * size, size**2 * precision)


def _log_bayes_factors(squares: Floats, local: bool = True) -> Floats:
    """The Bayes factor of an event, (kind, time). With `local`, a rough stretch needs a larger one."""
    odds = np.full(squares.shape[:2], -np.inf)
    for kind, mine in enumerate(squares):
        count = np.count_nonzero(~np.isnan(mine), axis=1)
        count, total = count[count > 0], np.nansum(mine[count > 0], axis=1)
        around = ndimage.median_filter(total / special.chdtri(count, 0.5), _NEIGHBOURS[kind], mode="mirror")
        odds[kind, ~np.isnan(mine).all(axis=1)] = log_bayes_factor(
            total / np.maximum(around * local, 1.0), count
        )
    return odds


def _with_new_events(events: Bools, odds: Floats) -> Bools:
    """Add each likely event that is the clearest among its rivals."""
    candidates = np.where(events, -np.inf, odds)
    best = candidates.max(axis=0)
    chosen = (best > 0) & (best == ndimage.maximum_filter1d(best, 2 * _RIVALS + 1))
    return np.asarray(events | (chosen & (candidates.argmax(axis=0) == np.arange(2)[:, None])))


def _settle_jumps(jumps: Bools, starts: list[int], odds: Floats) -> None:
    """Move each earlier jump to the best row nearby, or drop it, now that more is known."""
    for row in starts:
        first = max(row - _RIVALS, 0)
        jumps[row] = False
        near = slice(first, row + _RIVALS + 1)
        best = row if jumps[near].any() else first + int(odds[near].argmax())
        jumps[best] = odds[best] > 0


def _mark_bursts(events: Bools, observed: Ints) -> None:
    """A few readings before a jump, since the last one or the start, are outliers and no regime."""
    for start, stop in pairwise([0, *np.flatnonzero(events[JUMP, observed]).tolist()]):
        if stop - start <= LONGEST_BURST:
            events[JUMP, observed[[start, stop]]] = False
            events[OUTLIER, observed[start:stop]] = True


def _predict(y: Floats, t: Floats, velocity_model: VelocityModel) -> Floats:
    """Each row's prediction and its sd. This filter sees only the past, so heavy tails guard it."""
    trace = _ROBUST.filter(**velocity_model.standardised(y, t))
    var = velocity_model.unit**2 * trace.predicted_signal_cov[:, 0, 0] + velocity_model.noise_var
    return np.array(
        [velocity_model.unit * trace.predicted_mean, np.sqrt(np.where(np.isinf(var), np.nan, var))]
    )

"""Which rows start a new regime: the model's own jumps, and in a restless series its large turns."""

import numpy as np

from priorly._arrays import Floats
from priorly.tracker import filtering as f
from priorly.tracker.model import Model
from priorly.tracker.outcome import Event
from priorly.tracker.regimes import find_regimes

_SAME_EVENT = 3  # rows
_MANY = 8  # events


def find_changes(
    model: Model, chances: Floats, estimate: Floats, walk: Floats, noise_share: float
) -> list[Event]:
    """`chances` holds each row's chance of a jump, and is revised in place.

    `estimate` is the signal and `walk` the readings without spikes or seasons, both on the standard scale.
    """
    rows, original = model.sheet.rows, model.scale.original
    changes = _jumps(model, chances, estimate)
    if noise_share > 0.5 or model.numbers.kind != "measurement" or np.nanstd(walk) < 0.1:
        return _without_minor(changes, chances)
    jumps = np.count_nonzero(rows[:, f.LEVEL_DOUBT])
    if jumps > max(3, len(rows) / 50) and len(changes) > 3:  # jumps this frequent are how the series moves
        changes, chances[:] = [], 0.0
    changes = _without_minor(changes, chances)
    observed = np.flatnonzero(~np.isnan(walk))
    walk, t = walk[observed], model.readings.t[observed]
    shape, taken = original(walk), np.array([change.row for change in changes])
    regimes = find_regimes(shape, walk, t, model.rules.bias)
    edges = [0, *(row for row, _, _ in regimes), len(observed)]
    for index, (row, first, shares) in enumerate(regimes):
        if np.any(np.abs(taken - observed[row]) <= max(2 * _SAME_EVENT, len(rows) // 50)):
            continue
        near = observed[first : first + len(shares)]
        chances[near] = np.maximum(chances[near], shares)
        if shares.sum() > 0.5:
            changes.append(
                _turn(shape, t, edges[index], row, edges[index + 2], int(observed[row]), float(shares.sum()))
            )
    return sorted(changes)


def _jumps(model: Model, chances: Floats, estimate: Floats) -> list[Event]:
    """The model's jumps. A run of steps in one direction is one change, at the first large one."""
    rows, original, changes = model.sheet.rows, model.scale.original, []
    steps, bends = rows[:, f.LEVEL_DOUBT].nonzero()[0], rows[:, f.SLOPE_DOUBT].nonzero()[0]
    if not len(steps) + len(bends):
        return []
    sizes = original(estimate[steps]) - original(estimate[steps] - rows[steps, f.LEVEL_JUMP])
    breaks = np.flatnonzero((np.diff(steps) > _SAME_EVENT) | (sizes[1:] * sizes[:-1] < 0)) + 1
    for run, parts in (
        zip(np.split(steps, breaks), np.split(sizes, breaks), strict=True) if len(steps) else ()
    ):
        row = int(run[np.argmax(np.abs(parts) >= 0.25 * np.abs(parts).max())])
        chances[run[run != row]] = 0.0
        changes.append(Event(row, "step", float(parts.sum()), _chance_near(chances, row)))
    # Many bends, each faded long before the next, are how the series moves.
    fleeting = len(bends) > _MANY and 5 * len(bends) * model.best.theta[f.SLOPE_SCALE] < rows[:, f.GAP].sum()
    for row in bends.tolist():
        if np.any(np.abs(steps - row) <= _SAME_EVENT):
            continue
        if fleeting:
            chances[max(row - _SAME_EVENT, 0) : row + _SAME_EVENT + 1] = 0.0
        else:
            size = original(estimate[row] + rows[row, f.SLOPE_JUMP]) - original(estimate[row])
            changes.append(Event(row, "bend", float(size), _chance_near(chances, row)))
    return sorted(changes)


def _chance_near(chances: Floats, row: int) -> float:
    return min(max(float(chances[max(row - 50, 0) : row + 51].sum()), 0.5), 1.0)


def _without_minor(changes: list[Event], chances: Floats) -> list[Event]:
    """Where steps are common, those that are tiny beside the series' large ones start no regime."""
    sizes = sorted((abs(change.size) for change in changes if change.kind == "step"), reverse=True)
    if len(sizes) <= max(_MANY, len(chances) / 150):
        return changes
    least = 0.15 * sizes[max(2, len(sizes) // 10)]
    minor = {change.row for change in changes if change.kind == "step" and abs(change.size) < least}
    for row in minor:
        chances[max(row - _SAME_EVENT, 0) : row + _SAME_EVENT + 1] = 0.0
    kept = [change for change in changes if change.row not in minor]
    for change in kept:
        chances[change.row] = chances[change.row] or change.probability
    return kept


def _turn(shape: Floats, t: Floats, before: int, cut: int, after: int, row: int, chance: float) -> Event:
    """A step or a bend, whichever does more to part the two lines."""
    lines = []
    for side in (slice(before, cut), slice(cut, after)):
        x, y = t[side] - t[side].mean(), shape[side]
        slope = float(x @ y / (x @ x or 1.0))
        lines.append((y.mean() + slope * (t[cut] - t[side].mean()), slope))
    step, bend = lines[1][0] - lines[0][0], lines[1][1] - lines[0][1]
    reach = 0.5 * min(t[cut] - t[before], t[after - 1] - t[cut])
    return (
        Event(row, "step", float(step), chance)
        if abs(step) > abs(bend) * reach
        else Event(row, "bend", bend, chance)
    )

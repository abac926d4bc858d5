"""Which rows start a new regime: the model's own jumps, and in a restless series its large turns."""

import numpy as np

from priorly._arrays import Floats
from priorly.tracker import filtering as f
from priorly.tracker.learning import Model
from priorly.tracker.outcome import Event
from priorly.tracker.regimes import find_regimes

_SAME_EVENT = 3  # rows


def find_changes(
    model: Model, chances: Floats, estimate: Floats, walk: Floats, noise_share: float
) -> list[Event]:
    """`chances` holds each row's chance of a jump, and is revised in place.

    `estimate` is the signal and `walk` the readings without spikes or seasons, both on the standard scale.
    """
    rows, original = model.sheet.rows, model.scale.original
    changes = []
    for row in np.flatnonzero(rows[:, f.LEVEL_DOUBT] + rows[:, f.SLOPE_DOUBT]).tolist():
        step = rows[row, f.LEVEL_DOUBT] > 0
        size = original(estimate[row]) - original(
            estimate[row] - rows[row, f.LEVEL_JUMP if step else f.SLOPE_JUMP]
        )
        reach = _SAME_EVENT if step else 200
        chance = min(float(chances[max(row - reach, 0) : row + reach + 1].sum()), 1.0)
        changes.append(Event(row, "step" if step else "bend", float(size), max(chance, 0.5)))
    if noise_share > 0.5 or model.numbers.kind != "measurement":
        return changes
    if len(changes) > max(3, len(rows) / 50):  # jumps this frequent are how the series moves
        changes, chances[:] = [], 0.0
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

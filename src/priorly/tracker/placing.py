"""Where exactly each jump happened, and what doubt about that does to the signal."""

import math
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.tracker.events import MARKS, Rules, Survey, mark, survey
from priorly.tracker.filtering import GAP, IS_SPIKE, LEVEL_JUMP, Y
from priorly.tracker.hindsight import STEP
from priorly.tracker.passes import Sheet

_REACH = 200  # rows


class Place(NamedTuple):
    """A jump that is marked at `row`, the chance that it is real, and its chances by row from `first` on."""

    row: int
    kind: int
    chance: float
    first: int
    shares: Floats


def place_jumps(sheet: Sheet, theta: Floats, rules: Rules, found: Survey) -> tuple[list[Place], bool]:
    """Move each jump to its likeliest row. Also returns whether any moved.

    Every other jump is taken out at a time, so that those left in shield them from one another.
    """
    rows, places, moved = sheet.rows, [], False
    jumps = [(row, kind + 1) for row, kind in np.argwhere(rows[:, MARKS[1:]] > 0).tolist()]
    edges = [0, *(row for row, _ in jumps), len(rows)]
    for turn in range(min(2, len(jumps))):
        trial = sheet.copy()
        for row, kind in jumps[turn::2]:
            _unmark(trial.rows, found.hindsight.findings, row, kind)
        without = survey(trial, theta, rules, rounds=0)
        for index in range(turn, len(jumps), 2):
            row, kind = jumps[index]
            first = min(row, max(row - _REACH, (edges[index] + row + 2) // 2))
            stop = max(row + 1, min(row + _REACH, (row + edges[index + 2] + 2) // 2))
            # A spike says nothing about its side of the jump, so a tie goes to the first sound reading.
            odds = without.odds[first:stop, kind] - 1e-6 * trial.rows[first:stop, IS_SPIKE]
            if not odds.max() > -np.inf:
                places.append(Place(row, kind, 0.5, row, np.ones(1)))
                continue
            shares, best = np.exp(odds - odds.max()), first + int(odds.argmax())
            chance = 1.0 / (1.0 + math.exp(-max(odds.max(), found.odds[row, kind], 0.0)) / shares.sum())
            if best != row and not rows[best, MARKS[kind]]:
                _unmark(rows, found.hindsight.findings, row, kind)
                mark(rows, without.hindsight.findings, best, kind)
                row, moved = best, True
            places.append(Place(row, kind, chance, first, shares / shares.sum()))
    return sorted(places, key=lambda place: place[:2]), moved


def jump_chances(found: Survey, places: list[Place]) -> Floats:
    """Each row's chance of being the first after a jump."""
    chances: Floats = np.exp(np.minimum(found.odds[:, 1:], 0.0)).sum(axis=1)
    chances /= 1.0 + chances
    for place in places:
        chances[place.first : place.first + len(place.shares)] = place.chance * place.shares
    return chances


def blur_steps(rows: Floats, places: list[Place], mean: Floats, var: Floats) -> None:
    """Average the signal, in place, over where each step may be. That matters beside a gap or a spike."""
    for place in places:
        if place.kind == STEP:
            near = slice(place.first, place.first + len(place.shares))
            time, seen = np.cumsum(rows[near, GAP] + 1e-9), ~np.isnan(rows[near, Y])
            past = np.interp(time, np.append(0.0, time[seen]), np.append(0.0, np.cumsum(place.shares[seen])))
            size = rows[place.row, LEVEL_JUMP]
            mean[near] += size * (past - (np.arange(near.start, near.stop) >= place.row))
            var[near] += size**2 * np.maximum(past * (1.0 - past), 0.0)


def _unmark(rows: Floats, findings: Floats, row: int, kind: int) -> None:
    """Take out a jump, and nearby spikes that may only be readings from its other side."""
    size, first = rows[row, LEVEL_JUMP], max(0, row - 3)
    rows[row, MARKS[kind] - 1 : MARKS[kind] + 1] = 0.0
    for near in range(first, min(row + 3, len(rows))) if kind == STEP else ():
        error, variance = findings[near, :2]
        if (error + (size if near >= row else -size)) ** 2 < 9.0 * variance:
            rows[near, IS_SPIKE] = 0.0

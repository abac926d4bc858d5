"""Spikes, steps and bends: which rows have one, and how sure that is.

Sizes have Cauchy priors. How often events come, and how large steps are, is learned from the series.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import lean, lean_kernel
from priorly.streams.forward.filtering import IS_SPIKE, LEVEL_DOUBT, LEVEL_JUMP, SLOPE_DOUBT, VAR, Y
from priorly.streams.forward.hindsight import BEND, SPIKE, STEP
from priorly.streams.forward.passes import Hindsight, Sheet

MARKS = (IS_SPIKE, LEVEL_DOUBT, SLOPE_DOUBT)  # the column that is positive at each kind of event
_ROOM = 1e4  # the variance that a jump is allowed, relative to that of its size
_ROUNDS = 40


class Rules(NamedTuple):
    """`bias` is added to every log odds, and no spike or step is smaller than the least.

    The variance of a step's size is at most `most_doubt` times that of a prediction. That keeps a few
    counts, whose tails are not Gaussian, from making a regime.
    """

    bias: float = 0.0
    least_spike: float = 0.0
    least_step: float = 0.0
    most_doubt: float = math.inf


class Survey(NamedTuple):
    hindsight: Hindsight
    odds: Floats  # log odds, by row and kind of event
    changed: bool


def survey(sheet: Sheet, theta: Floats, rules: Rules, *, rounds: int = _ROUNDS) -> Survey:
    """Mark the events that are likelier than not, and unmark the others, until nothing changes."""
    odds, done = np.empty((len(sheet.rows), 3)), 0
    undone = rounds > 0 and _brief_spells_to_spikes(sheet.rows)
    while True:
        hindsight = sheet.look_back(theta)
        settled = _revise(sheet.rows, hindsight.predictions, hindsight.findings, *rules, odds, done < rounds)
        if settled:
            return Survey(hindsight, odds, undone or done > 0)
        done += 1


def mark(rows: Floats, findings: Floats, row: int, kind: int) -> None:
    _mark(rows, findings, row, kind, True)


def _brief_spells_to_spikes(rows: Floats) -> bool:
    """A step that is undone within three rows starts no regime. Returns whether there was one."""
    steps, found = np.flatnonzero(rows[:, LEVEL_DOUBT]).tolist(), False
    for first, second in pairwise(steps):
        out, back = rows[first, LEVEL_JUMP], rows[second, LEVEL_JUMP]
        if second - first <= 3 and abs(out + back) < 0.25 * abs(out):
            rows[[first, second], LEVEL_JUMP : LEVEL_DOUBT + 1] = 0.0
            rows[first:second, IS_SPIKE], found = ~np.isnan(rows[first:second, Y]), True
    return found


@lean_kernel
def _revise(
    rows: Floats,
    predictions: Floats,
    findings: Floats,
    bias: float,
    least_spike: float,
    least_step: float,
    most_doubt: float,
    odds: Floats,
    may_change: bool,
) -> bool:
    """Write the log odds of every event, and act on them. Returns whether nothing changed."""
    _weigh(rows, predictions, findings, bias, least_spike, least_step, most_doubt, odds)
    if not may_change:
        return True
    settled, strongest = True, 0.0
    for row in range(len(rows)):
        for kind in range(3):
            if not rows[row, MARKS[kind]]:
                strongest = max(strongest, odds[row, kind])
            elif odds[row, kind] < -0.5:  # a margin, so that a close call cannot flip for ever
                _mark(rows, findings, row, kind, False)
                settled = False
            elif kind != SPIKE:
                _mark(rows, findings, row, kind, True)
    if not settled or strongest <= 0.0:
        return settled
    # One event makes its neighbours look odd, and has fainter echoes a season away. So take only the
    # best of each run of suspect rows, and leave the much weaker ones to a later round.
    least, best, best_row, best_kind, quiet = 0.25 * strongest - 8.0, 0.0, -1, 0, 0
    for row in range(len(rows) + 3):
        quiet += 1
        for kind in range(3 if row < len(rows) else 0):
            if not rows[row, MARKS[kind]] and odds[row, kind] > max(least, 0.0):
                quiet = 0
                if odds[row, kind] > best:
                    best, best_row, best_kind = odds[row, kind], row, kind
        if quiet > 2 and best_row >= 0:
            _mark(rows, findings, best_row, best_kind, True)
            best, best_row = 0.0, -1
    return False


@lean
def _weigh(
    rows: Floats,
    predictions: Floats,
    findings: Floats,
    bias: float,
    least_spike: float,
    least_step: float,
    most_doubt: float,
    odds: Floats,
) -> None:
    readings = spikes = steps = bends = usual = log_sizes = 0.0
    for row in range(len(rows)):
        if not math.isnan(rows[row, Y]):
            readings += 1.0
            usual += 1.0 / predictions[row, VAR]
        spikes += rows[row, IS_SPIKE] > 0.0
        if rows[row, LEVEL_DOUBT] > 0.0:
            steps += 1.0
            log_sizes += math.log(findings[row, 2 * STEP] ** 2 + 1e-100)
        bends += rows[row, SLOPE_DOUBT] > 0.0
    usual = readings / usual  # the variance of a prediction
    usual_step = max(9.0 * usual, math.exp((log_sizes + math.log(9.0 * usual)) / (steps + 1.0)))
    chances = (
        min((spikes + 0.3) / (readings + 100.0) + 3e-4, 0.03),
        min((steps + 1.0) / (readings + 30.0), 0.03),
        min((bends + 0.1) / (readings + 30.0), 0.01),
    )
    for kind in range(3):
        prior, begun = bias + math.log(chances[kind]), False
        least = (least_spike, least_step, min(1e-3 * least_step, 1e-3))[kind]
        for row in range(len(rows)):
            size, variance = findings[row, 2 * kind], findings[row, 2 * kind + 1]
            odds[row, kind] = -math.inf
            if math.isnan(rows[row, Y]):
                continue
            if abs(size) > least and (kind == SPIKE or (begun and variance < most_doubt * usual)):
                scale = (9.0 * variance, usual_step + variance, 0.1 * usual + variance)[kind]
                width = 2.0 / math.pi * variance * scale / (scale + size * size) ** 2
                odds[row, kind] = prior + 0.5 * (size * size / variance + math.log(width))
            begun = begun or not rows[row, IS_SPIKE]
    # A first reading that stands alone is a spike, not a regime.
    for row in range(1, min(2, len(rows))):
        odds[row, STEP] = odds[row, BEND] = -math.inf


@lean
def _mark(rows: Floats, findings: Floats, row: int, kind: int, present: bool) -> None:
    if kind == SPIKE:
        rows[row, IS_SPIKE] = present
    else:
        rows[row, MARKS[kind] - 1] = findings[row, 2 * kind] if present else 0.0
        rows[row, MARKS[kind]] = _ROOM * findings[row, 2 * kind + 1] if present else 0.0

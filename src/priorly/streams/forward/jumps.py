"""Jumps that drift has explained away.

Drift that was fitted without a jump has grown to cover it, and then the jump looks ordinary. So the
model is fitted again with jumps put in, and the two explanations are compared by their evidence.
"""

import math

import numpy as np
from scipy import special

from priorly._arrays import Bools, Floats
from priorly.streams.forward import events
from priorly.streams.forward import filtering as f
from priorly.streams.forward.events import Survey
from priorly.streams.forward.hindsight import BEND, STEP
from priorly.streams.forward.model import Model, candidate
from priorly.streams.forward.passes import Candidate, Sheet
from priorly.streams.forward.scoring import CENTRE

_NEEDED_BY_ONE, _NEEDED_BY_ALL, _HOPELESS = 0.7, 1.5, -6.0  # log odds
_MOST_FREEDOM = 150  # a signal that follows more rows than this is no short list of straight pieces


def reconsider_jumps(model: Model) -> None:
    for _ in range(3):
        found = model.settle()
        if not (
            _try_jump(model, found, STEP) or (model.best.theta[f.SLOPE_VAR] and _try_jump(model, found, BEND))
        ):
            _try_without_drift(model, found)
            return


def _try_without_drift(model: Model, found: Survey) -> None:
    """Start from a rigid signal, which needs every jump. That finds those that only pay together."""
    sheet, theta, span = model.recent, model.best.theta, model.recent.rows[:, f.GAP].sum()
    lingers = model.disturbance_is_noise
    noise = theta[f.NOISE_VAR] + lingers * (theta[f.ROUGH_VAR] + theta[f.SMOOTH_VAR])
    drifts = (
        theta[f.LEVEL_VAR] * span > 0.5 * noise or theta[f.SLOPE_VAR] or theta[f.ROUGH_VAR] * (not lingers)
    )
    usual = _usual_variance(sheet, found)
    if not drifts or noise < 0.4 * usual or (1.0 - noise / usual) * len(sheet.rows) > _MOST_FREEDOM:
        return
    kept = ("seasons",) * bool(model.waves.periods) + ("disturbance",) * lingers
    base, trials = model.best.evidence + _log_prior(sheet, found, model.rules.bias), []
    for trend in (False, True) if theta[f.SLOPE_VAR] else (False,):
        start = candidate(sheet.priors, kept + ("trend",) * trend, model.best)
        start.theta[f.NOISE_VAR] = theta[f.NOISE_VAR] + 0.5 * max(usual - noise, 0.0)
        start.theta[f.LEVEL_VAR] = 0.1 * noise / span
        start.theta[f.SLOPE_SCALE] = 300.0 * span if trend else start.theta[f.SLOPE_SCALE]
        gain, trial, fitted = _with_jumps(model, start, base)
        disguised_trend = not trend and trial.rows[: len(trial.rows) // 10, f.SLOPE_DOUBT].any()
        if gain > _NEEDED_BY_ALL and _jumps_in(trial).sum() > _jumps_in(sheet).sum() and not disguised_trend:
            trials.append((trial, fitted, gain))
    if trials:
        _adopt(model, *max(trials, key=lambda one: one[2]))
        model.settle()


def _with_jumps(model: Model, fitted: Candidate, base: float) -> tuple[float, Sheet, Candidate]:
    """Find jumps and fit in turn, and give the gain over `base`. The spikes stay, so that it compares."""
    sheet, gain = model.recent, -math.inf
    trial = sheet.copy()
    for rounds in (8, 4):
        found = events.survey(trial, fitted.theta, model.rules, rounds=rounds)
        if not found.changed:
            break
        trial.rows[:, f.IS_SPIKE] = sheet.rows[:, f.IS_SPIKE]
        bar = base - _log_prior(trial, found, model.rules.bias)
        fitted = trial.fit(fitted, bar)
        if (gain := fitted.evidence - bar) < _HOPELESS:
            break
    return gain, trial, fitted


def _log_prior(sheet: Sheet, found: Survey, bias: float) -> float:
    """What the evidence lacks: it gives each jump a wide Gaussian, in place of its chance and Cauchy size."""
    rows, findings, total = sheet.rows, found.hindsight.findings, 0.0
    usual, count = _usual_variance(sheet, found), np.count_nonzero(~np.isnan(rows[:, f.Y]))
    for kind, spread in ((STEP, 9.0), (BEND, 0.1)):
        if len(at := rows[:, events.MARKS[kind]].nonzero()[0]):
            size, scale = np.abs(findings[at, 2 * kind]) + 1e-100, spread * usual + findings[at, 2 * kind + 1]
            # How many rows would have served it about as well.
            slack = 6.0 * usual / size if kind == STEP else np.sqrt(2 * np.pi * findings[at, 2 * STEP + 1])
            chance = np.arange(1.0, len(at) + 1) / (count + 30) * np.minimum(1 + slack / size, count / 4)
            density = np.sqrt(2 * rows[at, events.MARKS[kind]] * scale / np.pi) / (scale + size**2)
            total += float(np.log(chance * density).sum())
    return total + bias * np.count_nonzero(_jumps_in(sheet))


def _usual_variance(sheet: Sheet, found: Survey) -> float:
    return 1.0 / float((1.0 / found.hindsight.predictions[~np.isnan(sheet.rows[:, f.Y]), f.VAR]).mean())


def _jumps_in(sheet: Sheet) -> Bools:
    return np.asarray((sheet.rows[:, f.LEVEL_DOUBT] > 0) | (sheet.rows[:, f.SLOPE_DOUBT] > 0))


def _adopt(model: Model, trial: Sheet, fitted: Candidate, gain: float) -> None:
    sheet = model.recent
    added = np.flatnonzero(_jumps_in(trial) & ~_jumps_in(sheet)) + len(model.sheet.rows) - len(sheet.rows)
    model.close_calls |= dict.fromkeys(added.tolist(), float(special.expit(gain)))
    sheet.rows[:], model.best = trial.rows, fitted


def _try_jump(model: Model, found: Survey, kind: int) -> bool:
    sheet, findings = model.recent, found.hindsight.findings
    odds = np.where(sheet.rows[:, events.MARKS[kind]] > 0, -np.inf, found.odds[:, kind])
    scores = np.where(odds > -np.inf, findings[:, 2 * kind] ** 2 / findings[:, 2 * kind + 1], 0.0)
    row = int(scores.argmax())
    if scores[row] < (7.0 if kind == STEP else 5.0) or odds[row] < (-6.0 if kind == STEP else -10.0):
        return False
    trial, theta = sheet.copy(), model.best.theta.copy()
    events.mark(trial.rows, findings, row, kind)
    given = _likelihood_gain(trial.rows, trial.predict(theta)[0], found.hindsight.predictions)
    if kind == BEND:
        theta[f.SLOPE_SCALE] = max(theta[f.SLOPE_SCALE], 10.0 * sheet.priors[CENTRE, f.SLOPE_SCALE])
    near = np.logaddexp.reduce(odds[max(row - 5, 0) : row + 6])  # it need not be at just that row
    bar = model.best.evidence + given - float(near)
    fitted = trial.fit(model.best._replace(theta=theta), bar)
    gain = fitted.evidence - bar
    if gain > _NEEDED_BY_ONE:
        _adopt(model, trial, fitted, gain)
    return gain > _NEEDED_BY_ONE


def _likelihood_gain(rows: Floats, new: Floats, old: Floats) -> float:
    costs = [
        (rows[:, f.Y] - one[:, f.MEAN]) ** 2 / one[:, f.VAR] + np.log(one[:, f.VAR]) for one in (old, new)
    ]
    return 0.5 * float(np.nansum((costs[0] - costs[1])[rows[:, f.IS_SPIKE] == 0]))

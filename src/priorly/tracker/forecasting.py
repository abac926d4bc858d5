"""Forecasts, averaged over the candidate models and their parameters."""

from dataclasses import replace

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.tracker import filtering as f
from priorly.tracker.model import Model
from priorly.tracker.passes import Candidate, Sheet, loadings_for, rows_for
from priorly.tracker.scoring import HIGHEST, LOWEST

_TEMPER = 0.5  # on the evidence: no candidate is the true model, so it overstates the odds
_REHEARSALS = 16
_SIDES = np.array([[1.0], [-1.0]])
_WEIGHTS = slice(f.NOISE_WEIGHT, f.DRIFT_WEIGHT + 1)


def neighbours(sheet: Sheet, candidate: Candidate) -> Floats:
    """Parameters one posterior sd to either side of the peak, as (direction, side, parameter)."""
    free, moves = candidate.free, np.linalg.inv(candidate.root).T.clip(-1.5, 1.5)
    thetas = np.empty((len(moves), 2, f.PARAMETERS))
    thetas[:] = candidate.theta
    moved = candidate.theta[free] * np.exp(moves[:, None] * _SIDES)
    thetas[:, :, free] = np.minimum(
        np.maximum(moved, sheet.priors[LOWEST][free]), sheet.priors[HIGHEST][free]
    )
    return thetas


def integrate(centre: Floats, sides: Floats) -> tuple[Floats, Floats]:
    """The mean and variance with the parameters' doubt added. Both arguments end in (mean, variance)."""
    spread = 0.25 * ((sides[:, 0, :, 0] - sides[:, 1, :, 0]) ** 2).sum(axis=0)
    growth = (0.5 * (sides[:, 0, :, 1] + sides[:, 1, :, 1]) - centre[:, 1]).sum(axis=0)
    return centre[:, 0], centre[:, 1] + spread + np.minimum(np.maximum(growth, 0.0), centre[:, 1])


def forecast(model: Model, t: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Means and variances at later times, on the standard scale, as (time, [reading, signal])."""
    past, count = model.recent, len(t)
    rows = rows_for(np.full(count, np.nan), t)
    rows[0, f.GAP] = t[0] - model.readings.t[-1]
    rows[:, _WEIGHTS] = _future_weights(model, len(model.readings.t) - 1, t)
    loadings = past.loadings
    if past.n > f.HEAD:
        loadings = np.concatenate([loadings, loadings_for(t, model.waves, x)])
    sheet = replace(past, rows=np.concatenate([past.rows, rows]), loadings=loadings)

    def ahead(theta: Floats) -> Floats:
        return sheet.predict(theta)[0][-count:]

    best = ahead(model.best.theta)
    sides = np.array([[ahead(theta)[:, :2] for theta in pair] for pair in neighbours(sheet, model.best)])
    extra = integrate(best[:, :2], sides)[1] - best[:, f.VAR]
    shares = np.exp(_TEMPER * (np.array([one.evidence for one in model.rivals]) - model.rivals[0].evidence))
    kept = [
        (share, ahead(one.theta))
        for share, one in zip(shares[1:], model.rivals[1:], strict=True)
        if share > 0.02
    ]
    shares, each = np.array([1.0, *(share for share, _ in kept)]), [best, *(one for _, one in kept)]
    shares /= shares.sum()
    share, theta = _without_jumps(model)
    if share > 0.02:
        sheet.rows[:, f.LEVEL_JUMP :] = 0.0
        shares, each = np.append(shares * (1.0 - share), share), [*each, ahead(theta)]
    return _mix(shares, np.array(each), extra)


def _without_jumps(model: Model) -> tuple[float, Floats]:
    """A share of the forecast, and parameters, for the view that the jumps were only restless drift.

    That view counts where the average jump earns little evidence: such jumps often do not last.
    """
    sheet = model.recent
    sizes, doubts = sheet.rows[:, f.LEVEL_JUMP :: 2].ravel(), sheet.rows[:, f.LEVEL_DOUBT :: 2].ravel()
    count = np.count_nonzero(doubts)
    if not count:
        return 0.0, model.best.theta
    plain = sheet.copy()
    plain.rows[:, f.LEVEL_JUMP :] = 0.0
    fitted = plain.fit(model.best)
    # The evidence with jumps has a wide Gaussian prior for each; trade that for their chance and size.
    priors = np.log(
        count / len(sheet.rows) * np.sqrt(doubts[doubts > 0] / (2 * np.pi * sizes[doubts > 0] ** 2))
    )
    earned = (model.best.evidence + priors.sum() - fitted.evidence) / count
    return 0.6 * float(special.expit((10.0 - earned) / 3.0)), fitted.theta


def _mix(shares: Floats, each: Floats, extra: Floats) -> tuple[Floats, Floats]:
    means = np.tensordot(shares, each[..., ::2], 1)
    variances = np.tensordot(shares, each[..., 1::2] + (each[..., ::2] - means) ** 2, 1)
    return means, variances + extra[:, None]


def rehearse(model: Model, horizon: int) -> Floats:
    """The standardised errors of forecasts this many rows long, from earlier origins, as (origin, row).

    Jumps are taken as known, because `jump_variances` allows for them.
    """
    sheet = model.recent
    count = len(sheet.rows)
    horizon = max(1, min(horizon, count // 8))
    last = count - horizon
    first = max(count // 3, last - 30 * horizon)
    origins = np.linspace(last, first, min(_REHEARSALS, 1 + (last - first) // horizon)).astype(int)
    scores, trial = np.empty((len(origins), horizon)), sheet.copy()
    varies = model.memory < np.inf or len(model.rhythm.factors) > 1
    for index, origin in enumerate(origins.tolist()):  # latest first, so that one copy serves them all
        future, row = trial.rows[origin : origin + horizon], len(model.readings.t) - count + origin
        future[:, f.IS_SPIKE], future[:, f.LEVEL_DOUBT :: 2] = 1.0, 1e-30
        if varies:
            future[:, _WEIGHTS] = _future_weights(model, row - 1, model.readings.t[row : row + horizon])
        predictions = trial.part(slice(origin + horizon)).predict(model.best.theta)[0][origin:]
        scores[index] = (future[:, f.Y] - predictions[:, f.MEAN]) / np.sqrt(predictions[:, f.VAR])
    return scores


def _future_weights(model: Model, last: int, t: Floats) -> Floats:
    """At the times `t` after the row `last`. The noise level drifts back towards its season's usual one."""
    seasonal = model.rhythm.at(np.append(model.readings.t[last], t))
    level = model.sheet.rows[last, f.NOISE_WEIGHT] / seasonal[0]
    fading = np.exp(-np.arange(len(t)) / (2.0 * model.memory))
    noise = seasonal[1:] * (1.0 + (level - 1.0) * (0.5 + 0.5 * fading))
    return np.column_stack([noise, noise if model.drift_follows else np.ones(len(t))])


def jump_variances(model: Model, t: Floats, level: float) -> Floats:
    """What jumps to come add below and above a forecast at the times `t`, as variances (side, time).

    That goes by where the steps took the series, over the same horizon, from states like today's. A
    rare step lies outside a central interval, and one that is soon undone does not add up.
    """
    rows, times = model.sheet.rows, model.readings.t
    horizon, span = t - times[-1], times[-1] - times[0] + 1.0
    variances = np.zeros((2, len(t)))
    if count := np.count_nonzero(rows[:, f.LEVEL_DOUBT]):
        path = np.cumsum(rows[:, f.LEVEL_JUMP])
        distances = np.abs(path - path[-1])
        origins = np.flatnonzero(distances <= np.quantile(distances, 0.6))
        origins = origins[:: 1 + len(origins) // 5000]
        tried = np.geomspace(1.0, max(min(horizon[-1], span / 3), 1.0), 8)
        ends = np.minimum(np.searchsorted(times, times[origins] + tried[:, None]), len(times) - 1)
        moves = np.quantile(path[ends] - path[origins], [0.5 - 0.5 * level, 0.5 + 0.5 * level], axis=1)
        reach = np.maximum.accumulate(np.maximum(moves * [[-1.0], [1.0]], 0.0), axis=1)
        reach *= (count - 1.0) / (count + 1.0) / special.ndtri(0.5 + 0.5 * level)  # one step is no habit
        variances += [np.interp(horizon, tried, side**2) for side in reach]
        variances *= np.maximum(horizon / tried[-1], 1.0)
    if len(bends := rows[rows[:, f.SLOPE_DOUBT] > 0, f.SLOPE_JUMP]):
        expected = horizon * len(bends) / span
        lasting = np.minimum(horizon**2 / 3, model.best.theta[f.SLOPE_SCALE] ** 2)
        variances += expected * np.mean(bends**2) * lasting * expected**2 / (expected**2 + 0.1**2)
    return variances

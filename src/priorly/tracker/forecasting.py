"""Forecasts, averaged over the candidate models and their parameters."""

from dataclasses import replace

import numpy as np

from priorly._arrays import Floats
from priorly.tracker import filtering as f
from priorly.tracker.learning import Model
from priorly.tracker.passes import Candidate, Sheet, loadings_for, rows_for
from priorly.tracker.scoring import HIGHEST, LOWEST

_TEMPER = 0.5


def neighbours(sheet: Sheet, candidate: Candidate) -> Floats:
    """Parameters one posterior sd to either side of the peak, as (direction, side, parameter)."""
    moves = np.clip(np.linalg.inv(candidate.root).T, -1.5, 1.5)
    thetas = np.tile(candidate.theta, (len(moves), 2, 1))
    free, limits = candidate.free, sheet.priors[[LOWEST, HIGHEST]][:, candidate.free]
    thetas[:, :, free] = np.clip(thetas[:, :, free] * np.exp(np.stack([moves, -moves], axis=1)), *limits)
    return thetas


def integrate(centre: Floats, sides: Floats) -> tuple[Floats, Floats]:
    """The mean and variance with the parameters' doubt added. Both arguments end in (mean, variance)."""
    spread = 0.25 * ((sides[:, 0, :, 0] - sides[:, 1, :, 0]) ** 2).sum(axis=0)
    growth = (sides[..., 1].mean(axis=1) - centre[:, 1]).sum(axis=0)
    return centre[:, 0], centre[:, 1] + spread + np.clip(growth, 0.0, centre[:, 1])


def forecast(model: Model, t: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Means and variances at later times, on the standard scale, as (time, [reading, signal])."""
    past, count = model.recent, len(t)
    rows = rows_for(np.full(count, np.nan), t)
    rows[0, f.GAP] = t[0] - model.readings.t[-1]
    # The noise level is expected to drift back towards its usual one.
    weights = slice(f.NOISE_WEIGHT, f.DRIFT_WEIGHT + 1)
    fading = np.exp(-np.arange(count) / (2.0 * model.memory))[:, None]
    rows[:, weights] = 1.0 + (past.rows[-1, weights] - 1.0) * (0.5 + 0.5 * fading)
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
    shares, each = np.array([1.0, *(share for share, _ in kept)]), np.array([best, *(one for _, one in kept)])
    shares /= shares.sum()
    means = np.tensordot(shares, each[..., ::2], 1)
    variances = np.tensordot(shares, each[..., 1::2] + (each[..., ::2] - means) ** 2, 1)
    return means, variances + (extra + _future_jumps(model, t - model.readings.t[-1]))[:, None]


def _future_jumps(model: Model, horizon: Floats) -> Floats:
    """The variance of jumps to come. A rare one lies outside a central interval, and so adds little."""
    rows, span = model.sheet.rows, model.readings.t[-1] - model.readings.t[0] + 1.0
    variance = np.zeros(len(horizon))
    for column, growth in ((f.LEVEL_JUMP, 1.0), (f.SLOPE_JUMP, horizon**2 / 3)):
        sizes = rows[rows[:, column + 1] > 0, column]
        if len(sizes):
            expected = horizon * len(sizes) / span
            variance += expected * np.mean(sizes**2) * growth * expected**2 / (expected**2 + 0.1**2)
    return variance

"""Giving each row its own noise level."""

import math

import numpy as np

from priorly._arrays import Floats
from priorly.streams.forward import events, volatility
from priorly.streams.forward import filtering as f
from priorly.streams.forward.events import Survey
from priorly.streams.forward.hindsight import SIGNAL, SPIKE
from priorly.streams.forward.model import Model


def weigh_noise(model: Model, found: Survey) -> None:
    """Let the noise level follow the rate (for counts), or else the season and nearby errors if it varies."""
    sheet, rows, t = model.sheet, model.sheet.rows, model.readings.t
    if len(found.odds) < len(rows):
        found = events.survey(sheet, model.best.theta, model.rules, rounds=12)
    if model.numbers.kind != "measurement":
        _follow_rate(model, found.hindsight.findings)
        return
    squares, periods = _squared_errors(rows, found.hindsight.predictions), model.waves.periods
    if not np.nansum(np.minimum(squares, 9.0)) > 0.2 * np.isfinite(squares).sum():
        return  # the noise is at its floor
    for _ in range(2):  # the first errors are blurred by a fit that took the noise for steady
        if (rhythm := volatility.choose_rhythm(squares, t, periods)) is None:
            break
        model.rhythm = rhythm._replace(factors=rhythm.factors * model.rhythm.factors)
        _set_noise_level(model, model.rhythm.at(t))
        squares, periods = _squared_errors(rows, sheet.predict(model.best.theta)[0]), (rhythm.period,)
    model.memory = volatility.choose_memory(squares)
    if model.memory < math.inf:
        _set_noise_level(model, model.rhythm.at(t) * volatility.levels(squares, model.memory))


def _follow_rate(model: Model, findings: Floats) -> None:
    rows = model.sheet.rows
    others_say = rows[:, f.Y] - findings[:, 2 * SPIKE]  # a reading must not set its own weight
    rate = model.scale.original(np.where(np.isnan(others_say), findings[:, 2 * SIGNAL], others_say))
    scatter = np.maximum(rate * (1 - rate) if model.numbers.kind == "binary" else rate, 0.0)
    model.scatter = float(scatter.mean()) or 1.0
    rows[:, f.NOISE_WEIGHT] = 0.15 + 0.85 * scatter / model.scatter
    model.refit()
    model.settle()


def _set_noise_level(model: Model, levels: Floats) -> None:
    """The drift takes these weights too, if the evidence is higher that way."""
    rows = model.sheet.rows
    rows[:, f.NOISE_WEIGHT], rows[:, f.DRIFT_WEIGHT] = levels, 1.0
    noise_only = model.recent.fit(model.best)
    rows[:, f.DRIFT_WEIGHT] = levels
    model.refit()
    if noise_only.evidence > model.best.evidence:
        rows[:, f.DRIFT_WEIGHT], model.best = 1.0, noise_only
    model.settle()


def _squared_errors(rows: Floats, predictions: Floats) -> Floats:
    """Each prediction's, over its variance. NaN where the variance is a jump's or the start's."""
    squares = (rows[:, f.Y] - predictions[:, f.MEAN]) ** 2 / predictions[:, f.VAR]
    return np.where((rows[:, f.LEVEL_DOUBT] > 0) | (rows[:, f.GAP].cumsum() == 0), np.nan, squares)

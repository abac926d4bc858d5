"""A lift: a step in proportion to the signal, on a scale where the model's own steps are additive.

Against controls, a series may have noise that is even on the plain scale, and yet rise by 10% on busy days
and quiet ones alike. That is one column of the regression: the usual signal, from some row on.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.tracker import priors
from priorly.tracker.events import log_bayes_factor
from priorly.tracker.kernels.layout import STEP
from priorly.tracker.likelihoods import PowerGaussian
from priorly.tracker.model import Model
from priorly.tracker.readings import RegressionTerm
from priorly.tracker.reported import Event

LIFT = "a step in proportion"
_LEAST_SWING = 0.15  # of the usual signal from row to row; with less, a lift is just a step
_REACH = 11  # rows to either side of the likeliest, over which a lift's place is summed
_RIVAL_REACH = 60  # rows within which a jump may be the same change
_FEWEST_AFTER = 7  # readings


def lift_terms(model: Model) -> Iterator[tuple[RegressionTerm, float]]:
    """The likeliest further lift, if it is likelier than not, with its cost in log evidence."""
    if (usual := _usual(model)) is None:
        return
    count, rows = len(model.rows), model.used.nonzero()[0][_FEWEST_AFTER : -_FEWEST_AFTER + 1]
    for taken, _ in _held(model):
        rows = rows[np.abs(rows - taken) > _REACH]
    if not len(rows):
        return
    # The information is about a step's, plus that of the swings in the later rows, taken as independent.
    var = model.smoothed["cavity_var"] + model.forward.filtered["noise_var"]
    swings = np.cumsum((model.used * (usual[:count] - 1.0) ** 2 / var)[::-1])[::-1]
    scores = np.cumsum((model.weighted_residuals() * usual[:count])[::-1])[::-1]
    best = int((scores**2 / (model.smoothed["information"][:, STEP] + swings + 1e-12))[rows].argmax())
    jumps = model.windows.rows[np.abs(model.windows.rows - rows[best]) <= _RIVAL_REACH]
    if len(jumps):  # the lift takes the place of a jump that stood in for it
        best = int(np.abs(rows - jumps[np.abs(model.rows["jump_size"][jumps]).argmax()]).argmin())
        model = model.copy()
        _remove_jumps(model, int(rows[best]))
        model.smooth()
        scores = np.cumsum((model.weighted_residuals() * usual[:count])[::-1])[::-1]
    near = rows[max(best - _REACH, 0) : best + _REACH + 1]
    information = model.forward.gram(usual[:count, None] * (np.arange(count)[:, None] >= near)).diagonal()
    factors = [
        log_bayes_factor(*one, model.odds.prior.step)
        for one in zip(scores[near], information + 1e-12, strict=True)
    ]
    if (total := float(np.logaddexp.reduce(factors))) + _log_rate(model) > 0.0:
        column = usual * (np.arange(len(usual)) >= near[np.argmax(factors)])
        yield RegressionTerm(LIFT, column[:, None]), max(factors) - total - _log_rate(model)


def make_way(model: Model) -> None:
    """Remove the jumps at the model's lifts."""
    for row, _ in _held(model):
        _remove_jumps(model, row)


def _remove_jumps(model: Model, row: int) -> None:
    near = slice(max(row - _REACH, 0), row + _REACH + 1)
    model.rows["jump_size"][near] = model.rows["jump_var"][near] = 0.0


def lift_events(model: Model, mean: Floats, reach: float) -> Iterator[Event]:
    """Each lift's size is its mean over the later rows. `mean` is the standard signal."""
    regression, original = model.regression, model.likelihood.original
    for row, column in _held(model):
        size, var = regression.coefficients[column], regression.covariance[column, column]
        shape = regression.design[row : len(mean), column]
        without = mean[row:] - size * shape
        sizes = [
            float(np.mean(original(without + (size + one * math.sqrt(var)) * shape) - original(without)))
            for one in (0.0, -reach, reach)
        ]
        odds = _log_rate(model) + log_bayes_factor(size / var, 1.0 / var, model.odds.prior.step)
        if odds > 0.0:
            yield Event(row, "step", sizes[0], min(float(special.expit(odds)), 0.999), sizes[1], sizes[2])


def _held(model: Model) -> Iterator[tuple[int, int]]:
    """Each lift's first row, and its column of the design."""
    for index, term in enumerate(model.regression.terms):
        if term.name == LIFT:
            yield int((term.columns[:, 0] > 0.0).argmax()), int((model.regression.term_of == index).argmax())


def _log_rate(model: Model) -> float:
    return priors.jump_rates(len(model.windows.rows), 0, len(model.rows), model.bias).step


def _usual(model: Model) -> Floats | None:
    """What 100% more would add at each row, with a mean of 1. None if the regressors hardly move it."""
    likelihood, regression = model.likelihood, model.regression
    if not isinstance(likelihood, PowerGaussian) or not likelihood.power or likelihood.floor != 0.0:
        return None
    if all(term.raw is None or term.dated for term in regression.terms):
        return None
    lifted = sum(
        regression.effect_of(index) for index, one in enumerate(regression.terms) if one.name == LIFT
    )
    level = model.smoothed["cavity_mean"][model.used].mean()
    usual = (likelihood.original(level + model.effect - lifted) + 1e-300) ** likelihood.power
    usual /= usual[: len(model.rows)].mean()
    return usual if np.diff(usual[: len(model.rows)]).std() > _LEAST_SWING else None

"""All that joint draws need to know of one series' future.

The draws follow a Gaussian copula. Their dependence is the state-space model's, and each row's distribution
is the one that `track` reports: calibrated, averaged over the candidates, and whole where readings are.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats, Ints
from priorly.tracker.analysis import predicted_readings, standardised_errors
from priorly.tracker.dependence import Dependence, dependence_of
from priorly.tracker.model import Model
from priorly.tracker.outcome import FittedSeries, Outcome

#: The latest steps whose errors tell how series move together.
REMEMBERED = 512
_RECENT = 26.0  # steps back at which an error counts half; so a new series shares most of what counts
_FEWEST_SLOTS = 50  # of a shape in which neighbours are alike but for chance
_FARTHEST = 3.5  # the normal score of the outermost quantile
_LEVELS, _LEVELS_IF_LUMPY = 57, 141
_LARGEST_ERROR = 4.0  # in sds, so that one spike does not decide how two series move together


class Outlook(NamedTuple):
    """For the rows after the last reading: `quantiles` at evenly spaced normal scores, as (row, score).

    `lags` count the steps from the last reading. `errors` are the standardised errors of past predictions,
    by step, from the last reading backwards. Each draw has one of the `dependences`, by their `weights`.
    """

    means: Floats
    quantiles: Floats
    lags: Ints
    errors: Floats = np.empty(0)
    weights: Floats = np.empty(0)
    dependences: tuple[Dependence, ...] = ()
    whole: bool = False

    def scores(self, shocks: Floats, rng: np.random.Generator) -> Floats:
        """The normal scores of paths, from shocks that are independent over time; both as (row, draw)."""
        if len(self.dependences) < 2:
            return self.dependences[0].scores(shocks) if self.dependences else shocks
        scores, chosen = (
            np.empty(shocks.shape),
            rng.choice(len(self.weights), shocks.shape[1], p=self.weights),
        )
        for index, dependence in enumerate(self.dependences):
            draws = np.flatnonzero(chosen == index)
            scores[:, draws] = dependence.scores(shocks.take(draws, axis=1))
        return scores

    def readings(self, scores: Floats) -> Floats:
        """Each row's quantiles at these normal scores. Beyond the outermost, they go on in a line."""
        count = self.quantiles.shape[1]
        places = (scores + _FARTHEST) * ((count - 1) / (2.0 * _FARTHEST))
        below = np.clip(places, 0, count - 2).astype(np.int64)
        places -= below
        below += count * np.arange(len(scores))[:, None]
        lower = self.quantiles.take(below)
        values = lower + places * (self.quantiles.take(below + 1) - lower)
        if self.quantiles.min() >= 0.0:
            np.maximum(values, 0.0, out=values)
        return np.asarray(np.rint(values) if self.whole else values)


def outlook_of(outcome: Outcome) -> Outlook:
    """Readings that never differ, which have no fit, stay as they are."""
    columns, fit = outcome.columns, outcome.fit
    y = columns["observed"]
    count = len(y) - int(np.isnan(y[::-1]).argmin())
    if fit is None or count == len(y):
        means = np.full(len(y) - count, y[count - 1])
        return Outlook(means, means.repeat(2).reshape(-1, 2), np.arange(1, len(means) + 1))
    best = fit.posterior.best
    lumpy = best.likelihood.of_rate or fit.posterior.occurrence is not None
    scores = np.linspace(-_FARTHEST, _FARTHEST, _LEVELS_IF_LUMPY if lumpy else _LEVELS)
    quantiles = np.sort(predicted_readings(fit, special.ndtr(scores)).T, axis=1)
    density = np.exp(-0.5 * scores**2)
    means = columns["predicted"][count:].copy() if lumpy else quantiles @ (density / density.sum())
    steps = _steps(best.readings.t)
    lags = steps[count - 1] - steps[:count]
    errors, recent = np.zeros(min(lags[0] + 1, REMEMBERED)), lags < REMEMBERED
    errors[lags[recent]] = _past_errors(outcome, count, lumpy=lumpy)[recent]
    errors /= np.sqrt(1.0 + np.arange(len(errors)) / _RECENT)
    weights, dependences = zip(*_dependences(fit, len(means)), strict=True)
    return Outlook(
        means,
        np.ascontiguousarray(quantiles),
        steps[count:] - steps[count - 1],
        errors,
        np.array(weights) / sum(weights),
        dependences,
        lumpy and bool((quantiles == np.rint(quantiles)).all()),
    )


def _steps(t: Floats) -> Ints:
    """Each row's place on its grid, or else in the order of the rows."""
    steps = np.rint(t).astype(np.int64)
    return steps if (steps == t).all() and (steps[1:] > steps[:-1]).all() else np.arange(len(t))


def _past_errors(outcome: Outcome, count: int, *, lumpy: bool) -> Floats:
    assert outcome.fit is not None
    if lumpy:  # Pearson's residuals
        y, mean = (outcome.columns[name][:count] for name in ("observed", "predicted"))
        errors = np.nan_to_num((y - mean) / np.sqrt(mean + 0.05 * np.nanmean(y)))
        errors /= np.sqrt(np.mean(errors**2)) or 1.0
        limit = max(_LARGEST_ERROR, float(np.quantile(np.abs(errors), 0.99)))
        return np.asarray(errors.clip(-limit, limit))
    best = outcome.fit.posterior.best
    errors = np.nan_to_num(standardised_errors(best)) + _absorbed_shocks(best)
    return np.append(errors, np.zeros(count - len(errors))).clip(-_LARGEST_ERROR, _LARGEST_ERROR)


def _absorbed_shocks(model: Model) -> Floats | float:
    """The shared shocks that a panel's seasonal shape has taken for its own, on the scale of the errors.

    They are missing from the past errors and return in future ones, so their variance counts twice. Half of
    the shape's roughness, without its few peaks, is taken to be theirs.
    """
    shapes = [shape for season, shape in model.borrowed.items() if season.period > _FEWEST_SLOTS]
    if not shapes or len(model.rows) < _FEWEST_SLOTS:
        return 0.0
    shape = np.sum(shapes, axis=0)[: len(model.rows)]
    rough = np.pad(np.diff(shape, 2), 1) / -np.sqrt(6.0)
    limit, filtered = 2.0 * np.median(np.abs(rough)), model.forward.filtered
    return np.asarray((rough.clip(-limit, limit) * np.sqrt(filtered["precision"])).clip(-1.0, 1.0))


def _dependences(fit: FittedSeries, ahead: int) -> list[tuple[float, Dependence]]:
    """The candidates'; or those of a hurdle's two models, by their shares of a reading's variance."""
    posterior = fit.posterior
    amounts, occurrence = posterior.best, posterior.occurrence
    if occurrence is None:
        return [(weight, dependence_of(model, ahead)) for weight, model in posterior.candidates]
    sizes, occurred = (one.y[~np.isnan(one.y)][-REMEMBERED:] for one in (amounts, occurrence))
    return [
        (1.0 + 1e-9 - float(occurred.mean()), dependence_of(occurrence, ahead)),
        (float(np.var(sizes / sizes.mean())), dependence_of(amounts, ahead)),
    ]

"""The columns of `track` from one of the adaptive learners, which look only backwards in time."""

from typing import Any

import numpy as np
from scipy import special

from priorly.sequential.model import SequenceModel
from priorly.tracker.analysis import Request
from priorly.tracker.outcome import Outcome, blank_columns, fill, quantile_name
from priorly.tracker.readings import Readings
from priorly.tracker.reported import Event


def follow_learner(learner: SequenceModel, readings: Readings, added: int, request: Request) -> Outcome:
    """A row is an anomaly if so far a miss would be expected less than once in ten such series."""
    count, level = readings.past, request.level
    y, t, future, past = readings.y[:count], readings.t[:count], readings.t[count:], slice(count)
    timed = "t" in learner.inputs and bool((np.diff(t) != 1).any())
    inputs: dict[str, Any] = {"t": t} if timed else {}
    fit = learner.fit(y, **inputs)
    trace = fit.model.filter(y, **inputs)
    columns = blank_columns(readings.y[: len(readings.y) - added], added, request.quantiles)
    fill(columns, "estimate", past, _band(trace.signal, level))
    predictions: list[tuple[slice, Any, Any]] = [(past, trace.prediction, slice(None))]
    if len(future):
        steps = np.maximum(np.rint(future - t[-1]).astype(int), 1)
        ahead = trace.forecast(t=future) if timed else trace.forecast(int(steps[-1]))
        predictions.append((slice(count, None), ahead, slice(None) if timed else steps - 1))
    for rows, belief, picked in predictions:
        fill(columns, "predicted", rows, tuple(one[picked] for one in _band(belief, level)))
        for quantile in request.quantiles:
            columns[quantile_name(quantile)][rows] = belief.quantile(quantile)[picked]
    columns["estimate"][count:] = columns["predicted"][count:]
    below = trace.prediction.cdf(y)
    tails = np.nan_to_num(2 * np.minimum(below, 1 - below), nan=1.0)
    columns["anomaly_score"][past] = anomaly = 1.0 / (1.0 + 10.0 * max(count, 100) * tails)
    columns["change_probability"][past] = change = np.nan_to_num(getattr(trace, "change_probability", 0 * y))
    columns["change_probability"][0] = change[0] = 0.0
    columns["is_change"][past], columns["is_anomaly"][past] = change > 0.5, (anomaly > 0.5) & (change <= 0.5)
    sizes = y - columns["predicted"][past]
    events = [
        Event(row, "step", sizes[row], change[row])
        if change[row] > 0.5
        else Event(row, "spike", sizes[row], anomaly[row])
        for row in np.flatnonzero(columns["is_change"] | columns["is_anomaly"]).tolist()
    ]
    found = [" ".join([name, *map("{:.3g}".format, np.ravel(one))]) for name, one in fit.parameters.items()]
    words = f"the learner {fit.model.label}" + (f", with {', '.join(found)}" if found else "")
    words += "" if hasattr(trace, "change_probability") else "; it does not look for changes"
    return Outcome(columns, events, words, scores=special.ndtri(below))


def _band(belief: Any, level: float) -> tuple[Any, ...]:
    return belief.mean, *belief.interval(level)

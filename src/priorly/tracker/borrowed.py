"""The columns of `track` from one of the adaptive learners, which look only backwards in time."""

from typing import Any

import numpy as np
from scipy import special

from priorly.sequential.model import SequenceModel
from priorly.tracker.model import Readings
from priorly.tracker.outcome import Event, Outcome, blank_columns, fill


def follow_learner(learner: SequenceModel, readings: Readings, future: Readings, level: float) -> Outcome:
    """A row is an anomaly if so far a miss would be expected less than once in ten such series."""
    y, count = readings.y, len(readings.y)
    timed = "t" in learner.inputs and bool((np.diff(readings.t) != 1).any())
    inputs: dict[str, Any] = {"t": readings.t} if timed else {}
    fit = learner.fit(y, **inputs)
    trace, columns, past = fit.model.filter(y, **inputs), blank_columns(y, len(future.t)), slice(count)
    fill(columns, "estimate", past, _band(trace.signal, level))
    fill(columns, "predicted", past, _band(trace.prediction, level))
    if len(future.t):
        steps = np.maximum(np.rint(future.t - readings.t[-1]).astype(int), 1)
        ahead = trace.forecast(t=future.t) if timed else trace.forecast(int(steps[-1]))
        picked = slice(None) if timed else steps - 1
        fill(columns, "predicted", slice(count, None), tuple(one[picked] for one in _band(ahead, level)))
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

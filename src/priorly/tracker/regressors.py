"""The user's regressors as terms of the regression: a straight line, and a curve that must earn its place."""

from collections.abc import Iterator

import numpy as np

from priorly._arrays import Bools, Floats
from priorly.tracker.readings import Term

MOST_REGRESSORS = 200
MOST_CURVED = 20  # with more regressors than this, all are straight lines
_KNOTS = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95])  # quantiles
_FEWEST_FOR_A_CURVE = 40  # readings


def regressor_terms(name: str, x: Floats, t: Floats, seen: Bools, *, curved: bool) -> Iterator[Term]:
    """`seen` marks the rows with a reading. A blank is filled in from its neighbours in time."""
    if x.dtype.kind != "f":
        texts = np.array([cell or "" for cell in x.tolist()])
        levels = np.unique(texts[seen])
        yield Term(name, 1.0 * (texts[:, None] == levels), labels=tuple(f"{name}={one}" for one in levels))
        return
    blank = np.isnan(x)
    known = x[seen & ~blank]
    if not len(known) or known.min() == known.max():
        return
    if blank.any():
        x = np.where(blank, np.interp(t, t[~blank], x[~blank]), x)
    centre, sd = known.mean(), known.std()
    x, known = (x - centre) / sd, (known - centre) / sd
    yield Term(name, x[:, None], blank if blank.any() else None)
    knots = np.unique(np.quantile(known, _KNOTS)) if curved and len(known) >= _FEWEST_FOR_A_CURVE else ()
    if len(knots) > 2:
        # A penalised linear spline (Ruppert, Wand and Carroll 2003), less its own straight line.
        hinges, own = (np.maximum(one[:, None] - knots, 0.0) for one in (x, known))
        yield Term(name, hinges - own.mean(axis=0) - x[:, None] * (known @ own / len(known)))

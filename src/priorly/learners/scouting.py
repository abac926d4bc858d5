"""Where `fit` should start, for a learner whose likelihood has several peaks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from priorly._arrays import Floats
from priorly.errors import NumericalError
from priorly.sequential import drivers
from priorly.sequential.data import Data
from priorly.sequential.fitting import Search
from priorly.sequential.laplace import find_peak
from priorly.sequential.unknowns import Unknown

_SCOUTED_ROWS = 5000
_DRAWS = 32  # per unknown


def scouted(search: Search, data: Data) -> Search:
    """The search, started at the best of the peaks that are climbed from either side of each unknown."""

    def log_likelihood(rows: int, values: Floats) -> Floats:
        recursion, params, states = search.packed(values, data)
        spans = np.tile([0, min(rows, len(data.rows))], (len(values), 1))
        run = drivers.run(recursion, data.rows, spans, params=params, states=states, record=False)
        return run.log_evidence

    unknowns, early, peaks = search.unknowns, partial(log_likelihood, _SCOUTED_ROWS), []
    centre = np.array([unknown.start for unknown in unknowns])
    for start in [centre, *_promising(early, unknowns, centre)] if unknowns else ():
        with suppress(NumericalError):
            peaks.append(find_peak(early, unknowns, start=start))
    if not peaks:
        return search
    # By evidence and not by height, so that a needle in a chaotic region does not win.
    best = max(peaks, key=lambda peak: peak.log_evidence).posterior.mode
    if len(data.rows) > _SCOUTED_ROWS:  # the first rows need not be like the rest
        points = np.array([centre, *(peak.posterior.mode for peak in peaks)])
        best = points[log_likelihood(len(data.rows), _values(unknowns, points)).argmax()]
    return replace(search, unknowns=[replace(one, start=at) for one, at in zip(unknowns, best, strict=True)])


def _promising(height: Callable[[Floats], Floats], unknowns: Sequence[Unknown], centre: Floats) -> Floats:
    """Of some points around the centre, the highest on each side of each unknown."""
    # An unbounded coordinate is in units of its prior's spread. The others are logs or logits.
    reach = np.array([1.0 if np.isinf(unknown.limits[1]) else 5.0 for unknown in unknowns])
    offsets = np.random.default_rng(0).uniform(-1, 1, (_DRAWS * len(centre), len(centre)))
    order = np.argsort(-height(_values(unknowns, centre + reach * offsets)), kind="stable")
    sides = np.concatenate([offsets[order] < -0.3, offsets[order] > 0.3], axis=1)
    points: Floats = centre + reach * offsets[order[np.unique(sides.argmax(axis=0))]]
    return points


def _values(unknowns: Sequence[Unknown], points: Floats) -> Floats:
    return np.column_stack([unknown.value(points[:, index]) for index, unknown in enumerate(unknowns)])

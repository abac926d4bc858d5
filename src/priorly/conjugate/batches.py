"""Learning from a whole array of observations at once."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.conjugate.pair import Pair, Rows
from priorly.errors import InputError

_BLOCK = 1 << 15  # numbers that are worked on together, so that temporaries stay in the cache


def learn(pair: Pair, states: Floats, y: Any, weights: Any = None, name: str = "y") -> tuple[Floats, float]:
    """The summary of `y`, and its log evidence given `states`. The shape of `y` ends with the model's."""
    before = states.reshape(-1, pair.size)
    with np.errstate(all="ignore"):
        parts = [(rows, pair.summarise(rows)) for rows in _checked_blocks(pair, y, weights, name)]
        summary = np.zeros_like(before)
        for _, part in parts:
            summary = pair.combine(summary, part)
        after = pair.combine(before, summary)
        evidence = math.fsum(pair.log_rows(rows, part, after) for rows, part in parts)
        evidence += np.sum(pair.log_normaliser(after, after) - pair.log_normaliser(before, after))
    if not np.isfinite(after).all():
        raise InputError(f"{name} holds numbers so large that their sums overflow; use smaller units")
    return summary.reshape(states.shape), float(evidence)


def _checked_blocks(pair: Pair, y: Any, weights: Any, name: str) -> Iterator[Rows]:
    event, count = pair.model.event_shape, math.prod(pair.plate)
    shape = y.shape[: y.ndim - len(event)]

    def flat(values: Any, ndim: int = 0) -> Any:
        own = values.shape[values.ndim - ndim :]
        return np.broadcast_to(values, shape + own).reshape(-1, *own)

    ndims = [pair.known_ndims.get(key, 0) for key in pair.known]
    by_row = [np.ndim(value) > ndim for value, ndim in zip(pair.known.values(), ndims, strict=True)]
    known = [flat(v, n) if own else v for v, n, own in zip(pair.known.values(), ndims, by_row, strict=True)]
    values, step = y.reshape(-1, *event), max(_BLOCK // pair.width, 4 * count * pair.size)
    weights, copies = None if weights is None else flat(weights), None if count == 1 else flat(pair.copies)
    everything = Rows(values, tuple(known), weights, copies, count)
    for start in range(0, len(values), step):
        rows = everything.take(slice(start, start + step), by_row)
        try:
            pair.check(rows.y, name, rows.known)
        except InputError:
            pair.check(y.astype(float), name)  # names the row in the whole array
            raise
        missing = np.isnan(rows.y)
        yield rows.take(~missing.reshape(len(missing), -1).all(axis=1), by_row) if missing.any() else rows

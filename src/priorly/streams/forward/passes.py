"""One series laid out for the tracker's kernels, and the passes over it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints
from priorly._numba.jit import lean_kernel
from priorly._numba.simd import padded
from priorly.sequential.drivers import aligned_empty, aligned_zeros
from priorly.streams.forward import filtering
from priorly.streams.forward.filtering import HEAD, PARAMETERS, belief_size, fill_loadings, sweep
from priorly.streams.forward.hindsight import look_back
from priorly.streams.forward.scoring import climb
from priorly.streams.forward.seasons import Waves


class Candidate(NamedTuple):
    """A choice of components (the `free` parameters), fitted."""

    theta: Floats
    free: Ints
    evidence: float = -math.inf
    root: Floats = np.empty((0, 0))  # the factor of the curvature in the logs of the free parameters


class Hindsight(NamedTuple):
    predictions: Floats
    findings: Floats
    pulls: Floats


@dataclass(frozen=True)
class Sheet:
    """`rows` holds the standardised readings and, as they are found, the events."""

    n: int
    rows: Floats
    loadings: Floats
    shapes: Floats
    priors: Floats

    def part(self, rows: slice) -> "Sheet":
        """Some of the rows. Events found there are also the whole's."""
        loadings = self.loadings[rows if self.n > HEAD else slice(1)]
        return Sheet(self.n, self.rows[rows], loadings, self.shapes, self.priors)

    def copy(self) -> "Sheet":
        return replace(self, rows=self.rows.copy())

    def fit(self, start: Candidate, bar: float = -math.inf) -> Candidate:
        """A candidate that stays well below the evidence `bar` is fitted only roughly."""
        theta, size, count = start.theta.copy(), len(start.free), len(self.rows)
        slopes, root = np.zeros((size + 2, padded(2 * count))), np.zeros((size + 3, PARAMETERS))
        work, link = self._work()
        evidence = climb(
            theta,
            start.free,
            self.priors,
            self.shapes,
            self.n,
            self.rows,
            self.loadings,
            work,
            np.empty((count, 4)),
            link,
            slopes,
            root,
            bar,
        )
        return Candidate(theta, start.free, evidence, root[:size, :size])

    def predict(self, theta: Floats) -> tuple[Floats, Floats]:
        """Each row's prediction, and the states' mean at the end."""
        (work, link), predictions = self._work(), np.empty((len(self.rows), 4))
        _passes(
            theta, self.shapes, self.n, self.rows, self.loadings, work, predictions, link, link[:0], link[:0]
        )
        return predictions, work[: self.n]

    def look_back(self, theta: Floats, *, steady_signal: bool = False) -> Hindsight:
        """With `steady_signal`, the disturbance counts as noise."""
        count, stride = len(self.rows), self.shapes.shape[1]
        links = aligned_empty(count * stride).reshape(count, stride)
        signal_links = np.empty((count if steady_signal else 0, stride))
        result, work = Hindsight(np.empty((count, 4)), np.empty((count, 8)), links), self._work()[0]
        inputs = (theta, self.shapes, self.n, self.rows, self.loadings, work)
        _passes(*inputs, result.predictions, links, signal_links, result.findings)
        return result

    def _work(self) -> tuple[Floats, Floats]:
        size, stride = belief_size(self.n), self.shapes.shape[1]
        work = aligned_zeros(size + stride)
        return work, work[None, size:]


def loadings_for(t: Floats, waves: Waves, x: Floats) -> Floats:
    """One row per time, or just one if there are neither waves nor regressors."""
    first = HEAD + 2 * len(waves.frequencies)
    n = first + x.shape[1]
    count = len(t) if n > HEAD else 1
    loadings = aligned_zeros(count * padded(n)).reshape(count, -1)
    fill_loadings(np.array(t), waves.frequencies, loadings)
    loadings[:, first:n] = x[:count]
    return loadings


def rows_for(values: Floats, t: Floats) -> Floats:
    rows = np.zeros((len(t), filtering.COLUMNS))
    rows[:, filtering.Y] = values
    np.subtract(t[1:], t[:-1], out=rows[1:, filtering.GAP])
    rows[:, filtering.NOISE_WEIGHT : filtering.DRIFT_WEIGHT + 1] = 1.0
    return rows


@lean_kernel
def _passes(
    theta: Floats,
    shapes: Floats,
    n: int,
    rows: Floats,
    loadings: Floats,
    work: Floats,
    predictions: Floats,
    links: Floats,
    signal_links: Floats,
    findings: Floats,
) -> None:
    sweep(theta, shapes, n, rows, loadings, work, predictions, links, signal_links)
    if len(findings):
        look_back(theta, shapes, n, rows, loadings, work, predictions, links, signal_links, findings)

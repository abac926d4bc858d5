"""Rows reduced to a Gaussian likelihood of the shared unknowns. The priors stay as they were stated.

The gradient of the log likelihood is regressed on draws from the posterior, which is the step of Gaussian
variational inference (Salimans and Knowles, 2013). What that line misses measures the error.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Normal
from priorly.distributions.special import LOG_2PI
from priorly.distributions.terms import Term, ancestry
from priorly.errors import NumericalError
from priorly.inference.density.lowering import Lowering
from priorly.inference.density.target import Evaluator
from priorly.inference.posteriors.general import EARLIER_ROWS, GeneralPosterior

_DRAWS, _DRAWS_PER_UNKNOWN = 1000, 8
_LEAST_CURVATURE = 1e-4  # relative to the posterior's precision
_ROUNDING = 1e-14
_DEGENERATE = 1e-12  # a variance of standardised draws that is a constraint, as on a simplex


class Cloud(NamedTuple):
    """Draws as a mean and a root of the covariance. Only the `used` coordinates have been seen by data."""

    used: Any
    mean: Floats
    root: Floats
    whitener: Floats

    @classmethod
    def of(cls, points: Floats, used: Any) -> "Cloud":
        mean, sd = points[:, used].mean(axis=0), np.maximum(points[:, used].std(axis=0), 1e-150)
        sd = np.where(sd < _ROUNDING * abs(mean), abs(mean), sd)  # constants, like a correlation's diagonal
        standard = (points[:, used] - mean) / sd
        sizes, axes = np.linalg.eigh(standard.T @ standard / len(points))
        sizes, axes = np.sqrt(sizes[sizes > _DEGENERATE]), axes[:, sizes > _DEGENERATE]
        return cls(used, mean, sd[:, None] * axes * sizes, axes / sizes / sd[:, None])


class RowSummary(NamedTuple):
    """Observing `values` of `reading` says what the rows said, up to `log_constant` in the evidence.

    The coordinates are the entries of `unknowns`, freed of their bounds. `doubt` is the covariance of the
    error in the gradient, over the `cloud` in which the summary was made.
    """

    reading: Any
    values: Floats
    log_constant: float
    unknowns: list[Any]
    cloud: Cloud
    doubt: Floats

    def doubt_at(self, points: Floats) -> Floats:
        """Beyond the cloud, a line's error grows as the square of the distance."""
        moved = (points[:, self.cloud.used].mean(axis=0) - self.cloud.mean) @ self.cloud.whitener
        return self.doubt * max(1.0, float(moved @ moved) / (len(moved) + 3)) ** 2

    def error(self, posterior: GeneralPosterior, discount: float) -> float:
        """The largest error to expect in a mean, in posterior sds."""
        points = _draw(posterior, self.unknowns)[1]
        root = Cloud.of(points, self.cloud.used).root
        cov = root @ root.T
        squares = ((cov @ self.doubt_at(points)) * cov).sum(axis=1) / np.maximum(cov.diagonal(), 1e-300)
        return discount * math.sqrt(squares.max(initial=0.0))


@np.errstate(all="ignore")
def summarise(posterior: GeneralPosterior, earlier: RowSummary | None, discount: float) -> RowSummary:
    """Of all the data of `posterior`, among which is `earlier`, with the weight `discount`."""
    lowering = Lowering(posterior._layout, None)
    places = {own.variable: own.positions.ravel() for own in lowering.coordinates.values()}
    places = {v: places[own] for v in posterior._shared if (own := posterior._inner.get(v, v)) in places}
    unknowns = list(dict.fromkeys([*(earlier.unknowns if earlier else ()), *places]))
    values, points, slopes = _draw(posterior, unknowns)
    slots = np.concatenate([places[variable] for variable in unknowns])
    logs, _, gradients = Evaluator(lowering).run(values[:, slots.argsort()], slots, adjoints=True)
    gradients *= slopes
    sound = np.isfinite(logs + gradients.sum(axis=1) + points.sum(axis=1))
    if sound.mean() < 0.9:
        raise NumericalError("the rows cannot be summarised: the likelihood is not finite in the posterior")
    logs, points, gradients = logs[sound], points[sound], gradients[sound]

    used = (gradients != 0).any(axis=0)
    if earlier:
        used[earlier.cloud.used] = True
    cloud = Cloud.of(points, np.flatnonzero(used) if used.any() else np.arange(1))
    white, pulls = (
        (points[:, cloud.used] - cloud.mean) @ cloud.whitener,
        gradients[:, cloud.used] @ cloud.root,
    )
    pull = pulls.mean(axis=0)
    curvature = -white.T @ (pulls - pull) / len(white)
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    sizes = np.sqrt(np.maximum(sizes, _LEAST_CURVATURE))
    offsets = pull @ axes / sizes
    errors = offsets - white @ axes * sizes
    missed = (pulls - errors * sizes @ axes.T) @ cloud.whitener.T
    doubt = missed.T @ missed / len(missed)
    log_constant = float(np.mean(logs + (errors**2 + LOG_2PI).sum(axis=1) / 2))
    if earlier:
        before = np.searchsorted(cloud.used, earlier.cloud.used)
        doubt[np.ix_(before, before)] += discount**2 * earlier.doubt_at(points)
        log_constant += discount * earlier.log_constant
    design = np.zeros((len(sizes), len(used)))
    design[:, cloud.used] = (cloud.whitener @ axes * sizes).T
    readings = offsets + design[:, cloud.used] @ cloud.mean
    return RowSummary(_reading(design, unknowns), readings, log_constant, unknowns, cloud, doubt)


def _reading(design: Floats, unknowns: list[Any]) -> Normal:
    ends = np.cumsum([math.prod(variable.value_shape) for variable in unknowns])[:-1]
    parents, terms = set(ancestry(p for variable in unknowns for p in variable.parents)), []
    for variable, block in zip(unknowns, np.split(design, ends, axis=1), strict=True):
        if block.any() or variable not in parents:
            free, rank = _freed(variable, variable)[0], len(variable.value_shape)
            terms.append(block @ (free if rank == 1 else np.ravel(free)) if rank else block[:, 0] * free)
    return Normal(sum(terms[1:], terms[0]), sd=1.0, name=EARLIER_ROWS)


def _freed(variable: Any, x: Any) -> tuple[Any, Any]:
    """`x`, an array or the variable itself, without its bounds; and the slope of the way back."""
    lower, upper = variable.support
    if variable.event_shape or isinstance(lower, Term) or isinstance(upper, Term):
        return x, 1.0
    below, above = np.isfinite(lower).all(), np.isfinite(upper).all()
    if below and above:
        return np.log(x - lower) - np.log(upper - x), (x - lower) * (upper - x) / (upper - lower)
    if below or above:
        gap = (x - lower if np.any(lower) else x) if below else upper - x
        return np.log(gap), gap if below else -gap
    return x, 1.0


@np.errstate(all="ignore")
def _draw(posterior: GeneralPosterior, unknowns: list[Any]) -> list[Floats]:
    """Values, coordinates and slopes, each as (draw, entry)."""
    count = max(_DRAWS, _DRAWS_PER_UNKNOWN * sum(math.prod(v.value_shape) for v in unknowns))
    draws = posterior._draw(unknowns, count, np.random.default_rng(posterior._settings.seed))
    parts = [np.broadcast_arrays(draws[v], *_freed(v, draws[v])) for v in unknowns]
    return [np.hstack([own.reshape(count, -1) for own in kind]) for kind in zip(*parts, strict=True)]

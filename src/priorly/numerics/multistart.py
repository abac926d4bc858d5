"""Multistart optimisation, for densities with several modes. The starts are the same on every run."""

from contextlib import suppress

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.errors import NumericalError
from priorly.numerics.differences import LogDensity
from priorly.numerics.laplace import LaplaceFit, fit_laplace
from priorly.numerics.optimise import Objective, Optima, maximise

_SCREENED = 32  # candidate starts per dimension
_OFF_CENTRE = 0.3  # the share of the reach beyond which a candidate is on one side of the centre
_RANKING_TOLERANCE = 1e-2  # in the log density: enough to tell which start wins


def antithetic_starts(centre: Floats, spread: Floats, count: int) -> Floats:
    """The centre, then Normal draws in opposite pairs, so that a few try both sides of every coordinate."""
    draws = np.random.default_rng(0).standard_normal((count // 2, len(centre))) * spread
    offsets = np.stack([draws, -draws], axis=1).reshape(2 * len(draws), len(centre))
    return np.vstack([centre, centre + offsets])[:count]


def screened_starts(log_density: LogDensity, centre: Floats, reach: Floats) -> Floats:
    """The centre, then the highest of some uniform draws within `reach` on each side of each coordinate."""
    offsets = np.random.default_rng(0).uniform(-1, 1, (_SCREENED * len(centre), len(centre)))
    offsets = offsets[np.argsort(-log_density(centre + reach * offsets), kind="stable")]
    sides = np.concatenate([offsets < -_OFF_CENTRE, offsets > _OFF_CENTRE], axis=1)
    return np.vstack([centre, centre + reach * offsets[np.unique(sides.argmax(axis=0))]])


def best_of_starts(objective: Objective, problems: Ints, starts: Floats, bounds: Floats) -> Optima:
    """For each problem, the highest point reached from its `starts`. `maximise` can then refine it.

    The starts are shared, as (start, coordinate), or have a first axis of problems.
    """
    count, size = starts.shape[-2:]
    points = np.broadcast_to(starts, (len(problems), count, size)).reshape(len(problems) * count, size)
    optima = Optima.at(objective, points, np.repeat(problems, count))
    maximise(objective, optima, bounds, tolerance=_RANKING_TOLERANCE, starts=count)
    return optima.take(
        optima.local.value.reshape(-1, count).argmax(axis=1) + count * np.arange(len(problems))
    )


def modes_from(log_density: LogDensity, starts: Floats, bounds: Floats | None = None) -> list[LaplaceFit]:
    """The modes reached from the feasible `starts`, for a density without derivatives.

    They are ranked by mass and not by height, so that a needle in a chaotic region does not come first.
    """
    modes = []
    for start in starts:
        with suppress(NumericalError):
            modes.append(fit_laplace(log_density, start, bounds))
    return sorted(modes, key=lambda mode: -mode.log_evidence)

"""A few weighted points that stand for the posterior of a prior's location and concentration."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import optimize, special

from priorly._arrays import Floats

LogDensity: TypeAlias = Callable[[Floats, Floats], Floats]

_LOWEST, _HIGHEST = -12.0, 45.0  # log concentrations beyond these make no further difference


class Points(NamedTuple):
    location: Floats
    log_concentration: Floats
    weights: Floats
    mode: tuple[float, float]


def integrate(log_density: LogDensity, start: tuple[float, float], groups: int) -> Points:
    """Tabulate the density on a grid, then reduce the grid to a Gauss rule in each direction.

    With few groups the density is a funnel, so the locations are laid out anew at each concentration.
    With many it is nearly a Gaussian, and small grids do.
    """
    grid, outer, inner = (65, 12, 7) if groups <= 40 else (33, 5, 4) if groups <= 1000 else (15, 2, 2)
    found = optimize.minimize(
        lambda point: -log_density(point[:1], point[1:])[0],
        start,
        method="Nelder-Mead",
        bounds=[(None, None), (_LOWEST, _HIGHEST)],
        options={
            "initial_simplex": np.array([[0, 0], [0.1, 0], [0, 1]]) + start,
            "xatol": 1e-4,
            "fatol": 1e-3,
        },
    )
    location, peak = found.x
    offsets = 2.0 ** np.arange(-9, 2)
    drops = -found.fun - log_density(np.full(len(offsets), location), peak - offsets)
    width = offsets[np.argmax((drops > 0.3) | (offsets == offsets[-1]))]

    t = np.linspace(-1, 1, grid) * (3.6 if grid > 15 else 2.3)
    inside = (peak + width * np.sinh(t) > _LOWEST - 1) & (peak + width * np.sinh(t) < _HIGHEST + 1)
    concentrations = peak + width * np.sinh(t[inside])
    _, log_masses = _slices(log_density, location, concentrations, t)
    masses = special.softmax(special.logsumexp(log_masses, axis=1) + np.log(np.cosh(t[inside])))
    # Results vary smoothly with the degree of pooling, a bounded function of the concentration.
    median = concentrations[np.searchsorted(np.cumsum(masses), 0.5)]
    degrees, weights = _gauss_rule(special.expit((concentrations - median) / 2), masses, outer)
    concentrations = median + 2 * special.logit(degrees)
    locations, log_masses = _slices(log_density, location, concentrations, t)
    rules = np.array(
        [
            _gauss_rule(row, special.softmax(logs), inner)
            for row, logs in zip(locations, log_masses, strict=True)
        ]
    )
    joint = (weights[:, None] * rules[:, 1]).ravel()
    return Points(
        rules[:, 0].ravel(), np.repeat(concentrations, inner), joint / joint.sum(), (location, peak)
    )


def _slices(
    log_density: LogDensity, start: float, concentrations: Floats, t: Floats
) -> tuple[Floats, Floats]:
    """For each concentration, a grid of locations around their peak, and the log mass at each."""

    def table(locations: Floats) -> Floats:
        return log_density(locations.ravel(), np.repeat(concentrations, locations.shape[1])).reshape(
            locations.shape
        )

    centre, width = np.full(len(concentrations), start), np.full(len(concentrations), 0.01)
    for _ in range(12):  # Newton's method, with differences over one standard deviation
        left, middle, right = table(centre[:, None] + width[:, None] * [-1, 0, 1]).T
        bend = np.maximum(2 * middle - left - right, 1e-2)
        step = np.clip((right - left) / (2 * bend), -10, 10)
        centre, width = centre + step * width, width / np.sqrt(bend)
        if (abs(step) < 0.3).all() and (abs(np.log(bend)) < 0.5).all():
            break
    locations = centre[:, None] + width[:, None] * np.sinh(t)
    return locations, table(locations) + np.log(width[:, None] * np.cosh(t))


def _gauss_rule(points: Floats, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` nodes and weights that have the first 2 `count` moments of a discrete distribution."""
    mean = points @ masses
    spread = np.sqrt((points - mean) ** 2 @ masses) + 1e-300
    standard = (points - mean) / spread
    basis, _ = np.linalg.qr(
        np.sqrt(masses)[:, None] * np.polynomial.hermite_e.hermevander(standard, count - 1)
    )
    nodes, vectors = np.linalg.eigh(basis.T @ (standard[:, None] * basis))
    return mean + spread * nodes, vectors[0] ** 2

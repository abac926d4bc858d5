"""A few weighted nodes that stand for the posterior of a prior's location and log concentration."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.numerics.laplace import fit_laplace
from priorly.numerics.quadrature import gauss_rule, sinh_grid

HyperDensity: TypeAlias = Callable[[Floats, Floats], Floats]

_LOWEST, _HIGHEST = -12.0, 45.0  # log concentrations beyond these make no further difference
_BOUNDS = np.array([[-np.inf, np.inf], [_LOWEST, _HIGHEST]])
_WIDTH_DROP = 0.3  # of the log density, at which a width is read off: about 0.8 sds


class _Rule(NamedTuple):
    """The size and reach of the grids, and the nodes that are kept of each direction."""

    size: int
    reach: float
    concentrations: int
    locations: int


class Hyperposterior(NamedTuple):
    location: Floats
    log_concentration: Floats
    weights: Floats
    mode: Floats


def integrate(log_density: HyperDensity, start: tuple[float, float], groups: int) -> Hyperposterior:
    """Nested quadrature: tabulate the density, then reduce the grid to a Gauss rule in each direction.

    With few groups the density is a funnel, so the locations are laid out anew at each concentration.
    With many it is nearly a Gaussian, and small grids do.
    """
    rule = _Rule(65, 3.6, 12, 7) if groups <= 40 else _Rule(33, 3.6, 5, 4)
    rule = _Rule(15, 2.3, 2, 2) if groups > 1000 else rule
    fitted = fit_laplace(lambda points: log_density(*points.T), np.array(start), _BOUNDS, newton_only=True)
    location, peak = fitted.mode
    offsets = 2.0 ** np.arange(-9, 2)
    drops = fitted.log_density - log_density(np.full(len(offsets), location), peak - offsets)
    width = offsets[np.argmax((drops > _WIDTH_DROP) | (offsets == offsets[-1]))]

    concentrations, log_volumes = sinh_grid(peak, width, rule.size, rule.reach)
    inside = (concentrations > _LOWEST - 1) & (concentrations < _HIGHEST + 1)
    concentrations = concentrations[inside]
    _, log_masses = _conditionals(log_density, location, concentrations, rule)
    masses = special.softmax(special.logsumexp(log_masses, axis=1) + log_volumes[inside])
    # Results vary smoothly with the degree of pooling, a bounded function of the concentration.
    median = concentrations[np.searchsorted(np.cumsum(masses), 0.5)]
    degrees, weights = gauss_rule(special.expit((concentrations - median) / 2), masses, rule.concentrations)
    concentrations = median + 2 * special.logit(degrees)
    rows = zip(*_conditionals(log_density, location, concentrations, rule), strict=True)
    inner = [gauss_rule(row, special.softmax(logs), rule.locations) for row, logs in rows]
    locations, inner_weights = np.swapaxes(inner, 0, 1)
    joint = (weights[:, None] * inner_weights).ravel()
    return Hyperposterior(
        locations.ravel(), np.repeat(concentrations, rule.locations), joint / joint.sum(), fitted.mode
    )


def _conditionals(
    log_density: HyperDensity, start: float, concentrations: Floats, rule: _Rule
) -> tuple[Floats, Floats]:
    """For each concentration, a grid of locations around their mode, and the log mass at each."""

    def table(locations: Floats) -> Floats:
        values = log_density(locations.ravel(), np.repeat(concentrations, locations.shape[1]))
        return values.reshape(locations.shape)

    centre, width = np.full(len(concentrations), start), np.full(len(concentrations), 0.01)
    for _ in range(12):  # each grid is fitted to a parabola through its centre and one sd to either side
        left, middle, right = table(centre[:, None] + width[:, None] * [-1, 0, 1]).T
        curvature = np.maximum(2 * middle - left - right, 1e-2)
        shift = np.clip((right - left) / (2 * curvature), -10, 10)
        centre, width = centre + shift * width, width / np.sqrt(curvature)
        if (abs(shift) < 0.3).all() and (abs(np.log(curvature)) < 0.5).all():
            break
    locations, log_volumes = sinh_grid(centre, width, rule.size, rule.reach)
    return locations, table(locations) + log_volumes

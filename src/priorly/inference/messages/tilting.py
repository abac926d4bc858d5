"""Expectation propagation for the logits and heavy tails of a block of Gaussians.

Where few rows inform each entry, the bound is loose, and by an amount that depends on the spreads above it.
So each row's Gaussian site is refitted until the belief has the moments that it would have with that row's
true density in the site's place (Minka, 2001).
"""

from typing import Any, NamedTuple

import numpy as np

from priorly.inference.messages.factors.linear import Site
from priorly.inference.messages.network import FactorGraph
from priorly.inference.messages.nodes.gaussian import GaussianBlock

_ROWS_PER_ENTRY = 100  # above this, each row's error is known too well for it to matter
_ROUNDS, _DAMPING = 4, 0.8

_POINTS = np.linspace(-5.2, 5.2, 27)
_MASSES = np.exp(-(_POINTS**2) / 2) / np.exp(-(_POINTS**2) / 2).sum()
_POINTS /= np.sqrt(_MASSES @ _POINTS**2)


class Quadratic(NamedTuple):
    """Minus the log of one row's site, about the present mean."""

    slope: Any
    curvature: Any


def tilted_blocks(network: FactorGraph) -> list[GaussianBlock]:
    def qualifies(block: GaussianBlock) -> bool:
        own = [factor for factor in block.factors if not factor.is_conjugate]
        whole = all(not factor.gates and factor.weights.min() >= 1 for factor in own)
        return whole and 0 < sum(factor.rows for factor in own) <= _ROWS_PER_ENTRY * block.dims

    return [node for node in network.following if isinstance(node, GaussianBlock) and qualifies(node)]


def refine_blocks(network: FactorGraph) -> None:
    """Give each following block that is not exact its best belief."""
    tilted = tilted_blocks(network)
    for node in network.following:
        if node in tilted:
            propagate(node)
        elif isinstance(node, GaussianBlock) and not node.is_exact:
            node.respond()


def propagate(block: GaussianBlock) -> Any:
    """Refit the block's belief. Returns what must be added to the bound at it, in each world."""
    sites = {}
    for factor in (factor for factor in block.factors if not factor.is_conjugate):
        site = factor.site()
        slope, curvature = site.weights * site.slopes[..., 0], factor.response_site().weights
        sites[factor] = Quadratic(slope / factor.weights, curvature / factor.weights)
    block.respond()
    for _ in range(_ROUNDS):
        before = {factor: factor.design.mean()[..., 0] for factor in sites}
        sites = {factor: _tilt(factor, site)[0] for factor, site in sites.items()}
        block.step({f: Site(f.weights * h, (g / h)[..., None]) for f, (g, h) in sites.items()})
        for factor, (slope, curvature) in sites.items():
            sites[factor] = Quadratic(
                slope + curvature * (factor.design.mean()[..., 0] - before[factor]), curvature
            )
    return sum(
        (f.weights * (_tilt(f, site)[1] - f.log_terms())).sum(axis=(1, 2)) for f, site in sites.items()
    )


def _tilt(factor: Any, site: Quadratic) -> tuple[Quadratic, Any]:
    """A better site, and the row's part of the log evidence."""
    mean, var = factor.design.mean()[..., 0], np.maximum(factor.design.covariance()[..., 0, 0], 0.0)
    sd, centre = np.sqrt(var), factor.log_density(mean)
    slope, leverage = site.slope * sd, site.curvature * var
    total = first = second = 0.0
    for point, mass in zip(_POINTS, _MASSES, strict=True):
        ratio = mass * np.exp(
            factor.log_density(mean + point * sd) - centre + point * (slope + point / 2 * leverage)
        )
        total, first, second = total + ratio, first + point * ratio, second + point**2 * ratio
    shift = first / total
    # A site keeps some curvature, so that the precision stays positive definite.
    gain = np.maximum(1 / (second / total - shift**2) - 1, -0.9 * leverage)
    usable = np.isfinite(gain) & (leverage > 1e-10)
    better = Quadratic(
        site.slope - np.where(usable, _DAMPING * shift * (1 + gain) / sd, 0.0),
        np.maximum(site.curvature + np.where(usable, _DAMPING * gain / var, 0.0), 1e-300),
    )
    return better, centre - leverage / 2 + np.log(total)

"""Integrating over the leading nodes, where they are few and their posterior is not nearly Normal.

With them held at a point, the bound is the log of the joint density there. Up to three numbers are integrated
on a grid, and more on a lattice that is fitted to the posterior and weighted. Where labels overlap, the
posterior has ridges and several peaks, which no lattice fits; the points then come from a mixture of bumps.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions.special import LOG_2PI
from priorly.errors import ConvergenceWarning
from priorly.inference.messages.answers import Answer, chunks
from priorly.inference.messages.coordinate_ascent import settle
from priorly.inference.messages.network import MOST_INTEGRATED
from priorly.inference.messages.nodes.conjugate import RateNode
from priorly.inference.messages.proposals import Bumps
from priorly.inference.messages.response import Response
from priorly.inference.messages.splits import clouds_about_splits, one_numbering
from priorly.inference.messages.tilting import propagate, tilted_blocks

_GRIDS = {1: (0.25, 6.5), 2: (0.65, 5.3), 3: (0.9, 4.9)}  # the spacing and the radius, before stretching
_MOST_RECENTRED = 6
_BUDGET = 1.5e8  # numbers, over all points
_CHEAP = 1e6  # below this, a grid costs less than asking whether it is needed
_WANTED, _ENOUGH = 1200.0, 50.0  # effective points of a lattice
_MOST_POINTS = 30_000
_POOR = 0.2  # the effective share of a lattice's points


class Points(NamedTuple):
    offsets: Floats
    weights: Floats
    log_evidence: float

    @property
    def effective(self) -> float:
        return float(1 / (self.weights @ self.weights))


def integrate(response: Response, rng: np.random.Generator) -> Points | None:
    """None if linear response is enough, or the best that can be had."""
    network = response.network
    dims, cost = network.dims, network.cost * (1 if network.is_exact else 5)
    if not 0 < dims <= MOST_INTEGRATED:
        return None
    if dims <= _MOST_RECENTRED and tilted_blocks(network):
        _recentre(response)
    least = len(_grid(dims)[0]) if dims in _GRIDS else 4 * _WANTED
    if least * cost > _BUDGET and dims > 2:
        return None
    if (dims > 2 or least * cost > _CHEAP) and _is_nearly_normal(response):
        return None
    return (
        _on_grid(response)
        if dims in _GRIDS
        else _on_lattice(response, rng, min(_BUDGET / cost, _MOST_POINTS))
    )


def enumerate_labels(start: Answer) -> Points:
    leading: list[Any] = start.network.leading
    sizes = [
        variable.categories for node in leading for variable in node.variables for _ in range(node.count)
    ]
    values = np.indices(sizes).reshape(len(sizes), -1).T
    return _weighed(values, _log_joint(start, values))


def _log_joint(response: Answer, offsets: Any, allowed: Callable[[], Any] = lambda: True) -> Any:
    network, parts = response.network, []
    for chunk in chunks(network, len(offsets)):
        network.move(response.anchors, offsets[chunk], certain=True)
        settle(network, 1e-3)
        gains = sum(map(propagate, tilted_blocks(network)))
        parts.append(np.where(allowed(), network.bound() + gains, -np.inf))
    return np.nan_to_num(np.concatenate(parts), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)


def _is_nearly_normal(response: Response) -> bool:
    """Along each principal axis, would a three-point rule move the mean or the sd by more than a little?"""
    values, vectors = np.linalg.eigh(response.root)
    axes = math.sqrt(3) * (vectors * values).T
    logs = _log_joint(response, np.vstack([axes, -axes, np.zeros(len(axes))]))
    up, down = (logs[:-1] - logs[-1]).reshape(2, -1)
    sd, network = np.sqrt(np.diag(response.cov)), response.network
    shift = vectors * values @ ((up - down) / (2 * math.sqrt(3))) / sd
    error = shift.copy()  # a rate is answered with a Gamma, whose log is skewed by a known amount
    for node, anchor, span in zip(network.leading, response.anchors, network.spans(), strict=False):
        if isinstance(node, RateNode):
            error[span] += sd[span] / np.sqrt(anchor.count[0]) / 2
    return bool(np.all((abs(shift) < 0.1) & (abs(error) < 0.15) & (abs((up + down) / 3 + 1) < 0.08)))


def _recentre(response: Response) -> None:
    """Newton steps on the refined log density, whose peak may be many sds from that of the bound."""
    dims = len(response.root)
    centre, root, (row, column) = np.zeros(dims), response.root, np.triu_indices(dims, 1)
    units = np.eye(dims)
    stencil = np.vstack([np.zeros(dims), units, -units, units[row] + units[column]])
    for _ in range(8):
        logs = _log_joint(response, centre + stencil @ root.T)
        up, down, both = np.split(logs[1:] - logs[0], [dims, 2 * dims])
        curvature = np.diag(-up - down)
        curvature[row, column] = curvature[column, row] = up[row] + up[column] - both
        if not np.isfinite(curvature).all():
            return
        values, vectors = np.linalg.eigh(curvature)
        scaled = vectors / np.sqrt(np.maximum(values, 0.25))
        step = scaled.T @ (up - down) / 2
        centre, root = centre + root @ scaled @ step, root @ scaled
        if step @ step < 0.25:
            response.recentre(centre, root @ root.T)
            return


def _weighed(offsets: Any, logs: Floats) -> Points:
    masses = np.exp(logs - logs.max())
    return Points(offsets, masses / masses.sum(), float(logs.max() + np.log(masses.sum())))


def _moments(points: Any, weights: Floats) -> tuple[Any, Any]:
    mean = weights @ points
    return mean, (points - mean).T * weights @ (points - mean)


@cache
def _grid(dims: int) -> tuple[Floats, Floats]:
    """Evenly spaced points in a ball, stretched towards the tails, and the log of the volume about each."""
    spacing, radius = _GRIDS[dims]
    reach = int(radius / spacing + 1e-9)
    even = spacing * (np.indices((2 * reach + 1,) * dims).reshape(dims, -1).T - reach)
    even = even[np.linalg.norm(even, axis=1) <= radius + 1e-9]
    # Turned, so that no two points share a coordinate and each marginal is finely resolved.
    turn = np.linalg.qr(np.array([[1.0, 0.4, -0.7], [0.618, -1.0, 0.3], [0.38, 0.9, 1.0]])[:dims, :dims])[0]
    return 3.5 * np.sinh(even / 3.5) @ turn, np.log(spacing * np.cosh(even / 3.5)).sum(axis=1)


def _on_grid(response: Response) -> Points | None:
    (standard, volumes), root = _grid(len(response.root)), np.linalg.cholesky(response.cov)
    centre, spacing = np.zeros(len(root)), _GRIDS[len(root)][0]
    for _ in range(12):
        offsets = centre + standard @ root.T
        points = _weighed(offsets, _log_joint(response, offsets) + volumes + np.log(np.diag(root)).sum())
        if not np.isfinite(points.log_evidence):
            return None
        mean, cov = _moments(standard, points.weights)
        spread = np.linalg.eigvalsh(cov)
        if mean @ mean < 1 and spread[0] > 0.5 and spread[-1] < 1.9:
            return points
        centre, root = (
            centre + root @ mean,
            root @ np.linalg.cholesky(cov + np.eye(len(root)) * spacing**2 / 12),
        )
    return None


def _lattice(dims: int, count: int, skew: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Evenly spread points of a skewed and slightly heavy-tailed standard normal, and their log density."""
    primes = [n for n in range(2, 6 * dims + 6) if all(n % k for k in range(2, n))][:dims]
    cube = (np.arange(count // 2)[:, None] * np.sqrt(primes) + rng.random(dims)) % 1
    normal = special.ndtri(np.clip(cube, 1e-9, 1 - 1e-9))
    normal = np.vstack([normal, -normal])
    heavy, bend = normal * (0.93 + 0.035 * normal**2), np.clip(skew / 1.9, -0.55, 0.55)
    length = np.sqrt(1 + heavy**2)
    slopes = (0.93 + 0.105 * normal**2) * (1 + bend * heavy / length)
    return heavy + bend * (length - 1.37), -((normal**2 + LOG_2PI) / 2 + np.log(slopes)).sum(axis=1)


def _on_lattice(response: Response, rng: np.random.Generator, most: float) -> Points | None:
    dims = len(response.root)
    centre, root, skew = np.zeros(dims), response.root, np.zeros(dims)
    rounds: list[Points] = []
    count, spent = 200 + 24 * dims, 0
    while spent < most:
        standard, densities = _lattice(dims, count, skew, rng)
        offsets, spent = centre + standard @ root.T, spent + count
        volume = np.linalg.slogdet(root)[1] - math.log(len(offsets))
        rounds.append(_weighed(offsets, _log_joint(response, offsets) - densities + volume))
        if not np.isfinite(rounds[-1].log_evidence):
            return None
        pooled, efficiency = _pooled(rounds), rounds[-1].effective / count
        if pooled.effective >= _WANTED or (len(rounds) >= 5 and pooled.effective < 0.01 * spent):
            break
        if response.network.labels and len(rounds) >= 2 and efficiency < _POOR:
            pooled = _on_bumps(response, rng, most)
            spent = len(pooled.weights)
            break
        centre, root, skew = _refitted(pooled, centre, root, skew)
        count = int(min(max((1.1 * _WANTED - pooled.effective) / efficiency, count), 2.5 * count))
    if pooled.effective < _ENOUGH:
        warnings.warn(
            f"the integral over {dims} numbers did not converge ({pooled.effective:.0f} effective points of "
            f"{spent:,}), so the intervals are from linear response and may be too narrow. The data leave "
            "much open: use firmer priors or, in a mixture, fewer components",
            ConvergenceWarning,
            stacklevel=8,
        )
        return None
    # Less twice its standard error, so that it is still a lower bound as a rule.
    error = math.sqrt(max(1 / pooled.effective - 1 / len(pooled.weights), 0.0))
    return pooled._replace(log_evidence=pooled.log_evidence - 2 * error)


def _on_bumps(response: Response, rng: np.random.Generator, most: float) -> Points:
    """Each point is weighed against the proposals of all rounds (Cornuet and others, 2012)."""
    count, allowed, best = int(most / 15), one_numbering(response), 0.0
    proposals = [Bumps.about(clouds_about_splits(response, rng))]
    offsets, logs, densities = np.zeros((0, len(response.root))), np.zeros(0), np.zeros(0)
    while True:
        new = proposals[-1].draw(count, rng)
        densities = np.append(
            densities + proposals[-1].density(offsets), sum(own.density(new) for own in proposals)
        )
        offsets, logs = np.vstack([offsets, new]), np.append(logs, _log_joint(response, new, allowed))
        points = _weighed(offsets, logs - np.log(count * densities))
        best = max(best, points.effective)
        # A fall from the best means that a new peak was found, which is worth more rounds.
        limit = 2 * most if points.effective < best / 2 and best >= _ENOUGH else most
        if len(offsets) + count > limit or (len(proposals) >= 4 and points.effective >= _WANTED):
            return points
        heaviest = np.argsort(-points.weights)[:1000]
        weights = _flattened(points.weights[heaviest], len(heaviest) / 5)
        proposals.append(Bumps.fitted(offsets[heaviest], weights, rng))


def _flattened(weights: Floats, effective: float) -> Any:
    """Where too few points count, aim only part of the way to them."""
    while weights.sum() ** 2 < effective * (weights @ weights):
        weights = np.maximum(weights, 1e-300) ** 0.7
    return weights / weights.sum()


def _pooled(rounds: list[Points]) -> Points:
    """Each round counts by its effective size. Those far less efficient than the best are dropped."""
    best = max(points.effective / len(points.weights) for points in rounds)
    kept = [points for points in rounds if points.effective / len(points.weights) > best / 3]
    shares = np.array([points.effective for points in kept])
    shares /= shares.sum()
    weights = np.concatenate([share * points.weights for share, points in zip(shares, kept, strict=True)])
    evidence = np.logaddexp.reduce(np.log(shares) + [points.log_evidence for points in kept])
    return Points(np.vstack([points.offsets for points in kept]), weights, float(evidence))


def _refitted(points: Points, centre: Floats, root: Floats, skew: Floats) -> tuple[Any, Any, Any]:
    """Move towards the weighted moments, as far as their noise allows."""
    dims, weights = len(centre), _flattened(points.weights, 2 * len(centre))
    effective = 1 / (weights @ weights)
    mean, cov = _moments(np.linalg.solve(root, (points.offsets - centre).T).T, weights)
    trust = np.where(np.eye(dims), effective / (effective + 10), effective / (effective + 8 * dims))
    cov = trust * cov + (1 - trust) * np.eye(dims)
    centre, cov = centre + root @ mean, root @ cov @ root.T
    # The symmetric root of the correlations keeps each axis close to one coordinate, where skew is simplest.
    units = np.sqrt(np.diag(cov))
    values, vectors = np.linalg.eigh(cov / units / units[:, None])
    root = units[:, None] * (vectors * np.sqrt(np.maximum(values, 1e-12)) @ vectors.T)
    seen = weights @ np.linalg.solve(root, (points.offsets - centre).T).T ** 3
    return centre, root, skew + effective / (effective + 60) * (seen - skew)

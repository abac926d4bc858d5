"""Coordinate ascent (CAVI): update the leading nodes, then the following ones, until the ELBO settles."""

from contextlib import suppress
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.inference.messages.network import FactorGraph
from priorly.inference.messages.nodes.gaussian import GaussianBlock


def sweep(network: FactorGraph) -> Floats:
    for node in network.members:
        node.update()
    return network.elbo()


def ascend(network: FactorGraph, tolerance: float, most_sweeps: int) -> tuple[list[Floats], bool]:
    """The ELBO in each world after each step, and whether it has settled to within `tolerance`."""
    bounds = [sweep(network)]
    if network.is_exact and not network.leading:  # a second Newton step removes the rounding of the first
        return [sweep(network)] if any(
            isinstance(node, GaussianBlock) for node in network.members
        ) else bounds, True
    longest = 4.0
    while len(bounds) < most_sweeps:
        before, visited = bounds[-1], []
        for _ in range(2):
            if len(bounds) >= most_sweeps:
                return bounds, False
            visited.append(network.states())
            bounds.append(sweep(network))
            if _is_settled(bounds[-1], bounds[-2], tolerance / 100):
                return bounds, True
        if network.leading and len(bounds) < most_sweeps:
            bound, longest = _squarem(network, visited, bounds[-1], longest)
            bounds.append(bound)
        if _is_settled(bounds[-1], before, tolerance if network.leading else tolerance / 10):
            return bounds, True
    return bounds, False


def _is_settled(bound: Floats, before: Floats, tolerance: float) -> bool:
    return not (bound - before > tolerance + 1e-14 * abs(bound)).any()


def _squarem(network: FactorGraph, visited: list[Any], bound: Floats, longest: Any) -> tuple[Floats, Any]:
    """Extrapolate the last two sweeps (SQUAREM: Varadhan and Roland, 2008), where that helps."""
    anchors = network.states()
    with suppress(np.linalg.LinAlgError):
        first, second = (network.offsets(anchors, states) for states in visited)
        step, bend = second - first, first - 2 * second
        length = np.fmin(np.fmax(np.sqrt(np.vecdot(step, step) / np.vecdot(bend, bend)), 1.0), longest)
        offsets = first + 2 * length[:, None] * step + length[:, None] ** 2 * bend
        better = (tried := _sweep_from(network, anchors, offsets)) >= bound
        longest = np.where(
            better, np.where(length == longest, 4 * longest, longest), np.maximum(length / 3, 2.0)
        )
        if better.all():
            return tried, longest
        if better.any():
            return _sweep_from(network, anchors, np.where(better[:, None], offsets, 0.0)), longest
    network.restore(anchors)
    return bound, longest


def _sweep_from(network: FactorGraph, anchors: list[Any], offsets: Floats) -> Floats:
    network.move(anchors, offsets, certain=False)
    for node in network.following:
        node.update()
    return sweep(network)

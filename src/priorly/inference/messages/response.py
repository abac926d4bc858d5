"""Linear response: mean-field beliefs are too narrow, because each ignores how the others would follow it.

Shift each leading belief a little, let the rest settle, and see how much of its pull back is left. That is
the curvature of the whole bound, and its inverse the covariance (Giordano, Broderick and Jordan, 2015).
"""

from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Beta, Gamma, InverseGamma, MultivariateNormal, Normal
from priorly.distributions.base import Distribution
from priorly.inference.messages.answers import Answer, chunks, weighted
from priorly.inference.messages.coordinate_ascent import settle
from priorly.inference.messages.network import FactorGraph
from priorly.inference.messages.nodes.conjugate import Parameter
from priorly.inference.messages.nodes.gaussian import GaussianBlock
from priorly.inference.messages.nodes.points import PointNode
from priorly.inference.messages.tilting import refine_blocks

_DRAWS = 4000
_FLATTEST = 1e-6


class Response(Answer):
    def __init__(self, network: FactorGraph, bound: float) -> None:
        super().__init__(network, bound)
        self.step = 0.01 if network.is_exact else 0.5  # an iterated answer is too rough for a small one
        self.root = np.zeros((0, 0))
        if network.leading:
            slopes = self._changes(
                np.eye(network.dims), lambda offsets: network.gradient(self.anchors, offsets)
            )
            values, vectors = np.linalg.eigh(np.nan_to_num(-(slopes + slopes.T) / 2))
            # A direction that curves the wrong way is not at its peak, and is only known to be wide.
            self.root = (
                vectors / np.sqrt(np.where(values > 0, np.maximum(values, _FLATTEST), 0.1)) @ vectors.T
            )
            self.log_evidence += self._volume_of_points()

    @property
    def correction(self) -> str:
        return "linear response"

    @property
    def cov(self) -> Floats:
        return self.root @ self.root

    def recentre(self, offsets: Floats, cov: Floats) -> None:
        self.network.move(self.anchors, offsets[None], certain=False)
        settle(self.network, 1e-4)
        values, vectors = np.linalg.eigh(cov)
        self.anchors, self.root = self.network.states(), vectors * np.sqrt(values) @ vectors.T

    def _changes(self, directions: Floats, read: Any) -> Any:
        """The derivative along each direction of what `read` gives, once the following nodes have settled."""
        network, readings = self.network, []
        offsets = np.vstack([np.zeros(network.dims), self.step * directions])
        for chunk in chunks(network, len(offsets)):
            network.move(self.anchors, offsets[chunk], certain=False)
            settle(network, 1e-6)
            reading = read(offsets[chunk])
            readings.append(np.broadcast_to(reading, (len(offsets[chunk]), *reading.shape[1:])))
        network.restore(self.anchors)
        together = np.concatenate(readings)
        return (together[1:] - together[0]) / self.step

    def _volume_of_points(self) -> float:
        """They have no bound of their own, so their share of the evidence grows as they widen."""
        leading = self.network.leading
        chosen = np.repeat([isinstance(node, PointNode) for node in leading], [node.dims for node in leading])
        return float(np.linalg.slogdet(self.cov[chosen][:, chosen])[1] / 2) if chosen.any() else 0.0

    def _slopes(self, node: Any, read: Any) -> Any:
        """How a following node moves with each of the standard normals behind the leading ones."""
        return np.tensordot(self.root, self._changes(np.eye(self.network.dims), lambda _: read(node)), 1)

    def belief(self, variable: Any, **options: Any) -> Distribution:
        network, node = self.network, self.network.nodes[variable]
        network.restore(self.anchors)
        if node in network.leading:
            span = network.spans()[network.leading.index(node)]
            if node.widen(self.cov[span, span]):
                return node.belief(variable).at[0]  # type: ignore[no-any-return]
            points = self.draw([], _DRAWS, np.random.default_rng(0))[variable]
            return weighted(variable, points, np.full(_DRAWS, 1 / _DRAWS))
        refine_blocks(network)
        belief = node.belief(variable).at[0]
        if not network.leading or not isinstance(
            belief, Normal | MultivariateNormal | Gamma | InverseGamma | Beta
        ):
            return belief  # type: ignore[no-any-return]
        if isinstance(node, GaussianBlock):
            return _widened(
                belief, self._slopes(node, lambda own: own.values(variable)).reshape(-1, *belief.value_shape)
            )
        network.restore(self.anchors)
        node.widen_by((self._slopes(node, lambda own: own.state.mean) ** 2).sum(axis=0))
        return node.belief(variable).at[0]  # type: ignore[no-any-return]

    def draw(self, variables: list[Any], count: int, rng: np.random.Generator) -> dict[Any, Any]:
        network, draws = self.network, dict[Any, Any]()
        network.restore(self.anchors)
        standard = np.hstack(
            [np.zeros((count, 0)), *(node.draw_offsets(rng, count) for node in network.leading)]
        )
        for node in self.nodes_of(variables):
            if node in network.leading:
                continue
            network.restore(self.anchors)
            refine_blocks(network)
            draws |= node.draw(rng, np.zeros(count, np.intp))
            if isinstance(node, GaussianBlock) and network.leading:
                moves = standard @ self._slopes(node, lambda own: own.state.mean)
                for variable, shape in node.shapes.items():
                    draws[variable] += moves[:, node.entries(variable)].reshape(count, *shape)
            elif isinstance(node, Parameter) and network.leading:
                draws[node.variable] = self.belief(node.variable).sample(count, rng)
        return draws | self.leading_values(standard @ self.root)


def _widened(belief: Any, slopes: Floats) -> Distribution:
    if isinstance(belief, Normal):
        return Normal.unchecked(belief.mean, sd=np.sqrt(belief.var + (slopes**2).sum(axis=0)))
    return MultivariateNormal.unchecked(
        belief.mean, cov=belief.cov + np.einsum("p...i,p...j->...ij", slopes, slopes)
    )

"""The posterior as a weighted sum, over points of the leading nodes, of the beliefs about the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Mixture, MultivariateNormal
from priorly.distributions.base import Distribution
from priorly.inference.messages.answers import Answer, chunks, weighted
from priorly.inference.messages.coordinate_ascent import settle
from priorly.inference.messages.nodes.gaussian import MOST_JOINT, GaussianBlock
from priorly.inference.messages.quadrature import Points
from priorly.inference.messages.tilting import refine_blocks

_BLUR = 0.12  # of an sd
_AFFORDABLE = 1e7  # numbers; above this, the following nodes are drawn at the nearest point of the integral


class Integrated(Answer):
    def __init__(self, start: Answer, points: Points) -> None:
        start.network.restore(start.anchors)
        super().__init__(start.network, points.log_evidence)
        kept = points.weights > 1e-13
        self.offsets, self.weights = points.offsets[kept], points.weights[kept] / points.weights[kept].sum()

    @property
    def correction(self) -> str:
        return f"integration over {self.network.dims} number{'s' * (self.network.dims > 1)}"

    def _solved(self, offsets: Floats) -> Iterator[slice]:
        for chunk in chunks(self.network, len(offsets)):
            self.network.move(self.anchors, offsets[chunk], certain=True)
            settle(self.network, 1e-4)
            refine_blocks(self.network)
            yield chunk

    def belief(self, variable: Any, **options: Any) -> Distribution:
        node, worlds = self.network.nodes[variable], len(self.weights)
        if node in self.network.leading:
            return weighted(variable, self.leading_values(self.offsets)[variable], self.weights)
        if isinstance(node, GaussianBlock) and not options:
            next(self._solved(self.offsets[[self.weights.argmax()]]))
            alone = node.belief(variable)
            options["joint"] = isinstance(alone, MultivariateNormal) and worlds * alone.cov.size <= MOST_JOINT
        parts, total = [], 0.0
        for chunk in self._solved(self.offsets):
            belief = node.belief(variable, **options)
            belief = belief.spread_to((len(self.weights[chunk]), *belief.batch_shape[1:])).at[:]
            if variable.categories:
                total = total + np.tensordot(self.weights[chunk], belief.p, 1)
            else:
                parts.append(belief)
        return belief.unchecked(total[()]) if variable.categories else mixture_of(self.weights, parts)  # type: ignore[index]

    def draw(self, variables: list[Any], count: int, rng: np.random.Generator) -> dict[Any, Any]:
        # Systematic resampling: evenly spaced, so that the draws add little noise of their own.
        picks = np.searchsorted(
            np.cumsum(self.weights)[:-1], (np.arange(count) + rng.random()) / max(count, 1)
        )
        following = [node for node in self.nodes_of(variables) if node not in self.network.leading]
        offsets = (
            self.offsets[picks] if self.network.is_enumerated else self._smoothed(self.offsets[picks], rng)
        )
        distinct, worlds = np.unique(picks, return_inverse=True)
        solved = self.offsets[distinct]
        if count * self.network.cost < _AFFORDABLE and not self.network.is_enumerated:
            solved, worlds = offsets, np.arange(count)
        parts = []
        for chunk in self._solved(solved) if following else ():
            own = worlds[(worlds >= chunk.start) & (worlds < chunk.stop)] - chunk.start
            parts.append({v: draws for node in following for v, draws in node.draw(rng, own).items()})
        draws = {
            variable: np.concatenate([part[variable] for part in parts]) for variable in (parts or [{}])[0]
        }
        order = rng.permutation(count)
        return {
            variable: values[order] for variable, values in (draws | self.leading_values(offsets)).items()
        }

    def _smoothed(self, offsets: Floats, rng: np.random.Generator) -> Any:
        """Off the points of the integral, with the same mean and covariance."""
        mean = self.weights @ self.offsets
        cov = (self.offsets - mean).T * self.weights @ (self.offsets - mean)
        noise = rng.standard_normal(offsets.shape) @ np.linalg.cholesky(cov).T
        return mean + np.sqrt(1 - _BLUR**2) * (offsets - mean) + _BLUR * noise


def mixture_of(weights: Floats, parts: list[Any]) -> Mixture:
    """From beliefs whose first axes, joined, run with the weights."""
    first, parameters = parts[0], {}
    for keyword in first.parameters:
        values = np.concatenate([part.parameters[keyword] for part in parts])
        parameters[keyword] = np.moveaxis(values, 0, values.ndim - 1 - first.domains[keyword].ndim)
    return Mixture.unchecked(weights, first.unchecked(**parameters))

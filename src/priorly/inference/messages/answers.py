"""Reading beliefs and draws off a solved network."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from priorly.distributions import Bernoulli, Categorical, Dirichlet, Weighted
from priorly.distributions.base import Distribution
from priorly.distributions.families.matrices import RandomMatrix
from priorly.inference.messages.network import FactorGraph

_CHUNK = 150_000  # numbers per pass over several worlds: more would leave the cache


class Answer:
    """The beliefs as the scheduler left them: exact if the network is, and otherwise mean-field."""

    def __init__(self, network: FactorGraph, log_evidence: float) -> None:
        self.network, self.anchors, self.log_evidence = network, network.states(), log_evidence

    @property
    def correction(self) -> str:
        return ""

    def belief(self, variable: Any, **options: Any) -> Distribution:
        self.network.restore(self.anchors)
        return self.network.nodes[variable].belief(variable, **options).at[0]  # type: ignore[no-any-return]

    def draw(self, variables: list[Any], count: int, rng: np.random.Generator) -> dict[Any, Any]:
        """Joint draws of these variables, and perhaps of others."""
        self.network.restore(self.anchors)
        draws: dict[Any, Any] = {}
        for node in self.nodes_of(variables):
            draws |= node.draw(rng, np.zeros(count, np.intp))
        return draws

    def nodes_of(self, variables: list[Any]) -> list[Any]:
        return list(dict.fromkeys(self.network.nodes[variable] for variable in variables))

    def leading_values(self, offsets: Any) -> dict[Any, Any]:
        self.network.move(self.anchors, offsets, certain=True)
        return {
            variable: node.values(variable).reshape(len(offsets), *node.value_shape(variable))
            for node in self.network.leading
            for variable in node.shapes
        }


def chunks(network: FactorGraph, worlds: int) -> Iterator[slice]:
    size = max(1, int(_CHUNK / network.cost))
    return (slice(start, start + size) for start in range(0, worlds, size))


def weighted(variable: Any, points: Any, weights: Any) -> Distribution:
    if variable.categories:
        chances = np.tensordot(weights, points[..., None] == np.arange(variable.categories), 1)
        return (
            Bernoulli.unchecked(chances[..., 1])
            if isinstance(variable, Bernoulli)
            else Categorical.unchecked(chances)
        )
    lower, upper = variable.support
    if len(variable.event_shape) == 2:
        lower = np.where(np.eye(variable.event_shape[0]), 0.0, -np.inf)
    return Weighted.unchecked(
        points, weights, lower, upper, float(isinstance(variable, Dirichlet | RandomMatrix))
    )

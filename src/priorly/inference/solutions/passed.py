"""The beliefs that message passing leaves: exact if the network is, and otherwise mean-field."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from priorly.distributions.base import Distribution
from priorly.distributions.terms import describe
from priorly.errors import InputError, NumericalError
from priorly.inference.messages.coordinate_ascent import ascend
from priorly.inference.messages.initialisation import start
from priorly.inference.messages.network import FactorGraph
from priorly.inference.messages.nodes.gaussian import GaussianBlock
from priorly.inference.messages.nodes.labels import DiscreteNode, is_impossible
from priorly.inference.messages.nodes.points import PointNode
from priorly.inference.solutions.base import Solution

_READING = threading.RLock()  # beliefs are computed when first asked for, which moves the nodes


class NetworkSolution(Solution):
    """It keeps the states that the nodes have now."""

    def __init__(self, network: FactorGraph, log_evidence: float) -> None:
        self.network, self.anchors, self._log_evidence = network, network.states(), log_evidence
        self.shapes = {v: node.value_shape(v) for v, node in network.nodes.items() if node in network.members}
        self.exact = network.is_enumerated or (network.is_exact and not network.leading)
        self.diagnostics = {}
        kinds = [
            "linear-Gaussian"
            if isinstance(node, GaussianBlock)
            else "elimination"
            if isinstance(node, DiscreteNode)
            else "conjugate"
            for node in network.members
        ]
        exactly = f"exact: {', '.join(dict.fromkeys(kinds)) or 'nothing is unknown'}"
        self.method = exactly if self.exact else "variational message passing, mean-field"

    def evidence(self) -> tuple[float, float]:
        return self._log_evidence, 0.0 if self.bounds is None else np.nan

    def belief(self, variable: Any, **options: Any) -> Distribution:
        with self.reading():
            return self.network.nodes[variable].belief(variable, **options).at[0]  # type: ignore[no-any-return]

    def draw(self, variables: list[Any], count: int, rng: np.random.Generator) -> dict[Any, Any]:
        with self.reading():
            parts = [node.draw(rng, np.zeros(count, np.intp)) for node in self.nodes_of(variables)]
        return {variable: draws for part in parts for variable, draws in part.items()}

    def nodes_of(self, variables: list[Any]) -> list[Any]:
        return list(dict.fromkeys(self.network.nodes[variable] for variable in variables))

    @contextmanager
    def reading(self) -> Iterator[None]:
        with _READING, np.errstate(all="ignore"):
            self.network.restore(self.anchors)
            yield
            self.network.forget()


@np.errstate(all="ignore")
def pass_messages(
    network: FactorGraph, rng: np.random.Generator, tolerance: float, most_sweeps: int
) -> NetworkSolution:
    """Start, and raise the ELBO until it gains less than `tolerance`."""
    bounds = start(network, rng, most_sweeps // 2)
    if network.is_enumerated:
        return NetworkSolution(network, 0.0)
    later, converged = ascend(network, tolerance, most_sweeps - len(bounds))
    bounds += [float(bound[0]) for bound in later]
    check_outcome(network, bounds[-1])
    volume = sum(node.log_volume for node in network.leading if isinstance(node, PointNode))
    solution = NetworkSolution(network, bounds[-1] + volume)
    solution.bounds = None if solution.exact else np.array(bounds)
    if not converged:
        rise = f" by {bounds[-1] - bounds[max(-4, -len(bounds))]:.3g}" * (len(bounds) > 1)
        solution.failure = (
            f"pr.infer stopped after {len(bounds)} iterations with the bound, {bounds[-1]:.8g}, still "
            f"rising{rise} over the last three; the tolerance is {tolerance:g}. Raise max_iterations"
        )
    network.forget()
    return solution


def check_outcome(network: FactorGraph, bound: float) -> None:
    for node in network.members:
        if isinstance(node, DiscreteNode) and is_impossible(node.state.lowest).any():
            row = int(np.argmax(is_impossible(node.state.lowest[0]))) // getattr(node, "width", 1)
            where = f" in row {row}" if node.count > 1 else ""
            raise InputError(
                f"the data{where} are impossible for every value of {describe(node.variables[0])}"
            )
    if is_impossible(bound):
        raise InputError("the data are impossible under this model")
    if not np.isfinite(bound):
        broken = [node for node in network.members if not np.isfinite(node.state.entropy).all()]
        names = (
            " and ".join(map(describe, (broken or network.members)[0].shapes))
            if network.members
            else "the model"
        )
        raise NumericalError(
            f"the data and the priors do not determine {names}: give it a proper prior, and centre "
            "and scale any regressors"
        )

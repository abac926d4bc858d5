"""From data to a solved network: start, ascend the bound, and correct what mean-field gets wrong."""

import warnings
from dataclasses import dataclass

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.terms import describe
from priorly.errors import ConvergenceWarning, InputError, NumericalError
from priorly.inference.messages.answers import Answer
from priorly.inference.messages.coordinate_ascent import ascend
from priorly.inference.messages.initialisation import start
from priorly.inference.messages.integrated import Integrated
from priorly.inference.messages.network import FactorGraph
from priorly.inference.messages.nodes.labels import DiscreteNode, is_impossible
from priorly.inference.messages.nodes.points import PointNode
from priorly.inference.messages.quadrature import enumerate_labels, integrate
from priorly.inference.messages.response import Response
from priorly.inference.settings import InferenceSettings


@dataclass(frozen=True)
class Solved:
    answer: Answer
    bounds: Floats
    converged: bool


def solve(network: FactorGraph, settings: InferenceSettings) -> Solved:
    rng = np.random.default_rng(settings.seed)
    with np.errstate(all="ignore"):
        bounds = start(network, rng, settings.max_iterations // 2)
        if network.is_enumerated:
            answer: Answer = Integrated(unsolved := Answer(network, 0.0), enumerate_labels(unsolved))
            _check_outcome(network, answer.log_evidence)
            return Solved(answer, np.array([answer.log_evidence]), True)
        later, converged = ascend(network, settings.tolerance, settings.max_iterations - len(bounds))
        bounds += [float(bound[0]) for bound in later]
        _check_outcome(network, bounds[-1])
        volume = sum(node.log_volume for node in network.leading if isinstance(node, PointNode))
        answer = Answer(network, bounds[-1] + volume)
        if not converged:
            rise = f" by {bounds[-1] - bounds[max(-4, -len(bounds))]:.3g}" * (len(bounds) > 1)
            warnings.warn(
                f"pr.infer stopped after {len(bounds)} iterations with the bound, {bounds[-1]:.8g}, still "
                f"rising{rise} over the last three; the tolerance is {settings.tolerance:g}. Raise "
                "max_iterations",
                ConvergenceWarning,
                stacklevel=6,
            )
        if settings.intervals == "corrected" and (network.leading or not network.is_exact):
            answer = Response(network, answer.log_evidence)
            if points := integrate(answer, rng):
                answer = Integrated(answer, points)
    network.forget()
    return Solved(answer, np.array(bounds), converged)


def _check_outcome(network: FactorGraph, bound: float) -> None:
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

"""The local level."""

import dataclasses
import math

from priorly._numba.jit import inlined
from priorly.sequential.data import Data
from priorly.sequential.model import Parameter
from priorly.sequential.unknowns import Prior, WeakVariance
from priorly.statespace.components.base import LEVEL, Component
from priorly.statespace.kernels.matrices import StateBlock

_START = 0.2  # `fit` starts where the drift explains this share of the variance of the series' steps


@dataclasses.dataclass(frozen=True, eq=False)
class Level(Component):
    """A level that drifts as a random walk."""

    kind, label, parameters = LEVEL, "level", ("level_var",)

    level_var: Parameter = None

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        return {"level_var": random_walk_prior(data, scale)}


def random_walk_prior(data: Data, scale: float) -> Prior:
    return WeakVariance(scale / data.usual_gap, _START)


@inlined
def write_random_walk(block: StateBlock, variance: float) -> None:
    """Independent random walks. Q is written as its factor."""
    for state in range(len(block.intercept)):
        block.F[state, state], block.Q[state, state] = 1.0, math.sqrt(variance)

"""Regression, with weights that are constant or random walks."""

import dataclasses
import math

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined
from priorly.sequential.data import Data
from priorly.sequential.model import Parameter
from priorly.sequential.recursion import Widths
from priorly.sequential.unknowns import Prior
from priorly.statespace.components.base import REGRESSION, Component
from priorly.statespace.components.level import random_walk_prior
from priorly.statespace.kernels.matrices import StateBlock


@dataclasses.dataclass(frozen=True, eq=False)
class Regression(Component):
    """One weight for each column of `x=`. They are constant unless `weight_var` is positive or None."""

    kind, label, parameters = REGRESSION, "regression", ("weight_var",)

    weight_var: Parameter = 0.0

    def size(self, widths: Widths) -> int:
        return widths["x"]

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        power = float(np.nansum(data["x"] ** 2)) / len(data.rows)
        return {"weight_var": random_walk_prior(data, scale / power if 0 < power < math.inf else scale)}


@inlined
def write_regressors(block: StateBlock, row: Floats, first: int) -> bool:
    """Take the loadings from `row`, from its column `first` on. False if one is missing."""
    complete = True
    for column in range(len(block.intercept)):
        block.H[0, column] = row[first + column]
        complete &= not math.isnan(row[first + column])
    return complete

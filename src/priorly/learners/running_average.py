"""The running average: exact for a constant mean, and so it stops learning."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined
from priorly.distributions import Beta, Normal, StudentT, Uniform
from priorly.distributions.base import Distribution
from priorly.errors import InputError
from priorly.learners.base import ANY_NUMBER, POSITIVE, noise_prior
from priorly.learners.densities import is_not_binary
from priorly.learners.point_estimates import (
    ERRORS,
    MARGIN,
    NOISE_VAR,
    OWN_OUTPUTS,
    OWN_STATE,
    SQUARED_ERRORS,
    PointLearner,
    report_signal,
    score,
)
from priorly.sequential.data import Data
from priorly.sequential.model import Parameter
from priorly.sequential.recursion import FAILED, Recursion, Widths
from priorly.sequential.unknowns import Prior


@inlined
def step(params: Floats, state: Floats, row: Floats, out: Floats) -> float:
    y, mean, count = row[0], state[OWN_STATE], state[OWN_STATE + 1]
    if params[MARGIN] and is_not_binary(y):
        return FAILED
    density = score(params, state, out, y, mean, 1.0 + 1.0 / count if count else math.inf)
    gain, observed = 1.0 / (count + 1.0), not math.isnan(y)
    if observed:
        mean, count = mean + gain * (y - mean) if count else y, count + 1.0
    state[OWN_STATE], state[OWN_STATE + 1] = mean, count
    if params[MARGIN]:
        var = mean * (1.0 - mean) / (count + 1.0)
    elif params[NOISE_VAR]:
        var = params[NOISE_VAR] / count if count else math.inf
    else:
        var = state[SQUARED_ERRORS] / ((state[ERRORS] - 2.0) * count) if state[ERRORS] > 2.0 else math.inf
    report_signal(params, state, out, mean, 1.0 / count if count else math.inf)
    out[OWN_OUTPUTS], out[OWN_OUTPUTS + 1], out[OWN_OUTPUTS + 2] = mean, var, gain if observed else 0.0
    return density


@dataclass(frozen=True, eq=False)
class RunningAverage(PointLearner):
    """The mean of everything so far. Its learning rate is 1, 1/2, 1/3 and so on.

    Attributes:
        mean0: The start. Left out, the first observation sets it; for 0/1 data it is a half.
        count0: How many observations `mean0` is worth: by default 1, or 2 for 0/1 data.
        binary: Whether the observations are 0 or 1.
        noise_var: The variance of the observations. Left out, it is estimated along the way.
    """

    mean0: Parameter = None
    count0: Parameter = None
    binary: bool = False
    noise_var: Parameter = None

    def __post_init__(self) -> None:
        self.check("mean0", *((0.0, 1.0) if self.binary else ()))
        self.check_positive("count0", "noise_var")
        if self.count0 is not None and self.mean0 is None and not self.binary:
            raise InputError("count0 is the weight of mean0, which was not given")

    def recursion(self, widths: Widths) -> Recursion:
        count = self.known_or("count0", 2.0 if self.binary else float(self.mean0 is not None))
        fields = dict.fromkeys(("mean", "var", "learning_rate"), ())
        return self.point_recursion(step, [], {"mean": self.start(), "count": count}, fields)

    def priors(self, data: Data) -> Mapping[str, Prior]:
        requested = self.on_request(mean0=Uniform(0, 1) if self.binary else ANY_NUMBER, count0=POSITIVE)
        return requested if self.binary else {"noise_var": noise_prior(data), **requested}

    def belief(self, state: Mapping[str, Floats]) -> Distribution:
        mean, count = state["mean"], state["count"]
        if self.binary:
            return Beta.unchecked(mean * count, (1 - mean) * count)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.noise_var is not None:
                return Normal.unchecked(mean, var=self.known("noise_var") / count)
            scale = np.sqrt(state["squared_errors"] / (state["errors"] * count))
        return StudentT.unchecked(state["errors"], mean, scale=scale)

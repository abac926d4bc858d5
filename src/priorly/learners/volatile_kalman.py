"""Piray and Daw's volatile Kalman filter (2020): the variance of the steps is learned by a delta rule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from priorly._arrays import Floats
from priorly._numba.jit import inlined
from priorly.distributions import Beta, LogNormal
from priorly.learners.base import ANY_NUMBER, POSITIVE, Learner, noise_prior
from priorly.learners.densities import is_not_binary, log_bernoulli, log_normal, sigmoid
from priorly.sequential.data import Data
from priorly.sequential.model import Parameter
from priorly.sequential.recursion import FAILED, Recursion, Widths
from priorly.sequential.simulation import draw_bernoulli, draw_normal
from priorly.sequential.unknowns import Prior, WeakVariance

_OUTPUTS = (
    "predicted_mean",
    "predicted_var",
    "mean",
    "var",
    "learning_rate",
    "volatility",
    "volatility_error",
)


@inlined
def step(params: Floats, state: Floats, row: Floats, out: Floats) -> float:
    y, binary, volatility_rate, noise = row[0], params[0], params[1], params[2]
    mean, var, volatility = state[0], state[1], state[2]
    if binary and is_not_binary(y):
        return FAILED
    prior_var = var + volatility
    out[0] = predicted = sigmoid(mean) if binary else mean
    out[1] = predicted * (1.0 - predicted) if binary else prior_var + noise
    density, rate, volatility_error = 0.0, 0.0, 0.0
    if math.isnan(y):
        var = prior_var
    elif math.isnan(mean):
        density, mean, var, rate = math.nan, y, noise, 1.0
    else:
        gain = prior_var / (prior_var + noise)
        rate = math.sqrt(prior_var) if binary else gain
        move = rate * (y - predicted)
        volatility_error = move * move + gain * (var - volatility)
        if binary:
            density = log_bernoulli(1.0, predicted if y else sigmoid(-mean))
        else:
            density = log_normal(y - mean, prior_var + noise)
        mean, var, volatility = mean + move, gain * noise, volatility + volatility_rate * volatility_error
    state[0], state[1], state[2] = mean, var, volatility
    out[2], out[3], out[4], out[5], out[6] = mean, var, rate, volatility, volatility_error
    return density if volatility < 1e300 else FAILED


@dataclass(frozen=True, eq=False)
class VolatileKalman(Learner):
    """A Kalman filter of a random walk that also learns how fast the walk moves.

    The trace adds `volatility`, after each observation, and `volatility_error`. For 0/1 data, `mean`
    and `var` are of the log odds.

    Attributes:
        volatility_rate: The learning rate of the volatility, from 0 (a plain Kalman filter) to 1.
        volatility0: The first variance of a step.
        noise_var: The variance of the observations; for 0/1 data, the paper's omega.
        binary: Whether the observations are 0 or 1.
        mean0: The start. Left out, the first observation sets it; for 0/1 data it is even odds, 0.
        var0: The variance of `mean0`: by default `noise_var`.
    """

    volatility_rate: Parameter = None
    volatility0: Parameter = None
    noise_var: Parameter = None
    binary: bool = False
    mean0: Parameter = None
    var0: Parameter = None

    multimodal: ClassVar = True

    def __post_init__(self) -> None:
        self.check("volatility_rate", 0.0, 1.0)
        self.check("volatility0", 0.0)
        self.check_positive("noise_var")
        self.check("mean0")
        self.check("var0", 0.0)

    def recursion(self, widths: Widths) -> Recursion:
        params = [self.binary, self.known("volatility_rate"), self.known("noise_var")]
        mean = self.known_or("mean0", 0.0 if self.binary else math.nan)
        var = math.inf if math.isnan(mean) else self.known_or("var0", params[2])
        state = {"mean": mean, "var": var, "volatility": self.known("volatility0")}
        draw = draw_bernoulli if self.binary else draw_normal
        return Recursion(step, params, state, dict.fromkeys(_OUTPUTS, ()), draw)

    def priors(self, data: Data) -> Mapping[str, Prior]:
        priors = {"volatility_rate": Beta(1, 3), **self.on_request(mean0=ANY_NUMBER, var0=POSITIVE)}
        if self.binary:
            return {**priors, "volatility0": LogNormal(-2, log_sd=2), "noise_var": LogNormal(-1, log_sd=2)}
        noise = noise_prior(data)
        return {**priors, "volatility0": WeakVariance(noise.typical, start=0.1), "noise_var": noise}

"""Nassar, Wilson, Heasly and Gold's reduced Bayesian delta rule (2010), and its 2012 form."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly._numba.jit import inlined, jitable
from priorly.distributions import Beta, Mixture, Normal, Uniform
from priorly.distributions.base import Distribution
from priorly.errors import InputError, PriorlyError
from priorly.learners.base import ANY_NUMBER, POSITIVE, Learner, noise_prior
from priorly.learners.densities import log_normal, sigmoid
from priorly.sequential.data import Data
from priorly.sequential.definition import Fields
from priorly.sequential.model import Parameter
from priorly.sequential.recursion import FAILED, Recursion, Widths
from priorly.sequential.unknowns import Prior, step_variance

_AUTHORS_BOUNDS = (0.0, 300.0)
_HAZARD, _NOISE, _LOWER, _UPPER, _DRIFT, _WEIGHT, _MOMENTS, _TRUNCATE, _GUARDED, _NOISE_COUNT0 = range(10)
# The last two are there only if the noise is learned.
_MEAN, _COUNT, _UNSEEN_CHANGE, _LEARNED_NOISE, _NOISE_COUNT = range(5)
_OUTPUTS = (
    "predicted_mean",
    "predicted_var",
    "_hazard",
    "_steady_var",
    "mean",
    "var",
    "learning_rate",
    "change_probability",
    "relative_uncertainty",
    "noise_var",
)


@inlined
def _mass_within(mean: float, var: float, lower: float, upper: float) -> float:
    # A belief far outside the range would have no mass in it, and so could never be surprised.
    sd = math.sqrt(var)
    mean, unit = min(max(mean, lower - sd), upper + sd), math.sqrt(0.5) / sd
    return 0.5 * (math.erf((upper - mean) * unit) - math.erf((lower - mean) * unit))


@inlined
def _learn_noise(params: Floats, state: Floats, change: float, squared_error: float) -> float:
    """A running mean of the squared errors, each R / (R + 1) of itself and weighted by no change."""
    if not state[_NOISE_COUNT]:  # the first error is that of the start, and says nothing of the noise
        state[_NOISE_COUNT] = params[_NOISE_COUNT0]
    else:
        state[_NOISE_COUNT] += 1.0 - change
        state[_LEARNED_NOISE] += (
            (1.0 - change) / state[_NOISE_COUNT] * (squared_error - state[_LEARNED_NOISE])
        )
    return float(state[_LEARNED_NOISE])


@inlined
def step(params: Floats, state: Floats, row: Floats, out: Floats) -> float:
    y, mean, lower, upper = row[0], state[_MEAN], params[_LOWER], params[_UPPER]
    noise = state[_LEARNED_NOISE] if params[_NOISE_COUNT0] else params[_NOISE]
    width, offset = upper - lower, 0.5 * (lower + upper) - mean
    if params[_GUARDED] and abs(y - 0.5 * (lower + upper)) > 0.5 * width + 6.0 * math.sqrt(noise):
        return FAILED
    hazard = params[_HAZARD] + (1.0 - params[_HAZARD]) * state[_UNSEEN_CHANGE]
    count = state[_COUNT] * noise / (noise + params[_DRIFT] * state[_COUNT])
    steady_var, uncertainty = noise + noise / count, 1.0 / (count + 1.0)
    jump_var = hazard * (width * width / 12.0 + (1.0 - hazard) * offset * offset)
    out[0], out[1], out[2], out[3] = mean, (1.0 - hazard) * steady_var + jump_var, hazard, steady_var
    out[8], out[9] = uncertainty, noise
    if math.isnan(y):
        state[_COUNT], state[_UNSEEN_CHANGE] = count, hazard
        out[4], out[5], out[6], out[7] = mean, (1.0 - hazard) * noise / count + jump_var, 0.0, params[_HAZARD]
        return 0.0
    error = y - mean
    log_steady, log_jump = log_normal(error, steady_var), -math.log(width)
    log_ratio = log_jump - log_steady
    if params[_TRUNCATE]:
        log_ratio += math.log(_mass_within(mean, steady_var, lower, upper))
    log_change = math.log(hazard) if hazard > 0.0 else -math.inf
    log_no_change = math.log1p(-hazard) if hazard < 1.0 else -math.inf
    change = sigmoid(log_change - log_no_change + params[_WEIGHT] * log_ratio)
    rate = change + (1.0 - change) * uncertainty
    if params[_MOMENTS]:
        count = noise / (rate * noise + change * (1.0 - change) * ((1.0 - uncertainty) * error) ** 2)
    else:
        count = (1.0 - change) * (count + 1.0) + change
    if params[_NOISE_COUNT0]:
        out[9] = noise = _learn_noise(params, state, change, (1.0 - uncertainty) * error * error)
    state[_MEAN], state[_COUNT], state[_UNSEEN_CHANGE] = mean + rate * error, count, 0.0
    out[4], out[5], out[6], out[7] = state[_MEAN], noise / count, rate, change
    if lower <= y <= upper:
        return float(np.logaddexp(log_no_change + log_steady, log_change + log_jump))
    return log_no_change + log_steady


@jitable
def draw(params: Floats, state: Floats, row: Floats, out: Floats, rng: np.random.Generator) -> None:
    if rng.random() < out[2]:
        row[0] = params[_LOWER] + (params[_UPPER] - params[_LOWER]) * rng.random()
    else:
        row[0] = out[0] + math.sqrt(out[3]) * rng.standard_normal()


@dataclass(frozen=True, eq=False)
class Nassar(Learner):
    """A delta rule whose rate rises with the probability that the mean has just jumped.

    The trace adds `change_probability`, `noise_var`, and `relative_uncertainty` before each observation.
    The prediction mixes a Normal at the estimate with the uniform that a jump draws from; `predicted_mean`
    is the estimate itself.

    Attributes:
        rule: "2012" matches the posterior's variance; "2010" keeps the mean run length.
        hazard: The probability of a jump at each step.
        noise_var: The variance of the observations about the mean.
        bounds: The range within which a jump lands. Left out, it is the authors' 0 to 300, and `fit`
            takes it from the data.
        mean0: The start: by default the middle of the range.
        count0: How many observations the start is worth.
        drift_var: The variance of the mean's steps between jumps.
        likelihood_weight: The exponent on the evidence for a jump. 1 is Bayes' rule; 0 ignores surprise.
        truncate: Whether the density without a jump is renormalised to the range, in judging a jump.
        learn_noise: Whether `noise_var` is only a start, and is learned from the second observation on.
            The rule is after the authors' version of 2010 that estimates its noise.
        noise_count0: How many observations that start is worth.
    """

    rule: Literal["2010", "2012"] = "2012"
    hazard: Parameter = None
    noise_var: Parameter = None
    bounds: Sequence[float] | None = None
    mean0: Parameter = None
    count0: Parameter = 1.0
    drift_var: Parameter = 0.0
    likelihood_weight: Parameter = 1.0
    truncate: bool = True
    learn_noise: bool = False
    noise_count0: Parameter = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", str(self.rule))
        self.check_choice("rule", ("2010", "2012"))
        self.check("hazard", 0.0, 1.0)
        self.check_positive("noise_var", "count0", "noise_count0")
        self.check("mean0")
        self.check("drift_var", 0.0)
        self.check("likelihood_weight", 0.0)
        if self.bounds is not None:
            bounds = as_finite(self.bounds, "bounds")
            if bounds.shape != (2,) or bounds[0] >= bounds[1]:
                raise InputError(f"bounds is {self.bounds!r}, but must be a lower and a higher number")
            object.__setattr__(self, "bounds", tuple(bounds.tolist()))

    @property
    def label(self) -> str:
        return f"Nassar ({self.rule}{', learned noise' * self.learn_noise})"

    def recursion(self, widths: Widths) -> Recursion:
        lower, upper = self.bounds or _AUTHORS_BOUNDS
        params = [self.known("hazard"), self.known("noise_var"), lower, upper, self.known("drift_var")]
        params += [self.known("likelihood_weight"), self.rule == "2012", self.truncate, self.bounds is None]
        params.append(self.known("noise_count0") if self.learn_noise else 0.0)
        state = {
            "mean": self.known_or("mean0", (lower + upper) / 2),
            "count": self.known("count0"),
            "unseen_change": 0.0,
        }
        if self.learn_noise:
            state |= {"noise_var": self.known("noise_var"), "noise_count": 0.0}
        return Recursion(step, params, state, dict.fromkeys(_OUTPUTS, ()), draw)

    def priors(self, data: Data) -> Mapping[str, Prior]:
        noise = noise_prior(data)
        priors = {"hazard": Beta(1, 9), "noise_var": noise, **self.on_request(mean0=ANY_NUMBER)}
        priors |= self.on_request(noise_count0=POSITIVE)
        return {**priors, "count0": POSITIVE, "drift_var": noise, "likelihood_weight": POSITIVE}

    def scaled_to(self, data: Data) -> Self:
        if self.bounds is not None:
            return self
        lowest, highest = float(data.observed.min()), float(data.observed.max())
        margin = 0.1 * (highest - lowest) or math.sqrt(step_variance(data.observed))
        return self.replace(bounds=(lowest - margin, highest + margin))

    def started_at(self, level: Parameter) -> Self:
        return self

    def prediction(self, field: Fields) -> Distribution:
        steady = Normal.unchecked(field("predicted_mean"), var=field("_steady_var"))
        weights = np.stack([1 - field("_hazard"), field("_hazard")], axis=-1)
        return Mixture.unchecked(weights, [steady, Uniform(*self.bounds or _AUTHORS_BOUNDS)])

    def belief(self, state: Mapping[str, Floats]) -> Distribution:
        steady = Normal.unchecked(
            state["mean"], var=state.get("noise_var", self.known("noise_var")) / state["count"]
        )
        if not (jumped := float(state["unseen_change"])):
            return steady
        return Mixture([1 - jumped, jumped], [steady, Uniform(*self.bounds or _AUTHORS_BOUNDS)])

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        return InputError(
            f"y[{index}] is {row[0]:.15g}, far outside Nassar's default bounds of 0 to 300: "
            "give bounds=, or call fit and use fit.model"
        )

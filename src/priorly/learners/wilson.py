"""Wilson, Nassar and Gold's mixture of delta rules (2013), with the transitions as corrected in 2018."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined, jitable
from priorly.distributions import Beta, Mixture, Normal, StudentT, Uniform
from priorly.distributions.base import Distribution
from priorly.errors import InputError, UndefinedError
from priorly.learners.base import ANY_NUMBER, POSITIVE, Learner, noise_prior
from priorly.learners.densities import is_not_binary, log_bernoulli, log_normal, log_student
from priorly.sequential.data import Data
from priorly.sequential.definition import Fields
from priorly.sequential.model import Parameter
from priorly.sequential.recursion import FAILED, Recursion, Widths
from priorly.sequential.unknowns import Prior

_FAMILIES = ("gaussian", "bernoulli", "variance")
_GAUSSIAN, _BERNOULLI, _VARIANCE = range(3)
_FAMILY, _HAZARD, _NOISE, _CENTRE, _LENGTHS = range(5)
_SCALARS = ("predicted_mean", "predicted_var", "mean", "var", "learning_rate", "_unseen_var")
_NODES = len(_SCALARS)  # then, per node: the weights and values before the observation, and after it


@inlined
def _age(params: Floats, weights: Floats) -> None:
    """Let one step pass: weight returns to the first node, or moves up to the next."""
    hazard, arriving = params[_HAZARD], 0.0
    for node in range(len(weights)):
        leaving = 0.0
        if node < len(weights) - 1:
            leaving = weights[node] / max(1.0, params[_LENGTHS + node + 1] - params[_LENGTHS + node])
        weights[node], arriving = (1.0 - hazard) * (weights[node] - leaving + arriving), leaving
    weights[0] += hazard


@inlined
def _log_likelihood(params: Floats, y: float, value: float, length: float, unseen: float) -> float:
    if params[_FAMILY] == _GAUSSIAN:
        return log_normal(y - value, params[_NOISE] * (1.0 + 1.0 / length) + unseen)
    if params[_FAMILY] == _BERNOULLI:
        return log_bernoulli(y, value)
    return log_student(y - params[_CENTRE], length + 2.0, max(length * value / (length + 2.0), 1e-300))


@inlined
def _moments(params: Floats, weights: Floats, values: Floats) -> tuple[float, float, float]:
    """The mean and variance of the mixture of the nodes' beliefs, and its learning rate."""
    family, mean, var, rate = params[_FAMILY], 0.0, 0.0, 0.0
    for node in range(len(weights)):
        mean += weights[node] * (math.sqrt(values[node]) if family == _VARIANCE else values[node])
        rate += weights[node] / params[_LENGTHS + node]
    for node in range(len(weights)):
        value, length = values[node], params[_LENGTHS + node]
        own = params[_NOISE] / length if family == _GAUSSIAN else value * (1.0 - value) / (length + 1.0)
        var += weights[node] * (value if family == _VARIANCE else own + (value - mean) ** 2)
    return mean, var, rate


@inlined
def step(params: Floats, state: Floats, row: Floats, out: Floats) -> float:
    y, family, count = row[0], params[_FAMILY], len(params) - _LENGTHS
    if family == _BERNOULLI and is_not_binary(y):
        return FAILED
    weights, values, scratch = state[:count], state[count : 2 * count], state[2 * count + 1 :]
    is_open = math.isnan(values[0])
    if not is_open:
        _age(params, weights)
    mean, var, rate = _moments(params, weights, values)
    out[5] = unseen = state[2 * count]
    state[2 * count] = 0.0
    if family == _GAUSSIAN and math.isnan(y) and not is_open:
        # The missed observation would have moved the estimate by the rate times its error.
        state[2 * count] = unseen + rate * rate * (var + params[_NOISE])
    out[0] = params[_CENTRE] if family == _VARIANCE else mean
    out[1] = mean * (1.0 - mean) if family == _BERNOULLI else var + unseen + params[_NOISE]
    for node in range(count):
        out[_NODES + node], out[_NODES + count + node] = weights[node], values[node]
    density, target = 0.0, (y - params[_CENTRE]) ** 2 if family == _VARIANCE else y
    if not math.isnan(y):
        density, highest, total = math.nan, -math.inf, 0.0
        for node in range(count):
            length = params[_LENGTHS + node]
            scratch[node] = (
                _log_likelihood(params, y, values[node], length, unseen) if weights[node] else -math.inf
            )
            highest = max(highest, scratch[node])
            values[node] = target if is_open else values[node] + (target - values[node]) / length
        if not is_open:
            density = highest
        if density > -math.inf:
            for node in range(count):
                weights[node] *= math.exp(scratch[node] - highest)
                total += weights[node]
            for node in range(count):
                weights[node] /= total
            density += math.log(total)
        mean, var, rate = _moments(params, weights, values)
    out[2], out[3], out[4] = mean, var + state[2 * count], 0.0 if math.isnan(y) else 1.0 if is_open else rate
    for index in range(2 * count):
        out[_NODES + 2 * count + index] = state[index]
    return density


@jitable
def draw(params: Floats, state: Floats, row: Floats, out: Floats, rng: np.random.Generator) -> None:
    count, node, left = len(params) - _LENGTHS, 0, rng.random()
    while node < count - 1 and left >= state[node]:
        node, left = node + 1, left - state[node]
    value, length = state[count + node], params[_LENGTHS + node]
    if params[_FAMILY] == _GAUSSIAN:
        row[0] = value + math.sqrt(params[_NOISE] * (1.0 + 1.0 / length)) * rng.standard_normal()
    elif params[_FAMILY] == _BERNOULLI:
        row[0] = 1.0 if rng.random() < value else 0.0
    else:
        row[0] = params[_CENTRE] + math.sqrt(length * value / (length + 2.0)) * rng.standard_t(length + 2.0)


@dataclass(frozen=True, eq=False)
class Wilson(Learner):
    """A few delta rules with fixed rates, weighted by how well each has been predicting.

    The trace adds `weights` and `node_values`, as (time, nodes). Its `learning_rate` is the weighted
    mean of the nodes' rates. In the variance family, `mean` is the estimated standard deviation.

    Attributes:
        family: What changes: a "gaussian" mean, a "bernoulli" rate, or a "variance" about `centre`.
        hazard: The probability of a change at each step.
        run_lengths: The nodes, in rising order; a node's learning rate is 1 over its length. By default
            1, 3, 10, 30 and 100 for a mean, and otherwise 2, 5, 20 and 80. Priors must not overlap.
        noise_var: The variance of the observations, in the Gaussian family.
        mean0: Every node's first value, which is a variance in that family. Left out, the first
            observation sets it; for 0/1 data it is a half.
        centre: The known mean, in the variance family. Left out, it is 0, and `fit` takes the data's mean.
    """

    family: Literal["gaussian", "bernoulli", "variance"] = "gaussian"
    hazard: Parameter = None
    run_lengths: Sequence[Parameter] | None = None
    noise_var: Parameter = None
    mean0: Parameter = None
    centre: float | None = None

    def __post_init__(self) -> None:
        self.check_choice("family", _FAMILIES)
        self.check("hazard", 0.0, 1.0)
        self.check_positive("noise_var", *["mean0"] * (self.family == "variance"))
        self.check("mean0", *((0.0, 1.0) if self.is_binary else ()))
        self.check("centre")
        if self.run_lengths is None:
            lengths = (1, 3, 10, 30, 100) if self.family == "gaussian" else (2, 5, 20, 80)
            object.__setattr__(self, "run_lengths", lengths)
        self.check("run_lengths", 1.0, lists=True)
        nodes: Any = self.run_lengths
        if not isinstance(nodes, tuple) or not nodes or any(node is None for node in nodes):
            raise InputError("run_lengths must be a list with a number or a prior for each node")
        ranges = [node.support if isinstance(node, Distribution) else (node, node) for node in nodes]
        if any(low[1] > high[0] or low[0] == high[1] for low, high in pairwise(ranges)):
            raise InputError(f"run_lengths is {list(nodes)}, but must rise from each node to the next")

    @property
    def is_binary(self) -> bool:
        return self.family == "bernoulli"

    def recursion(self, widths: Widths) -> Recursion:
        hazard, lengths = self.known("hazard"), self.known("run_lengths")
        noise = self.known("noise_var") if self.family == "gaussian" else 0.0
        params = [_FAMILIES.index(self.family), hazard, noise, self.known_or("centre", 0.0), *lengths]
        values = np.full(len(lengths), self.start())
        state = {"weights": np.eye(1, len(lengths))[0], "node_values": values, "unseen_var": 0.0}
        scalars = ["_var" if name == "var" and self.family == "variance" else name for name in _SCALARS]
        per_node = dict.fromkeys(("_weights", "_values", "weights", "node_values"), lengths.shape)
        return Recursion(step, params, state, {**dict.fromkeys(scalars, ()), **per_node}, draw, len(lengths))

    def priors(self, data: Data) -> Mapping[str, "Prior | list[Prior]"]:
        start: Any = {"gaussian": ANY_NUMBER, "bernoulli": Uniform(0, 1), "variance": POSITIVE}[self.family]
        lengths: list[Prior] = [Uniform(1, 1e9)] * len(self.run_lengths or ())
        priors = {"hazard": Beta(1, 9), "run_lengths": lengths, **self.on_request(mean0=start)}
        return {**priors, "noise_var": noise_prior(data)} if self.family == "gaussian" else priors

    def scaled_to(self, data: Data) -> Self:
        if self.family != "variance":
            return self
        centre = float(data.observed.mean()) if self.centre is None else self.centre
        spread = float(np.mean((data.observed - centre) ** 2)) or 1.0
        return self.replace(centre=centre, mean0=spread if self.mean0 is None else self.mean0)

    def started_at(self, level: Parameter) -> Self:
        return super().started_at(1.0 if self.family == "variance" else level)

    def prediction(self, field: Fields) -> Distribution:
        if self.is_binary:
            return super().prediction(field)
        values, lengths = field("_values"), self.known("run_lengths")
        nodes: Distribution
        if self.family == "gaussian":
            var = self.known("noise_var") * (1 + 1 / lengths) + field("_unseen_var")[..., None]
            nodes = Normal.unchecked(values, var=var)
        else:
            scale = np.sqrt(lengths * values / (lengths + 2))
            nodes = StudentT.unchecked(lengths + 2, self.known_or("centre", 0.0), scale=scale)
        return Mixture.unchecked(field("_weights"), nodes)

    def belief(self, state: Mapping[str, Floats]) -> Distribution:
        values, lengths = state["node_values"], self.known("run_lengths")
        if self.family == "variance":
            raise UndefinedError("the variance family keeps an estimate of the spread only; read mean")
        if self.is_binary:
            return Mixture.unchecked(
                state["weights"], Beta.unchecked(values * lengths, (1 - values) * lengths)
            )
        var = self.known("noise_var") / lengths + state["unseen_var"]
        return Mixture.unchecked(state["weights"], Normal.unchecked(values, var=var))

    def mean_of(self, state: Mapping[str, Floats]) -> Any:
        values = state["node_values"]
        return state["weights"] @ (np.sqrt(values) if self.family == "variance" else values)

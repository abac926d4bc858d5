"""Mathys' hierarchical Gaussian filter (2011): each level sets how fast the one below it moves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined
from priorly.distributions import Normal
from priorly.distributions.base import Distribution
from priorly.errors import InputError, NumericalError, PriorlyError
from priorly.learners.base import ANY_NUMBER, POSITIVE, Learner, check_count, noise_prior
from priorly.learners.densities import is_not_binary, log_bernoulli, log_normal, sigmoid
from priorly.learners.hgf_updates import (
    ChildLevel,
    classic_update,
    enhanced_update,
    step_variance_at,
    unbounded_update,
    weight_and_error,
)
from priorly.sequential.clock import TimeUnit, as_time_unit
from priorly.sequential.data import Data
from priorly.sequential.definition import Fields, unknown_parameter
from priorly.sequential.model import Parameter
from priorly.sequential.recursion import FAILED, Recursion, Widths
from priorly.sequential.simulation import draw_bernoulli, draw_normal
from priorly.sequential.unknowns import Prior

PerLevel: TypeAlias = "Parameter | Sequence[Parameter]"

_VARIANTS = ("classic", "ehgf", "uhgf")
_CLASSIC, _ENHANCED = 0.0, 1.0  # their places
_LISTS = ("omega", "kappa", "mean0", "var0", "drift")
_PER_LEVEL = ("mean", "var", "learning_rate", "level_error", "step_var")
_BINARY, _VARIANT, _NOISE, _SLOPE, _CLIP, _OMEGA = range(6)


@inlined
def _observe(params: Floats, y: float, mean: float, var: float, out: Floats) -> tuple[float, ...]:
    """Predict y from the lowest level. Returns its posterior, rate, error and move, and the density."""
    noise, slope = params[_NOISE], params[_SLOPE]
    if params[_BINARY]:
        probability = min(max(sigmoid(slope * mean), params[_CLIP]), 1.0 - params[_CLIP])
        out[0], out[1] = probability, probability * (1.0 - probability)
    else:
        out[0], out[1] = mean, var + noise
    if math.isnan(y):
        return mean, var, 0.0, math.nan, 0.0, 0.0
    error = y - out[0]
    if params[_BINARY]:
        var /= 1.0 + var * (slope * slope * out[1])
        move = var * (slope * error)
        return mean + move, var, slope * var, error, move, log_bernoulli(y, out[0])
    if math.isnan(mean):
        return y, noise, 1.0, math.nan, 0.0, math.nan
    rate = var / (var + noise)
    return mean + rate * error, rate * noise, rate, error, rate * error, log_normal(error, var + noise)


@inlined
def step(params: Floats, state: Floats, row: Floats, out: Floats) -> float:
    y, gap, levels = row[0], row[1], len(state) >> 1
    if params[_BINARY] and is_not_binary(y):
        return FAILED
    if not state[2 * levels]:  # the top level's step variance never changes
        state[2 * levels] = step_variance_at(params[_OMEGA + levels - 1], 1.0)
    density, error, child = 0.0, 0.0, ChildLevel(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for level in range(levels):
        omega, drift = params[_OMEGA + level], params[_OMEGA + levels + level]
        kappa, step_var = 0.0, gap * state[2 * levels]
        if level < levels - 1:
            kappa = params[_OMEGA + 2 * levels + level]
            step_var = step_variance_at(kappa * state[level + 1] + omega, gap)
        var_before = state[levels + level]
        predicted = state[level] + gap * drift
        mean, var, rate, move = predicted, var_before + step_var, 0.0, 0.0
        if level == 0:
            mean, var, rate, error, move, density = _observe(params, y, mean, var, out)
        elif not math.isnan(error):
            weight, error = weight_and_error(child, child.step_var)
            if child.kappa and gap:
                if params[_VARIANT] == _CLASSIC:
                    mean, var = classic_update(mean, var, child)
                elif params[_VARIANT] == _ENHANCED:
                    mean, var = enhanced_update(mean, var, child)
                else:
                    mean, var = unbounded_update(mean, var, child, drift != 0.0)
                weighed_by = var_before + step_var if params[_VARIANT] == _ENHANCED else var
                rate, move = 0.5 * child.kappa * weighed_by * weight, mean - predicted
        state[level], state[levels + level] = mean, var
        if not (var > 0.0 and (abs(mean) < math.inf or math.isnan(error))):
            return FAILED
        out[2 + level], out[2 + levels + level], out[2 + 2 * levels + level] = mean, var, rate
        out[2 + 3 * levels + level], out[2 + 4 * levels + level] = error, step_var
        child = ChildLevel(var_before, step_var, var + move * move, kappa, omega, gap)
    return density


@dataclass(frozen=True, eq=False)
class HGF(Learner):
    """A stack of Gaussian random walks. A level's step variance is exp(kappa x its parent + omega).

    Lists run from the lowest Gaussian level up, which the literature numbers 2 for binary input and 1
    otherwise. A single value is for the lowest level (for `kappa`, for all), and None in a list leaves
    that entry out. `trace.mean` is (time, levels), as are `var`, `step_var`,
    `level_error` (the prediction error that reached each level) and `learning_rate` (its weight).

    Attributes:
        omega: Each level's log step variance per unit of time, when its parent is at 0.
        kappa: The coupling to each level from its parent: by default 1.
        mean0: The means before the first observation: by default 0 for the log odds or the first
            observation for a continuous input, and 1 above.
        var0: Their variances: by default 0.1 and then 1 for binary input; `noise_var` and then 0.1.
        drift: Each level's drift per unit of time: by default 0.
        binary: Whether the observations are 0 or 1.
        variant: "uhgf" cannot fail. "classic" (2011) stops with an error when a precision turns negative.
            "ehgf" is the toolbox's enhanced update.
        noise_var: The variance of a continuous observation.
        slope: The factor on the log odds inside the sigmoid.
        clip: How far from 0 and 1 the predicted probability is held.
        levels: How many Gaussian levels there are, if no list says: by default 2.
        time_unit: What a gap of 1 means when `t=` holds dates: by default the usual gap.
    """

    omega: PerLevel = None
    kappa: PerLevel = None
    mean0: PerLevel = None
    var0: PerLevel = None
    drift: PerLevel = None
    binary: bool = False
    variant: Literal["classic", "ehgf", "uhgf"] = "uhgf"
    noise_var: Parameter = None
    slope: Parameter = 1.0
    clip: float = 1e-3
    levels: int | None = None
    time_unit: TimeUnit = None
    _levels: int = field(init=False, repr=False)

    inputs: ClassVar = ("t",)
    multimodal: ClassVar = True

    def __post_init__(self) -> None:
        self.check_choice("variant", _VARIANTS)
        for name in ("omega", "kappa", "mean0", "drift"):
            self.check(name, lists=True)
        self.check_positive("var0", lists=True)
        self.check_positive("noise_var", "slope")
        self.check("clip", 0.0, 0.5)
        lists = {name: value for name in _LISTS if isinstance(value := getattr(self, name), tuple)}
        implied = {name: len(value) + (name == "kappa") for name, value in lists.items()}
        levels = next(iter(implied.values()), 2) if self.levels is None else self.levels
        object.__setattr__(self, "_levels", check_count(levels, "levels", 1, 100))
        for name, count in implied.items():
            if count != levels:
                raise InputError(
                    f"{name} has {len(lists[name])} entries, but {levels} Gaussian levels "
                    f"need {levels - (name == 'kappa')}"
                )
        for name in _LISTS:
            if name != "kappa" and name not in lists and getattr(self, name) is not None:
                object.__setattr__(self, name, (getattr(self, name), *[None] * (levels - 1)))
        object.__setattr__(self, "time_unit", as_time_unit(self.time_unit))

    @property
    def label(self) -> str:
        return f"HGF ({self.variant})"

    @property
    def unit_of_time(self) -> TimeUnit:
        return self.time_unit

    def recursion(self, widths: Widths) -> Recursion:
        omega = self._values("omega", None, None)
        noise = 0.0 if self.binary else self.known("noise_var")
        params = [self.binary, _VARIANTS.index(self.variant), noise, self.known("slope"), self.known("clip")]
        params += [*omega, *self._values("drift", 0.0, 0.0), *self._values("kappa", 1.0, 1.0)]
        mean = self._values("mean0", 0.0 if self.binary else math.nan, 1.0)
        var = self._values("var0", *((0.1, 1.0) if self.binary else (noise, 0.1)))
        if math.isnan(mean[0]):
            var[0] = math.inf
        fields = {"predicted_mean": (), "predicted_var": (), **dict.fromkeys(_PER_LEVEL, (len(omega),))}
        draw = draw_bernoulli if self.binary else draw_normal
        return Recursion(step, params, {"mean": mean, "var": var}, fields, draw, scratch=1)

    def priors(self, data: Data) -> Mapping[str, "Prior | list[Prior]"]:
        """Those of the HGF toolbox, with a continuous input's scale taken from its steps."""
        pace, above = math.log(data.usual_gap), len(self._entries("kappa"))
        priors: dict[str, Any] = {}
        if not self.binary:
            priors["noise_var"] = noise = noise_prior(data)
            centres, sd = [math.log(noise.typical) - 3, *[-4.0] * above], 4.0
        elif self.variant == "ehgf":
            centres, sd = [-3.0, *[2.0] * above], 2.0
        else:
            centres, sd = [-3.0, *[-6.0] * above], 4.0
        priors["omega"] = [Normal(centre - pace, sd=sd) for centre in centres]
        for name in _LISTS[1:]:
            if any(isinstance(entry, Distribution) for entry in self._entries(name)):
                priors[name] = [POSITIVE if name == "var0" else ANY_NUMBER] * len(self._entries(name))
        return {**priors, **self.on_request(slope=POSITIVE)}

    def scaled_to(self, data: Data) -> Self:
        """In a list that holds a prior, settle the entries that were left out, or `fit` would vary them."""
        first = float(data.observed[0])
        defaults = {
            "kappa": (1.0, 1.0),
            "drift": (0.0, 0.0),
            "mean0": (0.0 if self.binary else first, 1.0),
            "var0": (0.1, 1.0) if self.binary else (noise_prior(data).typical, 0.1),
        }
        changes = {
            name: self._entries(name, *default)
            for name, default in defaults.items()
            if any(isinstance(entry, Distribution) for entry in self._entries(name))
        }
        return self.replace(**changes) if changes else self

    def started_at(self, level: Parameter) -> Self:
        is_open = not self.binary and self._entries("mean0")[0] is None
        return self.replace(mean0=self._entries("mean0", level, 1.0)) if is_open else self

    def signal(self, field: Fields) -> Distribution:
        return super().signal(lambda name: field(name) if name == "surprise" else field(name)[..., 0])

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        if self.binary and is_not_binary(row[0]):
            return super().failure(index, row, state)
        level = int(np.argmin((state["var"] > 0) & np.isfinite(state["mean"])))
        cause = (
            "its precision is no longer positive" if not state["var"][level] > 0 else "its mean overflowed"
        )
        advice = "" if self.variant == "uhgf" else '; variant="uhgf" cannot fail in this way'
        return NumericalError(
            f"the {self.variant} HGF failed at trial {index + 1} (counting from 1), "
            f"level {level + 1 + self.binary}: {cause}{advice}"
        )

    def _entries(self, name: str, lowest: Parameter = None, above: float | None = None) -> list[Any]:
        """A parameter as one entry per level, with defaults for what was left out."""
        value, count = getattr(self, name), self._levels - (name == "kappa")
        entries = value if isinstance(value, tuple) else [value] * count
        return [(above if index else lowest) if one is None else one for index, one in enumerate(entries)]

    def _values(self, name: str, lowest: float | None, above: float | None) -> list[float]:
        entries = self._entries(name, lowest, above)
        if not all(isinstance(entry, float) for entry in entries):
            raise unknown_parameter(self, name)
        return entries

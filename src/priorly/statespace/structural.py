"""A series as the sum of a level or trend, seasons, autoregressive noise and regressors."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Normal, Uniform
from priorly.errors import InputError, ModelError, PriorlyError
from priorly.sequential.clock import TimeUnit, as_time_unit
from priorly.sequential.data import Data
from priorly.sequential.definition import unknown_parameter
from priorly.sequential.fitting import Search, is_unknown
from priorly.sequential.model import Parameter, check_parameter
from priorly.sequential.recursion import Recursion, Shape, Widths
from priorly.sequential.trace import Trace
from priorly.sequential.unknowns import Unknown, WeakVariance, step_variance
from priorly.statespace import structural_step
from priorly.statespace.components import AR, Component, Level, Regression, Season, Trend, from_partials
from priorly.statespace.matrices import as_covariance, as_vector
from priorly.statespace.model import StateSpaceModel, System, check_size


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Structural(StateSpaceModel):
    """y = the sum of the components + noise. Their states follow one another in the order given.

    With `t=`, the gaps between the times drive the model. Periods and variances are then in the units
    of `t`; for dates, in `time_unit`, which defaults to the usual gap and is fixed by `fit`.

    Attributes:
        noise_df: Makes the noise Student-t, with `noise_var` as its squared scale.
        x0, P0: The prior. Without `P0`, stationary states start from their long-run distribution and
            the others are exactly diffuse.
    """

    inputs: ClassVar = ("t", "x")

    components: tuple[Component, ...] = ()
    noise_var: Parameter = None
    x0: Any = 0.0
    P0: Any = None
    time_unit: TimeUnit = None

    def __init__(
        self,
        *components: Component,
        noise_var: Parameter = None,
        noise_df: float | None = None,
        x0: Any = 0.0,
        P0: Any = None,
        time_unit: TimeUnit = None,
    ) -> None:
        if not components or not all(isinstance(part, Component) for part in components):
            raise InputError("Structural needs components, such as Level() or Trend(), Season(12)")
        for kinds, what in ((Level | Trend, "Level or Trend"), (Regression, "Regression")):
            if sum(isinstance(part, kinds) for part in components) > 1:
                raise ModelError(f"there can be only one {what}; a Trend has a level of its own")
        check_size(sum(part.size({"x": 1}) for part in components), 1)
        vars(self).update(components=components, noise_df=noise_df, x0=x0, P0=P0)
        vars(self).update(
            noise_var=check_parameter(noise_var, "noise_var", 0.0), time_unit=as_time_unit(time_unit)
        )
        self.__post_init__()
        if not any(isinstance(part, Regression) for part in components):
            self._prior({"x": 0})

    def replace(self, **changes: Any) -> Self:
        """A copy with changes. A component's parameter goes by its name in `fit.parameters`."""
        parts = []
        for part, suffix in zip(self.components, self._suffixes(), strict=True):
            mine = {name: changes.pop(name + suffix) for name in part.numbers if name + suffix in changes}
            parts.append(dataclasses.replace(part, **mine) if mine else part)
        return self.from_record(self.to_record() | {"components": parts} | changes)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        options = dict(record)
        return cls(*options.pop("components"), **options)

    def decompose(self, trace: Trace) -> dict[str, Normal]:
        """What each component adds to the signal in one of this model's traces."""
        loadings, parts, first = trace.sensors[:, 0], {}, 0
        for part, suffix in zip(self.components, self._suffixes(), strict=True):
            size = part.size({"x": loadings.shape[1] - self.state_size({"x": 0})})
            states = slice(first, first + (1 if isinstance(part, Trend | AR) else size))
            weights, cov = loadings[:, states], trace.cov[:, states, states]
            flat = np.isinf(cov).any(axis=(1, 2))
            var = np.einsum("ti,tij,tj->t", weights, np.where(np.isinf(cov), 0.0, cov), weights)
            mean = np.einsum("ti,ti->t", weights, trace.mean[:, states])
            parts[part.label + suffix] = Normal.unchecked(mean, var=np.where(flat, np.inf, np.abs(var)))
            first += size
        return parts

    @property
    def unit_of_time(self) -> TimeUnit:
        return self.time_unit

    def state_size(self, widths: Widths) -> int:
        return sum(part.size(widths) for part in self.components)

    def gain_shape(self, widths: Widths) -> Shape:
        return self.state_shape(widths)

    def keeps_covariance(self, widths: Widths) -> bool:
        return self.state_size(widths) <= 16

    def complete_inputs(self, given: dict[str, Any], seen: int, count: int) -> dict[str, Any]:
        if any(isinstance(part, Regression) for part in self.components) != ("x" in given):
            raise InputError("x= needs a Regression component" if "x" in given else "Regression needs x=")
        return given

    def system(self, widths: Widths) -> System:
        numbers: list[float] = []
        table, first, anchor = [], 0, -1
        start = structural_step.TABLE + 4 * len(self.components)
        for part in self.components:
            table += [part.kind, first, part.size(widths), start + len(numbers)]
            for name in part.numbers:
                value = 1.0 if name == "step" and vars(part)[name] is None else getattr(part, name)
                if is_unknown(value):
                    raise unknown_parameter(self, name)
                numbers += np.ravel(value).tolist()
            anchor = first if isinstance(part, Level | Trend) and self.P0 is None else anchor
            first += part.size(widths)
        reads_time = any(isinstance(part, Season | Regression) for part in self.components)
        head = [self.known("noise_var"), self.P0 is None, anchor, reads_time, len(self.components)]
        order = max(part.order if isinstance(part, AR) else 0 for part in self.components)
        return System(structural_step.step, head + table + numbers, *self._prior(widths), 1 + 6 * order**2)

    def scaled_to(self, data: Data) -> Self:
        unit = self.time_unit or data.clocks[0].time_unit
        steps = {
            "step" + suffix: data.usual_gap
            for part, suffix in zip(self.components, self._suffixes(), strict=True)
            if isinstance(part, AR) and part.step is None
        }
        return self.replace(time_unit=unit, **steps) if steps or unit is not self.time_unit else self

    def search(self, data: Data) -> Search:
        scale = step_variance(data.observed)
        unknowns: list[Unknown] = []
        slots: dict[str, tuple[int, slice]] = {}  # by name: the place in `params`, and among the unknowns

        def want(name: str, slot: int, mine: list[Unknown]) -> None:
            slots[name] = slot, slice(len(unknowns), len(unknowns) + len(mine))
            unknowns.extend(mine)

        if is_unknown(self.noise_var):
            noise = Unknown.under("noise_var", WeakVariance(scale, 0.3), self.noise_var)
            want("noise_var", structural_step.NOISE_VAR, [noise])
        slot = structural_step.TABLE + 4 * len(self.components)
        for part, suffix in zip(self.components, self._suffixes(), strict=True):
            priors = part.priors(data, scale)
            for name in part.numbers:
                if isinstance(part, AR) and name == "coefficients":
                    if is_unknown(part.coefficients):
                        want(name + suffix, slot, _partials(part, suffix, data))
                    slot += part.order - 1
                elif is_unknown(getattr(part, name)):
                    want(
                        name + suffix, slot, [Unknown.under(name + suffix, priors[name], getattr(part, name))]
                    )
                slot += 1

        def estimates(values: Floats, name: str) -> Floats:
            mine = values[:, slots[name][1]]
            return from_partials(mine) if mine.shape[1] > 1 else mine

        def parameters(values: Floats) -> dict[str, Any]:
            found = {name: estimates(values[None], name)[0] for name in slots}
            return {name: value if "coefficients" in name else value.item() for name, value in found.items()}

        guess = np.array([unknown.value(unknown.start) for unknown in unknowns])
        base = self.replace(**parameters(guess)).recursion_for(data.widths, None)

        def pack(values: Floats) -> tuple[Recursion, Floats, Floats]:
            params = base.flat_params[None].repeat(len(values), axis=0)
            for name, (place, columns) in slots.items():
                params[:, place : place + columns.stop - columns.start] = estimates(values, name)
            return base, params, base.flat_state[None]

        rows = None
        if base.flat_params[structural_step.ANCHOR] >= 0:  # a flat level takes up any offset
            rows = data.rows.copy()
            rows[:, 0] -= data.observed[0]
        return Search(
            unknowns, parameters, lambda found: self.replace(**found), pack, rows, not self.noise_df
        )

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        for part in self.components:
            steps = row[1] / (part.step or 1.0) if isinstance(part, AR) else 0.0
            if abs(steps - round(steps)) >= 1e-6:
                return ModelError(
                    f"row {index} comes {steps:.6g} AR steps after the last. Off a grid of times, only "
                    "AR(1) with a positive coefficient is defined"
                )
        return super().failure(index, row, state)

    def _prior(self, widths: Widths) -> tuple[Floats, Floats]:
        stationary = [state for part in self.components for state in part.stationary(widths)]
        mean = as_vector(self.x0, "x0", len(stationary))
        if self.P0 is None:
            return mean, np.diag(np.where(stationary, 0.0, np.inf))
        return mean, as_covariance(self.P0, "P0", len(stationary), prior=True)

    def _suffixes(self) -> list[str]:
        """What sets apart the names of components of one kind: a season's period, or else the position."""
        kinds = [part.kind for part in self.components]
        return [
            "" if kinds.count(part.kind) == 1 else f"_{part.period if isinstance(part, Season) else index:g}"
            for index, part in enumerate(self.components)
        ]


def _partials(part: AR, suffix: str, data: Data) -> list[Unknown]:
    if part.order > 1:
        return [
            Unknown.under(f"partial_autocorrelation{suffix}[{lag}]", Uniform(-1.0, 1.0))
            for lag in range(1, part.order + 1)
        ]
    steps = data["t"] / (part.step or 1.0)
    lowest = -1.0 if np.abs(steps - np.round(steps)).max() < 1e-6 else 0.0
    unknown = Unknown.under(f"coefficients{suffix}", Uniform(lowest, 1.0), part.coefficients)
    # At a coefficient of 0 the component would be just more noise, and the search could not tell them apart.
    return [unknown if part.coefficients is not None else dataclasses.replace(unknown, start=1.0)]

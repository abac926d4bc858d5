"""What `Motion` and `NonlinearKalman` share: named sensors, and noise per reading."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from priorly._arrays import Floats, Seed, as_finite
from priorly.distributions import MultivariateNormal
from priorly.distributions.base import Distribution
from priorly.errors import InputError, ModelError, PriorlyError
from priorly.sequential.clock import TimeUnit, as_time_unit
from priorly.sequential.data import Data
from priorly.sequential.definition import unknown_parameter
from priorly.sequential.fitting import Fit, FitMethod
from priorly.sequential.recursion import Widths
from priorly.sequential.trace import Trace, Traces
from priorly.sequential.unknowns import Prior, WeakVariance
from priorly.statespace.matrices import as_matrix
from priorly.statespace.model import StateSpaceModel
from priorly.statespace.noises import NOISE_START, as_full, check_noise, is_learned, noise_per_row
from priorly.statespace.sensors.sensor import Sensor, SensorSlot, merge_readings
from priorly.statespace.smoothed import SmoothedTrace

T = TypeVar("T", bound=Trace)

_SECOND = np.timedelta64(1_000_000, "us")


@dataclasses.dataclass(frozen=True, eq=False)
class SensorModel(StateSpaceModel):
    """A state that one or more sensors read. A row holds their readings side by side.

    With named sensors, `y` may be a dictionary of readings by name, and so may `t=` and `R=`. The
    trace then has a row for each distinct time, and those times as `trace.t`.
    """

    inputs: ClassVar = ("t", "u", "R")

    sensors: Mapping[str, Sensor] | None = dataclasses.field(default=None, kw_only=True)
    time_unit: TimeUnit = dataclasses.field(default=None, kw_only=True)

    #: By name. A model without named sensors has the one slot "".
    slots: Mapping[str, SensorSlot] = dataclasses.field(init=False, repr=False)

    def filter(self, y: Any, **inputs: Any) -> Trace:
        return self._traced(super().filter, y, inputs)

    def smooth(self, y: Any, **inputs: Any) -> SmoothedTrace:
        return self._traced(super().smooth, y, inputs)

    def fit(self, y: Any, *, method: FitMethod = "map", seed: Seed = 0, **inputs: Any) -> Fit:
        y, inputs = self.merged(y, inputs)
        return super().fit(y, method=method, seed=seed, **inputs)

    def filter_many(self, ys: Any, **inputs: Any) -> Traces:
        """With a list of dictionaries, an input is shared, or is a list of dictionaries too."""
        if isinstance(ys, list | tuple) and len(ys) and isinstance(ys[0], Mapping):
            own = {name for name, value in inputs.items() if _is_list_of_mappings(value, len(ys))}
            ys, each = zip(
                *(
                    self.merged(y, inputs | {name: inputs[name][index] for name in own})
                    for index, y in enumerate(ys)
                ),
                strict=True,
            )
            inputs |= {
                name: [one[name] for one in each] for name in self.inputs if each[0].get(name) is not None
            }
        return super().filter_many(ys, **inputs)

    def replace(self, **changes: Any) -> Self:
        """A copy with changes. A named sensor's noise goes by `R_` and its name, as in `fit.parameters`."""
        if self.sensors and "sensors" not in changes:
            changes["sensors"] = {
                name: dataclasses.replace(slot.sensor, R=changes.pop(slot.parameter, slot.sensor.R))
                for name, slot in self.slots.items()
            }
        return super().replace(**changes)

    def state_belief(self, mean: Floats, cov: Floats) -> Distribution:
        return MultivariateNormal.unchecked(mean, cov=cov)

    def merged(self, y: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Readings and inputs as plain rows."""
        return merge_readings(self.slots, y, inputs) if isinstance(y, Mapping) else (y, inputs)

    @property
    def observation_size(self) -> int:
        return sum(slot.size for slot in self.slots.values())

    @property
    def unit_of_time(self) -> TimeUnit:
        # Not the usual gap: a sensor of speed has a unit of time of its own.
        return _SECOND if self.time_unit is None else self.time_unit

    def complete_inputs(self, given: dict[str, Any], seen: int, count: int) -> dict[str, Any]:
        if "u" in given:
            given["u"] = as_finite(given["u"], "u")
        if "R" in given:
            given["R"] = noise_per_row(given["R"], "R", self.observation_size)
            self._check_independent(np.nan_to_num(given["R"]), "R")
        return given

    def future_inputs(self, widths: Widths, count: int) -> dict[str, Any]:
        assumed = {"u": np.zeros((count, widths["u"])), "R": np.full(count, np.nan)}
        return {name: values for name, values in assumed.items() if widths[name]}

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        return self.lacking_noise(row) or super().failure(index, row, state)

    # For subclasses.

    def lacking_noise(self, row: Floats) -> PriorlyError | None:
        """The error for a reading that brings no R, if its sensor's is unknown."""
        m = self.observation_size
        for slot in self.slots.values():
            if is_learned(slot.sensor.R):
                lacking = ~np.isnan(row[:m]) & np.isnan(row[-m * m :: m + 1])
                if lacking[slot.columns].any():
                    return unknown_parameter(self, slot.parameter)
        return None

    def attach_sensors(
        self, own: Sensor, parameter: str, checked: Callable[[Sensor, str], tuple[Sensor, int]]
    ) -> None:
        """Lay out the named sensors, or else `own`. `checked` gives a sensor in full, with its size."""
        fields, slots, start = vars(self), {}, 0
        if self.sensors is not None:
            _check_names(self.sensors)
        for name, given in (self.sensors or {"": own}).items():
            sensor, size = checked(given, f" of {name}" if name else "")
            label = f"R_{name}" if name else parameter
            fields[label] = noise = check_noise(sensor.R, label, size)
            if isinstance(noise, np.ndarray):
                self._check_independent(noise, label)
            slots[name] = SensorSlot(dataclasses.replace(sensor, R=noise), slice(start, start + size), label)
            start += size
        fields.update(slots=slots, time_unit=as_time_unit(self.time_unit))
        if self.sensors is not None:
            fields["sensors"] = {name: slot.sensor for name, slot in slots.items()}

    def sensor_cov(self, widths: Widths) -> Floats:
        """R of all the sensors. One that is unknown is allowed if the rows bring their own."""
        cov = np.zeros((self.observation_size,) * 2)
        for slot in self.slots.values():
            if is_learned(slot.sensor.R) and not widths["R"]:
                raise unknown_parameter(self, slot.parameter)
            cov[slot.columns, slot.columns] = as_full(slot.sensor.R, slot.size)
        return cov

    def sensor_priors(self, data: Data, typical: Floats) -> dict[str, "Prior | list[Prior]"]:
        """Priors for the sensors that have readings without an R of their own, or no readings at all."""
        priors: dict[str, Prior | list[Prior]] = {}
        seen = ~np.isnan(data["y"])
        lacking = seen & np.isnan(data["R"][:, :: self.observation_size + 1]) if data.widths["R"] else seen
        for slot in self.slots.values():
            if is_learned(slot.sensor.R) and (
                lacking[:, slot.columns].any() or not seen[:, slot.columns].any()
            ):
                shared = isinstance(slot.sensor.H, str)
                priors[slot.parameter] = variance_priors(
                    slot.sensor.R, typical[slot.columns], shared, NOISE_START
                )
        return priors

    def _check_independent(self, cov: Floats, name: str) -> None:
        if self.noise_df and np.any(cov * (1 - np.eye(cov.shape[-1]))):
            raise ModelError(f"noise_df needs independent readings, but {name} is not diagonal")

    def _traced(self, run: Callable[..., T], y: Any, inputs: dict[str, Any]) -> T:
        y, inputs = self.merged(y, inputs)
        trace = run(y, **inputs)
        if inputs.get("t") is not None:
            vars(trace)["t"] = np.array(inputs["t"])
        return trace


def variance_priors(noise: Any, typical: Floats, shared: bool, start: float) -> "Prior | list[Prior]":
    """One variance for each entry of `typical`; if `shared` and `noise` is no list, one for all."""
    if (shared or len(typical) == 1) and not isinstance(noise, list):
        return WeakVariance(float(typical.mean()), start)
    return [WeakVariance(scale, start) for scale in typical.tolist()]


def constant_matrix(value: Any, name: str, rows: int | None, columns: int | None) -> Floats:
    if np.ndim(as_finite(value, name)) > 2:
        raise InputError(f"{name} has the shape {np.shape(value)}, but must be one matrix")
    return as_matrix(value, name, rows, columns)


def _check_names(sensors: Any) -> None:
    if not isinstance(sensors, Mapping) or not sensors:
        raise InputError("sensors must be a dictionary of Sensor objects by name")
    for name, sensor in sensors.items():
        if not isinstance(name, str) or name in ("", "u"):
            raise InputError(f"{name!r} cannot name a sensor: a name is text, and 'u' is for the controls")
        if not isinstance(sensor, Sensor):
            raise InputError(f"sensors[{name!r}] is a {type(sensor).__name__}, but must be a Sensor")


def _is_list_of_mappings(value: Any, count: int) -> bool:
    return isinstance(value, list | tuple) and len(value) == count and isinstance(value[0], Mapping)

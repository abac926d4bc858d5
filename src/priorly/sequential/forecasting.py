"""A forecast is the prediction of observations that are all missing."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.base import Distribution
from priorly.errors import InputError
from priorly.sequential.clock import Clock
from priorly.sequential.data import Data, join, prepare
from priorly.sequential.definition import ModelDefinition
from priorly.sequential.outputs import Outputs
from priorly.sequential.recursion import Widths

MAX_STEPS = 100_000_000


def blank_observations(model: ModelDefinition, steps: Any) -> Floats:
    if not isinstance(steps, Integral) or not 0 <= int(steps) <= MAX_STEPS:
        raise InputError(f"steps is {steps!r}, but must be a whole number from 0 to {MAX_STEPS:,}")
    return np.full((int(steps), model.observation_size), np.nan)


def forecast(
    model: ModelDefinition,
    widths: Widths | None,
    state: Floats | None,
    clock: Clock,
    seen: int,
    steps: int | None,
    inputs: Mapping[str, Any],
) -> Distribution:
    data = _future(model, widths, clock, seen, steps, inputs)
    starts = None if state is None else state[None]
    recursion = model.recursion_for(data.widths, "predicted_mean")
    return model.prediction(Outputs(model, data, starts, seen, recursion).field)


def future_of_many(past: Outputs, steps: int | None, inputs: Mapping[str, Any]) -> Outputs:
    model, widths = past.model, past.data.widths
    ends = list(zip(past.data.clocks, np.diff(past.data.spans)[:, 0].tolist(), strict=True))
    futures = {end: _future(model, widths, *end, steps, inputs) for end in set(ends)}
    data, recursion = join([futures[end] for end in ends]), model.recursion_for(widths, "predicted_mean")
    return Outputs(model, data, past.run.states, recursion=recursion)


def _future(
    model: ModelDefinition,
    widths: Widths | None,
    clock: Clock,
    seen: int,
    steps: int | None,
    inputs: Mapping[str, Any],
) -> Data:
    given = {name: value for name, value in inputs.items() if value is not None}
    if steps is None:
        steps = next((len(value) for value in given.values() if np.ndim(value)), None)
    if steps is None:
        raise InputError("a forecast needs a number of steps, or a list of times as t=")
    y = blank_observations(model, steps)
    assumed = model.future_inputs(widths, steps) if widths else {}
    return prepare(model, y, assumed | given, clock, seen, widths)

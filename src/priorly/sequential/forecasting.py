"""A forecast is the prediction of observations that are all missing. Its draws are whole futures."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.base import Distribution
from priorly.errors import InputError
from priorly.sequential import drivers
from priorly.sequential.clock import Clock
from priorly.sequential.data import Data, join, prepare
from priorly.sequential.definition import ModelDefinition
from priorly.sequential.outputs import Outputs
from priorly.sequential.recursion import Shape, Widths

MAX_STEPS = 100_000_000
_BATCH_NUMBERS = 4_000_000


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
    future = Outputs(model, data, starts, seen, recursion)
    return with_joint_draws(model.prediction(future.field), future)


def future_of_many(past: Outputs, steps: int | None, inputs: Mapping[str, Any]) -> Outputs:
    model, widths = past.model, past.data.widths
    ends = list(zip(past.data.clocks, np.diff(past.data.spans)[:, 0].tolist(), strict=True))
    futures = {end: _future(model, widths, *end, steps, inputs) for end in set(ends)}
    data, recursion = join([futures[end] for end in ends]), model.recursion_for(widths, "predicted_mean")
    return Outputs(model, data, past.run.states, recursion=recursion)


def with_joint_draws(prediction: Distribution, future: Outputs) -> Distribution:
    """`future` holds the rows of the prediction: of one series, or of several of one length."""
    if future.data["y"].size <= len(future.data.spans):  # a single number from each depends on no other
        return prediction
    return prediction.drawn_by(partial(_draw_in_batches, future, prediction.value_shape))


def _draw_in_batches(future: Outputs, shape: Shape, count: int, rng: np.random.Generator) -> Any:
    """A model's state is held for only so many draws at a time, so the memory is that of the result."""
    if not count:
        return np.empty((0, *shape))
    size = max(1, _BATCH_NUMBERS // future.model.numbers_per_future(future.data))
    first = future.model.draw_futures(future, min(size, count), rng)
    draws = np.empty((count, *first.shape[1:]), first.dtype)
    draws[:size] = first
    for start in range(size, count, size):
        draws[start : start + size] = future.model.draw_futures(future, min(size, count - start), rng)
    return draws.reshape(count, *shape)


def ancestral_futures(future: Outputs, count: int, rng: np.random.Generator) -> Any:
    """Ancestral sampling: each step is drawn from the prediction that the draws before it lead to."""
    model, data, series = future.model, future.data, len(future.data.spans)
    learning, predicting = (model.recursion_for(data.widths, field) for field in (None, "predicted_mean"))
    states = np.tile(learning.flat_state if future.starts is None else future.starts, (count, 1))
    spans, steps = np.add.outer(np.arange(len(states)), [0, 1]), []
    for index, rows in enumerate(data.rows.reshape(series, -1, data.rows.shape[1]).swapaxes(0, 1)):
        blank = Data(np.tile(rows, (count, 1)), data.widths, spans, data.clocks)
        unseen = Outputs(model, blank, states, future.seen + index, predicting)
        steps.append(model.prediction(unseen.field).sample(seed=rng))
        blank["y"][:] = np.where(np.isfinite(steps[-1]), steps[-1], np.nan).reshape(len(states), -1)
        seen = drivers.run(learning, blank.rows, spans, states=states, record=False)
        # A learner's approximate update can fail on a far draw, which it then passes over.
        states = np.where(seen.failed_at[:, None] < 0, seen.states, unseen.run.states)
    return np.stack(steps, axis=1).reshape(count, series, len(steps), -1)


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

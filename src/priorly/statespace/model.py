"""What every state-space model adds to the sequence protocol: smoothing, and draws of its states."""

import dataclasses
from typing import Any

import numpy as np

from priorly._arrays import Floats, Seed
from priorly.sequential import drivers
from priorly.sequential.data import Data, prepare
from priorly.sequential.forecasting import blank_observations
from priorly.sequential.outputs import Outputs
from priorly.sequential.recursion import Widths
from priorly.statespace.filter import SquareRootFilter
from priorly.statespace.kernels.sampling import ancestral_sampler
from priorly.statespace.kernels.workspace import NOTHING, SAVED_STATUS, row_length
from priorly.statespace.smoothed import SmoothedOutputs, SmoothedTrace, Smoother
from priorly.statespace.smoother import RTSSmoother


@dataclasses.dataclass(frozen=True, eq=False)
class StateSpaceModel(SquareRootFilter):
    def smooth(self, y: Any, **inputs: Any) -> SmoothedTrace:
        """The belief at each time, given all the observations. Its `sample` draws whole paths."""
        return SmoothedTrace(SmoothedOutputs(self, prepare(self, y, inputs), self.smoother))

    def simulate(self, steps: int, *, seed: Seed = None, states: bool = False, **inputs: Any) -> Any:
        """Draw `steps` observations; with `states`, the pair (observations, states).

        A diffuse start is replaced by its mean, which is zero unless `x0` says otherwise.
        """
        data = prepare(self, blank_observations(self, steps), inputs)
        (path,), (y,) = self._draw(data.rows, data.widths, None, 1, np.random.default_rng(seed))
        y = y[:, 0] if self.observation_size == 1 else y
        return (y, path.reshape(steps, *self.state_shape(data.widths))) if states else y

    def smoother(self, data: Data, noise: Floats | None = None, start: Floats | None = None) -> Smoother:
        return RTSSmoother(self, data, noise, start)

    def draw_futures(self, future: Outputs, count: int, rng: np.random.Generator) -> Floats:
        """A reading without a proper prediction, for a diffuse state or an unknown noise, is NaN."""
        data, noise = (
            dataclasses.replace(future.data, rows=future.data.rows.copy()),
            future.field("sensor_cov"),
        )
        if data.widths.get("R"):
            data["R"][:] = np.nan_to_num(noise).reshape(len(noise), -1)
        starts = [None] if future.starts is None else future.starts
        each = [
            self.draw_readings(data.rows[first:stop], data.widths, start, count, rng)
            for (first, stop), start in zip(data.spans, starts, strict=True)
        ]
        variances = np.diagonal(future.field("predicted_signal_cov") + noise, axis1=1, axis2=2)
        proper = np.isfinite(variances).reshape(len(each), -1, self.observation_size)
        return np.where(proper, np.stack(each, axis=1), np.nan)

    def numbers_per_future(self, data: Data) -> int:
        return data["y"].size + len(data.rows) // len(data.spans) * self.state_size(data.widths)

    def draw_readings(
        self, rows: Floats, widths: Widths, start: Floats | None, count: int, rng: np.random.Generator
    ) -> Floats:
        """Of one series, as (draw, time, m)."""
        return self._draw(rows, widths, start, count, rng)[1]

    def _draw(
        self, rows: Floats, widths: Widths, start: Floats | None, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """States (draw, time, n) and readings (draw, time, m), onwards from the flat state `start`."""
        n, m, steps = self.state_size(widths), self.observation_size, len(rows)
        recursion = self.laid_out(widths, NOTHING, row_length(n))
        work = drivers.aligned_zeros(len(recursion.flat_state) + recursion.scratch)
        work[: len(recursion.flat_state)] = recursion.flat_state
        state = recursion.name_state(work[: len(recursion.flat_state)])
        if start is not None:
            given = self.recursion_for(widths, None).name_state(start)
            for name in ("mean", "factor", *SAVED_STATUS):
                state[name][...] = given[name]
        state["diffuse"][...] = state["is_diffuse"][...] = 0.0
        states, readings = rng.standard_normal((count, steps, n)), rng.standard_normal((count, steps, m))
        if self.noise_df is not None:
            readings = rng.standard_t(self.noise_df, readings.shape)
        sample = ancestral_sampler(recursion.step)
        failed_at = sample(recursion.flat_params, work, rows.copy(), states, readings)
        if failed_at >= 0:
            raise self.failure(failed_at, rows[failed_at], state)
        return states, readings

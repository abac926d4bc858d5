"""What every state-space model adds to the sequence protocol: smoothing, and draws of its states."""

import dataclasses
from typing import Any

import numpy as np

from priorly._arrays import Floats, Seed
from priorly.sequential import drivers
from priorly.sequential.data import Data, prepare
from priorly.sequential.forecasting import blank_observations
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
        (path,), (y,) = self._draw(data, None, 1, np.random.default_rng(seed))
        y = y[:, 0] if self.observation_size == 1 else y
        return (y, path.reshape(steps, *self.state_shape(data.widths))) if states else y

    def smoother(self, data: Data, noise: Floats | None = None, start: Floats | None = None) -> Smoother:
        return RTSSmoother(self, data, noise, start)

    def _draw(
        self, data: Data, start: Floats | None, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """States (draw, time, n) and readings (draw, time, m), onwards from the flat state `start`."""
        n, m, steps = self.state_size(data.widths), self.observation_size, len(data.rows)
        recursion = self.laid_out(data.widths, NOTHING, row_length(n))
        work = drivers.aligned_zeros(len(recursion.flat_state) + recursion.scratch)
        work[: len(recursion.flat_state)] = recursion.flat_state
        state = recursion.name_state(work[: len(recursion.flat_state)])
        if start is not None:
            given = self.recursion_for(data.widths, None).name_state(start)
            for name in ("mean", "factor", *SAVED_STATUS):
                state[name][...] = given[name]
        state["diffuse"][...] = state["is_diffuse"][...] = 0.0
        states, readings = rng.standard_normal((count, steps, n)), rng.standard_normal((count, steps, m))
        if self.noise_df is not None:
            readings = rng.standard_t(self.noise_df, readings.shape)
        sample = ancestral_sampler(recursion.step)
        failed_at = sample(recursion.flat_params, work, data.rows.copy(), states, readings)
        if failed_at >= 0:
            raise self.failure(failed_at, data.rows[failed_at], state)
        return states, readings

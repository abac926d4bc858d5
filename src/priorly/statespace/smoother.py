"""The Rauch-Tung-Striebel smoother (1965), in a square-root form that inverts nothing.

The filter writes the state in terms of independent standard normal shocks. Before each step its factor is
augmented with an identity, and after the step those columns give the old shocks in terms of the new ones and
of some that are dropped. Going back through that tape needs no inverse and decides no rank. The tape is
recorded again for one chunk at a time, from checkpoints, so it stays small.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.errors import ModelError
from priorly.sequential import drivers
from priorly.sequential.data import Data
from priorly.sequential.outputs import Outputs
from priorly.statespace.filter import SquareRootFilter
from priorly.statespace.kernels.smoothing import backward_pass, backward_sample, forward_pass
from priorly.statespace.kernels.workspace import NOTHING, SAVED_STATUS, row_length

# In numbers. A whole series' tape saves the pass that finds checkpoints; a chunk's stays in the cache.
_WHOLE_TAPE, _CHUNK_TAPE = 5_000_000, 250_000
_SHORTEST_CHUNK = 32  # rows; a chunk has a fixed cost in Python


class _TapeChunk(NamedTuple):
    start: int
    stop: int
    state: dict[str, Floats]

    @property
    def shocks(self) -> int:
        return len(self.state["mean"]) * (2 if self.state["is_diffuse"] else 1)


class RTSSmoother:
    """Backward passes over one series. `noise` (time, sensor) overrides the sensors' variances.

    `start` is the flat state before the first row, if that is not the prior.
    """

    def __init__(
        self, model: SquareRootFilter, data: Data, noise: Floats | None = None, start: Floats | None = None
    ) -> None:
        self.model, self.data, self.start = model, data, start
        self.n, self.m = model.state_size(data.widths), model.observation_size
        self.noise = np.empty((0, self.m)) if noise is None else noise
        # The tapes share it, since touching fresh memory costs more than filling it.
        self._tape_memory = np.empty(0)
        self.chunks = self._checkpoints()

    def moments(self, full: bool) -> dict[str, Floats]:
        """The state's mean with its covariance (or else its variances), and the same for the signal."""
        n, m, count = self.n, self.m, len(self.data.rows)
        mean, covariances = np.empty((count, n)), np.empty((count, n * n if full else n))
        signal = np.empty((count, m + m * m))
        belief = np.zeros((1 + 3 * n, 3 * n))  # the shocks' mean, factor and flat rows, past column n
        belief[1 : n + 1, n : 2 * n] = belief[2 * n + 1 :, 2 * n :] = np.eye(n)
        for chunk, tape in self._tapes():
            rows, size = slice(chunk.start, chunk.stop), n + chunk.shocks
            work = drivers.aligned_zeros((8 * n + 2 * m + 8) * tape.shape[2])
            rows_in_work = work[: len(belief) * tape.shape[2]].reshape(len(belief), -1)
            rows_in_work[:, :size] = belief[:, :size]
            backward_pass(tape, n, m, chunk.shocks, work, mean[rows], covariances[rows], signal[rows], full)
            belief[:, :size] = rows_in_work[:, :size]
        return {
            "mean": mean,
            "cov" if full else "var": covariances.reshape(count, n, n) if full else covariances,
            "signal_mean": signal[:, :m],
            "signal_cov": signal[:, m:].reshape(count, m, m),
        }

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Paths (draw, time, state) by forward filtering, backward sampling (Carter and Kohn, 1994)."""
        n = self.n
        if np.isinf(self.moments(full=False)["var"]).any():
            raise ModelError("the data leave part of the diffuse start unknown, so no path can be drawn")
        paths, shocks = np.empty((count, len(self.data.rows), n)), np.zeros((count, 2 * n))
        shocks[:, :n] = rng.standard_normal((count, n))
        for chunk, tape in self._tapes():
            spare, path = np.empty(tape.shape[2]), np.empty((len(tape), n))
            for draw in range(count):
                normals = rng.standard_normal((len(tape), tape.shape[1] - 1 - chunk.shocks - self.m))
                backward_sample(tape, n, chunk.shocks, shocks[draw], normals, spare, path)
                paths[draw, chunk.start : chunk.stop] = path
        return paths

    def _checkpoints(self) -> list[_TapeChunk]:
        n, count = self.n, len(self.data.rows)
        page = (2 * n + self.m + 1) * row_length(2 * n)
        longest = count if count * page <= _WHOLE_TAPE else max(_SHORTEST_CHUNK, _CHUNK_TAPE // page)
        recursion = self.model.recursion_for(self.data.widths, None)
        chunks: list[_TapeChunk] = []
        start, flat = 0, recursion.flat_state if self.start is None else self.start
        state = recursion.name_state(flat)
        while start < count:
            # Chunks are short at first, because a diffuse start makes the whole chunk's rows wider.
            stop = min(count, start + (min(longest, max(start, n + 4)) if state["is_diffuse"] else longest))
            chunks.append(_TapeChunk(start, stop, state))
            if stop < count and len(self.noise):
                state = self._record(chunks[-1])[1]
            elif stop < count:
                run = drivers.run(
                    recursion, self.data.rows, np.array([[start, stop]]), states=flat[None], record=False
                )
                if run.failed_at[0] >= 0:
                    self._fail()
                flat = run.states[0]
                state = recursion.name_state(flat)
            start = stop
        return chunks

    def _tapes(self) -> Iterator[tuple[_TapeChunk, Floats]]:
        for chunk in reversed(self.chunks):
            yield chunk, self._record(chunk)[0]

    def _record(self, chunk: _TapeChunk) -> tuple[Floats, dict[str, Floats]]:
        """Per step: the mean, the shocks, the dropped shocks, and H. Also the state at the end."""
        n, m, stride = self.n, self.m, row_length(self.n + chunk.shocks)
        recursion = self.model.laid_out(self.data.widths, NOTHING, stride)
        work = drivers.aligned_zeros(len(recursion.flat_state) + recursion.scratch)
        state = recursion.name_state(work[: len(recursion.flat_state)])
        for name in ("mean", "factor", "diffuse", *SAVED_STATUS):
            state[name][...] = chunk.state[name]
        height = 1 + chunk.shocks + n + (m if chunk.shocks > n else 0) + m
        shape = (chunk.stop - chunk.start, height, stride)
        if len(self._tape_memory) < math.prod(shape):
            self._tape_memory = drivers.aligned_empty(math.prod(shape))
        tape = self._tape_memory[: math.prod(shape)].reshape(shape)
        span = slice(chunk.start, chunk.stop)
        rows, noise = self.data.rows[span].copy(), self.noise[span]
        if not forward_pass(recursion.step)(recursion.flat_params, work, rows, noise, chunk.shocks, tape):
            self._fail()
        return tape, state

    def _fail(self) -> None:
        starts = None if self.start is None else self.start[None]
        Outputs(self.model, self.data, starts)  # the filter names the row and the cause
        raise ModelError("the data are impossible under this model")

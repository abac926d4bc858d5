"""The inverse-free square-root smoother.

Before each step the filter's rows get an identity in columns that ride along. After it, those
columns give the old sources of doubt in terms of the new ones and of some that are left behind.
Going back through that tape needs no inverse and decides no rank. The tape is recorded again for
one chunk at a time, from checkpoints, so it stays small.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import lean_kernel
from priorly._numba.simd import (
    VECTOR,
    add_scaled,
    at,
    clear,
    combine_into,
    copy,
    padded,
    pointer,
    store,
    width,
    zeros,
)
from priorly.errors import ModelError
from priorly.sequential import drivers
from priorly.sequential.data import Data
from priorly.sequential.outputs import Outputs
from priorly.statespace.kernels.diffuse import exact_dot
from priorly.statespace.kernels.factors import merge
from priorly.statespace.kernels.filtering import NOISE
from priorly.statespace.kernels.moments import mark_infinite, write_covariance, write_signal, write_variance
from priorly.statespace.kernels.workspace import (
    NOISE_GIVEN,
    NOTHING,
    SAVED_STATUS,
    SETTLED,
    core_of,
    row_length,
)

if TYPE_CHECKING:
    from priorly.statespace.model import StateSpaceModel

# In numbers. A whole series' tape saves the pass that finds checkpoints; a chunk's stays in the cache.
_WHOLE_TAPE, _CHUNK_TAPE = 5_000_000, 250_000


class Chunk(NamedTuple):
    start: int
    stop: int
    state: dict[str, Floats]

    @property
    def sources(self) -> int:
        return len(self.state["mean"]) * (2 if self.state["is_diffuse"] else 1)


class Smoother:
    """Backward passes over one series. `noise` (time, sensor) overrides the sensors' variances.

    `start` is the flat state before the first row, if that is not the prior.
    """

    def __init__(
        self, model: "StateSpaceModel", data: Data, noise: Floats | None = None, start: Floats | None = None
    ) -> None:
        self.model, self.data, self.start = model, data, start
        self.n, self.m = model.state_size(data.widths), model.observation_size
        self.noise = np.empty((0, self.m)) if noise is None else noise
        # The tapes share it, since touching fresh memory costs more than filling it.
        self._reel = np.empty(0)
        self.chunks = self._checkpoints()

    def moments(self, full: bool) -> dict[str, Floats]:
        """The state's mean with its covariance (or else its variances), and the same for the signal."""
        n, m, count = self.n, self.m, len(self.data.rows)
        mean, spread = np.empty((count, n)), np.empty((count, n * n if full else n))
        signal = np.empty((count, m + m * m))
        belief = np.zeros((1 + 3 * n, 3 * n))  # the sources' mean, factor and flat rows, past column n
        belief[1 : n + 1, n : 2 * n] = belief[2 * n + 1 :, 2 * n :] = np.eye(n)
        for chunk, tape in self._tapes():
            rows, size = slice(chunk.start, chunk.stop), n + chunk.sources
            work = drivers.aligned_zeros((8 * n + 2 * m + 8) * tape.shape[2])
            sheet = work[: len(belief) * tape.shape[2]].reshape(len(belief), -1)
            sheet[:, :size] = belief[:, :size]
            _recede(tape, n, m, chunk.sources, work, mean[rows], spread[rows], signal[rows], full)
            belief[:, :size] = sheet[:, :size]
        return {
            "mean": mean,
            "cov" if full else "var": spread.reshape(count, n, n) if full else spread,
            "signal_mean": signal[:, :m],
            "signal_cov": signal[:, m:].reshape(count, m, m),
        }

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Whole paths, as (draw, time, state)."""
        n = self.n
        if np.isinf(self.moments(full=False)["var"]).any():
            raise ModelError("the data leave part of the diffuse start unknown, so no path can be drawn")
        paths, sources = np.empty((count, len(self.data.rows), n)), np.zeros((count, 2 * n))
        sources[:, :n] = rng.standard_normal((count, n))
        for chunk, tape in self._tapes():
            spare, path = np.empty(tape.shape[2]), np.empty((len(tape), n))
            for draw in range(count):
                shocks = rng.standard_normal((len(tape), tape.shape[1] - 1 - chunk.sources - self.m))
                _draw(tape, n, chunk.sources, sources[draw], shocks, spare, path)
                paths[draw, chunk.start : chunk.stop] = path
        return paths

    def _checkpoints(self) -> list[Chunk]:
        n, count = self.n, len(self.data.rows)
        page = (2 * n + self.m + 1) * padded(2 * n)
        longest = count if count * page <= _WHOLE_TAPE else max(32, _CHUNK_TAPE // page)
        recursion = self.model.recursion_for(self.data.widths, None)
        chunks: list[Chunk] = []
        start, flat = 0, recursion.flat_state if self.start is None else self.start
        state = recursion.name_state(flat)
        while start < count:
            # Chunks are short at first, because a diffuse start makes the whole chunk's rows wider.
            stop = min(count, start + (min(longest, max(start, n + 4)) if state["is_diffuse"] else longest))
            chunks.append(Chunk(start, stop, state))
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

    def _tapes(self) -> Iterator[tuple[Chunk, Floats]]:
        for chunk in reversed(self.chunks):
            yield chunk, self._record(chunk)[0]

    def _record(self, chunk: Chunk) -> tuple[Floats, dict[str, Floats]]:
        """Per step: the mean, the sources, the sources left behind, and H. Also the state at the end."""
        n, m, stride = self.n, self.m, row_length(self.n + chunk.sources)
        recursion = self.model.laid_out(self.data.widths, NOTHING, stride)
        work = drivers.aligned_zeros(len(recursion.flat_state) + recursion.scratch)
        state = recursion.name_state(work[: len(recursion.flat_state)])
        for name in ("mean", "factor", "diffuse", *SAVED_STATUS):
            state[name][...] = chunk.state[name]
        height = 1 + chunk.sources + n + (m if chunk.sources > n else 0) + m
        shape = (chunk.stop - chunk.start, height, stride)
        if len(self._reel) < math.prod(shape):
            self._reel = drivers.aligned_empty(math.prod(shape))
        tape = self._reel[: math.prod(shape)].reshape(shape)
        span = slice(chunk.start, chunk.stop)
        rows, noise = self.data.rows[span].copy(), self.noise[span]
        if not _recorder(recursion.step)(recursion.flat_params, work, rows, noise, chunk.sources, tape):
            self._fail()
        return tape, state

    def _fail(self) -> None:
        starts = None if self.start is None else self.start[None]
        Outputs(self.model, self.data, starts)  # the filter names the row and the cause
        raise ModelError("the data are impossible under this model")


@cache
def _recorder(step: Callable[..., float]) -> Callable[..., bool]:
    def record(params: Floats, work: Floats, rows: Floats, noise: Floats, sources: int, tape: Floats) -> bool:
        core = core_of(params, work, VECTOR, 0)
        n, m, stride = core.n, core.m, core.stride
        kept, left = (1 + sources) * stride, (tape.shape[1] - 1 - sources - m) * stride
        for index in range(len(rows)):
            for row in range(1 + sources):
                clear(at(core.mean, row * stride + n), stride - n)
            for row in range(sources):
                core.factor[row * stride + n + row] = 1.0
            clear(at(core.moved, n * stride), left - n * stride)
            core.status[SETTLED] = 0.0
            if len(noise):
                core.status[NOISE_GIVEN] = 1.0
                copy(at(core.readings, NOISE * m), pointer(noise[index], VECTOR), m)
            if step(params, work, rows[index], rows[index], VECTOR, 0) == np.inf:
                return False
            page = pointer(tape[index], VECTOR)
            copy(page, core.mean, kept)
            copy(at(page, kept), core.moved, left)
            copy(at(page, kept + left), core.sensors, m * stride)
        return True

    return lean_kernel(record)


@lean_kernel
def _recede(
    tape: Floats,
    n: int,
    m: int,
    sources: int,
    work: Floats,
    means: Floats,
    spreads: Floats,
    signals: Floats,
    full: bool,
) -> None:
    stride, flats = tape.shape[2], sources - n
    left = tape.shape[1] - 1 - sources - m
    mean = pointer(work, VECTOR)
    factor, flat = at(mean, stride), at(mean, (2 * n + 1) * stride)
    rows = at(flat, n * stride)  # 3 n + m: the sources' rows, and those left behind
    spare = at(rows, (3 * n + m) * stride)
    cov = at(spare, stride)  # n + 1 rows, and room for the signal's effects
    for index in range(len(tape) - 1, -1, -1):
        page = pointer(tape[index], VECTOR)
        effects = at(page, stride)
        combine_into(spare, at(mean, n), 1, effects, stride, sources, 0, stride)
        for row in range(sources):
            line, weights = at(rows, row * stride), at(factor, row * stride + n + row)
            first = 0
            while not flats and first + width(line) <= row:  # a product of triangles is one too
                store(line, first, zeros(line))
                first += width(line)
            combine_into(line, weights, 1, at(effects, row * stride), stride, sources - row, first, stride)
        copy(mean, page, stride)
        add_scaled(mean, 1.0, spare, stride)
        for row in range(flats):
            line = at(flat, row * stride)
            for column in range(stride):
                spare[column] = exact_dot(at(line, 2 * n), 1, at(effects, n * stride + column), stride, n)
            copy(line, spare, stride)

        copy(pointer(means[index], VECTOR), mean, n)
        if full:
            write_covariance(rows, sources, n, stride, cov)
        else:
            write_variance(rows, sources, n, stride, cov)
        if flats:
            mark_infinite(flat, n, stride, cov, full)
        copy(pointer(spreads[index], VECTOR), cov, spreads.shape[1])
        sensors, signal = at(effects, (sources + left) * stride), pointer(signals[index], VECTOR)
        write_signal(mean, rows, sources, flat, flats, sensors, n, m, stride, cov, signal)

        copy(at(rows, sources * stride), at(effects, sources * stride), left * stride)
        clear(factor, sources * stride)
        merge(factor, rows, sources + left, n, n + sources, stride, spare)


@lean_kernel
def _draw(
    tape: Floats, n: int, sources: int, drawn: Floats, shocks: Floats, spare: Floats, path: Floats
) -> None:
    for index in range(len(tape) - 1, -1, -1):
        page = tape[index]
        for column in range(n + sources):
            value = page[0, column]
            for row in range(sources):
                value += drawn[row] * page[1 + row, column]
            for row in range(shocks.shape[1] if column >= n else 0):
                value += shocks[index, row] * page[1 + sources + row, column]
            spare[column] = value
        for column in range(n):
            path[index, column] = spare[column]
        for row in range(sources):
            drawn[row] = spare[n + row]

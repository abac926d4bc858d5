"""Future shocks that series share as their past errors did, at a cost that is linear in their number.

Every series convolves its own past errors with the same white noise. This is a dependent multiplier
bootstrap (Shao 2010): it gives any two series the correlations that their errors had, at every lag, though
no matrix of them is ever formed. Each series' shocks are then whitened over time, since its own dependence
is its model's.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from priorly._arrays import Floats, Ints
from priorly.tracker.outlook import Outlook

_BLOCK = 64  # future steps that share one run of noise; shocks in different blocks are independent
_KEPT_BYTES = 200_000_000


class SharedShocks:
    """Draws for a series depend only on the seed, its name and its outlook: not on the other series."""

    def __init__(self, draws: int, seed: int) -> None:
        self.draws, self._seed = draws, seed
        self._noise: dict[int, NDArray[np.float32]] = {}

    def paths(self, name: str, outlook: Outlook) -> Floats:
        """Future readings, as (row, draw)."""
        rng = np.random.default_rng([self._seed, 1, zlib.crc32(name.encode("utf-8", "replace"))])
        shocks = np.empty((len(outlook.lags), self.draws))
        if outlook.errors.any():
            blocks, places = np.divmod(outlook.lags - 1, _BLOCK)
            for block in np.unique(blocks).tolist():
                rows = blocks == block
                weights = _whitened(outlook.errors, places[rows]).astype(np.float32)
                shocks[rows] = weights @ self._run(block, weights.shape[1])
        else:
            rng.standard_normal(out=shocks)
        return outlook.readings(outlook.scores(shocks, rng))

    def _run(self, block: int, length: int) -> NDArray[np.float32]:
        """White noise as (lag, draw). A longer run starts as a shorter one does."""
        noise = self._noise.get(block)
        if noise is None or len(noise) < length:
            rng = np.random.default_rng([self._seed, 0, block])
            noise = rng.standard_normal((-(-length // _BLOCK) * _BLOCK, self.draws), dtype=np.float32)
            if (block + 1) * noise.nbytes < _KEPT_BYTES or not block:
                self._noise[block] = noise
        return noise[:length]


def _whitened(errors: Floats, places: Ints) -> Floats:
    """The orthonormal rows that are nearest to the errors, shifted to each of the `places`."""
    shifted = np.zeros((len(places), places[-1] + len(errors)))
    shifted[np.arange(len(places))[:, None], places[:, None] + np.arange(len(errors))] = errors
    left, _, right = np.linalg.svd(shifted, full_matrices=False)
    return np.asarray(left @ right)

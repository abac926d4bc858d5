"""What distributions on the whole numbers share: sums and searches in place of integrals and inverses."""

import math
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions.base import Distribution, within
from priorly.errors import UndefinedError

_MOST_TERMS = 20_000_000  # of a sum over values: 160 MB


class Discrete(Distribution):
    """A subclass writes `_log_mass` and, if it has a closed form, `_cumulative`, within its support."""

    discrete = True

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, math.inf

    def _log_mass(self, k: Floats) -> Any:
        raise NotImplementedError

    def _cumulative(self, k: Floats) -> Any:
        lower = self.support[0]
        steps = np.nan_to_num(k - lower, posinf=0.0)
        table, length = vars(self).get("_sums", np.empty(0)), steps.max(initial=0) + 1
        if len(table) < length:  # kept, with room to spare, because a quantile asks many times
            length = max(length, min(1.5 * length, _MOST_TERMS // max(math.prod(self.batch_shape), 1)))
            table = vars(self)["_sums"] = np.cumsum(np.exp(self._logpdf(self._run(lower, length))), axis=0)
        shape = np.broadcast_shapes(steps.shape, self.batch_shape)
        columns = np.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        return np.minimum(
            table.reshape(len(table), -1)[np.broadcast_to(steps, shape).astype(int), columns], 1
        )

    def _run(self, first: Any, length: float) -> Any:
        """`length` consecutive values from `first`, along a new leading axis."""
        if not length * math.prod(self.batch_shape) <= _MOST_TERMS:
            raise UndefinedError(f"{self!r} spreads over too many values to sum; use sample")
        offsets = np.arange(length).reshape(-1, *(1,) * len(self.batch_shape))
        return np.broadcast_to(first, self.batch_shape) + offsets

    def _logpdf(self, x: Floats) -> Any:
        lower, upper = self.support
        return within((x >= lower) & (x <= upper) & (x % 1 == 0), x, self._log_mass(x))

    def _cdf(self, x: Floats) -> Any:
        lower, upper = self.support
        inner = self._cumulative(np.clip(np.floor(x), lower, upper))
        return np.where(x >= upper, 1.0, np.where(x < lower, 0.0, np.where(np.isnan(x), np.nan, inner)))

    def _quantile(self, probability: Floats) -> Any:
        lower, upper = self.support
        target = np.where(
            probability < 1, probability * (1 - 1e-14), 0.0
        )  # a sum may round just below a step
        guess = np.nan_to_num(self._mean() + np.sqrt(self._var()) * special.ndtri(target), posinf=0, neginf=0)
        high = np.clip(np.floor(guess), lower, upper)
        low, step = high - 1, 1.0
        while True:  # widen until cdf(low) < target <= cdf(high)
            rise, fall = self._cdf(high) < target, (self._cdf(low) >= target) & (low >= lower)
            if not (rise | fall).any():
                break
            low, high = (
                np.where(rise, high, np.where(fall, np.maximum(low - step, lower - 1), low)),
                np.where(rise, np.minimum(high + step, upper), np.where(fall, low, high)),
            )
            step *= 2
        while (open_ := (low < (middle := np.floor(low / 2 + high / 2))) & (middle < high)).any():
            reached = self._cdf(middle) >= target
            low, high = np.where(open_ & ~reached, middle, low), np.where(open_ & reached, middle, high)
        return np.where(np.isnan(self._cdf(high)), np.nan, np.where(probability < 1, high, upper))

    def _entropy(self) -> Any:
        first, last = (self._quantile(np.asarray(level)) for level in (1e-14, 1 - 1e-12))
        return special.entr(np.exp(self._logpdf(self._run(first, np.max(last - first) + 1)))).sum(axis=0)

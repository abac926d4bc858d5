"""The shape of a forecast's errors: Student's t, corrected by the series' own past forecasts.

Errors at each horizon come from a rolling-origin backtest, and include the events that the model could not
foresee. Their quantiles count for as much as there are independent errors behind them.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.tracker.kernels.smoothing import forecast_errors
from priorly.tracker.model import GOLDEN, Model

_LONGEST = 512  # rows ahead that are tested
_TARGETS, _RECENT = 300, 3000  # rows that are forecast at each horizon, from among the latest
_PRIOR_ERRORS = 6.0  # beyond a quantile: what Student's t is worth
_NARROWEST, _WIDEST = 0.6, 2.5


class ErrorShape(NamedTuple):
    """For each of the `horizons`, the sorted sizes of standardised errors, and how many are independent."""

    readings: int
    horizons: np.ndarray
    sizes: list[Floats]
    independent: list[float]

    def scores(self, levels: Floats, ahead: Floats) -> Floats:
        """The quantiles, as (level, horizon), of a standardised error so many rows `ahead`."""
        student, central = special.stdtrit(max(self.readings - 1, 1), levels), np.abs(2.0 * levels - 1.0)
        if not self.sizes:
            return np.asarray(student[:, None])
        central = np.maximum(central, 0.2)
        gaussian, rarer = special.ndtri(0.5 + 0.5 * central), np.minimum(central, 1.0 - central)
        tested = 1 + int(np.searchsorted(self.horizons[:-1], ahead[-1]))
        found = (
            np.array([one[(central * len(one)).astype(np.int64)] for one in self.sizes[:tested]]) / gaussian
        )
        beyond = rarer * np.array(self.independent[:tested])[:, None]
        factors = np.clip(1.0 + (found - 1.0) * beyond / (beyond + _PRIOR_ERRORS), _NARROWEST, _WIDEST)
        places = np.interp(np.log2(np.maximum(ahead, 1.0)), np.arange(tested), np.arange(tested))
        lower = places.astype(np.int64)
        share = (places - lower)[:, None]
        blended = (1.0 - share) * factors[lower] + share * factors[np.minimum(lower + 1, tested - 1)]
        scores, order = student[:, None] * blended.T, levels.argsort()
        scores[order] = np.sort(scores, axis=0)  # quantiles may not cross
        return np.asarray(scores)


def expected_volatility(model: Model, origins: np.ndarray, ahead: Floats) -> Floats | float:
    """So many rows `ahead` of the rows before `origins`. One that drifts returns towards its usual level."""
    volatility = model.volatility
    if volatility is None:
        return 1.0
    if not volatility.drifts:
        return np.asarray(volatility.expected[origins])
    logs = np.log(volatility.expected)
    usual = np.cumsum(logs)[origins] / (origins + 1)
    return np.asarray(np.exp(usual + (logs[origins] - usual) * (0.9 + 0.1 * ahead) ** -0.25))


def error_shape(model: Model, *, far: bool) -> ErrorShape:
    """Only one row ahead is tested, unless forecasts go `far`."""
    count, readings = len(model.rows), int(np.count_nonzero(~np.isnan(model.y)))
    first = max(count // 4, count - _RECENT - _LONGEST, 2)
    targets = first + (~np.isnan(model.y[first:])).nonzero()[0]
    if len(targets) < 8:
        return ErrorShape(readings, np.ones(1), [], [])
    shape = ErrorShape(
        readings, 2.0 ** np.arange(1 + far * int(math.log2(min(len(targets) / 3, _LONGEST)))), [], []
    )
    volatility = np.ones(count) if model.volatility is None else model.volatility.smoothed
    groups = [(targets, shape.horizons)]
    if len(targets) > _TARGETS and far:
        some = targets[(np.arange(_TARGETS) * GOLDEN % 1.0 * len(targets)).astype(np.int64)]
        groups = [(targets, shape.horizons[:1]), (some, shape.horizons[1:])]
    for rows, horizons in groups:
        errors, steps = np.full((len(horizons), len(rows)), np.nan), horizons.astype(np.int64)
        forecast_errors(model.rows, *model.forward, volatility, rows, steps, errors)
        origins = rows - steps[:, None] + 1
        errors *= (
            model.inflation / expected_volatility(model, np.maximum(origins, 0), horizons[:, None])
        ) ** 0.5
        errors[origins < first] = np.nan
        errors.sort()
        for sizes, horizon, known in zip(errors, horizons, (errors >= 0.0).sum(axis=1).tolist(), strict=True):
            shape.sizes.append(sizes[:known] if known else np.ones(1))
            shape.independent.append(min(known, len(targets) / (0.5 + 0.5 * horizon)))
    return shape

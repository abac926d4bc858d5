"""Long, weak or oddly shaped incidents, which no step or spike describes, from the energy of the innovations.

This is a scan statistic (Glaz, Naus and Wallenstein 2001) over three lengths of window. It is judged by the
series' own other windows, so it needs no model of the incident's shape.
"""

import numpy as np

from priorly._arrays import Floats

_WINDOWS = (8, 32, 128)  # rows
_USUAL = 0.9  # the quantile of the energy that counts as 1
_CLIPPED = (
    0.98  # and of the squared innovations, at twice which a lone spike says no more about its neighbours
)
#: The odds of an incident at an energy of 1, with and without clipping. They were set on labelled series.
_ODDS, _CLIPPED_ODDS = 0.03, 0.01
_BESIDE_A_SPIKE = 0.2  # the share of the evidence that holds when one row has all the energy


def add_unrest(columns: dict[str, np.ndarray], count: int) -> None:
    """Raise the scores of the first rows by the unrest around them. No score passes from under one half."""
    errors = np.nan_to_num(np.abs(columns["observed"][:count] - columns["predicted"][:count]))
    if count < _WINDOWS[1] or not errors.any():
        return
    squares = (errors / errors.max()) ** 2
    unrest = _share(_ODDS * _energy(squares) ** 2)
    lasting = _share(_CLIPPED_ODDS * _energy(np.minimum(squares, 2.0 * _quantile(squares, _CLIPPED))) ** 4)
    scores, flagged = columns["anomaly_score"][:count], columns["is_anomaly"][:count]
    weak = (0.5 - scores) * (_BESIDE_A_SPIKE + (1.0 - _BESIDE_A_SPIKE) * lasting)
    scores += np.where(flagged, 1.0 - scores, weak * ~np.isnan(columns["observed"][:count])) * unrest


def window_means(values: Floats, length: int) -> Floats:
    """Centred on each row, and shorter at the ends."""
    sums, rows = np.append(0.0, np.cumsum(values)), np.arange(len(values))
    firsts, stops = np.maximum(rows - length // 2, 0), np.minimum(rows + (length + 1) // 2, len(values))
    return np.asarray((sums[stops] - sums[firsts]) / (stops - firsts))


def _energy(squares: Floats) -> Floats:
    energy = sum((window_means(squares, length) for length in _WINDOWS), np.zeros(len(squares)))
    return np.asarray(energy / (_quantile(energy, _USUAL) + 1e-3 * energy.mean() + 1e-300))


def _quantile(values: Floats, level: float) -> float:
    place = int(level * (len(values) - 1))
    return float(np.partition(values, place)[place])


def _share(odds: Floats) -> Floats:
    """Nearly the odds while they are small. It nears 1 slowly, since real tails are heavier than any fit."""
    return np.asarray(np.log1p(odds) / (1.0 + np.log1p(odds)))

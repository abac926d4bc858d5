"""The evidence from posterior draws, by bridge sampling (Meng and Wong, 1996)."""

import math
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.numerics.diagnostics import mixing
from priorly.numerics.metric import Metric
from priorly.numerics.target import Target

_MOST_POINTS = 4000
_NO_OVERLAP = 0.5  # a standard error above which its formula no longer holds


@np.errstate(all="ignore")
def bridge_evidence(target: Target, points: Floats, metric: Metric, seed: int) -> tuple[float, float]:
    """The log evidence and its standard error (Frühwirth-Schnatter, 2004).

    Half of the draws fit a Gaussian, and the other half is compared with draws from it.
    """
    fitting, held = (half[:: 1 + len(half) // _MOST_POINTS] for half in np.array_split(points, 2))
    count, dims = held.shape
    mean, rng = fitting.mean(axis=0), np.random.default_rng(seed)
    whitened = metric.whiten(fitting - mean)
    is_dense = 20 * dims < len(fitting)
    root = np.linalg.cholesky(whitened.T @ whitened / len(fitting)) if is_dense else whitened.std(axis=0)
    log_volume = metric.log_determinant + np.log(np.diag(root) if is_dense else root).sum()

    def log_ratios(values: Floats, standard: Floats) -> Any:
        return values + log_volume + (np.square(standard).sum(axis=1) + dims * math.log(2 * math.pi)) / 2

    standard, whitened = rng.standard_normal((count, dims)), metric.whiten(held - mean)
    proposed = mean + metric.colour(standard @ root.T if is_dense else standard * root)
    theirs = log_ratios(target.restricted(proposed, target.log_density(proposed)), standard)
    ours = log_ratios(
        target.log_density(held), np.linalg.solve(root, whitened.T).T if is_dense else whitened / root
    )
    # The optimal bridge is the root of a monotone equation (Bennett, 1976), found by bisection.
    low, high = min(np.quantile(theirs, 0.9, method="higher"), ours.min()) - 20, ours.max() + 20
    low = max(low, ours.min() - 1e6)
    for _ in range(60):
        estimate = (low + high) / 2
        up, down = special.log_expit(theirs - estimate), special.log_expit(estimate - ours)
        low, high = (
            (estimate, high) if np.logaddexp.reduce(up) > np.logaddexp.reduce(down) else (low, estimate)
        )
    up, down = np.exp(up - up.max()), np.exp(down - down.max())
    effective = min(mixing(ours.reshape(1, -1, 1)).effective[0], count)
    error = math.sqrt(up.var() / up.mean() ** 2 / count + down.var() / down.mean() ** 2 / effective)
    return float(estimate), error if error < _NO_OVERLAP else max(error, float(ours.min() - theirs.max()) / 2)

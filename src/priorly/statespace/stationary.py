"""The stationary distribution of z <- F z + N(0, Q)."""

import numpy as np

from priorly._arrays import Floats

_MOST_DOUBLINGS = 40  # a process that remembers its start after 2⁴⁰ steps counts as not stationary
_FORGOTTEN = 1e-20  # of F to the power of the steps so far


def stationary_covariance(F: Floats, Q: Floats) -> Floats:
    """Solve P = F P F' + Q along any leading axes, by doubling (Smith, 1968). NaN if there is no solution."""
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(_MOST_DOUBLINGS):
            Q, F = Q + F @ Q @ F.mT, F @ F
            size = np.abs(F).max(axis=(-2, -1), keepdims=True)
            if not (size > _FORGOTTEN).any():
                break
        return np.where(size <= _FORGOTTEN, (Q + Q.mT) / 2, np.nan)

"""What the state-space models assume of outliers and jumps.

An outlier is one wild reading. A jump is a lasting shift of the state. Both are rare, and their sizes have a
wide Gaussian prior: the spike-and-slab form of the multiprocess model (Harrison and Stevens, 1976).

A few wild readings in a row are outliers, and a longer run is a jump. Given all the rows, a run is a jump if
it is longer than `LONGEST_BURST`. A filter cannot take a jump back, so it waits for a run of
`FILTER_JUMP_RUN`.
"""

import math

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import inlined

OUTLIER, JUMP = range(2)

#: The prior odds of each kind of event at a row: one outlier in a thousand rows, and a tenth as many jumps.
PRIOR_ODDS = (1e-3, 1e-4)
#: The prior variance of an event's size, over the variance of its estimate: it is about ten sds.
SLAB_RATIO = 100.0
#: The prior odds grow with this power of the user's sensitivity, so that 2 makes them eight times as large.
SENSITIVITY_POWER = 3.0

LONGEST_BURST = 3
FILTER_JUMP_RUN = LONGEST_BURST + 2
#: An innovation is wild beyond this many sds, near where the Bayes factor outweighs an outlier's odds.
WILD_SDS = 4.0


def prior_log_odds(sensitivity: float) -> Floats:
    """By kind of event."""
    return np.asarray(np.log(PRIOR_ODDS) + SENSITIVITY_POWER * math.log(sensitivity))


def log_bayes_factor(chi_square: Floats, dimensions: Floats) -> Floats:
    """For an event against none, from the sum of the squares of its estimated sizes, in their sds."""
    return 0.5 * (chi_square * SLAB_RATIO / (1 + SLAB_RATIO) - dimensions * math.log1p(SLAB_RATIO))


@inlined
def extend_run(run: float, innovation: float, variance: float, sensors: int) -> float:
    """The count of wild readings in a row. With one sensor they must lie on one side, which is its sign."""
    side = math.copysign(1.0, innovation) if sensors == 1 else 1.0
    return side * (max(side * run, 0.0) + 1.0) if innovation * innovation > WILD_SDS**2 * variance else 0.0


@inlined
def run_is_jump(run: float, sensors: int) -> bool:
    return abs(run) >= FILTER_JUMP_RUN * sensors

"""The states, the parameters and the records that the tracker's kernels read and write."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Records: TypeAlias = NDArray[Any]

#: The first states. The coefficients of the drifting season's harmonics follow them.
LEVEL, SLOPE, DISTURBANCE, DISTURBANCE_SLOPE, HEAD = range(5)

#: A jump's kind is the state that it moves. A kick fades, so it is no lasting change.
STEP, BEND, KICK, JUMP_KINDS = LEVEL, SLOPE, DISTURBANCE, 3

# The entries of `theta`. The slope and both parts of the disturbance have stationary variances and
# time scales. Each of the last four multiplies one row of `shapes`.
NOISE_VAR, LEVEL_VAR, SLOPE_VAR, SLOPE_SCALE, ROUGH_VAR, SMOOTH_VAR, FADE_SCALE = range(7)
EVEN_DRIFT, SHAPED_DRIFT, SMOOTH_SEASON, SHARP_SEASON, PARAMETERS = range(7, 12)


def _record(*names: str) -> list[tuple[Any, ...]]:
    return [(name, np.float64) for name in names]


#: One row of input. `y` is on the standard scale, less the regression, and NaN where nothing is learned.
#: Its variance is `noise_weight` times the noise's, plus `site_var`. `drift_weight` scales the head's drift.
#: Where `jump_var` is positive, the state `jump_kind` moves by `jump_size` with that variance.
ROW = np.dtype(
    [
        *_record("y", "gap", "noise_weight", "drift_weight", "site_var", "jump_size", "jump_var"),
        ("jump_kind", np.int32),
        ("is_spike", np.int32),
    ]
)

#: The forward pass at one row: the signal's prediction, and the disturbance's part in it; the
#: innovation, its precision (0 where the row is skipped) and the reading's variance; and the transition.
FILTERED = np.dtype(
    _record(
        *("mean", "var", "disturbance", "innovation", "precision", "noise_var"),
        *("carry", "damping", "fade", "fade_carry"),
    )
)

#: The backward pass at one row: the signal given all other rows, and each jump's entry in the smoothing
#: cumulant r and in the diagonal of its variance N (Durbin and Koopman 2012, section 4.4).
SMOOTHED = np.dtype(
    [
        *_record("cavity_mean", "cavity_var"),
        ("score", np.float64, JUMP_KINDS),
        ("information", np.float64, JUMP_KINDS),
    ]
)

"""A trace's path in the plane."""

from typing import TYPE_CHECKING, Any

import numpy as np

from priorly._arrays import as_observations
from priorly.errors import InputError
from priorly.sequential.trace import Trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_path(
    trace: Trace,
    states: tuple[int, int] = (0, 1),
    *,
    truth: Any = None,
    observed: Any = None,
    level: float = 0.95,
    ellipses: int = 30,
) -> "Figure":
    """Two of the states against each other, with up to `ellipses` regions that hold them with `level`.

    `truth` holds the true states. `observed` holds points to mark, as (time, 2); by default they are
    the readings, if the model reads the two states directly.
    """
    from priorly.plots.paths import PlanarPath, draw_paths

    pair, mean = np.ravel(states), np.reshape(trace.mean, (len(trace), trace.cov.shape[1]))
    if pair.shape != (2,) or pair.dtype.kind not in "iu" or pair.min() < 0 or pair.max() >= mean.shape[1]:
        raise InputError(f"states is {states!r}, but must pick two of the model's {mean.shape[1]} states")
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}, but must lie between 0 and 1")
    if truth is not None and np.shape(truth) not in (mean.shape, (len(mean), 2)):
        raise InputError(f"truth has the shape {np.shape(truth)}, but must be {mean.shape}")
    if observed is not None and np.shape(observed)[1:] != (2,):
        raise InputError(f"observed has the shape {np.shape(observed)}, but must be (time, 2)")
    if truth is not None:
        truth = as_observations(truth, "truth")
        truth = truth[:, pair] if truth.shape == mean.shape else truth
    if observed is not None:
        observed = as_observations(observed, "observed")
    elif len(trace) and hasattr(trace, "sensors"):
        direct = (trace.sensors[0] == np.eye(mean.shape[1])[pair, None]).all(axis=2)
        observed = trace.observed[:, direct.argmax(axis=1)] if direct.any(axis=1).all() else None
    path = PlanarPath(mean[:, pair], trace.cov[:, pair[:, None], pair], observed, truth)
    return draw_paths({trace.model.label: path}, [f"state {index}" for index in pair], level, ellipses)

"""The smoother of the extended and unscented filters."""

from typing import TYPE_CHECKING

import numpy as np

from priorly._arrays import Floats
from priorly.statespace.angles import wrapped
from priorly.statespace.smoother import Smoother

if TYPE_CHECKING:
    from priorly.statespace.nonlinear.model import NonlinearKalman


class NonlinearSmoother(Smoother):
    """Shows z without the readings that follow it in the core's state, and wraps the angles."""

    model: "NonlinearKalman"

    def moments(self, full: bool) -> dict[str, Floats]:
        moments, n, angles = super().moments(full), self.n - self.m, self.model.angle_mask
        moments["mean"] = wrapped(moments["mean"][:, :n].copy(), angles[:n])
        moments["signal_mean"] = wrapped(moments["signal_mean"], angles[n:])
        if full:
            moments["cov"] = moments["cov"][:, :n, :n].copy()
        else:
            moments["var"] = moments["var"][:, :n].copy()
        return moments

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return wrapped(super().sample(count, rng), self.model.angle_mask)[..., : self.n - self.m]

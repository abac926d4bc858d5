"""The smoother's results, as a trace."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from priorly._arrays import Floats, Seed
from priorly.distributions.base import Size, as_shape
from priorly.sequential.data import Data
from priorly.sequential.outputs import Outputs
from priorly.sequential.trace import Trace, detached
from priorly.statespace.smoother import Smoother
from priorly.statespace.student import reweigh

if TYPE_CHECKING:
    from priorly.sequential.model import SequenceModel
    from priorly.statespace.model import StateSpaceModel

_REWEIGHTINGS = 40


class _SmoothedOutputs(Outputs):
    """Beliefs come from the smoother. Predictions and evidence are the filter's, which runs if asked."""

    def __init__(self, model: "StateSpaceModel", data: Data) -> None:
        self.model, self.data, self.starts, self.seen = model, data, None, 0
        self.fields: dict[str, Floats] = {}
        self.smoother = (
            model.smoother(data) if model.noise_df is None else self._robust(model, model.noise_df)
        )
        self._smooth(model.keeps_covariance(data.widths))

    @cached_property
    def run(self) -> Any:  # type: ignore[override]
        return self._pass(self.model.recursion_for(self.data.widths, None))

    def field(self, name: str) -> Floats:
        if name == "cov" and name not in self.fields:
            self._smooth(full=True)
        return super().field(name)

    def _smooth(self, full: bool) -> None:
        moments = self.smoother.moments(full)
        shape = (len(self.data.rows), *self.smoother.model.state_shape(self.data.widths))
        for name in {"mean", "var"} & moments.keys():
            moments[name] = moments[name].reshape(shape)
        self.fields |= moments

    def _robust(self, model: "StateSpaceModel", df: float) -> Smoother:
        """Start from the weights that the filter gave the readings, and revise them in hindsight."""
        y, scales = self.data["y"], np.diagonal(self.field("sensor_cov"), axis1=1, axis2=2).ravel()
        noise = np.where(np.isnan(y.ravel()), scales, self.field("noise_used").ravel())
        for _ in range(_REWEIGHTINGS):
            smoother = model.smoother(self.data, noise.reshape(y.shape))
            moments = smoother.moments(full=False)
            doubts = np.diagonal(moments["signal_cov"], axis1=1, axis2=2).flatten()
            better = reweigh((y - moments["signal_mean"]).ravel(), doubts, noise, scales.copy(), df)
            if np.allclose(better, noise, rtol=1e-3, atol=0.0):
                break
            noise = better**0.7 * noise**0.3  # damped, because neighbours are revised at the same time
        self.fields["noise_used"] = noise.reshape(y.shape)
        return smoother


class SmoothedTrace(Trace):
    """A trace whose `mean`, `var`, `cov` and `signal` are given all the data."""

    @classmethod
    def of(cls, model: "SequenceModel", data: Data) -> Self:
        return cls(_SmoothedOutputs(cast("StateSpaceModel", model), detached(data)))

    def sample(self, size: Size = None, seed: Seed = None) -> Floats:
        """Draws of the whole path of states, with the shape `size + mean.shape`."""
        shape, smoother = as_shape(size), cast(_SmoothedOutputs, self._outputs).smoother
        paths = smoother.sample(int(np.prod(shape)), np.random.default_rng(seed))
        return paths.reshape(shape + self.mean.shape)

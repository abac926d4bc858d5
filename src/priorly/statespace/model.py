"""What the linear-Gaussian models share: the layout of a step, the smoother, and the distributions."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats, Seed
from priorly._numba.simd import SCALAR, VECTOR
from priorly.distributions import MultivariateNormal, Normal
from priorly.distributions.base import Distribution
from priorly.errors import InputError, ModelError, NumericalError, PriorlyError
from priorly.sequential.data import Data, prepare
from priorly.sequential.definition import Fields
from priorly.sequential.forecasting import blank_observations
from priorly.sequential.model import SequenceModel, check_parameter
from priorly.sequential.recursion import Recursion, Shape, Widths
from priorly.statespace.kernels import workspace as core
from priorly.statespace.kernels.sampling import simulate
from priorly.statespace.smoothed import SmoothedTrace
from priorly.statespace.smoother import Smoother
from priorly.statespace.student import heavy_tailed

MAX_SIZE = 2_000  # states, or sensors


class System(NamedTuple):
    """A model's side of the filter.

    Attributes:
        step: `step(params, work, row, out, lanes, fixed)` fills in the core's system and calls `cycle`.
        params: The model's numbers, which follow `core.HEADER`.
        mean, cov: The prior. An infinite variance is flat.
        scratch: The size of `core.extra`.
    """

    step: Callable[..., float]
    params: Any
    mean: Floats
    cov: Floats
    scratch: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class StateSpaceModel(SequenceModel):
    """A linear-Gaussian model, on the square-root filter. A subclass defines `system` and `state_size`."""

    noise_df: float | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.noise_df is not None:
            if isinstance(self.noise_df, Distribution):
                raise InputError("noise_df must be a number; 4 suits most sensors")
            vars(self)["noise_df"] = check_parameter(self.noise_df, "noise_df", 0.5, 1e6)

    def smooth(self, y: Any, **inputs: Any) -> SmoothedTrace:
        """The belief at each time, given all the observations. Its `sample` draws whole paths."""
        return SmoothedTrace.of(self, prepare(self, y, inputs))

    def simulate(self, steps: int, *, seed: Seed = None, states: bool = False, **inputs: Any) -> Any:
        """Draw `steps` observations; with `states`, the pair (observations, states).

        A diffuse start is replaced by its mean, which is zero unless `x0` says otherwise.
        """
        data = prepare(self, blank_observations(self, steps), inputs)
        path, y = simulate(self, data, np.random.default_rng(seed))
        y = y[:, 0] if self.observation_size == 1 else y
        return (y, path.reshape(steps, *self.state_shape(data.widths))) if states else y

    # What a subclass defines.

    def system(self, widths: Widths) -> System:
        raise NotImplementedError

    def state_size(self, widths: Widths) -> int:
        raise NotImplementedError

    def state_shape(self, widths: Widths) -> Shape:
        return (self.state_size(widths),)

    def gain_shape(self, widths: Widths) -> Shape:
        return (*self.state_shape(widths), self.observation_size)

    def keeps_covariance(self, widths: Widths) -> bool:
        """Whether the first pass stores `cov`. If not, reading it takes another pass."""
        return True

    def smoother(self, data: Data, noise: Floats | None = None, start: Floats | None = None) -> Smoother:
        return Smoother(self, data, noise, start)

    # The protocol.

    def recursion(self, widths: Widths) -> Recursion:
        return self.laid_out(widths, core.COVARIANCE if self.keeps_covariance(widths) else core.VARIANCE)

    def recursion_for(self, widths: Widths, field: str | None) -> Recursion:
        if field is None:
            return self.laid_out(widths, core.NOTHING)
        if field == "cov":
            return self.laid_out(widths, core.COVARIANCE)
        return self.recursion(widths) if field in ("mean", "var") else self.laid_out(widths, core.PREDICTION)

    def laid_out(self, widths: Widths, report: int, stride: int | None = None) -> Recursion:
        """The recursion that writes `report`; with `stride`, on vectors and rows of that length."""
        key = (*widths.values(), report, stride)
        if key not in self._recursions:
            self._recursions[key] = self._lay_out(widths, report, stride)
        return self._recursions[key]

    def prediction(self, field: Fields) -> Distribution:
        mean, doubt, noise = field("predicted_mean"), field("predicted_signal_cov"), field("sensor_cov")
        if self.noise_df is None:
            return self._gaussian(mean, doubt + noise)
        doubt, noise = (np.diagonal(cov, axis1=-2, axis2=-1).reshape(mean.shape) for cov in (doubt, noise))
        prediction: Distribution = heavy_tailed(mean, doubt, noise, self.noise_df)
        return prediction

    def signal(self, field: Fields) -> Distribution:
        return self._gaussian(field("signal_mean"), field("signal_cov"))

    def belief(self, state: Mapping[str, Floats]) -> Distribution:
        cov, flat = state["factor"].T @ state["factor"], state["diffuse"].T @ state["diffuse"]
        return MultivariateNormal.unchecked(state["mean"], cov=np.where(flat, np.copysign(np.inf, flat), cov))

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        if not (np.isfinite(state["mean"]).all() and (np.abs(state["factor"]) < 1e150).all()):
            return NumericalError(f"the belief overflowed at row {index}: the dynamics grow without bound")
        return ModelError(f"row {index} is impossible: a sensor without noise contradicts what is certain")

    def _gaussian(self, mean: Floats, cov: Floats) -> Distribution:
        if self.observation_size == 1:
            return Normal.unchecked(mean.reshape(cov.shape[:-2]), var=cov[..., 0, 0])
        return MultivariateNormal.unchecked(mean, cov=cov)

    @cached_property
    def _systems(self) -> dict[Any, tuple[System, Floats, Floats]]:
        return {}

    def _lay_out(self, widths: Widths, report: int, stride: int | None) -> Recursion:
        n, m, key = self.state_size(widths), self.observation_size, tuple(widths.values())
        check_size(n, m)
        if key not in self._systems:
            system = self.system(widths)
            self._systems[key] = (system, *prior_rows(system.cov))
        system, factor, flat = self._systems[key]
        fixed = core.fixed_sizes(n, m) if stride is None else 0
        stride = n if fixed else stride or core.row_length(n)
        rows = np.zeros((2 * n + 1, stride))
        rows[0, :n], rows[1 : n + 1, :n], rows[n + 1 :, :n] = system.mean, factor, np.diag(flat)
        status = dict.fromkeys(core.SAVED_STATUS, 0.0) | {"is_diffuse": float(flat.any()), "time": np.nan}
        return Recursion(
            system.step,
            np.concatenate([[n, m, stride, report, self.noise_df or 0.0], system.params]),
            {"mean": rows[0], "factor": rows[1 : n + 1], "diffuse": rows[n + 1 :], **status},
            self._fields(widths, report),
            scratch=core.work_size(n, m, stride) + system.scratch - rows.size - len(status),
            constants=(SCALAR if fixed else VECTOR, fixed),
            unpadded={"mean": (n,), "factor": (n, n), "diffuse": (n, n)},
        )

    def _fields(self, widths: Widths, report: int) -> dict[str, Shape]:
        n, m, state = self.state_size(widths), self.observation_size, self.state_shape(widths)
        if report != core.PREDICTION:
            spreads: dict[int, dict[str, Shape]]
            spreads = {core.COVARIANCE: {"cov": (n, n)}, core.VARIANCE: {"var": state}}
            return {"mean": state, **spreads[report]} if report in spreads else {}
        readings = () if m == 1 else (m,)
        return {
            "predicted_mean": readings,
            "predicted_signal_cov": (m, m),
            "signal_mean": readings,
            "signal_cov": (m, m),
            "sensor_cov": (m, m),
            "noise_used": (m,),
            "sensors": (m, n),
            "learning_rate": self.gain_shape(widths),
        }


def check_size(states: int, sensors: int) -> None:
    if max(states, sensors) > MAX_SIZE:
        raise InputError(
            f"the model has {states:,} states and {sensors:,} sensors; the limit is {MAX_SIZE:,}"
        )


def prior_rows(cov: Floats) -> tuple[Floats, Floats]:
    """The triangular factor of a covariance's finite part, and 1 for each state that is flat."""
    variances = cov.diagonal()
    flat = np.isinf(variances)
    if np.count_nonzero(cov) == np.count_nonzero(variances):
        return np.diag(np.sqrt(np.where(flat, 0.0, variances))), flat.astype(float)
    from priorly.distributions.families.vectors import factorise

    factor: Any = np.linalg.qr(factorise(np.where(flat | flat[:, None], 0.0, cov)).root.T, mode="r")
    return factor * np.copysign(1.0, factor.diagonal())[:, None], flat.astype(float)

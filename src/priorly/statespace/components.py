"""The parts of a structural model. Variances are per unit of time."""

import dataclasses
import math
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly.distributions import Beta
from priorly.errors import InputError, ModelError
from priorly.sequential.data import Data
from priorly.sequential.fitting import is_unknown
from priorly.sequential.model import Parameter, check_parameter
from priorly.sequential.recursion import Widths
from priorly.sequential.unknowns import Prior, WeakVariance
from priorly.storage import Storable

DRIFT, TREND, SEASON, AUTOREGRESSION, REGRESSION = range(5)
_USUAL_HARMONICS = 12


@dataclasses.dataclass(frozen=True, eq=False)
class Component(Storable):
    kind: ClassVar[int]
    label: ClassVar[str]
    numbers: ClassVar[tuple[str, ...]]  # the parameters that the step reads, in its order

    def __post_init__(self) -> None:
        for name in self.numbers:
            if name.endswith("_var"):
                vars(self)[name] = check_parameter(getattr(self, name), name, 0.0)

    def size(self, widths: Widths) -> int:
        return 1

    def stationary(self, widths: Widths) -> list[bool]:
        """Which states start from their long-run distribution. The others start diffuse."""
        return [False] * self.size(widths)

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        """`scale` is the variance of the series' steps."""
        return {self.numbers[0]: WeakVariance(scale / data.usual_gap, 0.2)}

    def to_record(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclasses.dataclass(frozen=True, eq=False)
class Level(Component):
    """A level that drifts as a random walk."""

    kind, label, numbers = DRIFT, "level", ("level_var",)

    level_var: Parameter = None


@dataclasses.dataclass(frozen=True, eq=False)
class Trend(Component):
    """A level and a slope, which both drift, in continuous time.

    `damping` is the share of the slope that outlasts one unit of time. `damped=True` learns it.
    """

    kind, label, numbers = TREND, "trend", ("level_var", "slope_var", "damping")

    level_var: Parameter = None
    slope_var: Parameter = None
    damping: Parameter = None
    damped: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        damping = 1.0 if self.damping is None and not self.damped else self.damping
        vars(self)["damping"] = check_parameter(damping, "damping", 1e-300, 1.0)

    def size(self, widths: Widths) -> int:
        return 2

    def stationary(self, widths: Widths) -> list[bool]:
        return [False, is_unknown(self.damping) or self.damping != 1.0]

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        return super().priors(data, scale) | {
            "slope_var": WeakVariance(0.01 * scale / data.usual_gap**3, 0.01),
            "damping": Beta(max(1.0, 6.0 * data.usual_gap), 1.0),
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Season(Component):
    """A pattern that repeats every `period` units of time, and drifts.

    Its states are the amplitudes of the cosine and the sine of each harmonic, with time counted from
    the prior (from the first row, if the start is diffuse). `harmonics` defaults to all, up to 12.
    """

    kind, label, numbers = SEASON, "season", ("season_var", "period")

    period: float
    harmonics: int | None = None
    season_var: Parameter = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if is_unknown(self.period):
            raise InputError("period must be a number; priorly.track can find one")
        period = vars(self)["period"] = check_parameter(self.period, "period", 1e-300)
        if self.harmonics is None:
            vars(self)["harmonics"] = max(1, min(int(period // 2), _USUAL_HARMONICS))
        elif not isinstance(self.harmonics, Integral) or self.harmonics < 1:
            raise InputError(f"harmonics is {self.harmonics!r}, but must be a whole number, at least 1")

    def size(self, widths: Widths) -> int:
        states = 2 * int(self.harmonics or 0)
        return states - (states == self.period)

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        return {"season_var": WeakVariance(0.1 * scale / self.size({}) / data.usual_gap, 0.03)}


@dataclasses.dataclass(frozen=True, eq=False)
class AR(Component):
    """Stationary autoregressive noise, which moves once every `step` units of time.

    `fit` sets a `step` that is left out to the data's usual gap; until then it is 1. Times must lie on
    that grid, gaps allowed, except for `AR(1)` with a positive coefficient, which is continuous in time.
    """

    kind, label, numbers = AUTOREGRESSION, "ar", ("ar_var", "step", "coefficients")

    order: int = 1
    coefficients: Any = None
    ar_var: Parameter = None
    step: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.order, Integral) or not 1 <= self.order <= 100:
            raise InputError(f"order is {self.order!r}, but must be a whole number from 1 to 100")
        vars(self)["step"] = check_parameter(self.step, "step", 1e-300)
        if is_unknown(self.coefficients):
            if self.coefficients is not None and self.order > 1:
                raise ModelError("only AR(1) takes a prior for its coefficient; leave the coefficients out")
            return
        values = vars(self)["coefficients"] = as_finite(self.coefficients, "coefficients").flatten()
        if len(values) != self.order:
            raise InputError(f"there are {len(values)} coefficients, but the order is {self.order}")
        if np.abs(np.roots([1.0, *-values])).max() >= 1.0:
            raise ModelError(f"the coefficients {values.tolist()} are not stationary; a Level can wander")

    def size(self, widths: Widths) -> int:
        return self.order

    def stationary(self, widths: Widths) -> list[bool]:
        return [True] * self.order

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        return {"ar_var": WeakVariance(scale, 0.3)}


@dataclasses.dataclass(frozen=True, eq=False)
class Regression(Component):
    """One weight for each column of `x=`. They are constant unless `weight_var` is positive or None."""

    kind, label, numbers = REGRESSION, "regression", ("weight_var",)

    weight_var: Parameter = 0.0

    def size(self, widths: Widths) -> int:
        return widths["x"]

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        power = float(np.nansum(data["x"] ** 2)) / len(data.rows)
        return super().priors(data, scale / power if 0 < power < math.inf else scale)


def from_partials(partials: Floats) -> Floats:
    """AR coefficients from partial autocorrelations, row by row. Any within (-1, 1) are stationary."""
    coefficients = partials.copy()
    for lag in range(1, partials.shape[1]):
        coefficients[:, :lag] -= partials[:, lag, None] * coefficients[:, lag - 1 :: -1]
    return coefficients

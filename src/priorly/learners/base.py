"""What the learners share: checking their parameters, their start, and 0/1 observations."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from priorly._arrays import Floats, Seed
from priorly.distributions import Bernoulli, Normal
from priorly.distributions.base import Distribution
from priorly.errors import InputError, PriorlyError, UndefinedError
from priorly.sequential.data import Data
from priorly.sequential.definition import Fields
from priorly.sequential.fitting import Search
from priorly.sequential.model import Parameter, SequenceModel, check_parameter
from priorly.sequential.unknowns import Prior, WeakVariance, step_variance


@dataclass(frozen=True, eq=False)
class Learner(SequenceModel):
    """A sequence model whose `mean0`, if left out, is set by the first observation."""

    #: Whether the likelihood often has several peaks, so that `fit` needs several starts.
    multimodal: ClassVar[bool] = False

    def search(self, data: Data) -> Search:
        search = super().search(data)
        return search.multistarted(data) if self.multimodal and np.ptp(data.observed) else search

    def started_at(self, level: Parameter) -> Self:
        """The model with `level`, a number or a prior, for an open start: it predicts the first row too."""
        is_open = getattr(self, "mean0", 0.0) is None and not self.is_binary
        return self.replace(mean0=level) if is_open else self

    def with_arms_started(self) -> Self:
        """If it holds all of a bandit's arms: the model with their own start, which no data then replace."""
        return self

    def simulate(self, steps: int, *, seed: Seed = None, **inputs: Any) -> Any:
        """Draw `steps` observations, each from the prediction that those before it lead to."""
        return SequenceModel.simulate(self.started_at(0.0), steps, seed=seed, **inputs)

    @property
    def is_binary(self) -> bool:
        return bool(getattr(self, "binary", False))

    def prediction(self, field: Fields) -> Distribution:
        if self.is_binary:
            return Bernoulli.unchecked(field("predicted_mean"))
        return Normal.unchecked(field("predicted_mean"), var=field("predicted_var"))

    def signal(self, field: Fields) -> Distribution:
        if self.is_binary:
            raise UndefinedError(f"a binary {type(self).__name__} has no signal; read prediction or mean")
        return super().signal(field)

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        if self.is_binary and row[0] not in (0, 1) and not np.isnan(row[0]):
            return InputError(f"y[{index}] is {row[0]:.15g}, but must be 0, 1 or missing")
        return super().failure(index, row, state)

    def known_or(self, name: str, default: Any) -> Any:
        """The value of a parameter that has a convention for when it is left out."""
        return default if getattr(self, name) is None else self.known(name)

    def start(self) -> float:
        """`mean0`; if that is left out, a half for 0/1 data and otherwise NaN, which is open."""
        return float(self.known_or("mean0", 0.5 if self.is_binary else np.nan))

    def on_request(self, **ranges: Prior) -> dict[str, Prior]:
        """Of parameters that have a convention, those that were given a prior."""
        return {
            name: prior for name, prior in ranges.items() if isinstance(getattr(self, name), Distribution)
        }

    def check(self, name: str, lower: float = -np.inf, upper: float = np.inf, *, lists: bool = False) -> None:
        """Check a parameter, or each entry of a list, and keep it as plain floats."""
        value = getattr(self, name)
        if lists and not isinstance(value, Distribution) and np.iterable(value):
            value = tuple(
                check_parameter(entry, f"{name}[{index}]", lower, upper) for index, entry in enumerate(value)
            )
        else:
            value = check_parameter(value, name, lower, upper)
        object.__setattr__(self, name, value)

    def check_positive(self, *names: str, lists: bool = False) -> None:
        for name in names:
            self.check(name, 0.0, lists=lists)
            value = getattr(self, name)
            if any(
                isinstance(one, float) and not one for one in (value if type(value) is tuple else [value])
            ):
                raise InputError(f"{name} is 0, but must be positive")

    def check_choice(self, name: str, choices: Collection[str]) -> None:
        if getattr(self, name) not in tuple(choices):
            raise InputError(f"{name} is {getattr(self, name)!r}, but must be one of {', '.join(choices)}")


def check_count(value: Any, name: str, lower: int, upper: int) -> int:
    if not isinstance(value, int | np.integer) or not lower <= value <= upper:
        raise InputError(f"{name} is {value!r}, but must be a whole number from {lower} to {upper:,}")
    return int(value)


def arm_error(index: int, arm: float, arms: int) -> InputError:
    return InputError(f"choice[{index}] is {arm:.15g}, but must be an arm from 0 to {arms - 1}")


def noise_prior(data: Data) -> WeakVariance:
    return WeakVariance(step_variance(data.observed), start=0.4)


ANY_NUMBER = Normal(0.0, sd=1.0)  # stands for a range, under a prior of the user's
POSITIVE = WeakVariance(1.0)

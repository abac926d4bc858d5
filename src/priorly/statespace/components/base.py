"""What `Structural` asks of a component."""

import dataclasses
from typing import Any, ClassVar

from priorly.sequential.data import Data
from priorly.sequential.fitting import is_unknown
from priorly.sequential.model import check_parameter
from priorly.sequential.recursion import Widths
from priorly.sequential.unknowns import Prior, Unknown
from priorly.statespace.search import ParameterBlock
from priorly.storage import Storable

#: How the compiled step tells the components apart.
LEVEL, TREND, SEASON, AUTOREGRESSION, REGRESSION = range(5)

SMALLEST_POSITIVE = 1e-300  # the lower bound of a parameter that must not be zero


@dataclasses.dataclass(frozen=True, eq=False)
class Component(Storable):
    kind: ClassVar[int]
    label: ClassVar[str]
    #: The names of what the step reads, in its order.
    parameters: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        for name in self.parameters:
            if name.endswith("_var"):
                vars(self)[name] = check_parameter(getattr(self, name), name, 0.0)

    def size(self, widths: Widths) -> int:
        return 1

    def observed_size(self, widths: Widths) -> int:
        """How many of the states, from the first, enter the reading."""
        return self.size(widths)

    def stationary(self, widths: Widths) -> list[bool]:
        """Which states start from their stationary distribution. The others start diffuse."""
        return [False] * self.size(widths)

    def numbers(self) -> dict[str, Any]:
        """What the step reads, by name and in its order."""
        return {name: getattr(self, name) for name in self.parameters}

    def scratch_size(self) -> int:
        return 0

    def priors(self, data: Data, scale: float) -> dict[str, Prior]:
        """For the parameters that are single numbers. `scale` is the variance of the series' steps."""
        raise NotImplementedError

    def to_learn(self, data: Data, scale: float, suffix: str) -> list[ParameterBlock]:
        """The unknown parameters. `suffix` sets their names apart from those of a like component."""
        return [
            ParameterBlock(name + suffix, [Unknown.under(name + suffix, prior, getattr(self, name))])
            for name, prior in self.priors(data, scale).items()
            if is_unknown(getattr(self, name))
        ]

    def conventions(self, data: Data) -> dict[str, Any]:
        """The parameters that `fit` sets from the data's times."""
        return {}

    def distinction(self, position: int) -> float:
        """What follows its parameters' names, if the model has several components of its kind."""
        return position

    def objection_to(self, gap: float) -> str | None:
        """Why the component is undefined over this gap, if it is."""
        return None

    def to_record(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

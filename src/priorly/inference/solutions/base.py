"""What a posterior asks of a solved model."""

from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Bernoulli, Categorical, Weighted
from priorly.distributions.base import Distribution
from priorly.distributions.operators import Shape
from priorly.distributions.terms import Term


class Solution:
    method: str
    shapes: dict[Any, Shape]  # of the value of each unknown
    diagnostics: dict[str, float]
    exact = False
    bounds: Floats | None = (
        None  # the ELBO after each iteration, if that is all that is known of the evidence
    )
    failure: str | None = None  # why it cannot be trusted, and what to try

    def evidence(self) -> tuple[float, float]:
        """Its log and the standard error of that, which is NaN for a bound."""
        raise NotImplementedError

    @property
    def log_labellings(self) -> float:
        """The log of the number of equivalent labellings, of which the evidence counts one."""
        return 0.0

    def belief(self, variable: Any, **options: Any) -> Distribution:
        raise NotImplementedError

    def draw(self, variables: list[Any], count: int, rng: np.random.Generator) -> dict[Any, Any]:
        """Joint draws of these variables, and perhaps of others."""
        raise NotImplementedError

    def chains(self, variables: list[Any], rng: np.random.Generator) -> tuple[int, dict[Any, Any]] | None:
        """If it comes from Markov chains: how many, and their draws in order."""
        return None


def from_chances(variable: Any, chances: Floats) -> Distribution:
    return (
        Bernoulli.unchecked(chances[..., 1])
        if isinstance(variable, Bernoulli)
        else Categorical.unchecked(chances)
    )


def from_points(variable: Any, points: Any, weights: Floats, *, tied: bool) -> Distribution:
    if variable.categories:
        return from_chances(
            variable, np.tensordot(weights, points[..., None] == np.arange(variable.categories), 1)
        )
    fits = points.shape[1:] == variable.value_shape
    ends = zip(variable.support, (-np.inf, np.inf), strict=True)
    lower, upper = (
        own if not isinstance(own, Term) and (fits or not np.ndim(own)) else end for own, end in ends
    )
    return Weighted.unchecked(points, weights, lower, upper, float(tied or bool(variable.event_shape)))

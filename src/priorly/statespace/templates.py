"""Matrices with priors in place of some entries."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.base import Distribution
from priorly.errors import InputError, ModelError
from priorly.sequential.unknowns import Unknown
from priorly.statespace.search import ParameterBlock

_USUAL_PERSISTENCE = 0.5  # `fit` starts a diagonal entry of F here, if its prior allows


class MatrixTemplate(NamedTuple):
    """`numbers` holds the known entries, and where `fit` starts the `unknowns`, which go by flat position."""

    name: str
    numbers: Floats
    unknowns: dict[int, Unknown]

    def block(self, is_scalar: bool) -> ParameterBlock:
        def assemble(values: Floats) -> Floats:
            entries = np.tile(self.numbers.ravel(), (len(values), 1))
            entries[:, list(self.unknowns)] = values
            return entries[:, 0] if is_scalar else entries.reshape(len(values), *self.numbers.shape)

        return ParameterBlock(self.name, list(self.unknowns.values()), assemble)


def has_priors(value: Any) -> bool:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return any(map(has_priors, value))
    return isinstance(value, Distribution)


def nested(value: Any) -> Any:
    """Lists of single numbers and of priors on single numbers."""
    if isinstance(value, Distribution) and value.event_shape:
        raise ModelError(f"{value!r} is a prior on a vector, but each entry of a matrix needs its own")
    if isinstance(value, Distribution):
        belief = value.marginal()
        return (
            [nested(belief.at[index]) for index in range(belief.batch_shape[0])]
            if belief.batch_shape
            else value
        )
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return [nested(entry) for entry in value] if isinstance(value, list | tuple) else value


def template_of(entries: Any, name: str, checked: Callable[[Any], Floats]) -> MatrixTemplate:
    """`entries` come from `nested`. `checked` gives plain numbers their full shape."""
    leaves: list[Any] = []

    def zeroed(value: Any) -> Any:
        if isinstance(value, list):
            return [zeroed(entry) for entry in value]
        if value is None:
            raise InputError(f"an unknown entry of {name} needs a prior, such as pr.Normal(0, sd=1)")
        leaves.append(value)
        return 0.0 if isinstance(value, Distribution) else value

    numbers = np.array(checked(zeroed(entries)))
    if numbers.ndim > 2 or numbers.size != len(leaves):
        raise InputError(f"{name} has priors, so it must be one matrix with all its entries written out")
    unknowns = {}
    for position, prior in enumerate(leaves):
        if isinstance(prior, Distribution):
            row, column = divmod(position, numbers.shape[1])
            unknown = Unknown.under(name if numbers.size == 1 else f"{name}[{row}, {column}]", prior)
            numbers[row, column] = start = _start(prior, name, row == column)
            coordinate = float(unknown.transform.unconstrain(start))
            unknowns[position] = dataclasses.replace(unknown, start=coordinate)
    return MatrixTemplate(name, numbers, unknowns)


def _start(prior: Distribution, name: str, on_diagonal: bool) -> float:
    """Within the prior's quartiles: a stable F, and no loading of zero, which is a saddle point."""
    lower, median, upper = prior.quantile(np.array([0.25, 0.5, 0.75])).tolist()
    if name == "F":
        return float(np.clip(_USUAL_PERSISTENCE * on_diagonal, lower, upper))
    return float(upper if lower < 0 < upper else median)

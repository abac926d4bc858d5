"""What the user observed, matched to the shapes of the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from priorly._arrays import as_floats
from priorly.distributions.base import Distribution
from priorly.distributions.domains import NON_NEGATIVE
from priorly.distributions.terms import Expression, Shape, ancestry, describe
from priorly.errors import InputError, ModelError


@dataclass(frozen=True)
class Observed:
    """`values` has the shape `repeats + variable.value_shape`. `weights` broadcasts against its batch."""

    values: Any
    repeats: Shape
    weights: Any = None

    @property
    def count(self) -> int:
        return math.prod(self.repeats)


Batch: TypeAlias = dict[Distribution, Observed]


def data_name(variable: Distribution) -> str:
    return variable.name or "data"


def read_batch(data: Any, weights: Any, find: Any = None) -> Batch:
    """`find` turns each key into the variable that it stands for."""
    if not isinstance(data, Mapping):
        raise InputError("give the data as a dictionary from variables to values, as in {flip: [1, 0, 1]}")
    if weights is not None and not isinstance(weights, Mapping):
        weights = dict.fromkeys(data, weights)
    if stray := [key for key in weights or () if key not in data]:
        raise InputError(f"there are weights for {describe(stray[0])}, but no data")
    batch = {}
    for key, values in data.items():
        variable = find(key) if find else key
        if not isinstance(variable, Distribution):
            raise ModelError(
                f"{key!r} cannot be observed: only a distribution can, such as Normal(..., sd=1)"
            )
        batch[variable] = _observed(variable, values, weights.get(key) if weights else None)
    return batch


def _observed(variable: Distribution, data: Any, weights: Any) -> Observed:
    name, shape = data_name(variable), variable.value_shape
    plain = not isinstance(data, list | tuple | np.ma.MaskedArray) and np.asarray(data).dtype.kind in "biuf"
    values = np.asarray(data) if plain else as_floats(data, name)  # a large array is not converted as a whole
    if values.shape == (0,) != shape:
        values = values.reshape(0, *shape)
    repeats = values.shape[: max(values.ndim - len(shape), 0)]
    if values.shape != repeats + shape:
        raise InputError(
            f"{name} has shape {values.shape}, but each observation of {describe(variable)} has shape {shape}"
        )
    if weights is not None:
        weights, rows = np.asarray(NON_NEGATIVE.check(weights, "weights")), repeats + variable.batch_shape
        if weights.shape != rows[: weights.ndim]:
            raise InputError(f"weights has shape {weights.shape}, but the rows of {name} have shape {rows}")
        weights = weights.reshape(weights.shape + (1,) * (len(rows) - weights.ndim))
    return Observed(values, repeats, weights)


def holds_covariates(variable: Distribution) -> bool:
    """Whether its parameters hold numbers that differ from row to row."""
    terms = [term for term in ancestry(variable.parents, Expression) if isinstance(term, Expression)]
    arrays = [*variable.parameters.values(), *(operand for term in terms for operand in term.operands)]
    rows = variable.batch_shape[:1]
    return bool(rows) and any(
        isinstance(a, np.ndarray) and a.shape[:1] == rows and np.any(a != a[:1]) for a in arrays
    )


def frozen(batch: Batch) -> Batch:
    """A copy as floats, which later changes to the user's arrays cannot reach."""
    return {
        variable: Observed(np.array(seen.values, dtype=float, order="C"), seen.repeats, seen.weights)
        for variable, seen in batch.items()
    }


def stacked(first: Batch, second: Batch) -> Batch | None:
    """More rows of the same variables as one batch; None if they do not line up."""
    if not second.keys() <= first.keys():
        return None
    joined = dict(first)
    for variable, later in second.items():
        parts, shape = (earlier := first[variable], later), variable.batch_shape
        if shape and not (earlier.repeats or later.repeats):
            return None  # the rows belong to the model, as with regressors
        values = np.concatenate([part.values.reshape(part.count, *variable.value_shape) for part in parts])
        weights = None
        if any(part.weights is not None for part in parts):
            each = [
                np.broadcast_to(1.0 if p.weights is None else p.weights, p.repeats + shape) for p in parts
            ]
            weights = np.concatenate([array.reshape(-1, *shape) for array in each])
        joined[variable] = Observed(values, (len(values),), weights)
    return joined

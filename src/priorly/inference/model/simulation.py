"""One simulated world: a value for every copy of every variable, drawn parents first."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from priorly.distributions.base import draw_jointly
from priorly.inference.model.layout import Plates
from priorly.inference.model.scope import Scope


def simulate(layout: Plates, known: Mapping[Any, Any], rng: np.random.Generator) -> dict[Any, Any]:
    """`known` unknowns keep their values, and observed variables are drawn anew.

    Each result has a first axis of repeats, along which the batches follow each other.
    """
    values, found = dict[Any, Any](), dict[Any, list[Any]]()
    whole = {variable: np.reshape(value, (-1, *variable.value_shape)) for variable, value in known.items()}
    for batch, placed in zip(layout.batches, layout.placed, strict=True):
        scope = Scope(values, {})
        for variable, copies in placed.items():
            size = math.prod(variable.batch_shape)
            if variable.chained and variable not in whole:
                parents = draw_jointly(list(variable.parents), 1, rng, one_world=False, known=values)
                whole[variable] = variable.draw_given(parents, layout.counts[variable] // size, rng)
            if variable in whole and variable not in batch:
                values[variable] = whole[variable][copies.start // size :][: copies.repeats]
            else:
                belief = scope.conditional(variable, copies, variable, {})
                values[variable] = np.asarray(belief._sample(rng, (copies.repeats, *variable.batch_shape)))
            found.setdefault(variable, []).append(values[variable])
    return {
        variable: np.concatenate(parts) if len(parts) > 1 else parts[0] for variable, parts in found.items()
    }

"""What `fit` varies in a model whose step reads each parameter, whole, from its own place in `params`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.sequential.data import Data
from priorly.sequential.fitting import Search
from priorly.sequential.recursion import Recursion
from priorly.sequential.unknowns import Unknown, start_of, values_at
from priorly.statespace.filter import SquareRootFilter


def _the_number(values: Floats) -> Floats:
    return values[:, 0]


class ParameterBlock(NamedTuple):
    """A number, vector or matrix to be learned. `assemble` gives one for each row of its unknowns' values."""

    name: str
    unknowns: Sequence[Unknown]
    assemble: Callable[[Floats], Floats] = _the_number


def block_search(
    model: SquareRootFilter,
    data: Data,
    blocks: Sequence[ParameterBlock],
    places_in: Callable[[Any], Mapping[str, int]],
) -> Search:
    """`places_in` takes the model with values for the blocks, and says where each starts in `params`."""
    unknowns = [unknown for block in blocks for unknown in block.unknowns]
    ends = np.cumsum([0, *(len(block.unknowns) for block in blocks)]).tolist()
    columns = [slice(*pair) for pair in pairwise(ends)]

    def assembled(values: Floats) -> dict[str, Floats]:
        return {
            block.name: block.assemble(values[:, own]) for block, own in zip(blocks, columns, strict=True)
        }

    def parameters(values: Floats) -> dict[str, Any]:
        return {name: one if one.ndim else float(one) for name, (one,) in assembled(values[None]).items()}

    known = model.replace(**parameters(values_at(unknowns, start_of(unknowns))))
    base, places = known.recursion_for(data.widths, None), places_in(known)

    def pack(values: Floats) -> tuple[Recursion, Floats, Floats]:
        params = base.flat_params[None].repeat(len(values), axis=0)
        for name, entries in assembled(values).items():
            params[:, places[name] : places[name] + entries[0].size] = entries.reshape(len(values), -1)
        return base, params, base.flat_state[None]

    return Search(
        unknowns, parameters, lambda found: model.replace(**found), pack, gaussian=not model.noise_df
    )

"""Which variables a model has, and how many copies of each the data call for."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorly.distributions import Mixture
from priorly.distributions.base import Distribution
from priorly.distributions.terms import Expression, Shape, Term, ancestry, describe
from priorly.errors import InputError, ModelError
from priorly.inference.model.observations import Batch, data_name


@dataclass
class Copies:
    """Those of one variable in one batch: `repeats` times its own batch, from position `start` on."""

    repeats: int = 1
    has_axis: bool = False  # False if one repeat of the model's own shape spans all rows
    start: int = 0
    weights: Any = None  # of each repeat, or of each entry of the first axis


@dataclass
class Plates:
    """`placed[k]` holds the variables that get factors in batch k. Shared ones are in only the first."""

    batches: list[Batch]
    placed: list[dict[Distribution, Copies]] = field(default_factory=list)
    counts: dict[Distribution, int] = field(default_factory=dict)  # of each unknown, parents first
    local: set[Distribution] = field(default_factory=set)  # unknowns with new copies for each observation

    def shape(self, variable: Distribution) -> Shape:
        """The batch shape of the posterior."""
        if variable not in self.local:
            return variable.batch_shape
        axis = any(placed[variable].has_axis for placed in self.placed if variable in placed)
        own = variable.batch_shape if axis else variable.batch_shape[1:]
        return (self.counts[variable] // math.prod(own), *own) if axis or variable.batch_shape else ()

    def value_shape(self, variable: Distribution) -> Shape:
        """Of the posterior. Of a continuous variable with data, only the gaps are unknown."""
        gaps = [int(np.isnan(batch[variable].values).sum()) for batch in self.batches if variable in batch]
        return (
            (sum(gaps),) if gaps and not variable.categories else self.shape(variable) + variable.event_shape
        )

    def weights(self, label: Distribution) -> Any:
        """How many times each copy counts; None for once."""
        parts = [placed[label] for placed in self.placed if label in placed]
        if all(copies.weights is None for copies in parts):
            return None
        sizes = [copies.repeats * math.prod(label.batch_shape) for copies in parts]
        given = [np.ones(1) if copies.weights is None else np.ravel(copies.weights) for copies in parts]
        return np.concatenate(
            [np.repeat(own, size // len(own)) for own, size in zip(given, sizes, strict=True)]
        )


def variables_of(leaves: list[Any]) -> list[Distribution]:
    """The distributions that `leaves` rest on, parents first, with the label of each mixture."""
    found: list[Distribution] = []
    for term in ancestry(leaves):
        if isinstance(term, Distribution):
            found += [term.label, term] if isinstance(term, Mixture) else [term]
    return list(dict.fromkeys(found))


def parents_of(variable: Term) -> list[Distribution]:
    found = [term for term in ancestry(variable.parents, Expression) if isinstance(term, Distribution)]
    return [variable.label, *found] if isinstance(variable, Mixture) else found


def lay_out(batches: list[Batch], queries: dict[Distribution, int | None]) -> Plates:
    """`queries` are unobserved variables to include, each with its number of repeats, in a last batch."""
    layout = Plates([*batches, {}] if queries else batches)
    for index, batch in enumerate(layout.batches):
        _place(layout, batch, queries if index == len(batches) else {})
    return layout


def _place(layout: Plates, batch: Batch, queries: dict[Distribution, int | None]) -> None:
    variables = variables_of([*batch, *queries])
    parents = {variable: parents_of(variable) for variable in variables}
    placed = {v: Copies(seen.count, bool(seen.repeats), 0, _row_weights(seen)) for v, seen in batch.items()}
    placed |= {variable: Copies(repeats or 1, repeats is not None) for variable, repeats in queries.items()}
    repeated = {variable for variable, copies in placed.items() if copies.has_axis}
    for variable in variables:
        follows = variable not in batch and any(parent in repeated for parent in parents[variable])
        if follows or (variable not in batch and (variable.per_observation or variable.chained)):
            repeated.add(variable)
    labels = {v.label: v for v in variables if isinstance(v, Mixture) and (v in placed or v in repeated)}
    local = (repeated | labels.keys()) - batch.keys()
    for child in reversed(variables):
        for parent in parents[child] if child in placed else ():
            if parent in local:
                _inherit(placed, parent, child)
    parent_set = {parent for own in parents.values() for parent in own}
    for variable in variables:
        seen = batch.get(variable)
        if seen is not None and not (variable in parent_set and np.isnan(seen.values).any()):
            continue
        if variable in layout.counts and variable not in local and seen is None:
            continue
        copies = placed.setdefault(variable, Copies())
        copies.start = layout.counts.get(variable, 0)
        layout.counts[variable] = copies.start + copies.repeats * math.prod(variable.batch_shape)
        if variable in local or seen is not None:
            layout.local.add(variable)
    layout.placed.append({variable: placed[variable] for variable in variables if variable in placed})


def _row_weights(seen: Any) -> Any:
    if seen.weights is None or not seen.repeats:
        return seen.weights
    own = seen.weights.shape[len(seen.repeats) :]
    return np.broadcast_to(seen.weights, seen.repeats + own).reshape(-1, *own)


def _inherit(placed: dict[Distribution, Copies], parent: Distribution, child: Distribution) -> None:
    below, own, rows = placed[child], parent.batch_shape, child.batch_shape
    if below.has_axis or not rows:
        wanted = Copies(below.repeats, below.has_axis or parent.chained)
    elif (len(own) >= len(rows) and own[0] == rows[0]) or (
        isinstance(child, Mixture) and parent is child.label
    ):
        wanted = Copies(1, parent.chained)
    else:
        wanted = Copies(rows[0], True)
    copies = placed.setdefault(parent, wanted)
    if copies.repeats != wanted.repeats:
        raise InputError(
            f"{describe(parent)} has one copy per observation, but {data_name(child)} has {wanted.repeats} "
            f"rows where other data have {copies.repeats}; mark absent rows with NaN"
        )
    if below.weights is not None or copies.weights is not None:
        weights = np.ravel(below.weights) if below.weights is not None else None
        if weights is not None and len(weights) == 1:
            weights = np.full(copies.repeats if copies.has_axis or not own else own[0], weights[0])
        fits = weights is not None and len(weights) == (
            copies.repeats if copies.has_axis or not own else own[0]
        )
        if not fits or parent.chained or not parent.categories:
            raise ModelError(
                f"weights cannot be used with {describe(parent)}, which has one copy per observation; "
                "only labels can be weighted, by one weight per row"
            )
        if copies is not wanted and (copies.weights is None or np.any(copies.weights != weights)):
            raise InputError(f"all data that depend on {describe(parent)} must have the same weights")
        copies.weights = weights

"""Beliefs about many groups at once. Under a pooled prior they are a mixture, with weights that all share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.distributions import Beta, BetaPrime, Distribution, Mixture, StudentT


def conditionals(belief: Distribution) -> list[tuple[float, Distribution]]:
    """Weighted cases, within each of which the groups are independent."""
    if not isinstance(belief, Mixture):
        return [(1.0, belief)]
    return [
        (weight, belief.components.at[:, case]) for case, weight in enumerate(belief.weights) if weight > 1e-9
    ]


def subset(belief: Distribution, index: Any) -> Distribution:
    """As `belief.at[index]`, but the groups still share the weights of a pooled prior."""
    if isinstance(belief, Mixture):
        return Mixture.unchecked(belief.weights, belief.components.at[index])
    return belief.at[index]


def distinct(belief: Distribution) -> tuple[Ints, Ints]:
    """The first group with each different belief, and each group's place among those."""
    one = belief.components.at[:, 0] if isinstance(belief, Mixture) else belief
    columns = np.array([np.broadcast_to(value, one.batch_shape) for value in one.parameters.values()])
    mixed = np.sqrt([2.0, 3.0, 5.0])[: len(columns)] @ columns  # one sort, where rows would take several
    order = np.argsort(mixed)
    new = np.concatenate([[True], np.diff(columns[:, order]).any(axis=0)])
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(new) - 1
    return order[new], places


def centre(belief: Distribution) -> Floats:
    """The mean. Two measurements alone give a Cauchy, which has none, and its centre stands in."""
    return np.asarray(belief.loc if isinstance(belief, StudentT) else belief.mean)


def quantile(belief: Distribution, level: float) -> Floats:
    """As `belief.quantile`, with fewer inversions of a cdf: they take most of the time with many groups."""
    if isinstance(belief, BetaPrime):
        share = Beta.unchecked(belief.alpha, belief.beta).quantile(level)
        return belief.scale * share / (1 - share) if share.max() < 1 - 1e-5 else belief.quantile(level)
    if isinstance(belief, StudentT):
        freedoms, places = np.unique(belief.df, return_inverse=True)
        standard = StudentT.unchecked(freedoms, 0.0, scale=1.0).quantile(level)
        return np.asarray(belief.loc + belief.scale * standard[places])
    return belief.quantile(level)


def joined(beliefs: Sequence[Distribution]) -> Distribution:
    """Batches of one family, end to end."""
    first: Any = beliefs[0]
    if len(beliefs) == 1:
        return beliefs[0]
    if isinstance(first, Mixture):
        parts = [one.parameters["components"] for one in beliefs]
        weights = [
            np.broadcast_to(one.parameters["weights"], part.batch_shape)
            for one, part in zip(beliefs, parts, strict=True)
        ]
        return Mixture.unchecked(np.concatenate(weights), joined(parts))
    spread = [one.at[...].parameters for one in beliefs]
    return beliefs[0].unchecked(
        **{key: np.concatenate([one[key] for one in spread]) for key in first.parameters}
    )

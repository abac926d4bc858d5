"""Predictives without a closed form: a mixture of the likelihood over draws of the unknowns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly.distributions import Bernoulli, Categorical, Mixture, Weighted
from priorly.distributions.algebra.marginals import mixed
from priorly.distributions.base import Distribution, draw_jointly
from priorly.distributions.graph import substitute
from priorly.distributions.terms import Term, ancestry

_DRAWS, _FEWEST, _MOST_NUMBERS = 4000, 250, 1e7
_MOST_CASES = 32


def predict_by_draws(
    variable: Distribution,
    steps: int | None,
    shared: set[Any],
    unknowns: set[Any],
    fixed: dict[Term, Any],
    draw: Callable[..., dict[Any, Any]],
) -> Distribution:
    """`shared` unknowns keep their posterior, chains go on from their last copy, and all else is new."""
    rng, ahead = np.random.default_rng(0), steps or 1
    count = int(np.clip(_MOST_NUMBERS / (ahead * max(math.prod(variable.value_shape), 1)), _FEWEST, _DRAWS))
    ancestors = ancestry([variable])
    chains: list[Any] = [term for term in ancestors if getattr(term, "chained", False)]
    kept = [term for term in ancestors[:-1] if term in shared]
    drawn = draw(kept + [chain for chain in chains if chain in unknowns], count, rng)
    known = {term: value[None] for term, value in fixed.items()} | {term: drawn[term] for term in kept}
    known.pop(variable, None)
    paths = {chain: _continued(chain, drawn.get(chain), known, count, ahead, rng) for chain in chains}
    known = {
        term: np.tile(v, (ahead,) + (1,) * (v.ndim - 1)) if len(v) > 1 else v for term, v in known.items()
    } | paths
    if variable in paths:
        values = paths[variable].reshape(ahead, count, *variable.batch_shape)
        return _of_path(variable, np.moveaxis(values, 1, 0)[:, slice(None) if steps else 0])
    parts, shares = [], []
    for weights, case in _cases(variable, known, ahead * count, rng):
        draws = draw_jointly(list(case.parents), ahead * count, rng, one_world=False, known=known)
        batch = (ahead * count, *variable.batch_shape)
        belief = case.given(draws, len(batch)).spread_to(batch).at[:]

        def by_draw(array: Any, event_ndim: int = 0) -> Any:
            array = array.reshape(ahead, count, *array.shape[1:])
            return np.moveaxis(array, 1, -1 - event_ndim)[slice(None) if steps else 0]

        masses = (
            by_draw(
                np.broadcast_to(
                    weights.reshape(-1, *(1,) * (len(batch) - 1)) if weights.ndim == 1 else weights, batch
                )
            )
            + 1e-300
        )
        shares.append(masses.mean(axis=-1))
        each = belief.unchecked(
            **{k: by_draw(v, belief.domains[k].ndim) for k, v in belief.parameters.items()}
        )
        parts.append(_over_draws(masses / masses.sum(axis=-1, keepdims=True), each))
    total = parts[0] if len(parts) == 1 else mixed(np.stack(shares, axis=-1), parts)
    assert total is not None
    return total


def _over_draws(weights: Any, each: Any) -> Distribution:
    if isinstance(each, Bernoulli):
        return Bernoulli.unchecked((weights * each.p).sum(axis=-1))
    if isinstance(each, Categorical):
        return Categorical.unchecked((weights[..., None] * each.p).sum(axis=-2))
    return Mixture.unchecked(weights, each)


def _continued(
    chain: Any, past: Any, known: dict[Term, Any], count: int, steps: int, rng: np.random.Generator
) -> Any:
    """The next copies, one step after another along the first axis."""
    known |= draw_jointly(list(chain.parents), count, rng, one_world=False, known=known)
    shape = (count, *chain.batch_shape)
    if past is None or not past.size:
        path = [chain.first.given(known, len(shape))._sample(rng, shape)]
    else:
        path = [chain.step(past.reshape(count, -1, *chain.batch_shape)[:, -1], known, rng)]
    while len(path) < steps:
        path.append(chain.step(path[-1], known, rng))
    return np.concatenate(path)


def _of_path(chain: Any, draws: Any) -> Distribution:
    if chain.categories:
        return Categorical.unchecked((draws[..., None] == np.arange(chain.categories)).mean(axis=0))
    return Weighted.unchecked(draws, np.full(len(draws), 1 / len(draws)), -np.inf, np.inf, 1.0)


def _cases(
    variable: Any, known: dict[Term, Any], count: int, rng: np.random.Generator
) -> list[tuple[Any, Any]]:
    """The model for each value of its new labels, with that value's probability in each draw."""
    cases = [(np.ones(1), variable)]
    for label in ancestry([variable])[:-1]:
        is_new = isinstance(label, Bernoulli | Categorical) and label not in known and not label.value_shape
        if is_new and len(cases) * label.categories <= _MOST_CASES and _is_settled(label, known):  # type: ignore[operator]
            chances = _given(label, known, count, rng).pdf(np.arange(label.categories)[:, None])  # type: ignore[arg-type]
            cases = [
                (weights * chance, substitute([case], {label: np.asarray(value)})[case])
                for weights, case in cases
                for value, chance in enumerate(chances)
            ]
    if not isinstance(variable, Mixture):
        return cases
    return [
        (part * weights.reshape(-1, *(1,) * (part.ndim - 1)), own)
        for weights, case in cases
        for part, own in _parts(case, known, count, rng)
    ]


def _is_settled(label: Term, known: dict[Term, Any]) -> bool:
    return all(term in known or not isinstance(term, Distribution) for term in ancestry(label.parents))


def _given(variable: Any, known: dict[Term, Any], count: int, rng: np.random.Generator) -> Any:
    return variable.given(draw_jointly(list(variable.parents), count, rng, one_world=False, known=known))


def _parts(
    mixture: Any, known: dict[Term, Any], count: int, rng: np.random.Generator
) -> list[tuple[Any, Any]]:
    belief, batch = _given(mixture, known, count, rng), (count, *mixture.batch_shape)
    weights = np.broadcast_to(belief.weights, (*batch, belief._count))
    parts = belief.components
    if belief._stacked:
        parts = [parts.spread_to(weights.shape).at[..., index] for index in range(belief._count)]
    return [(weights[..., index], part) for index, part in enumerate(parts)]

"""Many rows of data as a few that give the same log density, so that a gradient costs less."""

from typing import Any

import numpy as np

from priorly import distributions as d
from priorly._arrays import Floats, Ints
from priorly.distributions.operators import Shape
from priorly.distributions.special import LOG_2PI
from priorly.inference.autodiff.functions import Tensor, sum_of_squares
from priorly.inference.autodiff.tape import Linear
from priorly.inference.autodiff.tensor import compact, spread
from priorly.inference.density.families import location_and_scale, log_density

_FEW = 32  # rows, which are not worth a look
_WORTHWHILE = 0.7  # the share of the rows that may be left
_MOST_QR_WORK, _QR_ROWS = 5e9, 20_000  # multiplications, and rows at a time


def total_log_density(belief: Any, x: Any, weights: Any, shape: Shape) -> Any:
    """The weighted sum over rows of this `shape`."""
    if isinstance(belief, d.Normal):
        loc, scale = location_and_scale(belief)
        if scale.size == 1 if isinstance(scale, Tensor) else np.isfinite(scale).all():
            return _normal_total(np.broadcast_to(loc - x, shape), scale, np.broadcast_to(weights, shape))
    is_plain = belief.discrete and not belief.event_shape and not isinstance(belief, d.Mixture)
    if is_plain and np.prod(shape) >= _FEW:
        if (total := _pooled_total(belief, x, weights, shape)) is not None:
            return total
        if found := _alike([x, *_leaves(belief)], shape):
            weights, rows = (
                np.bincount(found[0], np.broadcast_to(weights, shape).ravel()),
                np.unravel_index(found[1], shape),
            )
            belief, x, shape = _rows_of(belief, rows, shape), _taken(x, rows, shape, 0), weights.shape
    return np.sum(np.broadcast_to(log_density(belief, x) * weights, shape))


def _pooled_total(belief: Any, x: Any, weights: Any, shape: Shape) -> Any:
    """Rows with one rate or chance count as one, by their sufficient statistics. Otherwise None."""
    if isinstance(belief, d.Poisson):
        family, keywords, unknown, amounts = d.Poisson, ("rate", "exposure"), belief.rate, belief.exposure
    elif isinstance(belief, d.Binomial):
        family, keywords, unknown, amounts = d.Binomial, ("p", "trials"), belief.p, belief.trials  # type: ignore[assignment]
    else:
        return None
    if isinstance(amounts, Tensor) or not (found := _alike([unknown], shape)):
        return None
    counts, totals = (
        np.bincount(found[0], np.broadcast_to(own * weights, shape).ravel()) for own in (x, amounts)
    )

    def density(value: Any, amount: Any, count: Any) -> Any:
        return log_density(family.unchecked(**dict(zip(keywords, (value, amount), strict=True))), count)

    # The two forms differ by a constant, which any value of the unknown shows.
    constant = (
        np.sum(np.broadcast_to(density(0.5, amounts, x) * weights, shape))
        - density(0.5, totals, counts).sum()
    )
    return (
        np.sum(density(_taken(unknown, np.unravel_index(found[1], shape), shape, 0), totals, counts))
        + constant
    )


def _leaves(belief: Any) -> list[Any]:
    """The parameters, with a leaf for each entry of a vector."""
    leaves = []
    for keyword, value in belief.parameters.items():
        if isinstance(value, d.Distribution):
            leaves += _leaves(value)
        elif not belief.domains[keyword].ndim:
            leaves.append(value)
        elif value.size > value.shape[-1]:
            leaves += [value[..., index] for index in range(value.shape[-1])]
    return leaves


def _taken(value: Any, rows: Any, shape: Shape, event_ndim: int) -> Any:
    event = value.shape[value.ndim - event_ndim :]
    return (
        value.reshape(event) if value.size == np.prod(event) else np.broadcast_to(value, shape + event)[rows]
    )


def _rows_of(belief: Any, rows: Any, shape: Shape) -> Any:
    return belief.unchecked(
        **{
            key: _rows_of(value, rows, shape)
            if isinstance(value, d.Distribution)
            else _taken(value, rows, shape, belief.domains[key].ndim)
            for key, value in belief.parameters.items()
        }
    )


def _fingerprint(value: Any, rng: np.random.Generator, offsets: bool) -> Any:
    """Equal for entries that are the same affine function, and as a rule unequal otherwise."""
    if not isinstance(value, Tensor):
        return np.nan_to_num(value, posinf=0.5**0.5, neginf=-(0.3**0.5)) * rng.random()
    if value.link:
        return _fingerprint(value.argument, rng, offsets)
    total = compact(value.form[1]) * rng.random() if offsets else 0.0
    for coefficients, slots in value.form[0]:
        codes = np.sin(compact(slots) * rng.random() + rng.random())
        total = total + np.einsum("...k,...k->...", coefficients, np.broadcast_to(codes, slots.shape))
    return total


def _alike(values: list[Any], shape: Shape, *, offsets: bool = True) -> tuple[Ints, Ints] | None:
    """The kind of each row, and one row of each kind. None if few rows are alike."""
    rng = np.random.default_rng(0)

    def keys() -> Floats:
        return np.broadcast_to(sum(_fingerprint(value, rng, offsets) for value in values), shape).ravel()

    first = keys()
    if len(np.unique(first)) > _WORTHWHILE * len(first):
        return None
    _, examples, kinds = np.unique(first, return_index=True, return_inverse=True)
    second = keys()  # another fingerprint exposes a chance collision
    return (kinds, examples) if np.array_equal(second[examples][kinds], second) else None


def _normal_total(errors: Any, scale: Any, weights: Floats) -> Any:
    constant = -weights.sum() * LOG_2PI / 2
    if isinstance(scale, Tensor):
        squares, scale = _squares(errors * np.sqrt(compact(weights))), scale.reshape(())
        return constant - weights.sum() * np.log(scale) - 0.5 * squares * scale**-2.0
    return (
        constant
        - (weights * np.log(scale)).sum()
        - 0.5 * _squares(errors * (np.sqrt(compact(weights)) / scale))
    )


def _squares(errors: Any) -> Any:
    """The sum of squares, through the means of rows that are alike, and then a QR factorisation."""
    if not isinstance(errors, Tensor) or errors.size < _FEW or errors.start is not None or errors.link:
        return sum_of_squares(errors)
    errors, within = errors.reshape(-1), 0.0
    if found := _alike([errors], errors.shape, offsets=False):
        (kinds, examples), offsets = found, errors.form[1]
        counts, gaps = np.bincount(kinds), offsets - offsets[examples][kinds]
        shifts = np.bincount(kinds, gaps) / counts
        errors, within = (errors[examples] + shifts) * np.sqrt(counts), np.square(gaps - shifts[kinds]).sum()
    (parts, offsets), rows = errors.form, errors.size
    slots = np.unique(np.concatenate([compact(part.slots).ravel() for part in parts]))
    order = len(slots) + 1
    if order**2 > rows * errors.width or 2 * order > rows or rows * order**2 > _MOST_QR_WORK:
        return sum_of_squares(errors) + within
    upper: Any = np.zeros((0, order))
    for first in range(0, rows, _QR_ROWS):
        chunk = slice(first, first + _QR_ROWS)
        dense = np.zeros((len(offsets[chunk]), order))
        dense[:, -1] = offsets[chunk]
        for coefficients, own in parts:
            for values, column in zip(coefficients[chunk].T, own[chunk].T, strict=True):
                dense[np.arange(len(dense)), np.searchsorted(slots, column)] += values
        upper = np.linalg.qr(np.vstack([upper, dense]), mode="r")
    part = Linear(upper[:, :-1], spread(slots, (order, order - 1)))
    return sum_of_squares(Tensor(errors.tape, (order,), ([part], upper[:, -1]))) + within

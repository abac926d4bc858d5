"""Sufficient statistics: many rows of data as a few, so that each later pass costs nothing per row."""

from dataclasses import replace
from typing import Any

import numpy as np

from priorly import distributions as d
from priorly.conjugate.square_root import triangle
from priorly.distributions.algebra.forms import Form, Product, width
from priorly.inference.messages.clauses import Clause, Origin

_FEW = 64  # rows


def condensed(clause: Clause) -> Clause:
    if not clause.observed or clause.rows < _FEW or len(clause.value) > 1 or clause.value[0].uses:
        return clause
    if any(
        len(selector.copies) >= clause.rows / 2 and selector.variable.per_observation
        for selector in clause.selectors
    ):
        return clause
    if isinstance(clause.family, d.Normal) and not clause.selectors:
        return _by_least_squares(clause)
    return _by_repeats(clause) if clause.family.discrete and not clause.family.event_shape else clause


def _arrays(forms: list[Form]) -> list[Any]:
    return [
        array for form in forms for p in form for array in (p.coefficients, *(use.entries for use in p.uses))
    ]


def _kinds(arrays: list[Any], rows: int) -> tuple[Any, Any] | None:
    """The kind of each row by its whole numbers, and one row of each kind. None if few rows are alike."""
    keys, count = np.zeros(rows, np.int64), 1
    for array in arrays:
        for column in np.moveaxis(array, 1, -1).reshape(-1, array.shape[1]) if array.shape[1] > 1 else ():
            whole = column.astype(np.int64, copy=False)
            low, span = int(whole.min()), int(whole.max()) - int(whole.min()) + 1
            if count * span > 1 << 60 or (whole is not column and np.any(whole != column)):
                return None
            keys, count = keys * span + (whole - low), count * span
            if count > 4 * rows:
                distinct, keys = np.unique(keys, return_inverse=True)
                count = len(distinct)
    example = np.full(count, -1)
    example[keys[::-1]] = np.arange(rows - 1, -1, -1)
    used = example >= 0
    return ((np.cumsum(used) - 1)[keys], example[used]) if 2 * used.sum() < rows else None


def _taken(form: Form, rows: Any) -> Form:
    return [product.mapped(lambda array: array[:, rows] if array.shape[1] > 1 else array) for product in form]


def _by_repeats(clause: Clause) -> Clause:
    """Equal rows become one, with a weight."""
    arrays = _arrays([clause.value, *clause.parameters.values()]) + [s.copies[None] for s in clause.selectors]
    if (clause.weights is not None and len(clause.weights) > 1) or not (found := _kinds(arrays, clause.rows)):
        return clause
    (kinds, rows), (values, kept) = found, clause.origin
    weights = None if clause.weights is None else np.broadcast_to(clause.weights[0], clause.rows)
    return replace(
        clause,
        value=_taken(clause.value, rows),
        parameters={keyword: _taken(form, rows) for keyword, form in clause.parameters.items()},
        selectors=[s._replace(copies=s.copies[rows]) if len(s.copies) > 1 else s for s in clause.selectors],
        rows=len(rows),
        weights=np.bincount(kinds, weights).astype(float)[None],
        origin=Origin(values, rows if kept is None else kept[rows]),
    )


def _by_least_squares(clause: Clause) -> Clause:
    """Rows that use the same entries become the triangle of their QR factorisation."""
    (_, mean), (keyword, spread) = clause.parameters.items()
    terms = [product for product in mean if product.uses]
    entries = [use.entries for product in terms for use in product.uses]
    if not (found := _kinds(entries + _arrays([spread]), clause.rows)):
        return clause
    (kinds, rows), order = found, sum(map(width, terms)) + 1
    varying = any(product.coefficients.shape[1] > 1 for product in terms)
    if len(rows) * (order + 20 * (len(rows) > 1) if varying else 2) > clause.rows / 2:
        return clause
    y = clause.value[0].coefficients[0, :, 0] - sum(
        p.coefficients[0].sum(axis=-1) for p in mean if not p.uses
    )
    weights = None if clause.weights is None else np.broadcast_to(clause.weights[0], clause.rows)
    counts = np.bincount(kinds, weights).astype(float)
    columns = [np.broadcast_to(p.coefficients[0], (clause.rows if varying else 1, width(p))) for p in terms]
    if varying:
        equations = np.column_stack([*columns, y])
        equations = equations if weights is None else equations * np.sqrt(weights)[:, None]
        parts = [equations]
        if len(rows) > 1:
            parts = np.split(equations[np.argsort(kinds, kind="stable")], np.cumsum(np.bincount(kinds))[:-1])
        upper = np.stack([triangle(part) for part in parts])
    else:  # only the mean of each kind counts, and the scatter about it
        scale = 1.0 if weights is None else weights
        errors = y - y[rows][kinds]
        shift = np.bincount(kinds, scale * errors) / counts
        upper = np.zeros((len(rows), 2, order))
        upper[:, 0, :-1], upper[:, 0, -1] = np.hstack([np.zeros((1, 0)), *columns]), y[rows] + shift
        upper[:, 0] *= np.sqrt(counts)[:, None]
        upper[:, 1, -1] = np.sqrt(np.bincount(kinds, scale * (errors - shift[kinds]) ** 2))
    height = upper.shape[1]
    rows, blocks = (
        np.repeat(rows, height),
        np.split(upper.reshape(1, -1, order), np.cumsum([*map(width, terms)]), axis=2),
    )
    products = [Product(block, own.uses) for own, block in zip(_taken(terms, rows), blocks, strict=False)]
    return replace(
        clause,
        value=[Product(blocks[-1])],
        parameters={"mean": products or [Product(np.zeros((1, 1, 1)))], keyword: _taken(spread, rows)},
        rows=len(rows),
        weights=None,
        counts=np.repeat(counts / height, height)[None, None],
    )

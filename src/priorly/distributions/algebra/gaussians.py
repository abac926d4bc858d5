"""The marginal of a Gaussian whose mean is linear in other Gaussians, all on one precision or on none."""

import math
from typing import Any

import numpy as np
import scipy  # loads `sparse` only when that is used

from priorly.distributions.algebra.forms import Expander, Form, width
from priorly.distributions.algebra.spreads import Spread, gamma_terms, spread_of
from priorly.distributions.base import Distribution
from priorly.distributions.families.real import Normal, StudentT
from priorly.distributions.families.vectors import MultivariateNormal, MultivariateStudentT, factorise
from priorly.distributions.terms import Shape, Term
from priorly.errors import ModelError


class _Innovations(Expander):
    """Writes each Gaussian as its mean plus its own noise, for which the variable then stands."""

    def variable(self, variable: Any) -> Form:
        if not isinstance(variable, Normal | MultivariateNormal):
            raise ModelError("not a Gaussian")
        rank = len(variable.value_shape) + 1
        mean = [self.padded(product, rank) for product in self(variable.parameters["mean"])]
        return mean + super().variable(variable)


def gaussian_marginal(model: Normal | MultivariateNormal) -> Distribution | None:
    try:
        form = _Innovations()(model)
    except ModelError:
        return None
    noise, shape, event = spread_of(model), model.value_shape, model.event_shape
    if noise is None or any(len(product.uses) > 1 for product in form):
        return None
    mean = np.zeros(shape) + sum(product.coefficients[..., 0] for product in form if not product.uses)
    sources: dict[Term, Form] = {}
    for product in form:
        if product.uses:
            sources.setdefault(product.uses[0].variable, []).append(product)
    on_matrix = noise.precision is not None and bool(noise.precision.event_shape)
    var = np.zeros(model.batch_shape if on_matrix else shape + event)
    for source, products in sources.items():
        spread = spread_of(source)  # type: ignore[arg-type]
        if spread is None or spread.precision is not noise.precision:
            return None
        loads = _loads(products, shape, source)
        if noise.precision is not None and not _share_copies(loads, model, noise, source, spread):
            return None
        part = _matrix_share(loads, source, spread) if on_matrix else _variance(loads, source, spread, event)
        if part is None:
            return None
        var += part.reshape(var.shape)
    return _belief(mean, var, noise, event)


def _loads(products: Form, shape: Shape, source: Any) -> Any:
    """How much of each entry of the source each entry of the model holds."""
    values, columns = [], []
    for product in products:
        full = (*shape, width(product))
        values.append(np.broadcast_to(product.coefficients, full).reshape(-1, full[-1]))
        columns.append(np.broadcast_to(product.uses[0].entries, full).reshape(-1, full[-1]))
    data, rows = np.hstack(values), math.prod(shape)
    parts = (data.ravel(), np.hstack(columns).ravel(), np.arange(rows + 1) * data.shape[1])
    loads = scipy.sparse.csr_array(parts, shape=(rows, math.prod(source.value_shape)))
    loads.sum_duplicates()
    loads.eliminate_zeros()
    return loads


def _by_entry(values: Any, gaussian: Any) -> Any:
    per_copy = np.broadcast_to(values, gaussian.batch_shape)
    return np.repeat(per_copy.ravel(), math.prod(gaussian.event_shape))


def _share_copies(loads: Any, model: Any, noise: Spread, source: Any, spread: Spread) -> bool:
    rows, columns = loads.nonzero()
    return np.array_equal(_by_entry(noise.copies, model)[rows], _by_entry(spread.copies, source)[columns])


def _variance(loads: Any, source: Any, spread: Spread, event: Shape) -> Any:
    if source.event_shape:
        order = source.event_shape[0]
        cov = np.broadcast_to(spread.var, (*source.value_shape, order)).reshape(-1, order, order)
        flat = np.isinf(np.diagonal(cov, axis1=1, axis2=2))
        root = np.where(flat[..., None], 0.0, factorise(np.where(np.isinf(cov), 1.0, cov)).root)
        blocks = scipy.sparse.bsr_array((root, np.arange(len(cov)), np.arange(len(cov) + 1)))
        loads = scipy.sparse.hstack([loads @ blocks.tocsr(), loads[:, flat.ravel()]], format="csr")
        variances = np.concatenate([np.ones(flat.size), np.full(flat.sum(), np.inf)])
    else:
        variances = _by_entry(spread.var, source)
    if not event:
        return loads.multiply(loads) @ variances
    parts = [loads[index :: event[0]] for index in range(event[0])]
    return np.stack([left.multiply(right) @ variances for left in parts for right in parts], axis=-1)


def _matrix_share(loads: Any, source: Any, spread: Spread) -> Any:
    """The multiple of the unknown covariance that a source adds, if it enters as whole vectors."""
    order = source.event_shape[0]
    whole = loads[::order][:, ::order]
    if (scipy.sparse.kron(whole, scipy.sparse.eye_array(order)) != loads).nnz:
        return None
    return whole.multiply(whole) @ np.broadcast_to(spread.var, source.batch_shape).ravel()


def _belief(mean: Any, var: Any, noise: Spread, event: Shape) -> Distribution:
    precision = noise.precision
    if precision is None:
        return (
            MultivariateNormal.unchecked(mean, cov=var)
            if event
            else Normal.unchecked(mean[()], sd=np.sqrt(var))
        )
    if precision.batch_shape:
        precision = precision.at[np.unravel_index(noise.copies, precision.batch_shape)]
    if precision.event_shape:
        df = precision.df - event[0] + 1
        return MultivariateStudentT.unchecked(df, mean, scale=precision.scatter * (var / df)[..., None, None])
    shape, rate = gamma_terms(precision)
    if event:
        return MultivariateStudentT.unchecked(2 * shape, mean, scale=var * (rate / shape)[..., None, None])
    return StudentT.unchecked(2 * shape, mean[()], scale=np.sqrt(var * rate / shape))

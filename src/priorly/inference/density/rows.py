"""The log density of observed rows, some of which may be missing or impossible."""

from typing import Any

import numpy as np

from priorly import distributions as d
from priorly._arrays import Bools, Floats, require
from priorly.distributions.families.outcomes import CountVector
from priorly.distributions.families.wrappers import Wrapper
from priorly.inference.autodiff.functions import Tensor
from priorly.inference.density.families import log_density
from priorly.inference.density.tails import is_known
from priorly.inference.model.observations import data_name

_OPEN = (
    d.Gamma | d.InverseGamma | d.LogNormal | d.Weibull | d.BetaPrime | d.Beta | d.Dirichlet
)  # at their ends


def present_rows(variable: Any, values: Floats) -> Any:
    """Those with a value. Only a multivariate Normal's may lack some entries."""
    require(~np.isinf(values), values, data_name(variable), "a finite number or missing")
    event = tuple(range(-len(variable.event_shape), 0))
    missing = np.isnan(values)
    empty = missing.all(axis=event, keepdims=True)
    if not isinstance(
        variable._parts[0] if isinstance(variable, d.Mixture) else variable, d.MultivariateNormal
    ):
        require(~missing | empty, values, data_name(variable), "a number, unless its whole row is missing")
    present: Any = ~empty.reshape(values.shape[: values.ndim - len(event)])
    return present


def possible_rows(belief: Any, x: Floats) -> Any:
    """Those that are within the support for some value of the unknown parameters."""
    inner = belief.inner if isinstance(belief, Wrapper) else belief
    is_open = isinstance(inner, _OPEN) and not isinstance(inner, d.Exponential)
    possible = x == np.floor(x) if belief.discrete else np.ones(x.shape, bool)
    for side, own, outer in zip((1, -1), inner.support, belief.support, strict=True):
        if not isinstance(outer, Tensor):
            possible &= ~(
                side * (x - (outer[..., None] if isinstance(belief, CountVector) and side < 0 else outer)) < 0
            )
        if is_open:
            possible &= x != own
    if isinstance(belief, d.Dirichlet | CountVector):
        possible &= (abs(x.sum(axis=-1) - getattr(belief, "trials", 1.0)) < 1e-5)[..., None]
    return possible.all(axis=tuple(range(-len(belief.event_shape), 0)))


def filled(x: Floats, usable: Bools) -> Floats:
    """With a usable row in the place of each other one, so that no constant of the tape is NaN."""
    if usable.all() or not usable.any():
        return x
    copy = x.copy()
    copy[~usable] = x[np.unravel_index(usable.argmax(), usable.shape)]
    return copy


def row_densities(belief: Any, x: Floats, present: Bools) -> tuple[Any, Bools]:
    """0 where a row is missing and -inf where it is impossible; and which rows are possible or missing."""
    if is_known(belief) and not (belief.event_shape and np.isnan(x[present]).any()):
        densities = np.where(present, belief._logpdf(filled(x, present)), 0.0)
        return densities, densities > -np.inf
    usable = present & possible_rows(belief, x)
    otherwise = np.where(present, -np.inf, 0.0)
    return np.where(
        usable, log_density(belief, filled(x, usable)), otherwise
    ) if usable.any() else otherwise, usable | ~present

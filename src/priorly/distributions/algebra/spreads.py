"""The spread of a Gaussian, however it was stated, as a multiple of one unknown precision or of none."""

from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Ints
from priorly.distributions.algebra.forms import Expander, link_of
from priorly.distributions.families.matrices import InverseWishart, Wishart
from priorly.distributions.families.positive import Gamma, InverseGamma
from priorly.distributions.families.real import Normal
from priorly.distributions.families.vectors import MultivariateNormal, inverse
from priorly.distributions.terms import Term
from priorly.errors import ModelError

_CONJUGATE = {"precision": (Gamma, Wishart), "var": (InverseGamma,), "cov": (InverseGamma, InverseWishart)}


class Spread(NamedTuple):
    """A variance, or a covariance matrix, at a precision of 1; a number if the precision is a matrix."""

    var: Any
    precision: Any = None  # a Gamma or Wishart, or the Inverse of one; None if all is known
    copies: Ints = np.zeros((), np.int64)


def spread_of(gaussian: Normal | MultivariateNormal) -> Spread | None:
    """None if the spread is not a multiple of one conjugate belief."""
    keyword, value = list(gaussian.parameters.items())[-1]
    if not isinstance(value, Term):
        with np.errstate(divide="ignore"):
            return Spread(gaussian._var() if isinstance(gaussian, Normal) else gaussian._cov())
    link = link_of(value, 0) or link_of(value, 2)
    if link is None or link.variable.is_model or not isinstance(link.variable, _CONJUGATE.get(keyword, ())):
        return None
    variable, factor, copies = link
    if isinstance(gaussian, MultivariateNormal) and not variable.event_shape:
        if copies.shape[-2:] != (1, 1):
            return None
        matrix = gaussian.domains[keyword].check(factor, keyword)
        return Spread(inverse(matrix) if keyword == "precision" else matrix, variable, copies[..., 0, 0])
    if len(variable.event_shape) != 2 * len(gaussian.event_shape) or not np.all(factor > 0):
        return None
    return Spread(1 / factor if keyword == "precision" else factor, variable, copies)


def regressors(term: Any) -> tuple[Any, Any] | None:
    """The weights w and the matrix X if `term` is X @ w."""
    try:
        (coefficients, ((weights, entries),)), *others = Expander()(term)
    except (ModelError, ValueError):
        return None
    whole = entries.size == entries.shape[-1] and np.array_equal(entries.ravel(), np.arange(entries.size))
    if others or not whole or weights.value_shape != coefficients.shape[-1:]:
        return None
    return weights, coefficients


def gamma_terms(precision: Gamma | InverseGamma) -> tuple[Any, Any]:
    """The shape and the rate of the Gamma, or of the reciprocal of the InverseGamma."""
    return precision.shape, precision.rate if isinstance(precision, Gamma) else precision.scale

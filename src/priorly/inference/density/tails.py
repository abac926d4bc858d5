"""Log tail probabilities that a tape can record, and the densities that need them."""

import math
from typing import Any

import numpy as np
from scipy import special

from priorly import distributions as d
from priorly.errors import ModelError
from priorly.inference.autodiff.functions import Tensor, log_complement, log_sum_exp
from priorly.inference.density.families import inside, location_and_scale, log_density

# The exp-sinh rule on (0, inf) (Takahasi and Mori, 1974), for a tail that falls on a scale of about 1.
_STEPS = np.arange(-3.2, 3.3, 0.16)
_NODES = np.exp(math.pi / 2 * np.sinh(_STEPS))
_LOG_MASSES = np.log(0.16 * math.pi / 2 * np.cosh(_STEPS) * _NODES)
_FURTHEST = 300.0  # on a log scale, so that a node never overflows
_MOST_TERMS = 1e7  # of the sums over the values of a discrete family


def is_known(belief: Any) -> bool:
    """Whether no parameter is a tensor."""
    parts = [
        part
        for value in belief.parameters.values()
        for part in (value if isinstance(value, list) else [value])
    ]
    return all(is_known(p) if isinstance(p, d.Distribution) else not isinstance(p, Tensor) for p in parts)


def log_tail(belief: Any, x: Any, upper: bool) -> Any:
    """The log probability of `x` or more if `upper`, or else of `x` or less, for `x` in the support."""
    if is_known(belief) and not isinstance(x, Tensor):
        return np.log(belief._survival(np.ceil(x) - 1 if belief.discrete else x) if upper else belief._cdf(x))
    if belief.discrete:
        return _by_summation(belief, x, upper)
    sign = -1.0 if upper else 1.0
    if isinstance(belief, d.LogNormal):
        belief, x = d.Normal.unchecked(belief.log_mean, sd=belief.log_sd), np.log(x)
    if isinstance(belief, d.Normal | d.Cauchy | d.Laplace):
        loc, scale = location_and_scale(belief)
        z = sign * (x - loc) / scale
        if isinstance(belief, d.Laplace):
            return np.where(np.less(z, 0.0), z - math.log(2), np.log1p(-0.5 * np.exp(-np.absolute(z))))
        return special.log_ndtr(z) if isinstance(belief, d.Normal) else np.log(0.5 + np.arctan(z) / math.pi)
    match belief:
        case d.Exponential():
            log_survival = -belief.rate * x
        case d.Weibull():
            log_survival = -np.exp(belief.shape * (np.log(x) - np.log(belief.scale)))
        case d.Lomax():
            log_survival = -belief.shape * np.log1p(x / belief.scale)
        case d.HalfNormal():
            log_survival = math.log(2) + special.log_ndtr(-x / belief.scale)
        case d.HalfCauchy():
            log_survival = np.log(np.arctan(belief.scale / x) * 2 / math.pi)
        case d.Uniform():
            log_survival = np.log((belief.upper - x) / (belief.upper - belief.lower))
        case _:
            return _by_quadrature(belief, x, sign)
    return log_survival if upper else np.log(-np.expm1(log_survival))


def _with_nodes(belief: Any, *others: Any) -> int:
    """The number of axes that an array needs for its first to run over nodes."""
    return 1 + max(map(np.ndim, [*belief.parameters.values(), *others]))


def _by_summation(belief: Any, x: Any, upper: bool) -> Any:
    if isinstance(x, Tensor):
        raise ModelError(f"the bounds of a {type(belief).__name__} must be numbers")
    last = np.ceil(x) - 1 if upper else np.floor(x)
    if (np.max(last) + 1) * math.prod(belief.batch_shape) > _MOST_TERMS:
        raise ModelError(f"a {type(belief).__name__} cannot be bounded as high as {np.max(x):,.0f}")
    values = np.arange(max(np.max(last), 0) + 1).reshape(-1, *(1,) * (_with_nodes(belief, x) - 1))
    lowest, highest = belief.support
    counted = (values <= last) & (values >= lowest) & (values <= highest)
    below = log_sum_exp(
        log_density(belief, np.clip(values, lowest, highest)) + np.where(counted, 0.0, -np.inf)
    )
    return log_complement(np.exp(below)) if upper else below


def _by_quadrature(belief: Any, x: Any, sign: float) -> Any:
    """The tail that leads away from the mode is integrated, on a scale without bounds."""
    match belief:
        case d.StudentT():
            at, centre, width = x, belief.loc, belief.scale + np.absolute(x - belief.loc) / belief.df
        case d.Gamma():
            at, centre, width = np.log(x), np.log(belief.shape / belief.rate), belief.shape**-0.5
        case d.InverseGamma():
            at, centre, width = np.log(x), np.log(belief.scale / belief.shape), belief.shape**-0.5
        case d.Beta() | d.BetaPrime():
            at = special.logit(x) if isinstance(belief, d.Beta) else np.log(x)
            centre = np.log(belief.alpha / belief.beta * getattr(belief, "scale", 1.0))
            width = np.sqrt(1 / belief.alpha + 1 / belief.beta)
        case _:
            raise ModelError(
                f"a {type(belief).__name__} with unknown parameters cannot be truncated or censored"
            )
    side = 2.0 * np.greater(at, centre) - 1
    shape = (-1, *(1,) * (_with_nodes(belief, x) - 1))
    reach = width * _NODES.reshape(shape)
    if isinstance(belief, d.StudentT):
        logs = log_density(belief, at + side * reach)
    elif isinstance(belief, d.Beta):
        nodes = special.expit(at + side * np.minimum(reach, _FURTHEST))
        logs = log_density(belief, nodes) + np.log(nodes) + log_complement(nodes)
    else:
        nodes = at + side * np.minimum(reach, _FURTHEST)
        logs = log_density(belief, np.exp(nodes)) + nodes
    outer = log_sum_exp(logs + _LOG_MASSES.reshape(shape)) + np.log(width)
    return np.where(np.less(side * sign, 0.0), outer, log_complement(np.exp(outer)))


def _beyond(inner: Any, bound: Any, upper: bool, filler: Any) -> Any:
    """The probability beyond a bound, or None if that is nothing. `filler` is a value within the support."""
    end = inner.support[upper]
    if isinstance(bound, Tensor) or isinstance(end, Tensor):
        return np.exp(log_tail(inner, bound, upper))
    if inner.discrete:
        bound = np.floor(bound) + 1 if upper else np.ceil(bound) - 1
    cuts = (bound < end if upper else bound > end) | ((bound == end) & inner.discrete & np.isfinite(bound))
    if not np.any(cuts):
        return None
    beyond = np.exp(log_tail(inner, bound if np.all(cuts) else np.where(cuts, bound, filler), upper))
    return beyond * cuts


@log_density.register
def _truncated(belief: d.Truncated, x: Any) -> Any:
    inner, lower, upper = belief.inner, belief.lower, belief.upper
    density = log_density(inner, x) + inside(x, lower, upper)
    if is_known(belief):
        _, first, last = belief._ends()
        mass = abs(last - first)
        return density - np.where(is_flat(inner), 0.0, np.log(mass))
    filler = 0.5 if not inner.discrete else 1.0
    below, above = _beyond(inner, lower, False, filler), _beyond(inner, upper, True, filler)
    if below is None or above is None:
        if below is above:
            return density
        bound = upper if below is None else lower
        if isinstance(bound, Tensor) or np.all((bound > inner.support[0]) & (bound < inner.support[1])):
            return density - log_tail(inner, bound, above is None)  # directly, which keeps its digits
    return density - np.log1p(-sum(part for part in (below, above) if part is not None))


def is_flat(belief: Any) -> Any:
    is_spread = isinstance(belief, d.Normal | d.StudentT | d.Laplace)
    return is_spread and np.isinf(location_and_scale(belief)[1])


@log_density.register
def _censored(belief: d.Censored, x: Any) -> Any:
    density = log_density(belief.inner, x)
    for upper, bound in ((False, belief.lower), (True, belief.upper)):
        if np.any(at_bound := x == bound):
            # A bound that all rows share gives one tail probability for each set of parameters.
            tail = log_tail(belief.inner, bound if np.size(bound) == 1 else x, upper)
            density = np.where(at_bound, tail, density)
    return density


@log_density.register
def _ordered(belief: d.Ordered, x: Any) -> Any:
    each = log_density(belief.inner, x)
    is_proper = not is_known(belief) or not np.any(is_flat(getattr(belief.inner, "inner", belief.inner)))
    normaliser = belief.log_normaliser() if is_proper else 0.0
    return np.sum(np.broadcast_to(each, np.broadcast_shapes(np.shape(each), x.shape)), -1) - normaliser

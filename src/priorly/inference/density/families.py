"""The log density of each family, in operations that a tape can record.

A value or a parameter is a tensor or an array. Values are taken to be within the support, and a parameter
outside its range gives NaN.
"""

import math
from functools import singledispatch
from typing import Any

import numpy as np
from scipy import special

from priorly import distributions as d
from priorly.distributions.families.counts import RunLength
from priorly.distributions.families.matrices import RandomMatrix
from priorly.distributions.families.real import LocationScale
from priorly.distributions.special import LOG_2PI
from priorly.errors import ModelError, UndefinedError
from priorly.inference.autodiff.functions import (
    Tensor,
    cholesky,
    log_complement,
    log_softmax,
    log_sum_exp,
    softplus,
    solve_lower,
)
from priorly.numerics.transforms import to_free

_TINY = 1e-300  # added to what may be zero, where its log is multiplied by zero
_KERNELS = 64  # that stand for the points of a `Weighted` prior
_gammaln = special.gammaln


@singledispatch
def log_density(belief: Any, x: Any) -> Any:
    """Of each entry of the batch."""
    raise ModelError(f"the parameters of a {type(belief).__name__} cannot be inferred")


def _times_log(factor: Any, x: Any) -> Any:
    """factor * log(x), which is 0 where both are."""
    if isinstance(factor, Tensor) or getattr(x, "link", None):
        return factor * np.log(x)
    return factor * np.log(x + _TINY if np.size(x) == 1 and not np.all(factor) else x + _TINY * (factor == 0))


def _times_log_complement(factor: Any, p: Any) -> Any:
    return factor * log_complement(p) if getattr(p, "link", None) else _times_log(factor, 1 - p)


def _log_beta(a: Any, b: Any) -> Any:
    return _gammaln(a) + _gammaln(b) - _gammaln(a + b)


def _log_choose(n: Any, k: Any) -> Any:
    return _gammaln(n + 1) - _gammaln(k + 1) - _gammaln(n - k + 1)


def _picked(table: Any, index: Any) -> Any:
    """The entries of the last axis at `index`."""
    if np.size(index) == 1:
        return table[..., int(np.ravel(index)[0])]
    rows = np.indices(table.shape[:-1], sparse=True)
    return table[*rows, np.asarray(index, dtype=np.intp)]


def location_and_scale(belief: Any) -> tuple[Any, Any]:
    loc, scale = (
        (belief._mean(), belief._sd()) if isinstance(belief, d.Normal) else (belief.loc, belief.scale)
    )
    if not isinstance(scale, Tensor) and not np.all(scale):
        raise certainty_error(belief)
    return loc, scale


def certainty_error(belief: Any) -> ModelError:
    return ModelError(
        f"a {type(belief).__name__} has no spread in some direction, so it has no density; give it a small "
        "one, or use its mean in its place"
    )


def standard_log_density(belief: Any, z: Any) -> Any:
    """That of a location-scale family at location 0 and scale 1."""
    if isinstance(belief, d.StudentT):
        df = belief.df
        peak = _gammaln((df + 1) / 2) - _gammaln(df / 2) - np.log(df * math.pi) / 2
        return peak - (df + 1) / 2 * np.log1p(np.square(z) / df)
    return (
        -math.log(2) - np.absolute(z) if isinstance(belief, d.Laplace) else -0.5 * np.square(z) - LOG_2PI / 2
    )


@log_density.register(d.Normal)
@log_density.register(LocationScale)
def _location_scale(belief: Any, x: Any) -> Any:
    loc, scale = location_and_scale(belief)
    if isinstance(scale, Tensor) or np.isfinite(scale).all():
        return standard_log_density(belief, (x - loc) / scale) - np.log(scale)
    is_flat = np.isinf(scale)  # a flat prior has density 1
    return (
        standard_log_density(belief, (x - loc) / scale) - np.log(np.where(is_flat, 1.0, scale))
    ) * ~is_flat


@log_density.register
def _uniform(belief: d.Uniform, x: Any) -> Any:
    return inside(x, belief.lower, belief.upper) - np.log(belief.upper - belief.lower)


def inside(x: Any, lower: Any, upper: Any) -> Any:
    """0, or -inf where data are beyond a bound that is unknown. An unknown value is always within."""
    ends = [(lower, x)] * isinstance(lower, Tensor) + [(x, upper)] * isinstance(upper, Tensor)
    return 0.0 if isinstance(x, Tensor) else sum(np.log(np.less_equal(*pair)) for pair in ends)


@log_density.register
def _gamma(belief: d.Gamma, x: Any) -> Any:
    shape, rate = belief.shape, belief.rate
    power = 0.0 if isinstance(belief, d.Exponential) else (shape - 1) * np.log(x) - _gammaln(shape)
    return shape * np.log(rate) - rate * x + power


@log_density.register
def _inverse_gamma(belief: d.InverseGamma, x: Any) -> Any:
    shape, scale = belief.shape, belief.scale
    return shape * np.log(scale) - _gammaln(shape) - (shape + 1) * np.log(x) - scale / x


@log_density.register
def _log_normal(belief: d.LogNormal, x: Any) -> Any:
    return _location_scale(d.Normal.unchecked(belief.log_mean, sd=belief.log_sd), np.log(x)) - np.log(x)


@log_density.register
def _half_normal(belief: d.HalfNormal, x: Any) -> Any:
    return math.log(2 / math.pi) / 2 - np.log(belief.scale) - 0.5 * np.square(x) / np.square(belief.scale)


@log_density.register
def _half_cauchy(belief: d.HalfCauchy, x: Any) -> Any:
    return math.log(2 / math.pi) - np.log(belief.scale) - np.log1p(np.square(x / belief.scale))


@log_density.register
def _lomax(belief: d.Lomax, x: Any) -> Any:
    return np.log(belief.shape) - np.log(belief.scale) - (belief.shape + 1) * np.log1p(x / belief.scale)


@log_density.register
def _beta_prime(belief: d.BetaPrime, x: Any) -> Any:
    a, b, ratio = belief.alpha, belief.beta, x / belief.scale
    return a * np.log(ratio) - np.log(x) - (a + b) * np.log1p(ratio) - _log_beta(a, b)


@log_density.register
def _weibull(belief: d.Weibull, x: Any) -> Any:
    log_cumulative_hazard = belief.shape * (np.log(x) - np.log(belief.scale))
    return np.log(belief.shape) - np.log(x) + log_cumulative_hazard - np.exp(log_cumulative_hazard)


@log_density.register
def _beta(belief: d.Beta, x: Any) -> Any:
    a, b = belief.alpha, belief.beta
    return (a - 1) * np.log(x) + (b - 1) * log_complement(x) - _log_beta(a, b)


@log_density.register
def _dirichlet(belief: d.Dirichlet, x: Any) -> Any:
    alpha = belief.alpha
    return np.sum((alpha - 1) * np.log(x) - _gammaln(alpha), -1) + _gammaln(np.sum(alpha, -1))


@log_density.register
def _binomial(belief: d.Binomial, x: Any) -> Any:
    p, trials = belief.p, belief.trials
    if getattr(p, "link", None) != "expit":
        return _log_choose(trials, x) + _times_log(x, p) + _times_log_complement(trials - x, p)
    if isinstance(belief, d.Bernoulli):
        return -softplus((1 - 2 * x) * p.argument)
    p.argument.slot()  # it is used twice
    return _log_choose(trials, x) + x * p.argument - trials * softplus(p.argument)


@log_density.register
def _poisson(belief: d.Poisson, x: Any) -> Any:
    rate, exposure = belief.rate, belief.exposure
    return _times_log(x, rate) + _times_log(x, exposure) - rate * exposure - _gammaln(x + 1)


@log_density.register
def _run_length(belief: RunLength, x: Any) -> Any:
    run, stops, given = x - belief.start, belief.stops, belief.parameters
    if "rate" in given or "mean" in given:
        log_odds = -np.log(given["rate"]) if "rate" in given else np.log(given["mean"] + 0.0) - np.log(stops)
        chances = run * log_odds - (run + stops) * softplus(log_odds)
    else:
        successes, failures = (stops, run) if belief.stops_on_success else (run, stops)
        chances = _times_log(successes, belief.p) + _times_log_complement(failures, belief.p)
    return chances + _gammaln(run + stops) - _gammaln(stops) - _gammaln(run + 1)


@log_density.register
def _beta_binomial(belief: d.BetaBinomial, x: Any) -> Any:
    a, b, n, k = belief.alpha, belief.beta, belief.trials, x - belief.start
    return _log_choose(n, k) + _log_beta(k + a, n - k + b) - _log_beta(a, b)


@log_density.register
def _beta_negative_binomial(belief: d.BetaNegativeBinomial, x: Any) -> Any:
    (stops, stop, go), run = belief._terms(), x - belief.start
    ways = _gammaln(run + stops) - _gammaln(stops) - _gammaln(run + 1)
    return ways + _log_beta(stop + stops, go + run) - _log_beta(stop, go)


@log_density.register
def _categorical(belief: d.Categorical, x: Any) -> Any:
    given = belief.parameters
    return _picked(log_softmax(given["logit"]) if "logit" in given else np.log(given["p"]), x)


@log_density.register
def _ordered_logit(belief: d.OrderedLogit, x: Any) -> Any:
    cuts, last = belief.cuts, belief.categories - 1
    below, above = (_picked(cuts, np.clip(index, 0, last - 1)) - belief.logit for index in (x - 1, x))
    total = -softplus(below) * (x > 0) - softplus(-above) * (x < last)
    if last == 1:
        return total
    gaps = np.log(-np.expm1(cuts[..., :-1] - cuts[..., 1:]))
    return total + _picked(gaps, np.clip(x - 1, 0, last - 2)) * ((x > 0) & (x < last))


@log_density.register
def _multinomial(belief: d.Multinomial, x: Any) -> Any:
    return np.sum(_times_log(x, belief.p) - _gammaln(x + 1), -1) + _gammaln(belief.trials + 1)


@log_density.register
def _dirichlet_multinomial(belief: d.DirichletMultinomial, x: Any) -> Any:
    alpha, total = belief.alpha, np.sum(belief.alpha, -1)
    each = np.sum(_gammaln(x + alpha) - _gammaln(alpha) - _gammaln(x + 1), -1)
    return each + _gammaln(belief.trials + 1) + _gammaln(total) - _gammaln(total + belief.trials)


def half_log_determinant(root: Any) -> Any:
    diagonal = np.arange(root.shape[-1])
    return np.sum(np.log(root[..., diagonal, diagonal]), -1)


def inverse(matrix: Any) -> Any:
    columns = solve_lower(np.linalg.cholesky(matrix)[..., None, :, :], np.eye(matrix.shape[-1]))
    return np.matmul(columns, columns.swapaxes(-1, -2))


def _whitened(belief: Any, errors: Any) -> tuple[Any, Any]:
    """The squared Mahalanobis distance, and the log of the Gaussian's peak."""
    keyword, matrix = list(belief.parameters.items())[-1]
    order = errors.shape[-1]
    if isinstance(matrix, Tensor):
        root: Any = cholesky(matrix)
        is_precision = keyword == "precision"
        z = np.matmul(errors[..., None, :], root)[..., 0, :] if is_precision else solve_lower(root, errors)
        peak = half_log_determinant(root) * (1 if is_precision else -1) - order * LOG_2PI / 2
        return np.sum(np.square(z), -1), peak
    try:
        precision = d.MultivariateNormal.unchecked(
            **{"cov" if keyword == "scale" else keyword: matrix}
        ).precision
    except UndefinedError:
        raise certainty_error(belief) from None
    if np.isinf(precision).any():
        raise certainty_error(belief)
    sizes, axes = np.linalg.eigh(precision)
    is_flat = sizes <= 0  # such a direction has density 1
    z = np.matmul(errors[..., None, :], axes * np.sqrt(np.where(is_flat, 0.0, sizes))[..., None, :])[
        ..., 0, :
    ]
    return np.sum(np.square(z), -1), np.where(is_flat, 0.0, np.log(sizes) - LOG_2PI).sum(axis=-1) / 2


@log_density.register
def _multivariate_normal(belief: d.MultivariateNormal, x: Any) -> Any:
    mean, given = belief.parameters["mean"], belief.parameters
    if isinstance(x, Tensor) or not (gaps := np.isnan(x)).any():
        distance, peak = _whitened(belief, x - mean)
        return peak - distance / 2
    # A missing entry is made an independent standard Normal at 0, whose density is then taken out.
    cov = given["cov"] if "cov" in given else inverse(given["precision"])
    cov = cov * (~gaps[..., None] & ~gaps[..., None, :]) + gaps[..., None] * np.eye(x.shape[-1])
    distance, peak = _whitened(belief.unchecked(mean, cov=cov), (np.nan_to_num(x) - mean) * ~gaps)
    return peak - distance / 2 + gaps.sum(axis=-1) * LOG_2PI / 2


@log_density.register
def _multivariate_student(belief: d.MultivariateStudentT, x: Any) -> Any:
    (distance, peak), df, half = _whitened(belief, x - belief.loc), belief.df, x.shape[-1] / 2
    peak = peak + _gammaln(df / 2 + half) - _gammaln(df / 2) - half * np.log(df / 2)
    return peak - (df / 2 + half) * np.log1p(distance / df)


@log_density.register
def _random_matrix(belief: RandomMatrix, x: Any) -> Any:
    df, order, given = belief.df, x.shape[-1], belief.parameters
    is_wishart = isinstance(belief, d.Wishart)
    scatter = given["rate"] if "rate" in given else inverse(given["scale"]) if is_wishart else given["scale"]
    trace = np.sum(scatter * (x if is_wishart else inverse(x)), (-2, -1))
    log_gamma = sum(_gammaln((df - row) / 2) for row in range(order)) + order * (order - 1) / 4 * math.log(
        math.pi
    )
    normaliser = (
        df * (half_log_determinant(np.linalg.cholesky(scatter)) - order * math.log(2) / 2) - log_gamma
    )
    return (
        (belief.power * df - order - 1) * half_log_determinant(np.linalg.cholesky(x)) - trace / 2 + normaliser
    )


@log_density.register
def _lkj(belief: d.LKJ, x: Any) -> Any:
    return (
        2 * (belief.concentration - 1) * half_log_determinant(np.linalg.cholesky(x)) - belief.log_normaliser()
    )


@log_density.register
def _mixture(belief: d.Mixture, x: Any) -> Any:
    if belief._stacked:
        each = log_density(belief.components, x[..., None, *(slice(None),) * len(belief.event_shape)])
    else:
        parts = [log_density(part, x) for part in belief.components]
        shape = np.broadcast_shapes(*map(np.shape, parts))
        each = np.stack([np.broadcast_to(part, shape) for part in parts], -1)
    return log_sum_exp((np.log(belief.weights) + each)[None].swapaxes(0, -1))[..., 0]


@log_density.register
def _weighted(belief: d.Weighted, x: Any) -> Any:
    """Kernels at evenly spaced quantiles, on the scale without bounds."""
    levels = ((np.arange(_KERNELS) + 0.5) / _KERNELS).reshape(-1, *(1,) * len(belief.batch_shape))
    (lower, upper), free = (
        belief.support,
        np.moveaxis(to_free(belief.quantile(levels), *belief.support), 0, -1),
    )
    kernels = d.Normal.unchecked(free, sd=np.gradient(free, axis=-1) + 1e-9 * np.ptp(free) + _TINY)
    gaps = [(sign, sign * (x - end)) for sign, end in ((1, lower), (-1, upper)) if np.isfinite(end).all()]
    at = sum(sign * np.log(gap) for sign, gap in gaps) if gaps else x
    slope = np.log(sum(1 / gap for _, gap in gaps)) if gaps else 0.0
    return _mixture(d.Mixture.unchecked(np.full(_KERNELS, 1 / _KERNELS), kernels), at) + slope


@log_density.register
def _zero_inflated(belief: d.ZeroInflated, x: Any) -> Any:
    counted = log_complement(belief.p) + log_density(belief.inner, x)
    return np.logaddexp(counted, np.log(belief.p) + np.where(x == 0, 0.0, -np.inf))

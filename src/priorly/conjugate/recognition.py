"""Which conjugate pair is this model?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from priorly import distributions as d
from priorly._arrays import Floats
from priorly.conjugate import beta, dirichlet, gamma, normal, regression, square_root, wishart
from priorly.conjugate.pair import Pair, stacked
from priorly.distributions.algebra.forms import Link, link_of
from priorly.distributions.algebra.spreads import Spread, gamma_terms, regressors, spread_of
from priorly.distributions.domains import to_correlation
from priorly.distributions.families.counts import RunLength
from priorly.distributions.terms import Shape, Term, describe
from priorly.errors import ModelError

_ONE = np.ones(())


def pair_of(model: Any) -> Pair:
    """The pair that a model such as `Bernoulli(Beta(1, 1))` is, or an error that says what would do."""
    pair = find_pair(model)
    if pair is None:
        raise ModelError(
            f"{describe(model) if isinstance(model, Term) else repr(model)} is not a likelihood with a "
            "conjugate prior, such as Bernoulli(Beta(1, 1)), Poisson(Gamma(1, rate=1)) or "
            "Normal(Normal(0, sd=10), sd=1)"
        )
    return pair


def find_pair(model: Any) -> Pair | None:
    if not isinstance(model, d.Distribution) or not model.is_model:
        return None
    if "_pair" not in vars(model):
        recognise = next((rule for family, rule in _RULES if isinstance(model, family)), None)
        pair = recognise(model) if recognise else None
        vars(model)["_pair"] = (
            None if pair is None or any(v.per_observation for v in pair.variables) else pair
        )
    found: Pair | None = vars(model)["_pair"]
    return found


def _only(model: Any, keyword: str, family: Any, event_ndim: int = 0, *, scaled: bool = False) -> Link | None:
    """The link of `keyword`, if no other parameter is unknown and the prior is a belief of `family`."""
    if [key for key, value in model.parameters.items() if isinstance(value, Term)] != [keyword]:
        return None
    link = link_of(model.parameters[keyword], event_ndim)
    if link is None or not isinstance(link.variable, family) or link.variable.is_model:
        return None
    return link if np.all(link.factor >= 0 if scaled else link.factor == 1) else None


def _pair(kind: type[Pair], model: Any, link: Link, prior: Floats, *noise: Any, **known: Any) -> Pair:
    prior = np.broadcast_to(prior, link.variable.batch_shape + prior.shape[-1:])
    return kind(model, (link.variable, *noise), prior, known, link.copies)


def _chance(model: Any) -> Pair | None:
    if not (link := _only(model, "p", d.Beta)):
        return None
    prior = stacked(link.variable.alpha, link.variable.beta)
    if isinstance(model, RunLength):
        known = {"on_success": np.float64(model.stops_on_success), "start": model.start, "stops": model.stops}
        return _pair(beta.RunLengthBeta, model, link, prior, **known)
    kind = beta.BernoulliBeta if isinstance(model, d.Bernoulli) else beta.BinomialBeta
    return _pair(kind, model, link, prior, trials=model.trials)


def _marked(model: Any) -> Pair | None:
    if not (link := _only(model, "marked", d.BetaBinomial)):
        return None
    marked = link.variable
    if np.any(marked.start) or np.any(_each(marked.trials, link) != model.population):
        raise ModelError(f"the prior {describe(marked)} must have as many trials as the population has items")
    known = {"census": _each(marked.trials + marked.alpha + marked.beta, link), "draws": model.draws}
    return _pair(beta.HypergeometricBetaBinomial, model, link, stacked(marked.alpha, marked.beta), **known)


def _each(values: Any, link: Link) -> Any:
    return np.broadcast_to(values, link.variable.batch_shape).ravel()[link.copies]


def _events(model: Any) -> Pair | None:
    if not (link := _only(model, "rate", d.Gamma, scaled=True)):
        return None
    exposure = (
        model.exposure if link.factor.shape == () and link.factor == 1 else link.factor * model.exposure
    )
    return _pair(gamma.PoissonGamma, model, link, stacked(*gamma_terms(link.variable)), exposure=exposure)


def _wait(model: Any) -> Pair | None:
    link = _only(model, "rate", d.Gamma, scaled=True) or _only(model, "scale", d.InverseGamma, scaled=True)
    if not link or not link.factor.all():
        return None
    factor = link.factor[()] if "rate" in model.parameters else 1 / link.factor
    prior = stacked(*gamma_terms(link.variable))
    return _pair(gamma.WaitGamma, model, link, prior, factor=factor, shape=model.shape)


def _shares(model: Any) -> Pair | None:
    if not (link := _only(model, "p", d.Dirichlet, 1)):
        return None
    if isinstance(model, d.Multinomial):
        return _pair(dirichlet.MultinomialDirichlet, model, link, link.variable.alpha, trials=model.trials)
    return _pair(dirichlet.CategoricalDirichlet, model, link, link.variable.alpha)


def _gaussian(model: Any) -> Pair | None:
    mean, noise = model.parameters["mean"], spread_of(model)
    if noise is None or not _is_regular(noise, model, flat=False):
        return None
    if not isinstance(mean, Term):
        return _noise_alone(model, noise)
    link = link_of(mean, len(model.event_shape))
    if link and type(link.variable) is type(model) and np.all(link.factor == 1):
        prior = _prior_spread(link.variable, noise)
        return prior and _mean(model, link, prior, noise)
    if isinstance(model, d.Normal) and (found := regressors(mean)):
        prior = _prior_spread(found[0], noise)
        return prior and _regression(model, *found, prior, noise)
    return None


def _is_regular(spread: Spread, gaussian: Any, *, flat: bool) -> bool:
    var = spread.var
    if gaussian.event_shape and not (spread.precision and spread.precision.event_shape):
        if np.linalg.eigvalsh(to_correlation(var)[0]).min() < 1e-15:
            return False
        var = np.diagonal(var, axis1=-2, axis2=-1)
    return bool(np.all(var > 0) and (flat or np.all(var < np.inf)))


def _prior_spread(variable: Any, noise: Spread) -> Spread | None:
    """The spread of a Gaussian with a known mean, if it shares its precision with the noise."""
    if not isinstance(variable, d.Normal | d.MultivariateNormal) or isinstance(
        variable.parameters["mean"], Term
    ):
        return None
    prior = spread_of(variable)
    if prior is None or prior.precision is not noise.precision:
        return None
    return prior if _is_regular(prior, variable, flat=noise.precision is None) else None


def _noise_alone(model: Any, noise: Spread) -> Pair | None:
    link, known = Link(noise.precision, _ONE, noise.copies), {"mean": model.parameters["mean"]}
    if not model.event_shape:
        prior = stacked(*gamma_terms(noise.precision))
        return _pair(gamma.NormalPrecision, model, link, prior, **known, factor=1 / noise.var)
    if not noise.precision.event_shape:
        return None
    prior = _joined(link.variable.batch_shape, *_wishart_terms(noise.precision))
    return _pair(wishart.VectorPrecision, model, link, prior, **known, factor=1 / noise.var)


def _mean(model: Any, link: Link, prior: Spread, noise: Spread) -> Pair | None:
    centre, plate, precision = link.variable.parameters["mean"], link.variable.batch_shape, noise.precision
    if precision is None and not model.event_shape:
        return _pair(
            normal.NormalMean, model, link, stacked(centre, 1 / prior.var, 0, 0), precision=1 / noise.var
        )
    if precision is None:
        if noise.var.ndim > 2:
            return None
        return _pair(
            regression.VectorMean, model, link, square_root.pack(centre, prior.var, 0, 0), cov=noise.var
        )
    own = np.array_equal(np.broadcast_to(prior.copies, plate).ravel(), np.arange(np.prod(plate)))
    if precision.batch_shape != plate or not own or np.any(link.copies != noise.copies):
        return None
    if not model.event_shape:
        state = stacked(centre, 1 / prior.var, *gamma_terms(precision))
        return _pair(normal.NormalGamma, model, link, state, precision, factor=1 / noise.var)
    if not precision.event_shape:
        return None
    state = _joined(plate, *_wishart_terms(precision), centre, (1 / prior.var)[..., None])
    return _pair(wishart.NormalWishart, model, link, state, precision, factor=1 / noise.var)


def _regression(model: Any, weights: Any, x: Floats, prior: Spread, noise: Spread) -> Pair | None:
    centre, precision = np.broadcast_to(weights.parameters["mean"], x.shape[-1:]), noise.precision
    cov = prior.var if weights.event_shape else np.diag(np.broadcast_to(prior.var, centre.shape))
    copy = np.zeros((), np.int64)
    if precision is None:
        known = {"precision": 1 / noise.var, "x": x}
        return regression.RegressionKnownNoise(
            model, (weights,), square_root.pack(centre, cov, 0, 0), known, copy
        )
    if precision.value_shape:
        return None
    state, known = square_root.pack(centre, cov, *gamma_terms(precision)), {"factor": 1 / noise.var, "x": x}
    return regression.RegressionGamma(model, (weights, precision), state, known, copy)


def _wishart_terms(matrix: Any) -> tuple[Floats, Floats]:
    return matrix.df[..., None], matrix.scatter.reshape(*matrix.scatter.shape[:-2], -1)


def _joined(plate: Shape, *parts: Floats) -> Floats:
    return np.concatenate([np.broadcast_to(part, plate + part.shape[-1:]) for part in parts], axis=-1)


_RULES: list[tuple[Any, Callable[[Any], Pair | None]]] = [
    (d.Binomial | RunLength, _chance),
    (d.Hypergeometric, _marked),
    (d.Poisson, _events),
    (d.Gamma, _wait),
    (d.Categorical | d.Multinomial, _shares),
    (d.Normal | d.MultivariateNormal, _gaussian),
]

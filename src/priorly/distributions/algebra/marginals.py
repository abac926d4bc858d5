"""The marginal of a model, where it has a closed form."""

from typing import Any

import numpy as np

from priorly import distributions as d
from priorly.distributions.algebra.forms import link_of
from priorly.distributions.algebra.gaussians import gaussian_marginal
from priorly.distributions.algebra.spreads import gamma_terms
from priorly.distributions.base import Distribution, closed_form
from priorly.distributions.families.counts import RunLength
from priorly.distributions.families.wrappers import Wrapper
from priorly.distributions.graph import substitute
from priorly.distributions.terms import Term, ancestry


@closed_form.register
def marginal_of(model: Distribution) -> Distribution | None:
    if not model.is_model:
        return model
    if model.chained:
        return None
    if isinstance(model, d.Mixture):
        belief = _mixture(model)
    elif isinstance(model, d.Normal | d.MultivariateNormal):
        belief = gaussian_marginal(model) or _by_cases(model)
    else:
        belief = _compound(model) or _by_cases(model)
    if belief is not None and belief.batch_shape != model.batch_shape:
        return belief.spread_to(model.batch_shape)
    return belief


def _compound(model: Any) -> Distribution | None:
    if isinstance(model, Wrapper):
        return None
    unknown = [keyword for keyword, value in model.parameters.items() if isinstance(value, Term)]
    keyword = unknown[0]
    link = link_of(model.parameters[keyword], model.domains[keyword].ndim)
    if len(unknown) > 1 or link is None or link.variable.is_model or np.any(link.factor < 0):
        return None
    plate, factor = link.variable.batch_shape, link.factor[()]
    prior = link.variable.at[np.unravel_index(link.copies, plate)] if plate else link.variable
    if (keyword, isinstance(prior, d.Gamma), isinstance(prior, d.InverseGamma)) in (
        ("rate", True, False),
        ("scale", False, True),
    ):
        shape, rate = gamma_terms(prior)
        if isinstance(model, d.Poisson):
            return d.GammaPoisson.unchecked(shape, mean=shape / rate * factor * model.exposure)
        scale = rate / factor if keyword == "rate" else rate * factor
        if isinstance(model, d.Exponential):
            return d.Lomax.unchecked(shape, scale=scale)
        return d.BetaPrime.unchecked(model.shape, shape, scale=scale) if isinstance(model, d.Gamma) else None
    if np.any(factor != 1):
        return None
    match model, keyword, prior:
        case d.Bernoulli() | d.Categorical(), "p", d.Beta() | d.Dirichlet():
            return model.unchecked(prior._mean())
        case d.Binomial(), "p", d.Beta():
            return d.BetaBinomial.unchecked(model.trials, prior.alpha, prior.beta)
        case d.Multinomial(), "p", d.Dirichlet():
            return d.DirichletMultinomial.unchecked(model.trials, prior.alpha)
        case RunLength(), "p", d.Beta():
            stop = {"successes" if model.stops_on_success else "failures": model.stops}
            start = {"start": model.start} if np.any(model.start) else {}
            return d.BetaNegativeBinomial.unchecked(prior.alpha, prior.beta, **stop, **start)
        case d.Hypergeometric(), "marked", d.BetaBinomial():
            # After earlier draws, which set `start`, the next ones come from the items that are left.
            whole = "start" in prior.parameters or np.all(prior.trials == model.population)
            if whole and np.all(model.draws <= prior.trials):
                return d.BetaBinomial.unchecked(model.draws, prior.alpha, prior.beta)
    return None


def _by_cases(model: Distribution) -> Distribution | None:
    """A mixture over the values of one discrete ancestor, if the others say nothing about it."""
    ancestors = ancestry(model.parents)
    for label in ancestors:
        if not isinstance(label, Distribution) or not label.categories or label.value_shape:
            continue
        if (chances := marginal_of(label)) is None:
            continue
        cases = [substitute([model], {label: np.asarray(k)})[model] for k in range(label.categories)]
        if set(ancestry(label.parents)) & set(ancestry(cases)):
            continue
        return mixed(chances.pdf(np.arange(label.categories)), [marginal_of(case) for case in cases])
    return None


def _mixture(model: d.Mixture) -> Distribution | None:
    weights, parts = model.weights, model.components
    if isinstance(weights, Term):
        if set(ancestry([weights])) & set(ancestry(model.parents[1:])):
            return None
        if (label := marginal_of(d.Categorical(weights))) is None:
            return None
        weights = label.parameters["p"]
    if isinstance(parts, Distribution):
        return (belief := marginal_of(parts)) and d.Mixture.unchecked(weights, belief)
    return mixed(weights, [marginal_of(part) for part in parts])


def mixed(weights: Any, parts: list[Any]) -> Distribution | None:
    if any(part is None for part in parts):
        return None
    if all(isinstance(part, d.Bernoulli | d.Categorical) and type(part) is type(parts[0]) for part in parts):
        shares = weights if isinstance(parts[0], d.Bernoulli) else weights[..., None, :]
        total = sum(shares[..., index] * part.p for index, part in enumerate(parts))
        return (d.Bernoulli if isinstance(parts[0], d.Bernoulli) else d.Categorical).unchecked(total)
    return d.Mixture.unchecked(weights, parts)

"""The rule table: which unknowns each parameter can exchange messages with.

An unknown that is used in any other way is a *point*: a number that is searched for and then integrated over.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly import distributions as d
from priorly.distributions.algebra.forms import Form, as_link, width
from priorly.distributions.domains import Domain
from priorly.distributions.families.counts import RunLength
from priorly.distributions.terms import Term, describe
from priorly.errors import InputError, ModelError
from priorly.inference.messages.clauses import Clause
from priorly.inference.model.layout import Plates

GAUSSIAN = (d.Normal, d.MultivariateNormal, d.StudentT, d.Laplace, d.RandomWalk)
MOST_POINTS = 40

Points = set[Any]
Rule = Callable[[Form, Points], set[Any]]  # the unknowns that the rule cannot take


def is_gaussian(variable: Any) -> bool:
    parts = variable._parts if isinstance(variable, d.Mixture) else [variable]
    return all(isinstance(part, GAUSSIAN) for part in parts)


def unknowns(form: Form, points: Points) -> set[Any]:
    return {use.variable for product in form for use in product.uses} - points


def linear(form: Form, points: Points) -> set[Any]:
    """Sums of Gaussians times numbers. Of two Gaussians in a product, the smaller becomes a number."""
    refused = {variable for variable in unknowns(form, points) if not is_gaussian(variable)}
    for product in form:
        inside = [use.variable for use in product.uses if use.variable not in points | refused]
        inside.sort(key=lambda v: math.inf if v.per_observation or v.chained else math.prod(v.value_shape))
        refused.update(inside[:-1])
    return refused


def scale(family: Any, matrix: Any = ()) -> Rule:
    """A product of numbers and of different variables of `family`, or a multiple of one of `matrix`."""

    def rule(form: Form, points: Points) -> set[Any]:
        if len(form) > 1 or width(form[0]) > 1:
            return unknowns(form, points)
        uses = [use for use in form[0].uses if use.variable not in points]
        variables = [use.variable for use in uses]

        def fits(use: Any) -> bool:
            if isinstance(use.variable, matrix):
                return as_link([form[0]._replace(uses=(use,))], 2) is not None and len(uses) == 1
            return isinstance(use.variable, family) and math.prod(use.entries.shape[2:]) == 1

        return {use.variable for use in uses if not fits(use) or variables.count(use.variable) > 1}

    return rule


def itself(family: Any, event_ndim: int) -> Rule:
    def rule(form: Form, points: Points) -> set[Any]:
        link = as_link(form, event_ndim)
        return (
            set()
            if link and isinstance(link.variable, family) and np.all(link.factor == 1)
            else unknowns(form, points)
        )

    return rule


_RATE, _RECIPROCAL = scale(d.Gamma, d.Wishart), scale(d.InverseGamma, d.InverseWishart)

RULES: list[tuple[Any, dict[str, Rule]]] = [
    (GAUSSIAN, {"mean": linear, "loc": linear, "precision": _RATE, "var": _RECIPROCAL, "cov": _RECIPROCAL}),
    (d.GammaPoisson, {}),
    (d.Binomial, {"p": itself(d.Beta, 0), "logit": linear}),
    (RunLength, {"p": itself(d.Beta, 0)}),
    (d.Categorical | d.Multinomial, {"p": itself(d.Dirichlet, 1)}),
    (d.Poisson, {"rate": _RATE}),
    (d.Gamma, {"rate": _RATE, "scale": _RECIPROCAL}),
]
_BELIEFS = (d.Gamma, d.InverseGamma, d.Beta, d.Dirichlet, d.Wishart, d.InverseWishart)


def find_points(layout: Plates, clauses: list[Clause]) -> Points:
    """The unknowns that have no messages. Refuses a model that cannot be solved, before any work."""
    reasons: dict[Any, tuple[Clause, str] | None] = {}
    for variable in layout.counts:
        if variable.discrete and not variable.categories:
            raise ModelError(
                f"{describe(variable)} is an unobserved count, which cannot be inferred here; give it a "
                "Categorical prior over its values, or use a continuous prior such as Gamma(2, rate=1)"
            )
        if not (variable.categories or is_gaussian(variable) or isinstance(variable, _BELIEFS)):
            reasons[variable] = None
    for clause in clauses:
        for keyword, form in clause.parameters.items():
            _check_range(clause, keyword, form)
    found = -1
    while found < len(reasons):
        found = len(reasons)
        for clause in clauses:
            rules = next((rules for family, rules in RULES if isinstance(clause.family, family)), {})
            for keyword, form in clause.parameters.items():
                for variable in rules.get(keyword, unknowns)(form, set(reasons)):
                    reasons[variable] = clause, keyword
                reasons.update(
                    (v, (clause, keyword)) for v in unknowns(form, set()) if reasons.get(v, 1) is None
                )
    total = 0
    for variable in sorted(reasons, key=layout.counts.__getitem__):
        total += layout.counts[variable]
        movable = isinstance(variable, d.Uniform | d.Mixture) and variable.is_model
        gapped = any(variable in batch for batch in layout.batches)
        if total > MOST_POINTS or variable.event_shape or variable.chained or movable or gapped:
            raise ModelError(_refusal(variable, layout.counts[variable], reasons[variable]))
    for variable in layout.counts:
        if any(variable in batch for batch in layout.batches) and not (
            variable.categories or is_gaussian(variable)
        ):
            raise ModelError(
                f"{describe(variable)} has missing values and other variables depend on it; that can "
                "be solved only for a Normal, a Bernoulli or a Categorical"
            )
    return set(reasons)


def _refusal(variable: Any, count: int, reason: tuple[Clause, str] | None) -> str:
    limit = f"at most {MOST_POINTS} single numbers, with fixed bounds, can be integrated over without one"
    if reason is None:
        use = "Gamma as a precision or a rate, Beta as a probability, or Normal as a mean"
        return f"{describe(variable)} (size {count}) has no conjugate rule, and {limit}; use {use}"
    clause, keyword = reason
    return (
        f"{describe(variable)} (size {count}) has no conjugate rule as the {keyword} of "
        f"{describe(clause.variable)}, and {limit}; {_advice(clause.family, keyword)}"
    )


def _advice(family: Any, keyword: str) -> str:
    domain = family.domains[keyword]
    if isinstance(family, GAUSSIAN):
        if keyword in ("mean", "loc"):
            return "use a sum of Normal variables, each times known numbers"
        if family.event_shape:
            return f"use precision=Wishart({family.event_shape[0] + 1}, scale=...)"
        if keyword != "df":
            return "use precision=Gamma(1, rate=1)"
    if keyword == "p":
        return "use Dirichlet([1, ...])" if domain.ndim else "use Beta(1, 1), or a Normal as logit="
    if keyword == "logit":
        return "use a sum of Normal variables, each times known numbers"
    return "give it as a number" if domain.whole or domain.lower < 0 else "use Gamma(1, rate=1), or a number"


def _check_range(clause: Clause, keyword: str, form: Form) -> None:
    """A parameter must stay within its range, whatever values its unknowns take."""
    family, domain = clause.family, clause.family.domains[keyword]
    if not isinstance(family.parameters.get(keyword), Term):
        return
    names = " and ".join(sorted(map(describe, unknowns(form, set()))))
    if not names:
        try:
            domain.check(sum(product.coefficients.sum(axis=-1) for product in form), keyword)
        except InputError:
            raise ModelError(
                f"the {keyword} of {describe(clause.variable)} must be {_wanted(domain)}"
            ) from None
    elif isinstance(family, d.Uniform) or domain.whole or not _stays_within(form, domain):
        advice = "give it as a number" if isinstance(family, d.Uniform) else _advice(family, keyword)
        raise ModelError(
            f"{names} cannot be the {keyword} of {describe(clause.variable)}, which must be "
            f"{'known' if isinstance(family, d.Uniform) else _wanted(domain)}; {advice}"
        )


def _wanted(domain: Domain) -> str:
    if domain.ndim == 2:
        return "a positive definite matrix"
    return "probabilities that sum to 1" if domain.ndim and domain.upper < 2 else domain.expected


def _stays_within(form: Form, domain: Domain) -> bool:
    if domain.lower < -1e300:
        return True
    if domain.ndim and domain.upper < 2:
        return not itself(d.Dirichlet, 1)(form, set())
    if domain.ndim == 2:  # a matrix variable, or positive numbers times a matrix
        own = [product.coefficients[..., 0] for product in form]
        signs = all(np.all(np.diagonal(part, 0, 2, 3) >= 0) for part in own)
        kinds = d.Wishart | d.InverseWishart
        return signs and all(isinstance(v, kinds) or np.min(v.support[0]) >= 0 for v in unknowns(form, set()))
    # A sum is at its extremes where the single numbers that it is linear in are at the ends of their ranges.
    supports = {v: (np.min(v.support[0]), np.max(v.support[1])) for v in unknowns(form, set())}
    uses = [[use.variable for use in product.uses] for product in form]
    single = [v for v in supports if not v.value_shape and all(own.count(v) < 2 for own in uses)][:8]
    for corner in itertools.product(*(np.clip(supports[v], -1e50, 1e50) for v in single)):
        low, high = _range(form, supports | {v: (end,) for v, end in zip(single, corner, strict=True)})
        if not (np.all(low >= -1e-12) and (domain.upper > 1 or np.all(high <= 1 + 1e-12))):
            return False
    return True


def _range(form: Form, supports: dict[Any, Any]) -> tuple[Any, Any]:
    low = high = np.zeros(())
    for product in form:
        ends = [product.coefficients]
        for use in product.uses:
            ends = [
                np.where((end == 0) | (bound == 0), 0.0, end * bound)
                for end in ends
                for bound in supports[use.variable]
            ]
        terms = width(product) // product.coefficients.shape[-1]
        low, high = low + terms * np.min(ends, axis=0).sum(-1), high + terms * np.max(ends, axis=0).sum(-1)
    return low, high

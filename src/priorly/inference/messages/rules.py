"""The rule table: which unknowns each parameter can exchange messages with.

An unknown that is used in any other way is a *point*: a number that is searched for and then integrated over.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly import distributions as d
from priorly.distributions.algebra.forms import Form, as_link, can_expand, width
from priorly.distributions.families.counts import RunLength
from priorly.distributions.families.wrappers import Wrapper
from priorly.distributions.terms import Expression, ancestry, describe
from priorly.errors import ModelError
from priorly.inference.messages.clauses import Clause
from priorly.inference.model.layout import Plates

GAUSSIAN = (d.Normal, d.MultivariateNormal, d.StudentT, d.Laplace, d.RandomWalk)
_MOST_POINTS = 40  # numbers
_MOST_COMPONENTS = 100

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


def check_families(layout: Plates) -> None:
    for term in ancestry(variable for placed in layout.placed for variable in placed):
        if isinstance(term, Expression):
            has_rules = can_expand(term)
        elif isinstance(term, d.Mixture):
            has_rules = term._count <= _MOST_COMPONENTS and all(map(_has_rules, term._parts))
        else:
            has_rules = _has_rules(term)
        if not has_rules or (term in layout.counts and term.discrete and not term.categories):
            raise ModelError(f"{describe(term)} has no messages")


def _has_rules(family: Any) -> bool:
    is_softmax = isinstance(family, d.Categorical) and "p" not in family.parameters
    return not is_softmax and not isinstance(family, Wrapper | d.Weighted | d.Mixture)


def find_points(layout: Plates, clauses: list[Clause]) -> Points:
    """The unknowns that have no messages. There can be only a few, of single numbers with fixed bounds."""
    points = {v for v in layout.counts if not (v.categories or is_gaussian(v) or isinstance(v, _BELIEFS))}
    found = -1
    while found < len(points):
        found = len(points)
        for clause in clauses:
            rules = next((rules for family, rules in RULES if isinstance(clause.family, family)), {})
            for keyword, form in clause.parameters.items():
                points |= rules.get(keyword, unknowns)(form, points)
    if sum(layout.counts[variable] for variable in points) > _MOST_POINTS:
        raise ModelError("too many unknowns have no messages")
    for variable in layout.counts:
        has_gaps = any(variable in batch for batch in layout.batches)
        is_movable = isinstance(variable, d.Uniform | d.Mixture) and variable.is_model
        if variable in points and (variable.event_shape or variable.chained or is_movable or has_gaps):
            raise ModelError(f"{describe(variable)} has no messages")
        if has_gaps and not (variable.categories or is_gaussian(variable)):
            raise ModelError(f"the gaps of {describe(variable)} have no messages")
    return points

"""Refusing, before any work, a parameter that its unknowns can take outside its range.

Sums and products are checked exactly. After any other function, the posterior is zero where a parameter is
out of range.
"""

import itertools
from typing import Any

import numpy as np

from priorly import distributions as d
from priorly.distributions.algebra.forms import Expander, Form, width
from priorly.distributions.domains import Domain
from priorly.distributions.terms import Expression, Term, describe
from priorly.errors import InputError, ModelError
from priorly.inference.model.layout import Plates

_MOST_CORNERS = 8  # single numbers whose ends are tried in every combination


@np.errstate(all="ignore")
def check_ranges(layout: Plates) -> None:
    observed = {variable for batch in layout.batches for variable in batch}
    families: list[Any] = [variable for placed in layout.placed for variable in placed]
    for family in families:
        for keyword, value in family.parameters.items():
            if keyword not in family.domains:
                families += [value] if isinstance(value, Term) else value
            elif isinstance(value, Term) and family.domains[keyword].lower > -1e300:
                _check(family, keyword, value, observed)


def _check(family: Any, keyword: str, term: Any, observed: set[Any]) -> None:
    domain, wanted = family.domains[keyword], f"{keyword} of {describe(family)}"
    if (
        isinstance(term, Expression)
        and term.operator == "[]"
        and len(term.parents) > isinstance(term.operands[0], Term)
    ):
        term = term.operands[0]
    if not isinstance(term, Term):
        try:
            domain.check(term, keyword)
        except InputError:
            raise ModelError(f"the {wanted} must be {_wanted(domain)}") from None
        return
    try:
        form = Expander()(term)
    except ModelError:
        return
    uses = [[use.variable for use in product.uses] for product in form]
    variables = list(dict.fromkeys(variable for own in uses for variable in own))
    is_exact = all(len(set(own)) == len(own) for own in uses) and not observed.intersection(variables)
    if not is_exact or any(isinstance(end, Term) for variable in variables for end in variable.support):
        return
    if domain.ndim == 2:
        fits = isinstance(term, Expression) or len(term.event_shape) == 2  # type: ignore[attr-defined]
    else:
        fits = _stays_within(form, variables, domain) and (
            not domain.whole or all(v.discrete for v in variables)
        )
        if isinstance(term, d.Distribution) and domain.ndim and domain.upper < 2:
            fits = isinstance(term, d.Dirichlet | d.Weighted | d.Mixture)
    if not fits:
        names = " and ".join(sorted(map(describe, variables)))
        raise ModelError(
            f"{names} cannot be the {wanted}, which must be {_wanted(domain)}; {_advice(keyword, domain)}"
        )


def _wanted(domain: Domain) -> str:
    if domain.ndim == 2:
        return "a positive definite matrix"
    return "probabilities that sum to 1" if domain.ndim and domain.upper < 2 else domain.expected


def _advice(keyword: str, domain: Domain) -> str:
    if domain.ndim == 2:
        return "use a Wishart, or sds around an LKJ"
    if domain.upper < 2:
        return (
            "use Dirichlet([1, ...]), or logit=" if domain.ndim else "use Beta(1, 1), or a Normal as logit="
        )
    if domain.whole:
        return "give it as a number"
    return f"use {'HalfNormal(1)' if keyword in ('sd', 'scale') else 'Gamma(1, rate=1)'}, or np.exp of it"


def _stays_within(form: Form, variables: list[Any], domain: Domain) -> bool:
    # A sum is at its extremes where the single numbers that it is linear in are at the ends of their ranges.
    supports = {v: (np.min(v.support[0]), np.max(v.support[1])) for v in variables}
    single = [v for v in supports if not v.value_shape][:_MOST_CORNERS]
    for corner in itertools.product(*(np.clip(supports[v], -1e50, 1e50) for v in single)):
        low, high = _range(form, supports | {v: (end,) for v, end in zip(single, corner, strict=True)})
        if not (np.all(low >= -1e-12) and (domain.upper >= 2 or np.all(high <= 1 + 1e-12))):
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

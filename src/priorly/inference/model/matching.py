"""Finding a posterior's own variable from a name, or from a twin in another process."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from priorly.distributions.base import Distribution
from priorly.distributions.graph import substitute
from priorly.distributions.terms import Expression, Term, ancestry, describe
from priorly.errors import InputError


def names_of(variables: Iterable[Distribution]) -> dict[Distribution, str]:
    """Each variable's name or else its family, numbered where several would be the same."""
    plain = {variable: variable.name or type(variable).__name__ for variable in variables}
    totals, seen, names = Counter(plain.values()), Counter[str](), {}
    for variable, name in plain.items():
        seen[name] += 1
        names[variable] = name if totals[name] == 1 else f"{name}_{seen[name]}"
    return names


def are_twins(first: Any, second: Any) -> bool:
    """Whether two terms were written alike."""
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(are_twins, first, second))
    if not isinstance(first, Term) or not isinstance(second, Term):
        return not isinstance(first, Term) and not isinstance(second, Term) and np.array_equal(first, second)
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, Expression) and isinstance(second, Expression):
        return first.operator == second.operator and are_twins(first.operands, second.operands)
    assert isinstance(first, Distribution)
    assert isinstance(second, Distribution)
    same = first.options == second.options and first.parameters.keys() == second.parameters.keys()
    return same and are_twins(list(first.parameters.values()), list(second.parameters.values()))


def twin_of(variable: Distribution, own: list[Distribution]) -> Distribution | None:
    twins = [candidate for candidate in own if are_twins(candidate, variable)]
    if len(twins) > 1:
        raise InputError(f"{describe(variable)} could be any of {len(twins)} variables; give each a name=")
    if (
        not twins
        and variable.name
        and not variable.is_model
        and any(other.name == variable.name for other in own)
    ):
        raise InputError(f"the posterior was made with a different prior for {variable.name}")
    return twins[0] if twins else None


def adopted(term: Term, own: list[Distribution]) -> Term:
    """`term`, rebuilt on the twins among `own` of the variables that it uses."""
    known, twins = set(own), dict[Term, Any]()
    for ancestor in ancestry([term]):
        if isinstance(ancestor, Distribution) and ancestor not in known and (twin := twin_of(ancestor, own)):
            if twin in twins.values():
                raise InputError(f"two variables are written as {describe(twin)}; give each a name=")
            twins[ancestor] = twin
    rebuilt: Term = substitute([term], twins)[term]
    return rebuilt

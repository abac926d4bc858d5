"""Whole models: copying them with parts replaced, and writing them as records."""

from collections.abc import Iterable, Mapping
from typing import Any

from priorly import distributions
from priorly.distributions.terms import Expression, Term, ancestry
from priorly.errors import StateFileError
from priorly.storage import Storable

FAMILIES: dict[str, Any] = {}  # every distribution class that has been imported, by its saved name


def substitute(terms: Iterable[Term], replacements: Mapping[Term, Any]) -> dict[Term, Any]:
    """Each of `terms` and their ancestors, rebuilt on the replacements. Untouched parts are not copied."""
    rebuilt = dict(replacements)

    def rebuild(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(rebuild, value))
        if not isinstance(value, Term):
            return value
        if value not in rebuilt:  # components of a mixture are rebuilt here: they are not variables
            changed = any(rebuilt[parent] is not parent for parent in value.parents)
            rebuilt[value] = _build(value, rebuild) if changed else value
        return rebuilt[value]

    for term in ancestry(terms):
        rebuild(term)
    return rebuilt


def _build(term: Any, rebuild: Any) -> Any:
    if not isinstance(term, Expression):
        parameters = {keyword: rebuild(value) for keyword, value in term.parameters.items()}
        return type(term)(**parameters, **term.options)
    expression = Expression(term.operator, rebuild(term.operands))
    return expression if expression.parents else expression.evaluate({})[0]


class Reference(Storable):
    """Stands for the term at a position of a saved model."""

    def __init__(self, position: int) -> None:
        self.position = position

    def to_record(self) -> dict[str, Any]:
        return {"position": self.position}


def to_records(terms: Iterable[Term]) -> tuple[list[dict[str, Any]], dict[Term, int]]:
    """One record per term and ancestor, parents first, and the position of each. Ties are kept."""
    records: list[dict[str, Any]] = []
    positions: dict[Term, int] = {}

    def describe(term: Any) -> dict[str, Any]:
        if isinstance(term, Expression):
            return {"operator": term.operator, "operands": refer(term.operands)}
        parameters = {keyword: refer(entry) for keyword, entry in term.parameters.items()}
        return {"family": term.stored_as, "parameters": parameters | term.options}

    def refer(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [refer(entry) for entry in value]
        if not isinstance(value, Term):
            return value
        if value not in positions:
            records.append(describe(value))
            positions[value] = len(records) - 1
        return Reference(positions[value])

    refer(ancestry(terms))
    return records, positions


def from_records(records: list[dict[str, Any]]) -> list[Any]:
    terms: list[Any] = []

    def resolve(value: Any) -> Any:
        if isinstance(value, list) and any(isinstance(entry, Reference) for entry in value):
            return [resolve(entry) for entry in value]
        return terms[value.position] if isinstance(value, Reference) else value

    for record in records:
        if "operator" in record:
            terms.append(Expression(record["operator"], resolve(record["operands"])))
        else:
            parameters = {keyword: resolve(value) for keyword, value in record["parameters"].items()}
            getattr(distributions, record["family"], None)  # loading a public class registers it
            if (family := FAMILIES.get(record["family"])) is None:
                raise StateFileError(f"it holds an unknown distribution, {record['family']}")
            terms.append(family(**parameters))
    return terms

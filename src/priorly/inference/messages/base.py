"""What coordinate ascent asks of the belief about each unknown, and of each factor of the joint density."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.algebra.forms import Form, Product
from priorly.distributions.base import Distribution
from priorly.distributions.terms import Shape
from priorly.inference.messages.clauses import Clause
from priorly.inference.messages.indexing import Index, weigh

State: TypeAlias = (
    Any  # a named tuple of arrays whose first axis is the world. It is replaced, never changed.
)
Nodes: TypeAlias = dict[Any, Any]  # from variable to node
T = TypeVar("T")

ONES = np.ones((1, 1, 1))


class Node:
    """The belief about one unknown, or about several that are kept joint. `state.entropy` is per world."""

    dims = 0  # how many numbers locate it

    def __init__(self, shapes: dict[Any, Shape]) -> None:
        self.shapes = shapes  # the batch shape of each of its variables
        self.factors: list[Any] = []
        self.state: State = None

    @property
    def is_exact(self) -> bool:
        """Whether one update gives the conditional, if all its neighbours are known."""
        return all(factor.is_conjugate for factor in self.factors)

    def update(self) -> None:
        """Take the belief that maximises the ELBO, given all the others."""
        raise NotImplementedError

    def value_shape(self, variable: Any) -> Shape:
        return self.shapes[variable] + tuple(variable.event_shape)

    def belief(self, variable: Any) -> Distribution:
        """The marginals, with the worlds along the first axis."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, worlds: Any) -> dict[Any, Any]:
        """One joint draw of its variables in each of these worlds."""
        beliefs = {variable: self.belief(variable) for variable in self.shapes}
        return {
            v: belief.at[worlds % belief.batch_shape[0]].sample(seed=rng) for v, belief in beliefs.items()
        }

    # A continuous node can be moved about. Offsets from an `anchor` state are in units of the anchor's own
    # spread, so that it would be a standard normal in them if no other belief responded.

    def offsets(self, anchor: State) -> Floats:
        raise NotImplementedError

    def move(self, anchor: State, offsets: Floats, *, certain: bool) -> None:
        """Shift the anchor's belief. If `certain`, make it a point, with the log Jacobian as entropy."""
        raise NotImplementedError

    def values(self, variable: Any) -> Floats:
        """Where it has been moved to, as (world, entry)."""
        raise NotImplementedError


class Known:
    """A parameter that is made of numbers and of points."""

    def __init__(self, form: Form, nodes: Nodes) -> None:
        self.nodes = list(dict.fromkeys(nodes[use.variable] for product in form for use in product.uses))
        self._form, self._owners = form, nodes
        self._fixed = None if self.nodes else self._evaluate()

    def __call__(self) -> Any:
        """As (world, case, row, ...)."""
        return self._evaluate() if self._fixed is None else self._fixed

    def _evaluate(self) -> Any:
        total: Any = None
        for product in self._form:
            terms = evaluate(product, self._owners)
            part = terms[..., 0] if terms.shape[-1] == 1 else terms.sum(axis=-1)
            total = part if total is None else total + part
        return np.zeros((1, 1, 1)) if total is None else total


def evaluate(product: Product, nodes: Nodes) -> Any:
    """The terms of a product of points, with an axis of worlds in front."""
    terms = product.coefficients[None]
    for variable, entries in product.uses:
        terms = terms * nodes[variable].values(variable).take(entries, axis=1)
    return terms


class Factor:
    """One clause's part of the log joint density."""

    is_conjugate = True  # its messages are exact

    def __init__(self, clause: Clause) -> None:
        self.clause, self.rows = clause, clause.rows
        self.weights = ONES if clause.weights is None else clause.weights[None]
        self.nodes: list[Node] = []  # the continuous ones
        self.gates: list[Any] = []  # through which the labels see it
        self._cache: dict[str, tuple[list[State], Any]] = {}

    @property
    def cost(self) -> float:
        """Roughly how many numbers it works on, per world."""
        return self.clause.cases * self.rows * math.prod(self.clause.family.event_shape)

    def log_terms(self) -> Any:
        """The expected log density of each case and row."""
        return self.cached("log_terms", self.nodes, self._log_terms)

    def responsibilities(self) -> Any:
        """How much each case and row counts: its probability times its weight."""
        if not self.gates:
            return self.weights
        return self.cached("responsibilities", [gate.node for gate in self.gates], self._responsibilities)

    def total(self) -> Floats:
        """Its part of the ELBO."""
        total: Floats = weigh(self.responsibilities(), self.log_terms(), self.rows, False).sum(axis=(1, 2))
        return total

    def collect(self, index: Index, values: Any) -> Any:
        """The sum of `values` over the cases and rows that use each copy."""
        return index.add(weigh(self.responsibilities(), values, self.rows, index.by_row))

    def message(self, node: Any) -> tuple[Any, ...]:
        """What it adds to the parameters of a neighbour's belief."""
        raise NotImplementedError

    def cached(self, name: str, nodes: list[Any], compute: Callable[[], T]) -> T:
        states = [node.state for node in nodes]
        entry = self._cache.get(name)
        if entry is None or any(old is not new for old, new in zip(entry[0], states, strict=True)):
            self._cache.pop(name, None)  # frees the memory before more is asked for
            entry = None
            entry = self._cache[name] = states, compute()
        value: T = entry[1]
        return value

    def forget(self) -> None:
        self._cache.clear()

    def known(self, form: Form, nodes: Nodes) -> Known:
        parameter = Known(form, nodes)
        self.attach(*parameter.nodes)
        return parameter

    def attach(self, *nodes: Node) -> None:
        for node in nodes:
            if node not in self.nodes:
                self.nodes.append(node)
                node.factors.append(self)

    def _log_terms(self) -> Any:
        raise NotImplementedError

    def _responsibilities(self) -> Any:
        shares = self.gates[0].probabilities()
        for gate in self.gates[1:]:
            shares = shares * gate.probabilities()
        return shares if self.weights is ONES else shares * self.weights

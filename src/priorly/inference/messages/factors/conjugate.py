"""Factors whose messages are the counts of the conjugate pairs, and the one without messages."""

from typing import Any

import numpy as np

from priorly import distributions as d
from priorly.conjugate.beta import BinomialBeta, RunLengthBeta
from priorly.conjugate.gamma import PoissonGamma, WaitGamma
from priorly.distributions.algebra.forms import Form, Product, as_link
from priorly.distributions.families.matrices import symmetric_inverse
from priorly.distributions.special import log_factorial
from priorly.inference.messages.base import ONES, Factor, Nodes
from priorly.inference.messages.clauses import Clause
from priorly.inference.messages.indexing import FLOOR, Index
from priorly.inference.messages.nodes.conjugate import Parameter, RateNode

ONE: Form = [Product(np.ones((1, 1, 1)))]


def floored(possible: Any, log_density: Any) -> Any:
    return log_density if np.all(possible) else np.where(possible, log_density, FLOOR)


class PositiveParameter:
    """A positive parameter, as a known factor times rates. The factor is inverted if they are reciprocals."""

    def __init__(self, factor: Factor, form: Form, nodes: Nodes) -> None:
        uses = form[0].uses if len(form) == 1 else ()
        own = [use for use in uses if isinstance(nodes[use.variable], Parameter)]
        rest = tuple(use for use in uses if not isinstance(nodes[use.variable], Parameter))
        self.known = factor.known([form[0]._replace(uses=rest)] if own else form, nodes)
        self.rates = {
            nodes[variable]: Index(entries.reshape(entries.shape[:2]), nodes[variable].count)
            for variable, entries in own
            if isinstance(nodes[variable], RateNode)
        }
        factor.attach(*self.rates)

    def mean(self, without: Any = None) -> Any:
        total = ONES
        for node, index in self.rates.items():
            if node is not without:
                part = index.take(node.state.mean)
                total = part if total is ONES else total * part
        return total

    def log(self) -> Any:
        return sum(index.take(node.state.log) for node, index in self.rates.items())

    def message(self, factor: Factor, node: Any, counts: tuple[Any, Any]) -> tuple[Any, ...]:
        index, others = self.rates[node], self.mean(without=node)
        return factor.collect(index, counts[0]), factor.collect(
            index, counts[1] if others is ONES else counts[1] * others
        )


def _copies(form: Form, node: Any, event_ndim: int) -> Index:
    link = as_link(form, event_ndim)
    assert link is not None
    return Index(link.copies, node.count)


class RateFactor(Factor):
    """A Poisson count or a Gamma value at a rate. An unknown value makes it the prior of a `RateNode`."""

    def __init__(self, clause: Clause, nodes: Nodes) -> None:
        super().__init__(clause)
        family, given = clause.family, clause.parameters
        self.inverted = "scale" in given and not isinstance(family, d.InverseGamma)
        self.scale = PositiveParameter(
            self, given.get("rate") or given.get("scale") or [Product(np.full((1, 1, 1), 0.5))], nodes
        )
        self.pair: Any = PoissonGamma if isinstance(family, d.Poisson) else WaitGamma
        halved = [product._replace(coefficients=product.coefficients / 2) for product in given.get("df", ())]
        self.other = self.known(halved or given.get("exposure") or given.get("shape") or ONE, nodes)
        self.own = nodes.get(clause.variable) if isinstance(nodes.get(clause.variable), RateNode) else None
        if self.own:
            self.index = _copies(clause.value, self.own, 0)
            self.attach(self.own)
        else:
            self.value = self.known(clause.value, nodes)
        self.points = [node for node in self.nodes if not isinstance(node, RateNode)]

    def _known(self) -> tuple[Any, ...]:
        factor = 1 / self.scale.known() if self.inverted else self.scale.known()
        return (factor * self.other(),) if self.pair is PoissonGamma else (factor, self.other())

    def _base(self) -> tuple[Any, Any]:
        y, known = ONES if self.own else self.value(), self._known()
        return known, floored(self.pair.possible(y, known), self.pair.log_base(y, known))

    def _counts(self) -> tuple[Any, Any]:
        y = self.index.take(self.own.state.mean) if self.own else self.value()
        return self.pair.counts(y, self.cached("base", self.points, self._base)[0])  # type: ignore[no-any-return]

    def _log_terms(self) -> Any:
        (known, base), (events, exposure) = self.cached("base", self.points, self._base), self._counts()
        terms = base - exposure * self.scale.mean()
        if self.scale.rates:
            terms = terms + events * self.scale.log()
        return terms + (known[1] - 1) * self.index.take(self.own.state.log) if self.own else terms

    def message(self, node: Any) -> tuple[Any, ...]:
        if node is not self.own:
            return self.scale.message(self, node, self._counts())
        factor, shape = self.cached("base", self.points, self._base)[0]
        return self.collect(self.index, shape), self.collect(self.index, factor * self.scale.mean())


class OutcomeFactor(Factor):
    """Counts of single outcomes, each times the log of its share: binomials, run lengths and labels."""

    def __init__(self, clause: Clause, nodes: Nodes) -> None:
        super().__init__(clause)
        family, given = clause.family, clause.parameters
        self.value = self.known(clause.value, nodes)
        self.pair: Any = None
        if isinstance(family, d.Binomial):
            self.pair, forms = BinomialBeta, [given.get("trials", ONE)]
        elif not isinstance(family, d.Categorical):
            side = [Product(np.full((1, 1, 1), float(family.stops_on_success)))]
            stops = given.get("successes") or given.get("failures") or ONE
            self.pair, forms = RunLengthBeta, [side, given.get("start", []), stops]
        self.knowns = [self.known(form, nodes) for form in forms] if self.pair else []
        self.points = list(self.nodes)
        self.node = nodes[given["p"][0].uses[0].variable]
        self.attach(self.node)
        width = self.node.width
        first = _copies(given["p"], self.node, 0 if self.pair else 1).positions * width
        outcomes = [0, 1] if self.pair else [np.clip(self.value()[0], 0, width - 1).astype(np.intp)]
        self.indices = [Index(first + outcome, self.node.count * width) for outcome in outcomes]

    def _counts(self) -> tuple[Any, Any]:
        y, known = self.value(), [parameter() for parameter in self.knowns]
        if self.pair is None:
            return floored(np.isin(y, np.arange(self.node.width)), np.zeros((1, 1, 1))), (ONES,)
        possible = self.pair.possible(y, known)
        y = y if possible.all() else np.where(possible, y, 0.0)
        return floored(possible, self.pair.log_base(y, known)), self.pair.counts(y, known)

    def _log_terms(self) -> Any:
        terms, counts = self.cached("counts", self.points, self._counts)
        log = self.node.state.log.reshape(len(self.node.state.log), -1)
        for count, index in zip(counts, self.indices, strict=True):
            terms = terms + count * index.take(log)
        return terms

    def message(self, node: Any) -> tuple[Any, ...]:
        counts = self.cached("counts", self.points, self._counts)[1]
        total: Any = sum(
            self.collect(index, count) for count, index in zip(counts, self.indices, strict=True)
        )
        return (total.reshape(len(total), node.count, node.width),)


class SharesFactor(Factor):
    """A vector of counts times the logs of the shares: a Multinomial, or the prior of a `SharesNode`."""

    def __init__(self, clause: Clause, nodes: Nodes) -> None:
        super().__init__(clause)
        given, self.is_prior = clause.parameters, not isinstance(clause.family, d.Multinomial)
        forms = list(given.values()) if self.is_prior else [clause.value, given["trials"]]
        self.knowns = [self.known(form, nodes) for form in forms]
        self.points = list(self.nodes)
        link = clause.value if self.is_prior else given["p"]
        self.node = nodes[link[0].uses[0].variable]
        self.index = _copies(link, self.node, len(self.node.variable.event_shape))
        self.attach(self.node)

    def _counts(self) -> tuple[Any, Any]:
        values = [known() for known in self.knowns]
        if self.is_prior:
            alpha = np.stack(np.broadcast_arrays(*values), axis=-1) if len(values) > 1 else values[0]
            alpha = np.broadcast_to(alpha, (*alpha.shape[:3], self.node.width))
            return -d.Dirichlet.unchecked(alpha)._log_partition(), alpha
        y, trials = values
        possible = ((y >= 0) & (y == np.floor(y))).all(axis=-1) & (y.sum(axis=-1) == trials)
        return floored(possible, log_factorial(trials) - log_factorial(abs(y)).sum(axis=-1)), y

    def _log_terms(self) -> Any:
        base, counts = self.cached("counts", self.points, self._counts)
        return base + np.vecdot(counts - 1 if self.is_prior else counts, self.index.take(self.node.state.log))

    def message(self, node: Any) -> tuple[Any, ...]:
        return (self.collect(self.index, self.cached("counts", self.points, self._counts)[1]),)


class MatrixPrior(Factor):
    def __init__(self, clause: Clause, nodes: Nodes) -> None:
        super().__init__(clause)
        self.df, self.matrix = (self.known(form, nodes) for form in clause.parameters.values())
        self.inverted = isinstance(clause.family, d.Wishart) and "scale" in clause.parameters
        self.points, self.node = list(self.nodes), nodes[clause.variable]
        self.index = _copies(clause.value, self.node, 2)
        self.attach(self.node)

    def _counts(self) -> tuple[Any, Any, Any]:
        df, scatter = self.df(), symmetric_inverse(self.matrix()) if self.inverted else self.matrix()
        base = -d.Wishart.unchecked(df, rate=scatter)._log_partition()
        return floored(df > self.node.order - 1, base), df, scatter

    def _log_terms(self) -> Any:
        (base, df, scatter), state = self.cached("counts", self.points, self._counts), self.node.state
        trace = (scatter * self.index.take(state.mean)).sum(axis=(-2, -1))
        return base + (df - self.node.order - 1) / 2 * self.index.take(state.log) - trace / 2

    def message(self, node: Any) -> tuple[Any, ...]:
        return tuple(
            self.collect(self.index, part) for part in self.cached("counts", self.points, self._counts)[1:]
        )


class DensityFactor(Factor):
    """Any distribution whose value and parameters are all numbers or points."""

    def __init__(self, clause: Clause, nodes: Nodes) -> None:
        super().__init__(clause)
        self.value = self.known(clause.value, nodes)
        self.parameters = {keyword: self.known(form, nodes) for keyword, form in clause.parameters.items()}

    @property
    def cost(self) -> float:
        return super().cost * (8 if self.nodes else 1)

    def _log_terms(self) -> Any:
        belief = self.clause.family.unchecked(**{key: known() for key, known in self.parameters.items()})
        return np.fmax(belief._logpdf(self.value()), FLOOR)

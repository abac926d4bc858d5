"""The posterior of any other model. It keeps its data, so an update is as good as one call on all."""

import dataclasses
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Mixture, MultivariateNormal, Normal
from priorly.distributions.base import Distribution, draw_jointly
from priorly.distributions.graph import from_records, substitute, to_records
from priorly.distributions.terms import Term, ancestry, describe
from priorly.errors import InputError, ModelError
from priorly.inference.messages.network import build
from priorly.inference.messages.nodes.gaussian import GaussianBlock
from priorly.inference.messages.nodes.labels import DiscreteNode
from priorly.inference.messages.solving import solve
from priorly.inference.messages.tilting import tilted_blocks
from priorly.inference.model.layout import lay_out, variables_of
from priorly.inference.model.matching import adopted
from priorly.inference.model.observations import Batch, Observed, frozen, stacked
from priorly.inference.posteriors.base import Posterior
from priorly.inference.posteriors.conjugate import ConjugatePosterior
from priorly.inference.settings import InferenceSettings

_READING = threading.RLock()  # beliefs are computed when first asked for, which moves the nodes


class GeneralPosterior(Posterior):
    def __init__(
        self, batches: list[Batch], settings: InferenceSettings, start: ConjugatePosterior | None
    ) -> None:
        """`start` holds what was learned, exactly, from earlier data that have not been kept."""
        self._batches, self._settings, self._start = batches, settings, start
        self._inner: dict[Any, Any] = {}  # the variables that stand for the user's, on top of `start`
        if start:
            self._inner = substitute(
                [*start._unknowns, *(v for batch in batches for v in batch)], start.replacements
            )
            self._inner |= {v.label: own.label for v, own in self._inner.items() if isinstance(v, Mixture)}
        self._network = build(lay_out(self._inner_batches, {}))
        self._solved = solve(self._network, settings)
        self._earlier = start.log_evidence if start else 0.0
        self.log_evidence = self._earlier + self._solved.answer.log_evidence
        self.exact = self._network.is_enumerated or (self._network.is_exact and not self._network.leading)
        self.converged = self._solved.converged

    @classmethod
    def of(cls, batches: list[Batch], settings: InferenceSettings, start: ConjugatePosterior | None) -> Self:
        return cls([frozen(batch) for batch in batches], settings, start)

    @property
    def _inner_batches(self) -> list[Batch]:
        return [{self._inner.get(v, v): seen for v, seen in batch.items()} for batch in self._batches]

    @property
    def method(self) -> str:
        if not self.exact:
            correction = self._solved.answer.correction
            if correction and tilted_blocks(self._network):
                correction = f"{correction} and " * bool(self._network.leading) + "expectation propagation"
            return "variational message passing, " + (
                f"corrected by {correction}" if correction else "mean-field"
            )
        kinds = [
            "linear-Gaussian"
            if isinstance(node, GaussianBlock)
            else "elimination"
            if isinstance(node, DiscreteNode)
            else "conjugate"
            for node in self._network.members
        ]
        return f"exact: {', '.join(dict.fromkeys(kinds)) or 'nothing is unknown'}"

    @property
    def bounds(self) -> Floats:
        return self._earlier + self._solved.bounds

    @cached_property
    def _observed(self) -> list[Distribution]:
        earlier = self._start._observed if self._start else []
        return list(dict.fromkeys([*earlier, *(variable for batch in self._batches for variable in batch)]))

    @cached_property
    def _unknowns(self) -> Mapping[Any, tuple[int, ...]]:
        found, network = dict(self._start._unknowns if self._start else {}), self._network
        for variable in variables_of([variable for batch in self._batches for variable in batch]):
            if (node := network.nodes.get(own := self._inner.get(variable, variable))) in network.members:
                found[variable] = node.value_shape(own)
        return found

    @property
    def _shared(self) -> list[Any]:
        return [v for v in self._unknowns if self._inner.get(v, v) not in self._network.layout.local]

    @cached_property
    def _fixed(self) -> dict[Term, Any]:
        once = ((v, seen) for batch in self._batches for v, seen in batch.items() if not seen.repeats)
        return {variable: seen.values for variable, seen in once if not np.isnan(seen.values).any()}

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        with _READING, np.errstate(all="ignore"):
            yield self._solved.answer
            self._network.forget()

    def _belief(self, variable: Any) -> Distribution:
        own = self._inner.get(variable, variable)
        if own not in self._network.nodes:  # the later data do not use it, though they may use its precision
            return self._derived(variable) if own.is_model else own
        with self._reading() as answer:
            belief: Distribution = answer.belief(own)
        return belief

    def _draw(self, variables: list[Any], count: int, rng: np.random.Generator) -> dict[Any, Any]:
        own = [self._inner.get(variable, variable) for variable in variables]
        outside = [term for term in own if term not in self._network.nodes]
        with self._reading() as answer:
            draws = answer.draw(
                [term for term in [*own, *ancestry(outside)] if term in self._network.nodes], count, rng
            )
        draws = draw_jointly(outside, count, rng, one_world=False, known=draws)
        return {variable: draws[term] for variable, term in zip(variables, own, strict=True)}

    def _predict(self, variable: Distribution, steps: int | None) -> Distribution:
        if self.exact and (
            isinstance(variable, Normal | MultivariateNormal) or variable.categories or variable.chained
        ):
            with suppress(ModelError):  # too large to add to the network
                if belief := self._exact_prediction(variable, steps):
                    return belief
        return super()._predict(variable, steps)

    def _exact_prediction(self, variable: Distribution, steps: int | None) -> Distribution | None:
        """Add a new copy to the network as an unknown, and see whether that is still exact."""
        replacements = self._inner | {
            term: value for term, value in self._fixed.items() if term is not variable
        }
        observed = {v: type(v)(**v.parameters, **v.options) for v in self._observed if v not in self._fixed}
        for old, new in observed.items():  # what was observed row by row is new too
            replacements[old] = substitute([new], replacements)[new]
        query = substitute([variable], replacements)[variable]
        if not query.chained:
            query = type(query)(**query.parameters, **query.options)
        network = build(lay_out(self._inner_batches, {query: steps or (1 if query.chained else None)}))
        if not network.is_enumerated and (network.leading or not network.is_exact):
            return None
        answer, node = solve(network, self._settings).answer, network.nodes[query]
        with np.errstate(all="ignore"):
            belief = answer.belief(query, **({"joint": False} if isinstance(node, GaussianBlock) else {}))
        if query.chained:
            return belief.at[slice(-steps, None) if steps else -1]
        return belief if steps or belief.batch_shape == query.batch_shape else belief.at[0]

    def _updated(self, batch: Batch) -> Posterior:
        return GeneralPosterior(_extended(self._batches, frozen(batch)), self._settings, self._start)

    def _merged(self, other: Posterior) -> Posterior:
        start, batches = self._start, self._batches
        theirs = other._start if isinstance(other, GeneralPosterior) else other
        if theirs is not None:
            start = start._merged(theirs) if start else theirs  # type: ignore[assignment]
        for batch in other._batches if isinstance(other, GeneralPosterior) else ():
            if any(seen is own.get(variable) for variable, seen in batch.items() for own in self._batches):
                raise InputError(
                    "both posteriors hold the same batch of data, so merging would count it twice"
                )
            batches = _extended(batches, {adopted(v, list(self._names)): seen for v, seen in batch.items()})  # type: ignore[misc]
        return GeneralPosterior(batches, self._settings, start)

    def to_record(self) -> dict[str, Any]:
        records, positions = to_records([*self._observed, *(self._start._unknowns if self._start else ())])
        batches = [
            [{"variable": positions[variable], **vars(seen)} for variable, seen in batch.items()]
            for batch in self._batches
        ]
        start = self._start and self._start.learning_record(positions)
        return {
            "model": records,
            "batches": batches,
            "settings": dataclasses.asdict(self._settings),
            "start": start,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        terms = from_records(record["model"])
        batches = [
            {terms[e["variable"]]: Observed(e["values"], tuple(e["repeats"]), e["weights"]) for e in batch}
            for batch in record["batches"]
        ]
        start = record["start"] and ConjugatePosterior.from_learning_record(record["start"], terms)
        posterior = cls(batches, InferenceSettings(**record["settings"]), start)
        posterior._is_copy = True
        return posterior


def _extended(batches: list[Batch], new: Batch) -> list[Batch]:
    """More rows of the last batch, more variables beside it, or a batch with new per-row unknowns."""
    *earlier, last = batches
    if joined := stacked(last, new):
        return [*earlier, joined]
    before, after = set(variables_of([v for batch in batches for v in batch])), set(variables_of(list(new)))
    by_row = any(variable.per_observation or variable.chained for variable in before & after)
    if not by_row and not any(variable in batch for variable in new for batch in batches):
        return [*earlier, last | new]
    for variable in before & after:
        if (variable in new) != any(variable in batch for batch in batches):
            raise InputError(
                f"{describe(variable)} must be in all the data that depend on it, or in none; use NaN"
            )
    return [*batches, new]

"""The posterior of any other model. It keeps its data, so an update is as good as one call on all."""

import copy
import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from priorly._arrays import Floats
from priorly.distributions import Mixture, MultivariateNormal, Normal, Weighted
from priorly.distributions.base import Distribution, draw_jointly
from priorly.distributions.graph import from_records, substitute, to_records
from priorly.distributions.terms import Term, ancestry, describe
from priorly.errors import InputError
from priorly.inference.messages.nodes.gaussian import GaussianBlock
from priorly.inference.model.layout import lay_out, variables_of
from priorly.inference.model.matching import adopted, names_of
from priorly.inference.model.observations import Batch, Observed, frozen, stacked
from priorly.inference.posteriors.base import Posterior
from priorly.inference.posteriors.checks import FittedModel, warn
from priorly.inference.posteriors.conjugate import ConjugatePosterior
from priorly.inference.settings import InferenceSettings
from priorly.inference.solutions.choosing import network_of, solve, solve_exactly

EARLIER_ROWS = "summary of earlier rows"  # the name of the observation that stands for them in `online`


class GeneralPosterior(Posterior):
    def __init__(
        self,
        batches: list[Batch],
        settings: InferenceSettings,
        start: ConjugatePosterior | None,
        given: float = 0.0,
    ) -> None:
        """`start` holds what was learned, exactly, from earlier data that have not been kept.

        `given` is the log evidence of the data that count as part of the prior.
        """
        self._batches, self._settings, self._start, self._given = batches, settings, start, given
        self._inner: dict[Any, Any] = {}  # the variables that stand for the user's, on top of `start`
        if start:
            self._inner = substitute(
                [*start._unknowns, *(v for batch in batches for v in batch)], start.replacements
            )
            self._inner |= {v.label: own.label for v, own in self._inner.items() if isinstance(v, Mixture)}
        self._layout = lay_out(self._inner_batches, {})
        names = names_of(variables_of([*(start._unknowns if start else ()), *self._observed]))
        names = names_of(self._layout.counts) | {self._inner.get(v, v): name for v, name in names.items()}
        self._solution = solve(self._layout, settings, names)
        self.exact = self._solution.exact and not self._is_summarised
        self.converged = not self._solution.failure
        if self._solution.failure:
            warn(self._solution.failure)

    @classmethod
    def of(cls, batches: list[Batch], settings: InferenceSettings, start: ConjugatePosterior | None) -> Self:
        return cls([frozen(batch) for batch in batches], settings, start)

    @property
    def _inner_batches(self) -> list[Batch]:
        return [{self._inner.get(v, v): seen for v, seen in batch.items()} for batch in self._batches]

    @property
    def _is_summarised(self) -> bool:
        return any(variable.name == EARLIER_ROWS for variable in self._observed)

    @property
    def method(self) -> str:
        return f"{EARLIER_ROWS}, then " * self._is_summarised + self._solution.method

    @property
    def diagnostics(self) -> dict[str, float]:
        return dict(self._solution.diagnostics)

    @property
    def log_evidence(self) -> float:
        return self._earlier + float(self._solution.evidence()[0])

    @property
    def evidence_error(self) -> float:
        return float(self._solution.evidence()[1])

    @property
    def bounds(self) -> Floats:
        return super().bounds if self._solution.bounds is None else self._earlier + self._solution.bounds

    @property
    def _earlier(self) -> float:
        return (self._start.log_evidence if self._start else 0.0) - self._given

    def _whole_evidence(self) -> tuple[float, float]:
        if self._settings.intervals == "mean-field" and self._solution.bounds is not None:
            settings = dataclasses.replace(self._settings, intervals="corrected", method="auto")
            return GeneralPosterior(self._batches, settings, self._start, self._given)._whole_evidence()
        return self.log_evidence + self._solution.log_labellings, self.evidence_error

    @cached_property
    def _observed(self) -> list[Distribution]:
        earlier = self._start._observed if self._start else []
        return list(dict.fromkeys([*earlier, *(variable for batch in self._batches for variable in batch)]))

    @cached_property
    def _unknowns(self) -> Mapping[Any, tuple[int, ...]]:
        found, shapes = dict(self._start._unknowns if self._start else {}), self._solution.shapes
        for variable in variables_of([variable for batch in self._batches for variable in batch]):
            if (own := self._inner.get(variable, variable)) in shapes:
                found[variable] = shapes[own]
        return found

    @property
    def _shared(self) -> list[Any]:
        return [v for v in self._unknowns if self._inner.get(v, v) not in self._layout.local]

    @cached_property
    def _fixed(self) -> dict[Term, Any]:
        once = ((v, seen) for batch in self._batches for v, seen in batch.items() if not seen.repeats)
        return {variable: seen.values for variable, seen in once if not np.isnan(seen.values).any()}

    def _belief(self, variable: Any) -> Distribution:
        own = self._inner.get(variable, variable)
        if (
            own not in self._solution.shapes
        ):  # the later data do not use it, though they may use its precision
            return self._derived(variable) if own.is_model else own
        belief = self._solution.belief(own)
        if math.prod(belief.batch_shape) > 1 and not isinstance(belief, Weighted):
            belief = belief.drawn_by(partial(self._draw_one, variable))
        return belief

    def _draw_one(self, variable: Any, count: int, rng: np.random.Generator) -> Any:
        return self._draw([variable], count, rng)[variable]

    def _chains(self, variables: list[Any], rng: np.random.Generator) -> tuple[int, dict[Any, Any]] | None:
        return None if self._start else self._solution.chains(variables, rng)

    def _fit(self, data: Any) -> FittedModel:
        if self._is_summarised:
            raise InputError(
                "this posterior has only a summary of its rows; check it on new ones, by predict"
            )
        if data is not None:
            raise InputError("this posterior keeps its data, so it needs none; for new rows, use predict")
        users = {self._inner.get(variable, variable): name for variable, name in self._names.items()}
        return FittedModel(self._layout, users, self._solution.draw)

    def _draw(self, variables: list[Any], count: int, rng: np.random.Generator) -> dict[Any, Any]:
        own, solved = [self._inner.get(variable, variable) for variable in variables], self._solution.shapes
        outside = [term for term in own if term not in solved]
        draws = self._solution.draw(
            [term for term in [*own, *ancestry(outside)] if term in solved], count, rng
        )
        draws = draw_jointly(outside, count, rng, one_world=False, known=draws)
        return {variable: draws[term] for variable, term in zip(variables, own, strict=True)}

    def _predict(self, variable: Distribution, steps: int | None) -> Distribution:
        is_plain = (
            isinstance(variable, Normal | MultivariateNormal) or variable.categories or variable.chained
        )
        if self.exact and is_plain and (belief := self._exact_prediction(variable, steps)):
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
        network = network_of(lay_out(self._inner_batches, {query: steps or (1 if query.chained else None)}))
        if not network or not (solution := solve_exactly(network)):
            return None
        is_gaussian = isinstance(network.nodes[query], GaussianBlock)
        belief = solution.belief(query, **({"joint": False} if is_gaussian else {}))
        if query.chained:
            return belief.at[slice(-steps, None) if steps else -1]
        return belief if steps or belief.batch_shape == query.batch_shape else belief.at[0]

    def _updated(self, batch: Batch) -> Posterior:
        batches = _extended(self._batches, frozen(batch))
        return GeneralPosterior(batches, self._settings, self._start, self._given)

    def _as_prior(self, settings: InferenceSettings) -> Posterior:
        prior = copy.copy(self)
        prior._settings, prior._given, prior._is_copy = settings, self._given + self.log_evidence, False
        return prior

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
        return GeneralPosterior(batches, self._settings, start, self._given)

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
            "given": self._given,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        terms = from_records(record["model"])
        batches = [
            {terms[e["variable"]]: Observed(e["values"], tuple(e["repeats"]), e["weights"]) for e in batch}
            for batch in record["batches"]
        ]
        start = record["start"] and ConjugatePosterior.from_learning_record(record["start"], terms)
        posterior = cls(batches, InferenceSettings(**record["settings"]), start, record.get("given", 0.0))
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

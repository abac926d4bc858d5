"""A posterior that goes on learning: recent rows as they are, and a summary of all the earlier ones."""

import copy
import dataclasses
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from priorly import storage
from priorly.distributions.families.wrappers import Wrapper
from priorly.distributions.graph import from_records, substitute, to_records
from priorly.distributions.terms import Expression, Term
from priorly.errors import InputError, ModelError
from priorly.inference.model.layout import variables_of
from priorly.inference.model.matching import adopted
from priorly.inference.model.observations import Batch, Observed, frozen, read_batch
from priorly.inference.online.admission import admit, is_plainly_sound
from priorly.inference.online.stacking import stack, taken_apart
from priorly.inference.online.summary import Cloud, RowSummary, summarise
from priorly.inference.posteriors.base import Posterior
from priorly.inference.posteriors.checks import warn
from priorly.inference.posteriors.conjugate import ConjugatePosterior
from priorly.inference.posteriors.general import GeneralPosterior
from priorly.inference.settings import InferenceSettings

_MOST_ROWS, _MOST_PIECES = 2000, 50  # that wait to be summarised; a piece is a batch, or a stack of them
_DEGRADED = 0.5  # posterior sds


class Waiting(NamedTuple):
    rows: Any  # a batch, or a stackable part of one
    arrival: int  # the number of rows that had come since the summary, these included


class LivePosterior(storage.Storable):
    """What `posterior.online()` returns. Its memory and its time per row do not grow with the data."""

    def __init__(self, settings: InferenceSettings, forgetting: float, given: float) -> None:
        if not 0 <= forgetting < 1:
            raise InputError(f"forgetting is {forgetting}, but must be at least 0 and below 1")
        self._settings, self._forgetting, self._given = settings, float(forgetting), given
        self._exact: ConjugatePosterior | None = None  # of the first rows, for as long as they are conjugate
        self._summary: RowSummary | None = None
        self._batches: list[Waiting] = []
        self._stacks: dict[Any, list[Waiting]] = {}  # by form
        self._rows = 0
        self._shared: dict[Any, None] = {}
        self._observed: weakref.WeakSet[Any] = weakref.WeakSet()
        self._named: dict[str, Any] = {}
        self._aliases: Mapping[Term, Any] = {}
        self._is_copy = self._has_warned = False
        self._solved: tuple[Posterior, float] | None = None

    @classmethod
    def of(cls, posterior: Any, forgetting: float) -> Self:
        is_general = isinstance(posterior, GeneralPosterior)
        live = cls(posterior._settings, forgetting, posterior._given if is_general else 0.0)
        exact, batches = (posterior._start, posterior._batches) if is_general else (posterior, [])
        if exact and forgetting:
            if is_general or posterior._data is None:
                raise ModelError(
                    "this posterior has kept no rows, so it cannot forget them; call online(forgetting=) on "
                    "the posterior of a first batch, or use pr.Conjugate"
                )
            exact, batches = None, [posterior._data]
        live._aliases, live._is_copy = dict(posterior._aliases), posterior._is_copy
        live._named = {v.name: v for v in posterior._observed if v.name and _is_plain(v)}
        live._observed.update(posterior._observed)
        if exact:
            live._keep_exact(exact)
        for batch in batches:
            live._shared = admit(batch, live._shared, ())
        live._rows = sum(map(_row_count, batches))
        live._batches = [Waiting(batch, live._rows) for batch in batches]
        if is_general:
            live._solved = posterior, 0.0
        live._make_room()
        return live

    @property
    def belief(self) -> Posterior:
        """The posterior now. It is worked out when it is first asked for after an update."""
        return self._solve()[0]

    @property
    def error(self) -> float:
        """About how far the summary may have moved a mean, in posterior sds. 0 until there is a summary."""
        return self._solve()[1]

    @property
    def degraded(self) -> bool:
        """Whether `error` is above 0.5, of which there is a `ConvergenceWarning`."""
        return not self.error <= _DEGRADED

    def update(self, data: Mapping[Any, Any], *, weights: Any = None) -> None:
        """Learn from more rows, given as to `infer`. If they are refused, nothing changes."""
        batch = frozen(read_batch(data, weights, self._find))
        if self._exact and not self._summary and not self._rows and self._exact._pairs(batch):
            self._keep_exact(self._exact._updated(batch))
            self._observed.update(batch)
            self._solved = None
            return
        if not (count := _row_count(batch)):
            return
        parts = [taken_apart(variable, seen, self._shared) for variable, seen in batch.items()]
        is_routine = all(
            part
            and part.form in self._stacks
            and variable not in self._shared
            and is_plainly_sound(variable, part.values)
            for variable, part in zip(batch, parts, strict=True)
        )
        if not is_routine:
            self._shared = admit(batch, self._shared, self._observed)
        self._observed.update(batch)
        self._rows, self._solved = self._rows + count, None
        if all(parts):
            for part in filter(None, parts):
                self._stacks.setdefault(part.form, []).append(Waiting(part, self._rows))
        else:
            self._batches.append(Waiting(batch, self._rows))
        self._make_room()

    def save(self, path: storage.FilePath) -> None:
        """The file holds the summary of all the rows so far, and none of the rows."""
        storage.save(self, path)

    def __repr__(self) -> str:
        return f"Live {self.belief!r}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_observed": list(self._observed), "_solved": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _is_copy=True, _observed=weakref.WeakSet(state["_observed"]))

    def _find(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._named:
                raise InputError(f"new rows cannot reuse {key!r}; state it again, on their covariates")
            return self._named[key]
        if not isinstance(key, Term):
            return key
        key = substitute([key], self._aliases)[key] if self._aliases else key
        return adopted(key, list(self._shared)) if self._is_copy else key

    def _keep_exact(self, posterior: Any) -> None:
        models = {key: model for key, model in posterior._models.items() if _is_plain(model)}
        self._exact = ConjugatePosterior(
            posterior._learned, models, posterior.log_evidence, posterior._shards, posterior._settings
        )
        self._shared |= dict.fromkeys(self._exact._unknowns)

    def _make_room(self) -> None:
        if self._rows >= _MOST_ROWS or len(self._batches) + len(self._stacks) >= _MOST_PIECES:
            self._summary = self._summarised()
            self._batches, self._stacks, self._rows, self._solved = [], {}, 0, None

    def _summarised(self) -> RowSummary | None:
        if not self._rows:
            return self._summary
        posterior: Any = self.belief
        return summarise(posterior, self._summary, self._discount(0))

    def _discount(self, arrival: int) -> float:
        return float((1 - self._forgetting) ** (self._rows - arrival))

    def _solve(self) -> tuple[Posterior, float]:
        if self._solved:
            return self._solved
        batches = [_discounted(own.rows, self._discount(own.arrival)) for own in self._batches]
        for waiting in self._stacks.values():
            discounts = np.array([self._discount(own.arrival) for own in waiting])
            batches.append(stack([own.rows for own in waiting], discounts))
        given, error, discount = self._given, 0.0, self._discount(0)
        if summary := self._summary:
            batches.insert(0, _discounted({summary.reading: Observed(summary.values, ())}, discount))
            given -= discount * summary.log_constant
        posterior: Any = copy.copy(self._exact)
        if batches:
            posterior = GeneralPosterior(batches, self._settings, self._exact, given)
        if summary:
            error = summary.error(posterior, discount)
            posterior.converged &= error <= _DEGRADED
        posterior._is_copy, posterior._aliases = self._is_copy, self._aliases
        self._solved = posterior, error
        had_warned, self._has_warned = self._has_warned, self.degraded
        if self._has_warned and not had_warned:
            warn(
                f"the summary of the earlier rows has degraded: a mean may be off by {error:.2g} sd. Start "
                "from more rows, or, if the unknowns drift, use online(forgetting=)"
            )
        return self._solved

    def to_record(self) -> dict[str, Any]:
        summary = self._summarised()
        exact = [*self._exact._unknowns, *self._exact._observed] if self._exact else []
        learned = [summary.reading, *summary.unknowns] if summary else []
        records, positions = to_records([*exact, *learned, *self._named.values()])
        return {
            "model": records,
            "settings": dataclasses.asdict(self._settings),
            "forgetting": self._forgetting,
            "given": self._given,
            "named": [positions[variable] for variable in self._named.values()],
            "exact": self._exact and self._exact.learning_record(positions),
            "summary": summary
            and summary._asdict()
            | {
                "reading": positions[summary.reading],
                "unknowns": [positions[variable] for variable in summary.unknowns],
                "cloud": summary.cloud._asdict(),
            },
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        live = cls(InferenceSettings(**record["settings"]), record["forgetting"], record["given"])
        terms, live._is_copy = from_records(record["model"]), True
        live._named = {terms[position].name: terms[position] for position in record["named"]}
        live._observed.update(live._named.values())
        if record["exact"]:
            live._keep_exact(ConjugatePosterior.from_learning_record(record["exact"], terms))
        if saved := record["summary"]:
            unknowns = [terms[position] for position in saved["unknowns"]]
            live._summary = RowSummary(**saved)._replace(
                reading=terms[saved["reading"]], unknowns=unknowns, cloud=Cloud(**saved["cloud"])
            )
            live._shared |= dict.fromkeys(variables_of(unknowns))
        return live


def _is_plain(variable: Any) -> bool:
    """Whether it was stated without covariates, and so holds nothing of any row."""
    if isinstance(variable, Wrapper) and not _is_plain(variable.inner):
        return False
    arrays = (value for value in variable.parameters.values() if isinstance(value, np.ndarray))
    return not any(isinstance(p, Expression) for p in variable.parents) and all(a.size < 2 for a in arrays)


def _row_count(batch: Batch) -> int:
    counts = (seen.count if seen.repeats else (*v.batch_shape, 1)[0] for v, seen in batch.items())
    return max(counts, default=0)


def _discounted(batch: Batch, discount: float) -> Batch:
    if discount == 1:
        return batch
    discounted = {}
    for variable, seen in batch.items():
        ones = np.ones((1,) * len(seen.repeats + variable.batch_shape))
        weights = discount * (ones if seen.weights is None else seen.weights)
        discounted[variable] = Observed(seen.values, seen.repeats, weights)
    return discounted

"""Which model explains a series best?"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError
from priorly.sequential.fitting import Fit
from priorly.sequential.model import SequenceModel
from priorly.sequential.trace import Trace
from priorly.tables.frames import Table, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Comparison(Tabular):
    """The models in the order given; `to_table` ranks them. All are scored on the same `rows`."""

    names: list[str]
    fits: list[Fit]
    traces: list[Trace]
    log_evidence: Floats
    rows: int

    @property
    def probability(self) -> Floats:
        """The posterior probability of each model, from equal prior odds."""
        weights: Floats = np.exp(self.log_evidence - self.log_evidence.max())
        return weights / float(weights.sum())

    @property
    def best(self) -> Any:
        """The fitted model with the highest evidence."""
        return self.fits[int(self.log_evidence.argmax())].model

    def to_table(self) -> Table:
        columns = {"model": self.names, "log_evidence": self.log_evidence, "probability": self.probability}
        return Table(columns).take(np.argsort(-self.log_evidence, kind="stable"))

    def plot(self) -> "Figure":
        """The models' predictions, and below them their learning rates."""
        from priorly.plots.traces import plot_comparison

        named = dict(zip(self.names, self.traces, strict=True))
        predictions = {name: trace.predicted_mean for name, trace in named.items()}
        rates = {
            name: trace.learning_rate for name, trace in named.items() if hasattr(trace, "learning_rate")
        }
        return plot_comparison(self.traces[0].observed, predictions, rates)

    def __repr__(self) -> str:
        return repr(self.to_table())


def compare(
    models: Iterable[SequenceModel] | Mapping[str, SequenceModel], y: Any, **inputs: Any
) -> Comparison:
    """Fit each model and score it by its evidence. Each model gets those inputs that it takes.

    Rows that some model needs for its diffuse start are left out for all, because the density of
    such rows depends on the data's units.
    """
    named = dict(models) if isinstance(models, Mapping) else by_label(list(models))
    if not named:
        raise InputError("there are no models to compare")
    fits, traces, unused = [], [], set(inputs)
    for model in named.values():
        mine = {name: value for name, value in inputs.items() if name.removesuffix("0") in model.inputs}
        unused -= set(mine)
        fits.append(model.fit(y, **mine))
        traces.append(fits[-1].model.filter(y, **mine))
    if unused:
        raise InputError(f"none of the models takes the input {unused.pop()}=")
    kinds = {trace.prediction.discrete: name for name, trace in zip(named, traces, strict=True)}
    if len(kinds) > 1:
        raise InputError(
            f"{kinds[True]} gives probabilities and {kinds[False]} densities, which cannot be compared; "
            "for 0/1 data, give each learner binary=True"
        )
    surprises = np.array([trace.surprise for trace in traces])
    observed = ~np.isnan(traces[0].observed).reshape(len(traces[0]), -1).all(axis=1)
    shared = observed & ~np.isnan(surprises).any(axis=0)
    if not shared.any():
        raise InputError("y is too short to compare these models: their diffuse starts use up every row")
    complexity = np.array([fit.log_likelihood - fit.log_evidence for fit in fits])
    return Comparison(
        list(named), fits, traces, -surprises[:, shared].sum(axis=1) - complexity, int(shared.sum())
    )


def by_label(models: list[SequenceModel]) -> dict[str, SequenceModel]:
    counts = Counter(model.label for model in models)
    return {
        model.label + (f" {position}" if counts[model.label] > 1 else ""): model
        for position, model in enumerate(models)
    }

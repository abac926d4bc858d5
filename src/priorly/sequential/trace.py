"""The results of a pass over one series, or over many."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.base import Distribution
from priorly.sequential.data import Data
from priorly.sequential.forecasting import future_of_many, with_joint_draws
from priorly.sequential.outputs import Outputs
from priorly.tables.frames import Table, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def detached(data: Data) -> Data:
    """Data that outlive the caller's array, which may change before a field is asked for."""
    if data.rows.flags.owndata or len(data.spans) > 1:
        return data
    return Data(data.rows.copy(), data.widths, data.spans, data.clocks)


class _Results(Tabular):
    """The fields that a trace of one series and a trace of many have in common."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self.model: Any = outputs.model

    @classmethod
    def of(cls, model: Any, data: Data) -> Self:
        return cls(Outputs(model, detached(data)))

    def _field(self, name: str) -> Any:
        raise NotImplementedError

    def _distribution(self, name: str) -> Any:
        return getattr(self.model, name)(self._field)

    @property
    def mean(self) -> Any:
        """The mean of the belief at each time."""
        return self._field("mean")

    @property
    def var(self) -> Any:
        """The variance of each entry of `mean`; infinite while a diffuse start lasts."""
        return self._field("var")

    @property
    def cov(self) -> Any:
        """The covariance matrix of the belief at each time."""
        return self._field("cov")

    @property
    def error(self) -> Any:
        """The observation less its predicted mean; NaN where either is lacking."""
        return self._field("error")

    @property
    def learning_rate(self) -> Any:
        """How far the mean moved per unit of error."""
        return self._field("learning_rate")

    @property
    def surprise(self) -> Any:
        """Minus the log predictive density: 0 for a missing observation, NaN without a prediction."""
        return self._field("surprise")

    @cached_property
    def signal(self) -> Any:
        """The belief about the noise-free observation."""
        return self._distribution("signal")

    @cached_property
    def prediction(self) -> Any:
        """The distribution of each observation before it was seen."""
        return self._distribution("prediction")

    def __getattr__(self, name: str) -> Any:
        """An output that is particular to the model."""
        if name.startswith("_"):
            raise AttributeError(name)
        return self._field(name)


class Trace(_Results):
    """What a model made of one series. Time is the first axis of every field."""

    def __init__(self, outputs: Outputs, series: int = 0) -> None:
        super().__init__(outputs)
        self._series = series
        self._rows = slice(*outputs.data.spans[series].tolist())

    def _field(self, name: str) -> Floats:
        return self._outputs.field(name)[self._rows]

    def __len__(self) -> int:
        return int(self._rows.stop - self._rows.start)

    def __repr__(self) -> str:
        return f"<Trace of {self.model.label}: {len(self)} steps, log evidence {self.log_evidence:.6g}>"

    @property
    def log_evidence(self) -> float:
        """The log density of all the observations."""
        return float(self._outputs.run.log_evidence[self._series])

    @property
    def observed(self) -> Floats:
        values = self._outputs.data["y"][self._rows]
        return values[:, 0] if values.shape[1] == 1 else values

    def online(self, **options: Any) -> Any:
        """A `Live` that carries on from the last observation. `options` go to the model's `online`."""
        outputs, live = self._outputs, self.model.online(**options)
        state, clock = outputs.run.states[self._series], outputs.data.clocks[self._series]
        live.resume(outputs.data.widths, state, clock, outputs.seen + len(self), self.log_evidence)
        return live

    def forecast(self, steps: int | None = None, **inputs: Any) -> Distribution:
        """The distribution of each of the next `steps` observations, or of those at the times `t=`.

        Its `sample` draws whole futures, in which the steps depend on one another.
        """
        prediction: Distribution = self.online().forecast(steps, **inputs)
        return prediction

    def to_table(self) -> Table:
        """One row per time. A field with further axes gets a column for each entry, such as `mean_0`."""
        return Table(_columns(self._defined()))

    def plot(self) -> "Figure":
        """The observations with the signal (or else the prediction), and the learning rate."""
        from priorly.plots.traces import plot_trace

        belief = getattr(self, "signal", None) or self.prediction
        label = "prediction" if belief is self.prediction else "signal"
        rate = getattr(self, "learning_rate", None)
        return plot_trace(self.observed, belief.mean, belief.interval(0.95), label, rate, self.model.label)

    def _defined(self) -> dict[str, Floats]:
        common = (
            "observed",
            "mean",
            "var",
            "predicted_mean",
            "predicted_var",
            "error",
            "learning_rate",
            "surprise",
        )
        own = self.model.cached_recursion(self._outputs.data.widths).fields
        names = [name for name in (*common, *own) if name != "cov" and not name.startswith("_")]
        values = {name: getattr(self, name, None) for name in names}
        return {name: value for name, value in values.items() if value is not None}


class Traces(_Results):
    """What a model made of many series. `traces[i]` is the trace of one.

    The series are the first axis of every field. If their lengths differ, a field is a list.
    """

    @cached_property
    def _length(self) -> int | None:
        lengths = np.diff(self._outputs.data.spans)
        return int(lengths[0, 0]) if (lengths == lengths[0]).all() else None

    def _field(self, name: str) -> Any:
        values = self._outputs.field(name)
        if self._length is None:
            return np.split(values, self._outputs.data.spans[1:, 0])
        return values.reshape(len(self), self._length, *values.shape[1:])

    def _distribution(self, name: str) -> Any:
        return (
            [getattr(trace, name) for trace in self] if self._length is None else super()._distribution(name)
        )

    def __len__(self) -> int:
        return len(self._outputs.data.spans)

    def __getitem__(self, series: int) -> Trace:
        return Trace(self._outputs, range(len(self))[series])

    def __iter__(self) -> Iterator[Trace]:
        return (self[series] for series in range(len(self)))

    def __repr__(self) -> str:
        return f"<Traces of {self.model.label}: {len(self)} series>"

    @property
    def log_evidence(self) -> Floats:
        return self._outputs.run.log_evidence

    def forecast(self, steps: int | None = None, **inputs: Any) -> Distribution:
        """The next observations of every series, as (series, step). The inputs are shared."""
        future = future_of_many(self._outputs, steps, inputs)
        return with_joint_draws(Traces(future).prediction, future)

    def to_table(self) -> Table:
        """The rows of all series, with the series' position in a first column."""
        spans = self._outputs.data.spans
        whole = Trace(self._outputs)
        whole._rows = slice(0, spans[-1, 1])
        return Table(
            {"series": np.repeat(np.arange(len(self)), spans[:, 1] - spans[:, 0]), **whole.to_table()}
        )


def _columns(fields: Mapping[str, Floats]) -> dict[str, Floats]:
    columns = {}
    for name, values in fields.items():
        kept = values.reshape(len(values), *(size for size in values.shape[1:] if size > 1))
        for index in np.ndindex(kept.shape[1:]):
            columns["_".join([name, *map(str, index)])] = kept[(slice(None), *index)]
    return columns

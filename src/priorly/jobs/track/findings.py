"""What the summary and the report of `track` are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from priorly.errors import UndefinedError
from priorly.jobs.results import Result
from priorly.jobs.running import Failure
from priorly.jobs.track.backtests import Backtest
from priorly.jobs.track.gathering import Gathered
from priorly.jobs.track.groups import Panel
from priorly.jobs.track.work import Detail, TrackWork
from priorly.tables.batches import Series
from priorly.tables.frames import Table


@dataclass(frozen=True, eq=False, repr=False)
class TrackingFindings(Result):
    """The fields of `Tracking`, which describes them."""

    rows: Table | None
    overview: Table
    events: Table
    failures: Sequence[Failure]
    notes: Sequence[str]
    details: Sequence[Detail]
    work: TrackWork
    source: str
    time_name: str | None
    panel: Panel
    gathered: Gathered
    _series: Sequence[Series]

    @property
    def backtest(self) -> Backtest:
        """How forecasts of the readings that were held out did, beside naive ones."""
        if self.gathered.backtest is None:
            raise UndefinedError("there was no backtest; pass holdout=, the number of readings to forecast")
        return replace(self.gathered.backtest, inputs=self.inputs)

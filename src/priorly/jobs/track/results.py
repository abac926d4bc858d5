"""What `track` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from priorly.errors import InputError, UndefinedError
from priorly.jobs.results import Result
from priorly.jobs.running import Failure, Piece
from priorly.jobs.track.summary import summarise
from priorly.jobs.track.work import MOST_PICTURES, Detail, TrackWork, most_notable
from priorly.storage import FilePath
from priorly.tables.frames import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Tracking(Result):
    """What `track` found. `result["estimate"]` is a column of `table`.

    Attributes:
        overview: One row per series, those that most need attention first.
        events: One row per anomaly ("spike", "incident" or "stuck") and change ("step", "bend" or "noise"),
            with its size and that size's interval, and the time of its last row.
        failures: The series without a result, each with the cause.
        notes: How the input was read.
    """

    rows: Table | None
    overview: Table
    events: Table
    failures: Sequence[Failure]
    notes: Sequence[str]
    details: Sequence[Detail]
    work: TrackWork
    source: str
    time_name: str | None

    @classmethod
    def of(
        cls,
        whole: Piece,
        work: TrackWork,
        source: str,
        time_name: str | None,
        notes: Sequence[str],
        inputs: Any,
    ) -> Self:
        overview = Table.concat(found.overview for found in whole.kept)
        return cls(
            whole.rows,
            overview.take(np.argsort(-overview["attention"], kind="stable")),
            Table.concat(found.events for found in whole.kept),
            whole.failures,
            tuple(notes),
            most_notable([detail for found in whole.kept for detail in found.details]),
            work,
            source,
            time_name,
            inputs=tuple(inputs),
        )

    @property
    def table(self) -> Table:
        """One row per input row and value column, each series followed by its forecast."""
        if self.rows is None:
            raise UndefinedError("the rows were not kept, because keep_rows was false")
        return self.rows

    def summary(self) -> str:
        return summarise(self)

    def plot(self, series: str | None = None) -> "Figure":
        """One series, or else the six that most need attention."""
        from priorly.jobs.track.report import picture

        details = [detail for detail in self._pictured() if series in (None, detail.name)]
        if not details:
            raise InputError(f"{series!r} is not among the {MOST_PICTURES} series whose pictures were kept")
        return picture(self, details[:6])

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page."""
        from priorly.jobs.track.report import page

        self._save(page(self, self._pictured()), path)

    def _pictured(self) -> Sequence[Detail]:
        if not self.details:
            raise UndefinedError("no pictures were kept; pass keep_pictures=True")
        return self.details

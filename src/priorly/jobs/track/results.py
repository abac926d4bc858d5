"""What `track` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from priorly._arrays import Floats, Seed
from priorly.errors import InputError, UndefinedError
from priorly.jobs.running import Piece
from priorly.jobs.track.findings import TrackingFindings
from priorly.jobs.track.gathering import Gathered, gather_again
from priorly.jobs.track.groups import Panel
from priorly.jobs.track.summary import summarise
from priorly.jobs.track.totals import Future, Totals, checked_period
from priorly.jobs.track.work import MOST_PICTURES, Detail, TrackWork, Wanted, check_structural
from priorly.storage import FilePath
from priorly.tables.frames import Table
from priorly.tables.options import listed
from priorly.tables.series import SeriesView
from priorly.tracker.shocks import SharedShocks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DRAWN = 500_000_000
_NO_FUTURE = "there is no forecast to draw from; pass forecast=, the number of steps"
#: The backtest's scores that the overview repeats, and their names there.
_SCORES = {
    "error": "holdout_error",
    "bias": "holdout_bias",
    "coverage": "holdout_coverage",
    "naive_error": "naive_error",
    "naive": "naive",
}


@dataclass(frozen=True, eq=False, repr=False)
class Tracking(TrackingFindings):
    """What `track` found. `result["estimate"]` is a column of `table`.

    Attributes:
        overview: One row per series, those that most need attention first.
        events: One row per anomaly ("spike", "incident" or "stuck") and change ("step", "bend" or "noise"),
            with its size and that size's interval, and the time of its last row.
        backtest: How forecasts of the readings that were held out did, beside naive ones.
        failures: The series without a result, each with the cause.
        notes: How the input was read.
    """

    @classmethod
    def of(
        cls, whole: Piece, work: TrackWork, source: str, view: SeriesView, panel: Panel, gathered: Gathered
    ) -> Self:
        overview = Table.concat(found.overview for found in whole.kept)
        if (tested := gathered.backtest) is not None:
            overview = Table({**overview, **{new: tested.by_series[old] for old, new in _SCORES.items()}})
        return cls(
            whole.rows,
            overview.take(np.argsort(-overview["attention"], kind="stable")),
            Table.concat(found.events for found in whole.kept),
            whole.failures,
            tuple(view.notes),
            gathered.details,
            work,
            source,
            view.time_name,
            panel,
            gathered,
            [one for found in whole.kept for one in found.series],
            inputs=tuple(view.dataset.paths),
        )

    @property
    def table(self) -> Table:
        """One row per input row and value column, each series followed by its forecast."""
        if self.rows is None:
            raise UndefinedError("the rows were not kept, because keep_rows was false")
        return self.rows

    @cached_property
    def effects(self) -> Table:
        """A row for each regressor, holiday and event of each series, and for each point of a curve.

        `effect` is in the data's units and `relative` a share (0.1 is +10%), each with its interval.
        """
        return self.gathered.effects or self._explained.effects or Table({})

    @cached_property
    def components(self) -> Table:
        """For each row of `table`: the level, and what each season and regressor adds, to make `estimate`."""
        return self.gathered.components or self._explained.components or Table({})

    def totals(self, by: Any = None, per: str | None = None) -> Table:
        """Sums of the forecasts, with intervals that allow for dependence over time and between series.

        Args:
            by: The column or columns that name each sum, or "series" to sum each series alone. Left out,
                all series are summed.
            per: "hour", "day", "week", "month", "quarter", "year", or "all" for the whole forecast. Left
                out, each step. A period that has begun includes its readings so far.
        """
        names, per = listed(by), checked_period(per)
        made = self.gathered.totals
        if made is not None and (made.by, made.per) == (names, per):
            return made.table
        futures = self._futures
        totals = Totals(self.panel.groups(names), per, self.work.level, self.work.forecast)
        for future in futures:
            totals.add(future)
        return totals.finish().table

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Joint draws of the future readings, as (draw, series, step), with series in the order of `table`.

        The steps are the forecast's. Without `forecast`, they are the rows after the last reading, and a
        series that has fewer of them than another starts with NaN.
        """
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"n is {n!r}, but must be a whole number of draws, at least 1")
        futures = self._futures
        steps = self.work.forecast or max(len(one.outlook.lags) for one in futures)
        if (size := n * len(futures) * steps) > MOST_DRAWN:
            raise InputError(
                f"that would be {size:,} numbers; the limit is {MOST_DRAWN:,}. Draw fewer at a time"
            )
        shocks = SharedShocks(int(n), int(np.random.default_rng(seed).integers(2**63)))
        draws = np.full((n, len(futures), steps), np.nan)
        for index, future in enumerate(futures):
            paths = shocks.paths(future.name, future.outlook)[-steps:]
            draws[:, index, steps - len(paths) :] = paths.T
        return draws

    @cached_property
    def _futures(self) -> Sequence[Future]:
        check_structural(self.work)
        if self.rows is not None and not (self.work.forecast or np.isnan(self.rows["observed"]).any()):
            raise UndefinedError(_NO_FUTURE)
        futures = self._again(Wanted(futures=True)).futures
        if not any(len(one.outlook.lags) for one in futures):
            raise UndefinedError(_NO_FUTURE)
        return futures

    @cached_property
    def _explained(self) -> Gathered:
        return self._again(Wanted(effects=True, components=True))

    def _again(self, wanted: Wanted) -> Gathered:
        """Fit the series once more, so that a call which wants none of this need not make it."""
        check_structural(self.work)
        if self.rows is None:
            raise UndefinedError("the series were not kept, because keep_rows was false")
        return gather_again(self._series, replace(self.work, holdout=0, pictures=False, wanted=wanted))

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

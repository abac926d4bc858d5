"""What is done with each batch's results as they arrive, so that memory need not grow with the panel."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from priorly.errors import InputError
from priorly.jobs.running import Piece, on_all_cores
from priorly.jobs.track.backtests import Backtest, Scoring
from priorly.jobs.track.totals import Future, Sums, Totals
from priorly.jobs.track.work import Detail, Found, TrackWork, most_notable
from priorly.storage import FilePath
from priorly.tables.batches import Series
from priorly.tables.frames import Table
from priorly.tables.writing import writing


class Exports(NamedTuple):
    """The files that get tables besides the rows."""

    totals: "FilePath | None" = None
    effects: "FilePath | None" = None
    components: "FilePath | None" = None
    backtest: "FilePath | None" = None


class Gathered(NamedTuple):
    totals: Sums | None
    backtest: Backtest | None
    effects: Table | None
    components: Table | None
    futures: Sequence[Future]
    details: Sequence[Detail]


class Gathering(ExitStack):
    """Files are put in place when the block ends well. Without `totals`, the futures are kept."""

    def __init__(self, work: TrackWork, exports: Exports, totals: Totals | None, *, keep_rows: bool) -> None:
        super().__init__()
        self._work, self._exports, self._totals, self._keep = work, exports, totals, keep_rows
        self._scoring, self._futures, self._details = Scoring(), list[Future](), list[Detail]()
        self._kept: dict[str, list[Table]] = {"effects": [], "components": [], "backtest": []}
        self._parts: dict[str, None] = {}
        self._writers: dict[str, Callable[[Table], None]] = {}

    def __enter__(self) -> Self:
        paths = {name: path for name, path in self._exports._asdict().items() if path is not None}
        with ExitStack() as stack:
            for name, path in paths.items():
                self._writers[name] = stack.enter_context(writing(path))
            if "components" in paths:  # its columns are known only when every series has been fitted
                folder = (
                    None if str(paths["components"]) == "-" else Path(paths["components"]).resolve().parent
                )
                self._spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            self.push(stack.pop_all())
        return self

    def consume(self, piece: Piece) -> Piece:
        return piece._replace(kept=list(map(self._consume, piece.kept)))

    def _consume(self, found: Found) -> Found:
        for future in found.futures:
            (self._futures.append if self._totals is None else self._totals.add)(future)
        if found.trials is not None and found.scores is not None:
            self._scoring.add(found.trials, found.scores)
        self._parts |= dict.fromkeys(found.components or ())
        for name, table in zip(self._kept, (found.effects, found.components, found.trials), strict=True):
            if table is not None and self._keep:
                self._kept[name].append(table)
            if table is not None and name == "components" and name in self._writers:
                pickle.dump(table, self._spool)
            elif table is not None and name in self._writers:
                self._writers[name](table)
        self._details = most_notable([*self._details, *found.details])
        return Found(found.overview, found.events, [], found.series)

    def finish(self) -> Gathered:
        sums = self._totals.finish() if self._totals else None
        if sums is not None and "totals" in self._writers:
            self._writers["totals"](sums.table)
        if "components" in self._writers:
            end = self._spool.tell()
            self._spool.seek(0)
            while self._spool.tell() < end:
                self._writers["components"](self._with_all_parts(pickle.load(self._spool)))
        self._kept["components"] = list(map(self._with_all_parts, self._kept["components"]))
        effects, components, trials = (Table.concat(one) if one else None for one in self._kept.values())
        backtest = self._scoring.finish(self._work.level, trials) if self._work.holdout else None
        return Gathered(sums, backtest, effects, components, self._futures, self._details)

    def _with_all_parts(self, table: Table) -> Table:
        return Table({name: table.get(name, np.zeros(table.height)) for name in self._parts}, table.zones)


@dataclass(frozen=True)
class _Kept:
    """Series in memory, which the runner splits as it does a batch."""

    series: Sequence[Series]
    ends: Any  # the cells up to the end of each series

    @property
    def size(self) -> int:
        return len(self.series)

    @property
    def cells(self) -> int:
        return int(self.ends[-1])

    def split(self, cells: int) -> tuple["_Kept", "_Kept | None"]:
        count = max(1, int(np.searchsorted(self.ends, cells, side="right")))
        if count >= self.size:
            return self, None
        rest = _Kept(self.series[count:], self.ends[count:] - self.ends[count - 1])
        return _Kept(self.series[:count], self.ends[:count]), rest

    def __iter__(self) -> Iterator[Series]:
        return iter(self.series)


def gather_again(series: Sequence[Series], work: TrackWork) -> Gathered:
    batch: Any = _Kept(series, np.cumsum([len(one.values) for one in series]))
    with (
        Gathering(work, Exports(), None, keep_rows=True) as gathering,
        closing(on_all_cores([batch], work, len(series))) as results,
    ):
        for _, piece in results:
            for name, cause in piece.failures[:1]:
                raise InputError(f"{name!r}: {cause}")
            gathering.consume(piece)
        return gathering.finish()

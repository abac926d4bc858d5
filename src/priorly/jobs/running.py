"""Many series, in bounded batches on all cores. A series that fails is reported and the rest finish."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, NamedTuple, TypeAlias

from priorly.errors import InputError, PriorlyError
from priorly.storage import FilePath
from priorly.tables.batches import Batch, Series
from priorly.tables.database import cores
from priorly.tables.frames import Table
from priorly.tables.series import SeriesView
from priorly.tables.writing import writing

_TASK_SECONDS = 0.25
_CELLS_IN_WORK = 500_000  # over all cores, which bounds the memory


class Failure(NamedTuple):
    """A series that has no result, and why."""

    series: str
    cause: str


class Piece(NamedTuple):
    """What a job makes of some series: rows of output, anything else that it keeps, and failures."""

    rows: Table | None = None
    kept: Sequence[Any] = ()
    failures: Sequence[Failure] = ()

    @staticmethod
    def concat(pieces: Sequence["Piece"]) -> "Piece":
        tables = [piece.rows for piece in pieces if piece.rows is not None]
        return Piece(
            Table.concat(tables) if tables else None,
            [item for piece in pieces for item in piece.kept],
            [failure for piece in pieces for failure in piece.failures],
        )


Work: TypeAlias = Callable[[Sequence[Series]], Piece]
Progress: TypeAlias = Callable[[int, int], None]  # series done, and series in all


def run_series(
    view: SeriesView,
    work: Work,
    *,
    out: "FilePath | None" = None,
    keep_rows: bool = True,
    progress: Progress | None = None,
) -> Piece:
    """Apply `work` to every series, in order. Raises an error if no series has a result.

    `work` runs in several threads at once, or on a cluster, so it must release the GIL to gain from
    them and must be picklable. Its result for a series must not depend on the others in the call.
    Rows are written to `out` as they come, and returned only if `keep_rows` is true.
    """
    pieces, done = [], 0
    with ExitStack() as stack:
        if view.dataset.cluster is not None:
            from priorly.jobs.cluster import spread

            results, write = stack.enter_context(spread(view, work, out, keep_rows))
        else:
            write = None if out is None else stack.enter_context(writing(out, view.dataset.paths))
            results = stack.enter_context(closing(threaded(view.batches(), work, view.size)))
        for size, piece in results:
            if write and piece.rows is not None:
                write(piece.rows)
            pieces.append(piece if keep_rows else piece._replace(rows=None))
            done += size
            if progress:
                progress(done, view.size)
        whole = Piece.concat(pieces)
        if len(whole.failures) >= view.size:
            name, cause = whole.failures[0]
            where = "" if cause.startswith(view.dataset.name) else f"{view.dataset.name}, {name!r}: "
            others = f" (and so for all {view.size:,} series)" if view.size > 1 else ""
            raise InputError(f"{where}{cause}{others}")
    return whole


def threaded(batches: Iterable[Batch], work: Work, size: int) -> Generator[tuple[int, Piece], None, None]:
    """The results in order, each with its number of series. Tasks are sized by how long the last took."""
    if size == 1:  # stay in the caller's thread, where Ctrl-C and debuggers work best
        yield from ((1, guarded(batch, work)) for batch in batches)
        return
    cells, waiting = 1, deque[tuple[int, Future[Piece]]]()

    def timed(task: Batch) -> Piece:
        nonlocal cells
        start = time.perf_counter()
        piece = guarded(task, work)
        pace = task.cells / (time.perf_counter() - start + 1e-6)
        cells = int(min(pace * _TASK_SECONDS, 8 * task.cells, _CELLS_IN_WORK / cores()))
        return piece

    def tasks() -> Iterator[Batch]:
        left = size
        for batch in batches:
            rest: Batch | None = batch
            while rest is not None:
                # Towards the end, smaller tasks keep every core busy.
                task, rest = rest.split(min(cells, left * batch.cells // batch.size // cores()))
                left -= task.size
                yield task

    pool = ThreadPoolExecutor(cores(), "priorly")
    try:
        for task in tasks():
            waiting.append((task.size, pool.submit(timed, task)))
            if len(waiting) > 2 * cores():
                count, future = waiting.popleft()
                yield count, future.result()
        for count, future in waiting:
            yield count, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def guarded(batch: Batch, work: Work) -> Piece:
    """Apply `work` to the series whose cells could all be read."""
    series = list(batch)
    unread = Piece(failures=[Failure(one.name, one.fault) for one in series if one.fault])
    return Piece.concat([unread, *_isolating([one for one in series if not one.fault], work)])


def _isolating(series: Sequence[Series], work: Work) -> Iterator[Piece]:
    """If a call fails, take its series one at a time to find those at fault."""
    if not series:
        return
    try:
        yield work(series)
    except (PriorlyError, ArithmeticError, ValueError) as error:
        if len(series) > 1:
            for one in series:
                yield from _isolating([one], work)
        else:
            kind = "" if isinstance(error, PriorlyError) else f"{type(error).__name__}: "
            yield Piece(failures=[Failure(series[0].name, f"{kind}{error}")])

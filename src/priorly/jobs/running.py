"""Many series, in bounded batches on all cores. A series that fails is reported and the rest finish."""

import multiprocessing
import pickle
import signal
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import TypeAlias

from priorly._machine import cores, workers
from priorly.errors import InputError, PriorlyError
from priorly.jobs.pieces import Failure, Piece, Work, guarded
from priorly.storage import FilePath
from priorly.tables.batches import Batch
from priorly.tables.series import SeriesView
from priorly.tables.writing import writing

__all__ = ["Failure", "Piece", "Progress", "Work", "on_all_cores", "run_series"]

_TASK_SECONDS = 0.25
_LONG_JOB_SECONDS = 2.5
_CELLS_IN_WORK = 500_000  # over all cores, which bounds the memory


Progress: TypeAlias = Callable[[int, int], None]  # series done, and series in all


def run_series(
    view: SeriesView,
    work: Work,
    *,
    out: "FilePath | None" = None,
    keep_rows: bool = True,
    progress: Progress | None = None,
    consume: Callable[[Piece], Piece] | None = None,
) -> Piece:
    """Apply `work` to every series, in order. Raises an error if no series has a result.

    `work` runs in several threads or processes at once, or on a cluster, so it should be picklable.
    Its result for a series must not depend on the others in the call.
    Rows are written to `out` as they come, and returned only if `keep_rows` is true.
    `consume` gets each piece in turn, and returns what is to be kept of it.
    """
    pieces, done = [], 0
    with ExitStack() as stack:
        if view.dataset.cluster is not None:
            from priorly.jobs.cluster import spread

            results, write = stack.enter_context(spread(view, work, out, keep_rows))
        else:
            write = None if out is None else stack.enter_context(writing(out, view.dataset.paths))
            results = stack.enter_context(closing(on_all_cores(view.batches(), work, view.size)))
        for size, piece in results:
            if write and piece.rows is not None:
                write(piece.rows)
            piece = consume(piece) if consume else piece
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


def on_all_cores(batches: Iterable[Batch], work: Work, size: int) -> Generator[tuple[int, Piece], None, None]:
    """The results in order, each with its number of series. Tasks are sized by how long the last took.

    Threads start at once, but share the GIL. If the job proves long, processes take over.
    """
    if size == 1:  # stay in the caller's thread, where Ctrl-C and debuggers work best
        yield from ((1, guarded(batch, work)) for batch in batches)
        return
    cells, left, paces = 1, size, deque[float](maxlen=3)  # paces are seconds per series
    waiting = deque[tuple[Batch, Future[tuple[Piece, float]]]]()

    def tasks() -> Iterator[Batch]:
        nonlocal left
        for batch in batches:
            rest: Batch | None = batch
            while rest is not None:
                # Towards the end, smaller tasks keep every core busy.
                task, rest = rest.split(min(cells, left * batch.cells // batch.size // cores()))
                left -= task.size
                yield task

    def oldest() -> tuple[int, Piece]:
        nonlocal cells
        task, future = waiting.popleft()
        piece, seconds = future.result()
        cells = int(min(task.cells * min(_TASK_SECONDS / seconds, 8), _CELLS_IN_WORK / cores()))
        paces.append(seconds / task.size)
        return task.size, piece

    with ExitStack() as stack:
        pool: Executor = ThreadPoolExecutor(cores(), "priorly")
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        settled = workers() == 1
        for count, task in enumerate(tasks()):
            waiting.append((task, pool.submit(_timed, task, work)))
            if len(waiting) > 2 * cores():
                yield oldest()
            # The first task on each core also waited for the compiler.
            if not settled and count >= 3 * cores() + 3 and min(paces) * left > _LONG_JOB_SECONDS * cores():
                pool, settled = stack.enter_context(_processes(work)) or pool, True
        while waiting:
            yield oldest()


@contextmanager
def _processes(work: Work) -> Iterator[Executor | None]:
    """Workers that, unlike those of `multiprocessing`, do not run the user's script again."""
    import loky

    try:
        loky.backend.reduction.dumps(work)
        usable = not multiprocessing.current_process().daemon
    except (pickle.PicklingError, TypeError):
        usable = False
    if not usable:
        yield None
        return
    pool = loky.ProcessPoolExecutor(
        workers(),
        timeout=60,  # so that workers end even if this process is killed
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
    )
    try:
        yield pool
    except BrokenExecutor as error:
        raise PriorlyError(f"a worker process failed, perhaps for lack of memory: {error}") from error
    finally:
        pool.shutdown(kill_workers=True)


def _timed(batch: Batch, work: Work) -> tuple[Piece, float]:
    start = time.perf_counter()
    return guarded(batch, work), time.perf_counter() - start + 1e-6

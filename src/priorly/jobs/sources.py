"""Opening a job's input, on this machine or on a cluster."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Unpack

from priorly.tables.options import Reading, ReadOptions, listed
from priorly.tables.series import SeriesView, series_view
from priorly.tables.sources.opening import open_table
from priorly.tables.sql.dataset import Dataset


def open_source(
    source: Any, asked: Iterable[Any], cluster: Any, reading: Reading
) -> AbstractContextManager[Dataset]:
    """`asked` are the arguments in which the user named columns."""
    names, options = [name for given in asked for name in listed(given)], ReadOptions(**reading)
    frames = sys.modules.get("dask.dataframe")
    if cluster is None and not (frames and isinstance(source, frames.DataFrame | frames.Series)):
        return open_table(source, options, names)
    from priorly.jobs.cluster import open_on_cluster

    return open_on_cluster(source, options, names, cluster)


@contextmanager
def open_series(
    source: Any,
    *,
    time: Any = None,
    value: Any = None,
    by: Any = None,
    extra: Any = None,
    labels: Any = None,
    together: bool = False,
    cluster: Any = None,
    **reading: Unpack[Reading],
) -> Iterator[SeriesView]:
    """Open a file, a glob, a frame or arrays as series. See `series_view` for the column arguments.

    `cluster` is a Dask scheduler's address, a `distributed.Client`, or "local".
    """
    with open_source(source, (time, value, by, extra, labels), cluster, reading) as dataset:
        yield series_view(dataset, time, value, by, extra, labels, together)

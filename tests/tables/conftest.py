import numpy as np
import pytest

from priorly.jobs.sources import open_series


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    """Read a source, or a file's content, as {series: (times, values)}; `read.notes` has the notes."""

    def read(source, **arguments):
        is_content = isinstance(source, bytes) or (isinstance(source, str) and "\n" in source)
        with open_series(saved(source) if is_content else source, **arguments) as view:
            read.series, read.notes = list(view), " ".join(view.notes)
        return {
            one.name: (
                [one.axis.label(row) for row in range(len(one.values))],
                np.where(np.isnan(one.values), None, one.values).tolist(),
            )
            for one in read.series
        }

    return read

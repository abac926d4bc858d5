"""Public panels, each a long Parquet table of `id`, `time` and `value` in PRIORLY_DATA/forecasting."""

import pandas as pd

from benchmarks.timing import data_folder


def panel(name):
    """With a column for each series."""
    rows = pd.read_parquet(data_folder() / "forecasting" / f"{name}.parquet")
    return rows.pivot(index="time", columns="id", values="value").add_prefix("s")

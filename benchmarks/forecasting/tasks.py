"""The 13 forecasting tasks, and their scores as fev and GIFT-Eval define them."""

import json
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.timing import data_folder

DECILES = np.arange(1, 10) / 10


class Task(NamedTuple):
    """`rows` has `id`, `time`, `value` and the regressors. `published` are a pretrained model's scores."""

    name: str
    rows: pd.DataFrame
    horizon: int
    season: int
    windows: list[int]
    country: str | None
    by_window: bool
    published: dict[str, float]

    @property
    def regressors(self):
        return [name for name in self.rows if name.startswith("known_")]

    def subset(self, series, windows):
        """So many series and windows, evenly spaced."""

        def spaced(items, count):
            return [items[index] for index in np.unique(np.arange(count) * len(items) // count)]

        kept = self.rows["id"].isin(spaced(self.rows["id"].unique(), series))
        return self._replace(rows=self.rows[kept], windows=spaced(self.windows, windows))


def tasks(names=()) -> Iterator[Task]:
    folder = data_folder().parent / "yardsticks" / "forecasting"
    for name, about in json.loads((folder / "tasks.json").read_text()).items():
        if name in names or not names:
            yield Task(
                name,
                pd.read_parquet(folder / f"{name}.parquet"),
                about["horizon"],
                about["season"],
                list(range(about["windows"])),
                about["country"],
                about["average"] == "windows",
                about["peers"]["pretrained"],
            )


def score(task, forecaster):
    """MASE, WQL, the coverage of the central 80%, and CPU seconds.

    `forecaster` gets rows whose last `horizon` values are blank, and returns (series, step, decile).
    """
    remaining = task.rows.groupby("id", sort=False).cumcount(ascending=False)
    scaled, losses, sizes, inside, seconds = [], [], [], [], 0.0
    for window in task.windows:
        rows = task.rows[remaining >= window * task.horizon]
        hidden = remaining[rows.index] < (window + 1) * task.horizon
        truth = rows["value"][hidden].to_numpy().reshape(-1, task.horizon)
        started = cpu_seconds()
        deciles = forecaster(rows.assign(value=rows["value"].mask(hidden)), task)
        seconds += cpu_seconds() - started
        pasts = [past.to_numpy() for _, past in rows[~hidden].groupby("id", sort=False)["value"]]
        errors = truth[..., None] - deciles
        scaled.append(np.abs(errors[..., 4]) / [[naive_error(past, task.season)] for past in pasts])
        losses.append(np.nansum(2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean(axis=-1)))
        sizes.append(np.nansum(np.abs(truth)))
        inside.append(((errors[..., 0] >= 0) & (errors[..., -1] <= 0))[~np.isnan(truth)])
    wql = np.mean(np.divide(losses, sizes)) if task.by_window else sum(losses) / sum(sizes)
    return {"MASE": np.nanmean(scaled), "WQL": wql, "coverage": np.hstack(inside).mean(), "seconds": seconds}


def naive_error(past, season):
    lag = season if len(past) > season else 1
    return pd.Series(past).diff(lag).abs().mean() or np.nan


def cpu_seconds():
    """With those of finished child processes, in which Prophet fits."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system

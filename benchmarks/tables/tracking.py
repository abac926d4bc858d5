"""Automatic `track` on 10,000 series of 200 points, against statsforecast and a statsmodels loop.

Each contender fits every series, and gives intervals in the sample and 14 steps ahead. The peers are
linear in the number of series and slow, so they get the first `sample` series and their times are scaled.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS
from statsmodels.tsa.statespace.structural import UnobservedComponents

import priorly as pr
from benchmarks.tables.panels import write_panel
from benchmarks.timing import report
from priorly._machine import cores

SERIES, LENGTH, AHEAD = 10_000, 200, 14


def with_priorly(frame):
    table = pr.track(frame, by="unit", forecast=AHEAD).to_pandas()
    return table[table.observed.isna()].set_index(["series", "time"]).predicted


def with_statsforecast(frame):
    engine = StatsForecast([AutoETS(season_length=7)], freq="D", n_jobs=cores())
    names = {"id_col": "unit", "time_col": "day", "target_col": "load"}
    return (
        engine.forecast(df=frame, h=AHEAD, level=[95], fitted=True, **names)
        .set_index(["unit", "day"])
        .AutoETS
    )


def with_statsmodels(frame):
    forecasts = {}
    for unit, rows in frame.groupby("unit"):
        with warnings.catch_warnings(action="ignore"):
            fit = UnobservedComponents(rows.load.to_numpy(), "local linear trend", seasonal=7).fit(disp=False)
        forecast = fit.get_forecast(AHEAD)
        fit.get_prediction().conf_int(), forecast.conf_int()
        forecasts[unit] = pd.Series(
            forecast.predicted_mean, rows.day.iloc[-AHEAD:] + pd.Timedelta(days=AHEAD)
        )
    return pd.concat(forecasts)


def main(sample=400):
    with tempfile.TemporaryDirectory() as folder:
        write_panel(Path(folder, "panel.parquet"), SERIES, LENGTH + AHEAD)
        everything = pd.read_parquet(folder).astype({"day": "datetime64[ns]"})
    past = everything[everything.index % (LENGTH + AHEAD) < LENGTH]
    truth, times = everything.set_index(["unit", "day"]).load, {}
    for name, run, count in (
        ("priorly", with_priorly, SERIES),
        ("statsforecast", with_statsforecast, sample),
        ("statsmodels", with_statsmodels, sample // 10),
    ):
        seconds = []
        for size in (4, 4, count):  # to warm up, to find the cost of starting, and in earnest
            start = time.perf_counter()
            forecasts = run(past[: size * LENGTH])
            seconds.append(time.perf_counter() - start)
        times[name] = seconds[1] + (seconds[2] - seconds[1]) * (SERIES - 4) / (count - 4)
        shared = forecasts[forecasts.index.get_level_values(0).isin(past.unit[: sample // 10 * LENGTH])]
        error = np.abs(shared.to_numpy() - truth[shared.index].to_numpy()).mean()
        print(
            f"{name}: timed on {count:,} series; mean absolute forecast error {error:.3f} on the "
            f"{sample // 10} that all fitted"
        )
    for peer, target in (("statsforecast", 2), ("statsmodels", 20)):
        report(
            f"track, {SERIES:,} series of {LENGTH}, {cores()} cores",
            {"priorly": times["priorly"], peer: times[peer]},
            target,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

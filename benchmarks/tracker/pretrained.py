"""`track` against the pretrained forecaster Chronos-2, from a frame to forecast quantiles, on the same cores.

The network is loaded beforehand and only forecasts; `track` also smooths every row and finds the events.
"""

import numpy as np
import pandas as pd
from chronos import Chronos2Pipeline

import priorly as pr
from benchmarks.timing import data_folder, race, report

LEVELS = [0.1, 0.5, 0.9]


def daily_sales(series=15, days=1461):
    rng, t = np.random.default_rng(0), np.arange(days)
    frames = []
    for index in range(series):
        seasons = 0.2 * rng.standard_normal(7)[t % 7] + 0.2 * np.sin(2 * np.pi * t / 365.25 + index)
        logs = 5 + seasons + 0.005 * rng.standard_normal(days).cumsum() + 0.08 * rng.standard_t(5, days)
        frames.append(
            pd.DataFrame(
                {"id": f"s{index}", "time": pd.date_range("2020", periods=days), "value": np.exp(logs)}
            )
        )
    return pd.concat(frames)


def main():
    folder = data_folder().parent / "yardsticks" / "forecasting"
    network = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    for work, data, horizon in (
        ("767 monthly series of 72 rows", pd.read_parquet(folder / "hospital.parquet"), 12),
        ("15 daily series of four years", daily_sales(), 28),
        ("52,000 hourly rows with two regressors", pd.read_parquet(folder / "price_nordpool.parquet"), 24),
    ):
        known = [name for name in data if name.startswith("known_")]
        later = data.groupby("id").cumcount(ascending=False) < horizon
        past, future = data[~later], data[later].drop(columns="value") if known else None
        rows = data.assign(value=data.value.mask(later)) if known else past

        def ours(rows=rows, known=known, horizon=horizon):
            pr.track(rows, by="id", value="value", regressors=known, forecast=horizon, quantiles=LEVELS)

        def theirs(past=past, future=future, horizon=horizon):
            names = {"id_column": "id", "timestamp_column": "time", "target": "value"}
            network.predict_df(past, future, prediction_length=horizon, quantile_levels=LEVELS, **names)

        report(work, race({"priorly": ours, "Chronos-2": theirs}, 0))


if __name__ == "__main__":
    main()

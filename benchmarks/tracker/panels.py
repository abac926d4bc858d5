"""New products: the hospital series, with every fifth cut short, against the plain mean of what is left."""

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks.timing import data_folder

HORIZON = 12


def main():
    data = pd.read_parquet(data_folder().parent / "yardsticks" / "forecasting" / "hospital.parquet")
    from_end, names = data.groupby("id").cumcount(ascending=False), sorted(data.id.unique())
    cut, truth = names[::5], data[from_end < HORIZON].pivot(index="id", columns="time", values="value")
    for months in (3, 8, 14):
        past = data[(from_end >= HORIZON) & ((from_end < HORIZON + months) | ~data.id.isin(cut))]
        means = past.groupby("id").value.mean()[cut].to_numpy()[:, None]
        plain = np.abs(truth.loc[cut].to_numpy() - means).mean(axis=1)
        for pool in (True, False):
            rows = past if pool else past[past.id.isin(cut)]
            ahead = (
                pr.track(rows, by="id", forecast=HORIZON, pool=pool)
                .to_pandas()
                .groupby("series")
                .tail(HORIZON)
            )
            predicted = ahead.pivot(index="series", columns="time", values="predicted").loc[cut].to_numpy()
            errors = np.abs(truth.loc[cut].to_numpy() - predicted).mean(axis=1)
            scaled = (errors / means[:, 0]).sum() / (plain / means[:, 0]).sum()
            print(f"{months} months, pool={pool}: {errors.sum() / plain.sum():.3f}; at one size {scaled:.3f}")


if __name__ == "__main__":
    main()

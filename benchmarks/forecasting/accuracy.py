"""Priorly's defaults on the forecasting tasks, over the pretrained models. Arguments name tasks."""

import sys

import numpy as np
import pandas as pd

from benchmarks.forecasting.tasks import DECILES, score, tasks


def with_priorly(rows, task):
    import priorly as pr

    result = pr.track(
        rows,
        time="time",
        value="value",
        by="id",
        regressors=task.regressors,
        holidays=task.country,
        quantiles=DECILES,
    )
    found = result.to_pandas().groupby("series", observed=True).tail(task.horizon).set_index("series")
    deciles = found.loc[rows["id"].unique().astype(str), [f"q{level}" for level in DECILES]]
    return deciles.to_numpy().reshape(-1, task.horizon, len(DECILES))


def main(names):
    table = {}
    for task in tasks(names):
        found = score(task, with_priorly)
        ratios = {f"{name} ratio": found[name] / published for name, published in task.published.items()}
        table[task.name] = {name: found[name] for name in ("MASE", "WQL", "coverage")} | ratios
    frame = pd.DataFrame(table).T
    frame.loc["geometric mean"] = np.exp(np.log(frame).mean())
    print(frame.round(3).to_string())


if __name__ == "__main__":
    main(sys.argv[1:])

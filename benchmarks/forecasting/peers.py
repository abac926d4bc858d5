"""Priorly, Prophet and statsforecast's MSTL on some series and windows of each task. Arguments name tasks.

The peers are told the seasons, and Prophet the holidays and regressors too. All see the same latest rows.
"""

import logging
import sys
import warnings

import numpy as np
import pandas as pd

from benchmarks.forecasting.accuracy import with_priorly
from benchmarks.forecasting.tasks import DECILES, score, tasks

SERIES, WINDOWS, ROWS = 8, 3, 2000
LEVELS = [20, 40, 60, 80]


def with_prophet(rows, task):
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = logging.getLogger("prophet").disabled = True
    found = []
    for _, one in rows.rename(columns={"time": "ds", "value": "y"}).groupby("id", sort=False):
        model = Prophet(
            uncertainty_samples=300, yearly_seasonality=False if task.name == "m3_yearly" else "auto"
        )
        if task.country:
            model.add_country_holidays(task.country)
        for name in task.regressors:
            model.add_regressor(name)
        draws = model.fit(one[: -task.horizon]).predictive_samples(one[-task.horizon :])["yhat"]
        found.append(np.quantile(draws, DECILES, axis=1).T)
    return np.array(found)


def with_mstl(rows, task):
    """Without a season, or with under two cycles of one, it is its trend model alone."""
    from statsforecast.models import MSTL, AutoETS

    found = []
    for _, one in rows.groupby("id", sort=False):
        y = one["value"][: -task.horizon].interpolate(limit_direction="both").to_numpy()
        step = one["time"].diff().median()
        periods = {pd.Timedelta(hours=1): [24, 168], pd.Timedelta(days=1): [7, 365]}.get(step, [task.season])
        periods = [period for period in periods if 1 < period < len(y) / 2]
        ahead = (MSTL(periods) if periods else AutoETS(model="ZZN")).forecast(y, task.horizon, level=LEVELS)
        names = [*(f"lo-{level}" for level in LEVELS[::-1]), "mean", *(f"hi-{level}" for level in LEVELS)]
        found.append(np.column_stack([ahead[name] for name in names]))
    return np.array(found)


FORECASTERS = {"Priorly": with_priorly, "Prophet": with_prophet, "MSTL": with_mstl}


def main(names):
    warnings.simplefilter("ignore")
    np.random.seed(0)  # noqa: NPY002, for Prophet's draws
    table = {}
    for index, whole in enumerate(tasks(names)):
        task = whole.subset(SERIES, WINDOWS)
        kept = ROWS + task.horizon * (1 + task.windows[-1])
        task = task._replace(rows=task.rows.groupby("id", sort=False).tail(kept))
        for forecaster in FORECASTERS.values() if not index else ():
            score(task.subset(1, 1), forecaster)  # imports and compiles
        scores = {name: score(task, forecaster) for name, forecaster in FORECASTERS.items()}
        table[task.name] = {
            (measure, name): scores["Priorly"][measure] / scores[name][measure]
            for measure in ("MASE", "WQL", "seconds")
            for name in ("Prophet", "MSTL")
        }
    frame = pd.DataFrame(table).T
    frame.loc["geometric mean"] = np.exp(np.log(frame).mean())
    print("Priorly's over each peer's:", frame.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])

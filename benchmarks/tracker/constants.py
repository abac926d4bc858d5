"""How much the tracker's forecasts owe to the choice of its constants.

Each constant is moved down and up, one at a time, and every family of series is scored. A family's left-out
score is its loss under the setting that is best for the other families. Losses are geometric means of MASE
and of the quantile loss, relative to the defaults'. An argument N takes about N series of each task.
"""

import json
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd

from benchmarks.timing import data_folder
from priorly.tracker import calibration, priors
from priorly.tracker.analysis import Request, analyse
from priorly.tracker.kernels import layout as k
from priorly.tracker.readings import Readings, Settings
from priorly.tracker.seasons import calendar_periods

DECILES = tuple(level / 10 for level in range(1, 10))
FAMILIES = {
    "M3": ("m3_yearly", "m3_quarterly", "m3_monthly"),
    "tourism": ("tourism_quarterly",),
    "hospital": ("hospital",),
    "car parts": ("car_parts",),
    "COVID": ("covid_deaths",),
}
#: Where each constant is kept, its key there, and the other values tried.
CONSTANTS = {
    "level variance": (priors.VARIANCES, k.LEVEL_VAR, (0.02, 0.5)),
    "slope variance": (priors.VARIANCES, k.SLOPE_VAR, (0.005, 0.3)),
    "slope's life": (vars(priors), "SLOPE_LIFE", (0.1, 2.0)),
    "season's even drift": (priors.VARIANCES, k.EVEN_DRIFT, (0.005, 0.3)),
    "season's shaped drift": (priors.VARIANCES, k.SHAPED_DRIFT, (0.002, 0.05)),
    "rate's level variance": (priors.RATE_VARIANCES, k.LEVEL_VAR, (0.01, 0.5)),
    "tempering": (vars(priors), "TEMPERING", (0.2, 1.0)),
    "odds of a rigid structure": (vars(priors), "RIGID_ODDS", (-4.0, 1.0)),
    "odds of a curved scale": (vars(priors), "CURVED_ODDS", (-3.0, 1.0)),
    "prior errors": (vars(calibration), "_PRIOR_ERRORS", (2.0, 20.0)),
}


def cases(name, most):
    folder = data_folder().parent / "yardsticks" / "forecasting"
    task = json.loads((folder / "tasks.json").read_text())[name]
    groups = list(pd.read_parquet(folder / f"{name}.parquet").groupby("id", sort=False))
    for _, rows in groups[:: max(len(groups) // most, 1)]:
        y, horizon = rows.value.to_numpy(float), task["horizon"]
        past, lag = y[:-horizon], task["season"] if len(y) - horizon > task["season"] else 1
        seconds = (rows.time.iloc[-1] - rows.time.iloc[0]).total_seconds() / (len(y) - 1)
        calendar = {float(round(period)): cycle for period, cycle in calendar_periods(seconds).items()}
        if len(past) > 2 and (scale := np.nanmean(np.abs(past[lag:] - past[:-lag]))) > 0:
            yield (
                Readings.of(np.append(past, np.full(horizon, np.nan))),
                Settings(calendar=calendar),
                y[-horizon:],
                scale,
            )


def loss(task):
    """The log of the geometric mean of the scaled absolute and quantile losses."""
    losses = []
    for readings, settings, truth, scale in task:
        columns = analyse(readings, 0, settings, Request(quantiles=DECILES)).columns
        misses = truth - np.array([columns[f"q{level}"][-len(truth) :] for level in DECILES])
        pinball = np.abs(misses * ((misses <= 0) - np.array(DECILES)[:, None]))
        losses.append([np.nanmean(np.abs(misses[4])) / scale, np.nanmean(pinball) / scale])
    return np.log(np.nanmean(losses, axis=0)).mean()


@contextmanager
def changed(home, key, value):
    default, home[key] = home[key], value
    priors._tables.cache_clear()
    yield
    home[key] = default
    priors._tables.cache_clear()


def main(most=120):
    tasks = {family: [list(cases(name, most)) for name in names] for family, names in FAMILIES.items()}

    def losses():
        return {family: np.mean(list(map(loss, own))) for family, own in tasks.items()}

    rows = {"default": losses()}
    for name, (home, key, values) in CONSTANTS.items():
        for value in values:
            with changed(home, key, value):
                rows[f"{name} {value:g}"] = losses()
    table = pd.DataFrame(rows).T - pd.Series(rows["default"])
    print(np.exp(table).round(3).to_string())
    chosen = {family: table.drop(columns=family).mean(axis=1).idxmin() for family in FAMILIES}
    for family, setting in chosen.items():
        print(f"{family:<10} left out: {np.exp(table.loc[setting, family]):.3f} with {setting}")
    print(
        f"Geometric mean: {np.exp(np.mean([table.loc[one, family] for family, one in chosen.items()])):.3f}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

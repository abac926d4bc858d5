"""What calendars, regressors and averaging cost, in CPU seconds, on simulated series."""

import time

import numpy as np
import pandas as pd
from scipy import signal

import priorly as pr
from benchmarks.timing import duration


def shops(count):
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=1461)
    shape = np.array([1, 1, 1.1, 1.1, 1.3, 1.5, 0.6])[days.day_of_week]
    shape *= (1 + 0.2 * np.cos(2 * np.pi * days.day_of_year / 365)) * np.where(days.is_month_end, 1.4, 1)
    noise = 0.005 * rng.standard_normal((count, len(days))).cumsum(axis=1)
    noise += 0.05 * rng.standard_normal(noise.shape)
    return [{"time": days, "sales": 500 * shape * np.exp(one)} for one in noise]


def demand(rows=52_000):
    rng, hours = np.random.default_rng(0), pd.date_range("2018-01-01", periods=rows, freq="h")
    heat, wind, swing = signal.lfilter([0.2], [1, -0.98], rng.standard_normal((3, rows)))
    daily = np.sin(2 * np.pi * hours.hour / 24) * np.where(hours.day_of_week < 5, 10, 6)
    y = 100 + daily + 2 * heat**2 - 3 * wind + 2 * swing + rng.standard_normal(rows)
    return {"time": hours, "y": np.where(np.arange(rows) < rows - 24, y, np.nan), "heat": heat, "wind": wind}


def least_time(work):
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def main():
    daily, hourly = shops(15), demand()
    for name, work in {
        "15 daily series of four years": lambda: [pr.track(one, forecast=28) for one in daily],
        "The same, with holidays": lambda: [pr.track(one, forecast=28, holidays="US") for one in daily],
        "52,000 hourly rows, two regressors": lambda: pr.track(
            hourly, value="y", regressors=["heat", "wind"]
        ),
    }.items():
        print(f"{name:<40} {duration(least_time(work))}", flush=True)


if __name__ == "__main__":
    main()

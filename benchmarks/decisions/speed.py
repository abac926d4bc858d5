"""CPU time of `impact` and of totals: python -m benchmarks.decisions.speed"""

import time
import warnings

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks.decisions.impact import CONTROLS, with_priorly, with_statsmodels
from benchmarks.decisions.panels import panel


def impact():
    """CPU seconds on a year of daily rows, of which the last four weeks follow the date."""
    data = panel("nn5_daily").iloc[-365:]
    for controls in (1, CONTROLS, 100):
        times = {}
        for method in (with_priorly, with_statsmodels)[: 1 + (controls <= CONTROLS)]:
            seconds = []
            for first in range(9):
                start = time.process_time()
                method(data.iloc[:, first : first + 1 + controls], 365 - 28)
                seconds.append(time.process_time() - start)
            times[method.__name__[5:]] = np.median(seconds)
        print(f"{controls} controls:", pd.Series(times).round(3).to_dict(), flush=True)


def totals():
    """CPU time per series of 200 rows, with a forecast of 12."""
    pr.track(np.arange(20.0) % 3, forecast=2, total=True)  # loads the compiled code
    for size in (40, 400):
        y = 50 + np.random.default_rng(0).normal(0, 0.3, (size, 200)).cumsum(axis=1)
        y += np.random.default_rng(1).standard_normal(y.shape)
        data = pd.DataFrame(
            {"id": np.arange(size).repeat(200), "t": np.tile(np.arange(200), size), "y": y.ravel()}
        )
        times = {}
        for total in (None, True):
            start = time.process_time()
            pr.track(data, time="t", by="id", forecast=12, total=total, keep_rows=False)
            times["with a total" if total else "without"] = round(
                1e3 * (time.process_time() - start) / size, 2
            )
        print(f"{size:,} series, ms each: {times}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    totals()
    impact()

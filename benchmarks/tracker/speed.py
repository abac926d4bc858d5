"""`track` on one series, through each interface: start-up, tiny and large inputs, and growth with length.

The baseline is the same job in statsmodels, told the model: fit, smooth, and forecast with intervals.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from statsmodels.tsa.statespace.structural import UnobservedComponents

import priorly as pr
from benchmarks.timing import duration, race, report

AHEAD = 24
PRIORLY = [sys.executable, "-m", "priorly"]
# A child inherits its parent's peak, so a small process stands between.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
PEER_SCRIPT = """
import sys, pandas as pd
from statsmodels.tsa.statespace.structural import UnobservedComponents
frame = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True).asfreq("h")
season = [{"period": 24, "harmonics": 3}]
fit = UnobservedComponents(frame.value, "local linear trend", freq_seasonal=season).fit(disp=False)
fit.get_prediction(end=len(frame) + 23, information_set="smoothed").summary_frame().to_csv(sys.argv[2])
"""


def readings(length, seasonal=True):
    rng = np.random.default_rng(length)
    day = np.sin(2 * np.pi * np.arange(length) / 24) + 0.3 * np.cos(2 * np.pi * np.arange(length) / 8)
    values = 2 * seasonal * day + np.cumsum(0.05 * rng.standard_normal(length)) + rng.normal(0, 0.5, length)
    return pd.DataFrame({"time": pd.date_range("1990-01-01", periods=length, freq="h"), "value": values})


def run(*command, **variables):
    """Seconds, and what it printed."""
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | variables)
    return time.perf_counter() - start, done.stdout


def start_up(folder):
    def peer():
        run(sys.executable, "-c", "import statsmodels.api")

    for words, target in (("--help", 4), ("track --example nile", 1)):
        times = race({"priorly": lambda w=words: run(*PRIORLY, *w.split()), "its import": peer}, 5)
        report(f"priorly {words}, beside statsmodels.api", times, target)
    seconds, _ = run(*PRIORLY, "track", "--example", "nile", NUMBA_CACHE_DIR=str(folder / "cache"))
    print(f"The first run, which compiles: {duration(seconds)}")


def functions(folder):
    for length, seasonal in ((30, False), (300, True), (10_000, True)):
        frame = readings(length, seasonal)
        y, season = frame.value.to_numpy(), [{"period": 24, "harmonics": 3}] if seasonal else None

        def peer(y=y, season=season):
            fit = UnobservedComponents(y, "local linear trend", freq_seasonal=season).fit(disp=False)
            return fit.get_prediction(end=len(y) + AHEAD - 1, information_set="smoothed").conf_int()

        np.testing.assert_allclose(pr.track(y)["estimate"], peer().mean(axis=1)[:length], atol=1.5)
        baseline = race({"statsmodels": peer}, 0)
        sources = {
            "list": y.tolist(),
            "array": y,
            "pandas": frame,
            "Polars": pl.DataFrame(frame.to_dict("list")),
        }
        for name, data in sources.items():
            ours = race({"priorly": lambda data=data: pr.track(data, forecast=AHEAD)}, 0.3)
            report(f"pr.track, {length:,} rows, {name}", ours | baseline, 2)


def command(folder):
    source, out = folder / "in.csv", folder / "out.csv"
    for length in (300, 10_000):
        readings(length).to_csv(source, index=False)
        contenders = {
            "priorly": lambda: run(*PRIORLY, "track", source, "--forecast", str(AHEAD), "--out", out),
            "statsmodels": lambda: run(sys.executable, "-c", PEER_SCRIPT, source, out),
        }
        report(f"priorly track, {length:,} rows, CSV to CSV", race(contenders, 0), 2)


def growth(folder):
    source, out = folder / "in.csv", folder / "out.parquet"
    for seasonal in (False, True):
        for length in (100_000, 1_000_000):
            readings(length, seasonal).to_csv(source, index=False)
            seconds, printed = run(sys.executable, "-c", PEAK_MEMORY, *PRIORLY, "track", source, "--out", out)
            memory = int(printed.split()[-1]) / 1000
            print(f"priorly track, {length:,} rows, season {seasonal}: {duration(seconds)}, {memory:,.0f} MB")


def main(names):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for section in (start_up, functions, command, growth):
            if not names or section.__name__ in names:
                section(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])

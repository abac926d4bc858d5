"""A quick run of the calibration benchmark."""

import runpy
from pathlib import Path

import numpy as np
import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "tracker" / "calibration.py"))


def test_probabilities_and_intervals_hold():
    events, forecasts = BENCHMARK["simulate"](16, seed=1)
    stated, true = np.array([event[1:3] for event in events]).T
    doubtful = stated < 0.99
    assert true[~doubtful].mean() > 0.93 and true[doubtful].mean() == pytest.approx(
        stated[doubtful].mean(), abs=0.15
    )
    for last in ("ordinary", "a spike"):
        inside = [one[2] for one in forecasts if one[0] in BENCHMARK["MEASUREMENTS"] and one[1] == last]
        assert np.mean(inside, axis=(0, 2)) == pytest.approx(BENCHMARK["LEVELS"], abs=0.07)

"""Sixteen problems, most of them hard for float64, whose answers were computed to 250 digits.

Errors are in units of each state's exact sd. The tolerance allows for the rounding that any square-root
filter suffers when an sd shrinks a lot, or when a mean lies many sds from zero.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import priorly as pr

CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))
ROUNDING = 16 * 2.0**-52


def sds(covs):
    return np.sqrt(np.diagonal(covs, axis1=1, axis2=2))


def test_all_sixteen_are_there():
    assert len(CASES) == 16


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_filter_smoother_and_evidence(path):
    raw = json.loads(path.read_text())
    case = {key: np.array(value, dtype=float) for key, value in raw.items() if not isinstance(value, str)}
    model = pr.Kalman(case["A"], case["C"], case["Q"], case["R"], case.get("B"), case["m0"], case["P0"])
    traces = {
        name: run(case["y"], u=case.get("u"))
        for name, run in (("filtered", model.filter), ("smoothed", model.smooth))
    }

    earlier = np.concatenate([case["P0"][None], case["filtered_cov"][:-1]])
    predicted = sds(case["A"] @ earlier @ case["A"].T + case["Q"])
    units = {
        name: np.where(sds(case[f"{name}_cov"]) > 0, sds(case[f"{name}_cov"]), predicted) for name in traces
    }
    shrinkage = max((predicted / unit).max() for unit in units.values())
    noise = np.sqrt(np.diag(case["R"]))
    readings = (abs(case["filtered_mean"]) @ abs(case["C"]).T)[:, noise > 0] / noise[noise > 0]
    offset = max(
        readings.max(initial=0), *((abs(case[f"{name}_mean"]) / units[name]).max() for name in traces)
    )

    for name, trace in traces.items():
        unit = units[name]
        assert (abs(trace.mean - case[f"{name}_mean"]) / unit).max() <= 1e-6 + ROUNDING * (shrinkage + offset)
        errors = abs(trace.cov - case[f"{name}_cov"]) / unit[:, :, None] / unit[:, None, :]
        assert errors.max() <= 1e-6 + ROUNDING * shrinkage
        per_reading = abs(trace.log_evidence - case["loglik"]) / max(1, np.isfinite(case["y"]).sum())
        assert per_reading <= 1e-6 + ROUNDING * (shrinkage + offset)

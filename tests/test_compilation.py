"""The disk cache, in fresh processes."""

import os
import subprocess
import sys

import pytest

HELPER = """
from priorly._numba.jit import lean

@lean
def gain():
    return {}
"""
PROGRAM = """
import numpy as np
from helper import gain
from priorly._numba.jit import lean
from priorly.sequential import Recursion, drivers

@lean
def step(params, state, row, out):
    state[0] += gain() * row[0]
    return 0.0

run = drivers.run(Recursion(step, [], {"sum": 0.0}, {}), np.ones((3, 1)), np.array([[0, 3]]))
print(run.states[0, 0], sum(drivers._driver(step, ()).stats.cache_hits.values()))
"""


def python(*arguments, **variables):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
    return subprocess.run(
        [sys.executable, *arguments], env=env, capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize(
    "program",
    [PROGRAM, PROGRAM.replace("from helper import gain", "import helper").replace("gain()", "helper.gain()")],
    ids=["by name", "through the module"],
)
def test_kernels_are_reused_until_any_of_their_sources_changes(tmp_path, program):
    (tmp_path / "program.py").write_text(program)
    outputs = []
    for gain in (1.0, 1.0, 2.0):
        (tmp_path / "helper.py").write_text(HELPER.format(gain))
        outputs.append(python(tmp_path / "program.py", NUMBA_CACHE_DIR=str(tmp_path / "cache")).strip())
    assert outputs == ["3.0 0", "3.0 1", "6.0 0"]


def test_the_same_sources_run_without_numba():
    program = """
import numpy as np, priorly as pr
print(round(pr.Kalman(Q=1, R=1, P0=1).smooth([1, 2, 3]).log_evidence, 6))
print(np.flatnonzero(pr.track([1.1, 0.9] * 8 + [9.2, 8.9] * 8, season="none")["is_change"]))
"""
    assert python("-c", program, NUMBA_DISABLE_JIT="1").split() == ["-5.207648", "[16]"]


def test_importing_the_package_or_asking_for_help_loads_nothing_heavy():
    program = "import sys, priorly, priorly.cli.app; print(*sys.modules)"
    assert not {"numba", "scipy", "matplotlib", "duckdb", "torch"} & set(python("-c", program).split())


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    # Root may write anywhere, so Numba is left with one place, which cannot be a folder.
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "helper.py").write_text(HELPER.format(1.0))
    variables = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "helper.py" / "cache"),
    }
    assert [python(tmp_path / "program.py", **variables).strip() for _ in range(2)] == ["3.0 0"] * 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_and_forked_workers_get_the_same_answers():
    program = """
import multiprocessing, numpy as np, priorly as pr
from concurrent.futures import ThreadPoolExecutor

model, ys = pr.Kalman(Q=1, R=1), np.random.default_rng(0).normal(size=(400, 200))

def work(row):
    tracked = pr.track({"a": ys[row], "b": ys[row + 1]})["estimate"].sum()
    return float(tracked + model.filter_many(ys).log_evidence[row])

with ThreadPoolExecutor(4) as threads:
    print(list(threads.map(work, range(4))))
print([work(row) for row in range(4)])
with multiprocessing.get_context("fork").Pool(2) as workers:
    print(workers.map_async(work, range(4)).get(120))
"""
    threaded, plain, forked = python("-c", program).splitlines()
    assert threaded == plain == forked

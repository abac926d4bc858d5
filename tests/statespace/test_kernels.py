"""Every kernel that uses raw pointers, at sizes that end inside a SIMD vector.

`make test-bounds` runs this file again with `NUMBA_BOUNDSCHECK=1`, under which the pointers are checked too.
"""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from statespace.joint import blocks, condition

import priorly as pr
from priorly._numba.jit import lean_kernel
from priorly._numba.simd import VECTOR, at, load, pointer, total, vector_view

STEPS = 14


def system(n, m):
    rng = np.random.default_rng(n)
    F = 0.9 * np.linalg.qr(rng.standard_normal((n, n)))[0]
    Q, R = (root @ root.T for root in (rng.standard_normal((n, n - 1)), rng.standard_normal((m, m + 1))))
    y = rng.standard_normal((STEPS, m))
    y[rng.random(y.shape) < 0.2] = np.nan
    return F, rng.standard_normal((m, n)), Q, R, y


def assert_exact(model, F, H, Q, R, y, flat=(), **inputs):
    n = len(F)
    proper = np.diag([float(state not in flat) for state in range(n)])
    mean, cov, evidence = condition(
        *([matrix] * STEPS for matrix in (F, H, Q, R)), y, np.zeros(n), proper, None, flat
    )
    smoothed, filtered = model.smooth(y, **inputs), model.filter(y, **inputs)
    assert_allclose(smoothed.mean, mean, atol=1e-7)
    assert_allclose(smoothed.cov, blocks(cov, n), atol=1e-7)
    assert_allclose(filtered.cov[-1], cov[-n:, -n:], atol=1e-7)
    assert filtered.log_evidence == pytest.approx(evidence)
    assert np.isfinite(filtered.learning_rate[-1]).all()
    return smoothed


@pytest.mark.parametrize(("n", "m"), [(5, 1), (8, 9), (9, 2), (33, 3), (47, 5)])
def test_the_filter_the_smoother_and_the_samplers(n, m):
    F, H, Q, R, y = system(n, m)
    model = pr.Kalman(F, H, Q, R, P0=[np.inf] * 2 + [1.0] * (n - 2))
    smoothed = assert_exact(model, F, H, Q, R, y, flat=(0, 1))
    assert np.abs((smoothed.sample(2, seed=0) - smoothed.mean) / np.sqrt(smoothed.var)).max() < 5
    assert np.isfinite(model.simulate(STEPS, seed=0)).all()


@pytest.mark.parametrize("n", [5, 9])
def test_discretisation(n):
    A, H, _, R, y = system(n, 2)
    van_loan = linalg.expm(np.block([[-A, np.eye(n)], [np.zeros((n, n)), A.T]]) * 0.7)
    F = van_loan[n:, n:].T
    model = pr.Motion(A=A, H=H, process_density=1.0, noise_var=R, P0=1.0)
    trace = model.filter(y, t=0.7 * np.arange(1, STEPS + 1), t0=0.0)
    assert_allclose(trace.cov, pr.Kalman(F, H, F @ van_loan[:n, n:], R, P0=1.0).filter(y).cov, atol=1e-8)


@pytest.mark.parametrize("method", ["unscented", "extended"])
def test_sigma_points(method):
    F, H, Q, R, y = system(7, 2)
    R[0] = R[:, 0] = 0.0
    model = pr.NonlinearKalman(lambda x: F @ x, lambda x: H @ x, Q, R, np.zeros(7), 1.0, method)
    assert_allclose(model.filter(y).mean, pr.Kalman(F, H, Q, R, P0=1.0).filter(y).mean, atol=1e-6)


@pytest.mark.skipif(
    not numba.config.BOUNDSCHECK, reason="pointers are checked only under NUMBA_BOUNDSCHECK=1"
)
def test_a_pointer_that_leaves_its_array_is_caught():
    @lean_kernel
    def reach(array, item, vector, view):
        start = at(pointer(array, VECTOR), 1)
        start[item] += 1.0
        return total(load(start, vector)) + vector_view(start, view)[0]

    assert reach(np.zeros(10), 8, 1, 9) == 1.0
    for arguments in [(9, 1, 9), (-2, 1, 9), (8, 2, 9), (8, 1, 10)]:
        with pytest.raises(IndexError):
            reach(np.zeros(10), *arguments)

"""The tracker's own passes against the square-root core, which has other mathematics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from priorly.tracker.causal import Follower
from priorly.tracker.learning import learn
from scipy.linalg import block_diag, expm, solve_continuous_lyapunov

import priorly as pr
from priorly.tracker import filtering as f
from priorly.tracker.model import Readings, Settings

THETA = np.array([0.3, 0.02, 0.01, 20.0, 0.2, 0.3, 3.0, 0.01, 0.02, 1.5])


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    t, x = np.cumsum(rng.exponential(1.0, 120)), rng.standard_normal((120, 1))
    y = np.sin(t) + x[:, 0] + 0.4 * rng.standard_normal(120)
    y[[0, 30, 31]] = np.nan
    return learn(Readings(y, t - t[0], x), Settings(periods=(6.28,)))


def as_kalman(sheet):
    noise, level, slope, slope_scale, rough, smooth, fade, even, shaped, amplitude = THETA
    n, rows, shapes = sheet.n, sheet.rows, sheet.shapes[:, : sheet.n]
    fading = np.array([[-1 / fade, 1], [0, -1 / fade]])
    drift = block_diag([[0, 1], [0, -1 / slope_scale]], fading, np.zeros((n - 4, n - 4)))
    density = np.diag(even * shapes[f.EVEN] + shaped * shapes[f.SHAPED])
    density[:4, :4] = np.diag([level, 2 * slope / slope_scale, 2 * rough / fade, 4 * smooth / fade**3])
    start = np.diag(shapes[f.FIXED_PRIOR] + amplitude * shapes[f.WAVE_PRIOR])
    start[1, 1], start[2:4, 2:4] = slope, solve_continuous_lyapunov(fading, -density[2:4, 2:4])
    wholes = np.array(
        [expm(gap * np.block([[-drift, density], [0 * drift, drift.T]])) for gap in rows[:, f.GAP]]
    )
    F = wholes[:, n:, n:].mT
    Q = F @ wholes[:, :n, n:] * rows[:, f.DRIFT_WEIGHT, None, None]
    Q[:, 0, 0] += rows[:, f.LEVEL_DOUBT]
    Q[:, 1, 1] += rows[:, f.SLOPE_DOUBT]
    R = noise * rows[:, f.NOISE_WEIGHT, None, None]
    return pr.Kalman(F, sheet.loadings[:, None, :n], (Q + Q.mT) / 2, R, np.eye(n, 2), P0=start)


def test_both_passes_match_the_square_root_core(model):
    sheet = model.sheet.copy()
    rows = sheet.rows
    rows[:, f.NOISE_WEIGHT :] = 0
    rows[:, f.NOISE_WEIGHT], rows[:, f.DRIFT_WEIGHT] = np.linspace(0.5, 2, 120), np.linspace(2, 1, 120)
    rows[50, f.IS_SPIKE], rows[70, f.LEVEL_JUMP :], rows[90, f.LEVEL_JUMP :] = (
        1,
        (2, 50, 0, 0),
        (0, 0, 0.2, 3),
    )
    y = np.where(rows[:, f.IS_SPIKE], np.nan, rows[:, f.Y])
    exact = as_kalman(sheet).smooth(y, u=rows[:, [f.LEVEL_JUMP, f.SLOPE_JUMP]])

    found = sheet.look_back(THETA)
    assert_allclose(
        found.predictions[:, :2].T, [exact.prediction.mean, exact.prediction.var], rtol=1e-7, atol=1e-9
    )
    assert_allclose(found.findings[:, 6:].T, [exact.signal.mean, exact.signal.var], rtol=1e-6, atol=1e-8)
    steady = sheet.loadings[:, : sheet.n] * (np.arange(sheet.n) != f.DISTURBANCE)
    expected = [
        np.einsum("ti,ti->t", steady, exact.mean),
        np.einsum("ti,tij,tj->t", steady, exact.cov, steady),
    ]
    assert_allclose(
        sheet.look_back(THETA, steady_signal=True).findings[:, 6:].T, expected, rtol=1e-6, atol=1e-8
    )


def test_an_event_is_judged_the_same_whether_or_not_it_is_marked(model):
    plain = model.sheet.look_back(THETA).findings
    for column, kind, values in (
        (f.IS_SPIKE, 0, [1]),
        (f.LEVEL_JUMP, 1, [3, 100]),
        (f.SLOPE_JUMP, 2, [-1, 5]),
    ):
        marked = model.sheet.copy()
        marked.rows[60, column : column + len(values)] = values
        pair = slice(2 * kind, 2 * kind + 2)
        assert_allclose(marked.look_back(THETA).findings[60, pair], plain[60, pair], rtol=1e-6)


def test_the_causal_side_never_looks_ahead_and_resumes_exactly(model, tmp_path):
    y, t, x = model.readings
    follower = Follower.of(model)
    whole, first = follower.filter(y, t=t, x=x), follower.filter(y[:80], t=t[:80], x=x[:80])
    np.testing.assert_array_equal(first.predicted_mean, whole.predicted_mean[:80])
    first.online().save(tmp_path / "state.json")
    live = pr.load(tmp_path / "state.json")
    surprises = [live.update(y[row], t=t[row], x=x[row]) for row in range(80, 120)]
    np.testing.assert_array_equal(surprises, whole.surprise[80:])

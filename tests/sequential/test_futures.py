"""A forecast's draws are joint. The oracles are the closed forms of totals over the steps."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statespace.joint import condition
from statsmodels.datasets import nile

import priorly as pr

NILE = nile.load_pandas().data["volume"].to_numpy()
LEVEL = pr.Structural(pr.Level(1469.1), noise_var=15099)


@pytest.mark.parametrize("seed", range(3))
def test_the_total_of_the_niles_next_twenty_years(seed):
    trace = LEVEL.filter(NILE)
    variance = 20**2 * trace.var[-1, 0] + 1469.1 * np.sum(np.arange(1, 21) ** 2) + 20 * 15099
    assert trace.forecast(20).sample(4000, seed=seed).sum(axis=1).var() == pytest.approx(variance, rel=0.07)


@pytest.mark.parametrize("method", [None, "unscented", "extended", "particle"])
def test_the_covariance_between_all_steps_and_sensors(method):
    F, H, Q, R = (
        np.array([[0.9, 0.5], [0, 0.7]]),
        np.array([[1, 0], [1, -1.0]]),
        np.diag([0.0, 0.5]),
        np.array([[1, 0.5], [0.5, 2]]),
    )
    model = pr.Kalman(F, H, Q, R, P0=1.0)
    y = model.simulate(6, seed=0)
    if method:
        model = pr.NonlinearKalman(lambda x: F @ x, H, Q, R, [0, 0], 1.0, method, vectorized=True)
    mean, cov, _ = condition(
        *([one] * 10 for one in (F, H, Q, R)), np.vstack([y, np.full((4, 2), np.nan)]), [0, 0], np.eye(2)
    )
    reads = np.kron(np.eye(4), H)
    root = np.linalg.cholesky(reads @ cov[12:, 12:] @ reads.T + np.kron(np.eye(4), R))
    draws = model.filter(y).forecast(4).sample(20_000, seed=0).reshape(-1, 8)
    white = np.linalg.solve(root, (draws - reads @ mean[6:].ravel()).T)
    assert_allclose(white @ white.T / 20_000, np.eye(8), atol=0.04)


def test_times_seasons_and_controls_carry_on():
    parts = pr.Trend(0.0, 0.0), pr.Season(7.5, 2, 0.0), pr.Regression()
    model, t = pr.Structural(*parts, noise_var=1e-8), np.cumsum(np.random.default_rng(0).uniform(0.5, 2, 30))
    x, y = np.sqrt(t), 3 + t + np.sin(2 * np.pi * t / 7.5) + 2 * np.sqrt(t)
    forecast = model.filter(y[:25], t=t[:25], x=x[:25]).forecast(t=t[25:], x=x[25:])
    assert_allclose(forecast.sample(seed=0), y[25:], atol=0.01)
    pushed = pr.Motion(1, process_density=0.0, noise_var=1e-8, P0=0.0).filter([0.0], t=[0], u=[0.0])
    assert_allclose(pushed.forecast(t=[1, 3], u=[2.0, 2.0]).sample(seed=0), [1, 9], atol=0.01)


def test_counts_share_their_rate():
    forecast = pr.Conjugate(pr.Poisson(pr.Gamma(1, rate=1))).filter([3, 5]).forecast(30)
    totals = forecast.sample(4000, seed=0).sum(axis=1)
    assert_allclose(np.quantile(totals, [0.025, 0.975]), stats.nbinom(9, 3 / 33).interval(0.95), rtol=0.06)


def test_change_points_are_shared_by_the_steps_between_them():
    model = pr.ChangePoints(pr.Normal(pr.Normal(0, sd=2), sd=1), hazard=0.2)
    lags = np.abs(np.arange(5) - np.arange(5)[:, None])
    assert_allclose(
        np.cov(model.online().forecast(5).sample(10_000, seed=0).T), 4 * 0.8**lags + np.eye(5), atol=0.25
    )


def test_a_delta_rules_futures_are_those_of_exponential_smoothing():
    traces = pr.RescorlaWagner(0.4, noise_var=9).filter_many([NILE, -NILE])
    totals = traces.forecast(5).sample(5000, seed=0).sum(axis=2)
    assert_allclose(totals.var(axis=0), 9 * np.sum((1 + 0.4 * np.arange(5)) ** 2), rtol=0.06)
    assert abs(np.corrcoef(totals.T)[0, 1]) < 0.05


def test_what_has_no_proper_prediction_is_not_drawn():
    assert np.isnan(LEVEL.online().forecast(3).sample(2, seed=0)).all()
    sensors = {"known": pr.Sensor("position", 1.0), "unknown": pr.Sensor("velocity")}
    model = pr.Motion(1, process_density=1.0, P0=1.0, sensors=sensors)
    draws = (
        model.filter({"known": [1, 2], "unknown": [1, 1]}, R={"unknown": [1, 1]})
        .forecast(3)
        .sample(2, seed=0)
    )
    assert np.isfinite(draws[..., 0]).all() and np.isnan(draws[..., 1]).all()


def test_memory_is_that_of_the_draws():
    forecast = pr.Structural(pr.Season(48, 24, 0.1), noise_var=1, P0=1).filter([1.0]).forecast(100)
    forecast.sample(1)
    tracemalloc.start()
    forecast.sample(4000, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the states of all draws would take 150 MB

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from statespace.joint import blocks, condition

import priorly as pr
from priorly.statespace import smoother

BASE = pr.Kalman(F=1, H=1, Q=1, R=1, x0=0, P0=1)


def random_system(seed, n, m, count):
    rng = np.random.default_rng(seed)

    def covariances(size, rank):
        roots = rng.standard_normal((count, size, rank))
        return roots @ roots.mT

    F = np.linalg.qr(rng.standard_normal((count, n, n)))[0] * rng.uniform(0.7, 1.1, (count, 1, n))
    y = rng.standard_normal((count, m))
    y[rng.random(y.shape) < 0.25] = np.nan
    return F, rng.standard_normal((count, m, n)), covariances(n, n - 1), covariances(m, m + 1), y, rng


@pytest.mark.parametrize("seed", range(18))
def test_varying_matrices_controls_and_diffuse_starts_match_one_joint_gaussian(seed):
    n, m = [(2, 1), (3, 3), (5, 2), (11, 4), (35, 9), (64, 16)][seed // 3]
    F, H, Q, R, y, rng = random_system(seed, n, m, 24)
    B, u, x0 = rng.standard_normal((n, 2)), rng.standard_normal((24, 2)), rng.standard_normal(n)
    flat = range([0, 1, n][seed % 3])
    variances = np.where(np.arange(n) < len(flat), np.inf, 2.0)
    model = pr.Kalman(F, H, Q, R, B, x0, variances)
    proper = np.diag(np.where(np.isinf(variances), 0, variances))

    mean, cov, evidence = condition(F, H, Q, R, y, x0, proper, u @ B.T, flat)
    smoothed, filtered = model.smooth(y, u=u), model.filter(y, u=u)
    assert_allclose(smoothed.mean, mean, atol=1e-7)
    assert_allclose(smoothed.cov, blocks(cov, n), atol=1e-7)
    assert_allclose(smoothed.signal.mean.reshape(24, m), np.einsum("tij,tj->ti", H, mean), atol=1e-7)
    assert filtered.log_evidence == pytest.approx(evidence)
    mean, cov, _ = condition(F[:15], H[:15], Q[:15], R[:15], y[:15], x0, proper, u @ B.T, flat)
    assert_allclose(filtered.mean[14], mean[-1], atol=1e-7)
    assert_allclose(filtered.cov[14], cov[-n:, -n:], atol=1e-7)

    # The update is prediction + learning rate x error.
    moved = np.einsum("tij,tj->ti", F[1:], filtered.mean[:-1]) + u[1:] @ B.T
    errors = np.nan_to_num(filtered.error.reshape(24, m))
    updated = moved + np.einsum("tij,tj->ti", filtered.learning_rate[1:], errors[1:])
    assert_allclose(updated[12:], filtered.mean[13:], atol=1e-8)


def test_the_smoother_does_not_depend_on_its_chunks(monkeypatch):
    F, H, Q, R, y, _ = random_system(0, 3, 1, 200)
    y[:70] = np.nan
    model = pr.Kalman(F, H, Q, R)
    whole = model.smooth(y)
    monkeypatch.setattr(smoother, "_WHOLE_TAPE", 1)
    monkeypatch.setattr(smoother, "_CHUNK_TAPE", 1)
    assert_allclose(model.smooth(y).mean, whole.mean, rtol=1e-9)
    assert_allclose(model.smooth(y).cov, whole.cov, rtol=1e-8)


def test_path_draws_have_the_joint_posterior():
    F, H, Q, R, y, _ = random_system(1, 2, 2, 6)
    mean, cov, _ = condition(F, H, Q, R, y, np.zeros(2), np.zeros((2, 2)), flat=range(2))
    draws = pr.Kalman(F, H, Q, R).smooth(y).sample(20_000, seed=0).reshape(20_000, 12)
    sd = np.sqrt(np.diag(cov))
    assert_allclose((draws.mean(axis=0) - mean.ravel()) / sd, 0, atol=0.03)
    assert_allclose((np.cov(draws.T) - cov) / np.outer(sd, sd), 0, atol=0.04)


def test_a_state_that_is_never_seen_stays_unknown():
    model = pr.Kalman(np.eye(2), [1, 0], 1, 1)
    for trace in (model.filter([1.0, 2.0]), model.smooth([1.0, 2.0])):
        assert np.isfinite(trace.var[:, 0]).all() and np.isinf(trace.var[:, 1]).all()
    with pytest.raises(pr.ModelError, match="diffuse start unknown"):
        model.smooth([1.0, 2.0]).sample()


def test_skipping_the_converged_covariance_changes_nothing(tmp_path):
    model = pr.Kalman([[1, 1], [0, 1]], [1, 0], [1e-19, 1e-20], 1e-18, P0=1e-16)
    y = model.simulate(900, seed=0)
    y[[400, 401, 700]] = np.nan
    quick, full = model.filter(y), model.filter(y, R=np.full(900, 1e-18))
    assert_allclose(quick.mean, full.mean, rtol=1e-10, atol=1e-21)
    assert_allclose(quick.cov, full.cov, rtol=1e-11)
    live = model.filter(y[:300]).online()
    assert live.state["settled"] == 2
    live.save(tmp_path / "state.json")
    live = pr.load(tmp_path / "state.json")
    for value in y[300:]:
        live.update(value)
    assert_array_equal(live.mean, quick.mean[-1])


def test_the_smoother_uses_the_control_input():
    model = pr.Kalman(F=1, H=1, B=1, Q=0.01, R=1, x0=0, P0=1)
    assert_allclose(model.smooth([1, 2, 3, 4, 5], u=np.ones(5)).mean, [1, 2, 3, 4, 5])


def test_a_missing_reading_spoils_nothing():
    assert_allclose(BASE.filter([1, np.nan, 3]).mean, [2 / 3, 2 / 3, 26 / 11])


def test_the_evidence_has_its_constant():
    assert BASE.filter([1, 2, 3]).log_evidence == pytest.approx(-5.207648, abs=1e-6)


def test_a_number_is_that_multiple_of_the_identity():
    model = pr.Kalman(np.eye(2), Q=0.1, R=1, P0=0)
    assert_allclose(model.filter([[np.nan, np.nan]]).cov[0], 0.1 * np.eye(2))
    assert_allclose(model.filter([[np.nan, np.nan]], Q=[0.3]).cov[0], 0.3 * np.eye(2))


def test_an_exact_sensor():
    model = pr.Kalman(Q=0, R=0, P0=1)
    trace = model.filter([1, 1, np.nan])
    assert (trace.mean[-1], trace.var[-1]) == (1, 0)
    with pytest.raises(pr.ModelError, match="row 1 is impossible"):
        model.filter([1, 2])


def test_a_diffuse_start_predicts_nothing():
    trace = pr.Kalman(Q=1, R=1).filter([1000] * 5)
    assert np.isnan(trace.prediction.mean[0]) and np.isnan(trace.surprise[0])
    assert_allclose(trace.error[1:], 0)


def test_without_drift_it_is_a_running_average():
    trace = pr.Kalman(Q=0, R=4).filter([76, 73, 75, 72, 77])
    assert_allclose(trace.learning_rate, 1 / np.arange(1, 6))
    assert trace.mean[-1] == pytest.approx(74.6)


def test_forecasts_spread_as_a_random_walk():
    trace = BASE.filter([1, 2, 3])
    assert_allclose(trace.forecast(4).var, trace.var[-1] + np.arange(1, 5) + 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"R": -0.5}, "R is -0.5"),
        ({"Q": np.inf}, "Q is inf"),
        ({"F": np.eye(2), "Q": [[1, 0.5], [0.2, 1]]}, r"Q\[0, 1\].*mirror"),
        ({"F": np.eye(2), "P0": [[1, 2], [2, 1]]}, "P0 is no covariance"),
        ({"F": np.ones((2, 3))}, "F has the shape"),
        ({"F": np.eye(2), "H": [1, 0, 0]}, "H has the shape"),
        ({"F": np.eye(2), "x0": [1, 2, 3]}, "x0 has the shape"),
        ({"F": [[np.nan]]}, r"F\[0, 0\] is nan"),
        ({"F": np.broadcast_to(0.0, (2001, 2001))}, "limit is 2,000"),
    ],
)
def test_bad_matrices_are_named(arguments, message):
    with pytest.raises(pr.InputError, match=message):
        pr.Kalman(**arguments)


@pytest.mark.parametrize(
    ("y", "inputs", "message"),
    [
        ([1, np.inf], {}, r"y\[1\] is inf"),
        ([1, "a"], {}, r"y\[1\] is 'a'"),
        ([[1, 2]], {}, "y has the shape"),
        ([1, 2], {"u": [1, 1]}, "needs a control matrix"),
        ([1, 2], {"R": [1]}, "R has 1 rows"),
        ([1, 2], {"R": [1, -1]}, r"R\[1, 0, 0\] is -1"),
        ([1, 2], {"x": [1, 1]}, "takes no input x="),
    ],
)
def test_bad_data_are_named(y, inputs, message):
    with pytest.raises(pr.InputError, match=message):
        BASE.filter(y, **inputs)


@pytest.mark.parametrize("name", ["Q", "R"])
def test_a_bad_live_covariance_is_refused_and_changes_nothing(name):
    live = BASE.online()
    live.update(1.0, **{name: 1.0})
    with pytest.raises(pr.PriorlyError, match="not a covariance"):
        live.update(2.0, **{name: -1.0})
    live.update(2.0, **{name: 1.0})
    assert live.mean == BASE.filter([1, 2]).mean[-1]


def test_unknown_noise_asks_for_a_fit():
    with pytest.raises(pr.ModelError, match=r"Q of Kalman is unknown.*fit"):
        pr.Kalman(R=1).filter([1, 2])


def test_full_covariances_are_learned_whatever_the_units():
    Q, R = np.array([[1.0, 0.6], [0.6, 0.8]]), np.array([[2.0, -0.9], [-0.9, 1.0]])
    y, states = pr.Kalman(np.eye(2), Q=Q, R=R, P0=1).simulate(3000, seed=0, states=True)
    assert_allclose(np.cov((y - states).T), R, atol=0.15)
    fit = pr.Kalman(np.eye(2)).fit(y)
    assert_allclose(fit.parameters["Q"], Q, atol=0.15)
    assert_allclose(fit.parameters["R"], R, atol=0.15)
    assert_allclose(
        pr.Kalman(np.eye(2)).fit(1e-6 * y + 1).parameters["R"], 1e-12 * fit.parameters["R"], rtol=5e-3
    )


@pytest.mark.parametrize(("df", "reading"), [(1, 0.3), (4, 2.5), (4, 40.0), (50, 6.0)])
def test_heavy_tailed_density_and_mean_match_integration(df, reading):
    trace = pr.Kalman(Q=0, R=0.5, P0=2, noise_df=df).filter([reading])

    def moment(power):
        def integrand(z):
            return z**power * stats.norm.pdf(z, scale=2**0.5) * stats.t.pdf(reading - z, df, scale=0.5**0.5)

        return integrate.quad(integrand, -15, 15, points=[min(reading, 14)], epsabs=0)[0]

    assert trace.log_evidence == pytest.approx(np.log(moment(0)), abs=1e-4)
    assert trace.mean[0] == pytest.approx(moment(1) / moment(0), rel=1e-4)
    assert trace.prediction.logpdf([reading])[0] == pytest.approx(np.log(moment(0)), abs=1e-3)


def test_heavy_tails_ignore_spikes_and_follow_steps():
    rng = np.random.default_rng(0)
    truth = np.cumsum(0.03 * rng.standard_normal(600)) + 20 * (np.arange(600) >= 400)
    y = truth + 0.5 * rng.standard_normal(600)
    y[25:400:50] += 40
    model = pr.Kalman(Q=0.001, R=0.25, noise_df=4)
    errors = np.abs(model.filter(y).mean - truth)
    assert errors[10:400].max() < 0.7 and errors[406:].max() < 1.0
    assert np.abs(model.smooth(y[:400]).mean - truth[:400]).max() < 0.4
    assert (
        pr.Kalman(noise_df=4).fit(y[:400]).parameters["R"]
        < 0.3
        < 20
        < pr.Kalman().fit(y[:400]).parameters["R"]
    )

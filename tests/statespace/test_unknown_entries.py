import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from statsmodels.tsa.statespace.dynamic_factor import DynamicFactor

import priorly as pr

WIDE = pr.Normal(0, sd=2)


def test_with_exact_readings_the_estimates_are_those_of_least_squares():
    F, B = np.array([[0.6, 0.3], [-0.2, 0.8]]), np.array([[1.0], [-0.5]])
    u = np.random.default_rng(0).normal(size=200)
    y = pr.Kalman(F, Q=[1, 0.5], R=0, B=B, P0=0).simulate(200, u=u, seed=1)
    model = pr.Kalman(pr.Normal(0, sd=2, size=(2, 2)), Q=[1, 0.5], R=0, B=[WIDE, WIDE], P0=0)
    fit = model.fit(y, u=u, method="ml")
    design = np.column_stack([np.vstack([[0, 0], y[:-1]]), u])
    assert_allclose(
        np.hstack([fit.parameters["F"], fit.parameters["B"]]), np.linalg.lstsq(design, y)[0].T, atol=1e-4
    )

    # The likelihood is Gaussian in the entries, so Laplace's posterior is the exact one.
    cov = np.linalg.inv(design.T @ design / 0.5 + np.eye(3) / 4)
    posterior = model.fit(y, u=u).posterior
    found = [posterior[name] for name in ("F[1, 0]", "F[1, 1]", "B[1, 0]")]
    assert_allclose([one.mean for one in found], cov @ design.T @ y[:, 1] / 0.5, atol=1e-4)
    assert_allclose([one.var for one in found], cov.diagonal(), rtol=1e-3)


def test_a_dynamic_factor_model_matches_statsmodels():
    loadings = [[1.0], [0.6], [-0.8], [0.3]]
    y = pr.Kalman([[0.8]], loadings, 1, [0.3, 0.5, 0.4, 0.2], P0="stationary").simulate(250, seed=0)
    y[5:9, 1] = y[20] = np.nan
    peer = DynamicFactor(y, k_factors=1, factor_order=1).fit(disp=False, maxiter=500)
    H = [[pr.HalfNormal(2)], [WIDE], [WIDE], [WIDE]]
    fit = pr.Kalman([[pr.Uniform(-1, 1)]], H, Q=1, R=[None] * 4, P0="stationary").fit(y, method="ml")
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-3)
    assert fit.model.filter(y).log_evidence == pytest.approx(fit.log_likelihood)
    found = [*fit.parameters["H"][:, 0] * np.sign(peer.params[0]), *fit.parameters["R"].diagonal()]
    assert_allclose([*found, fit.parameters["F"].item()], peer.params, atol=2e-3)


def test_the_stationary_prior_solves_lyapunovs_equation():
    F, Q = np.array([[1.2, -0.5], [1.0, 0.0]]), np.diag([2.0, 0.0])
    belief = pr.Kalman(F, [[1, 0]], Q, 1, P0="stationary").online().belief
    assert_allclose(belief.cov, linalg.solve_discrete_lyapunov(F, Q))


def test_the_search_stays_stationary_where_the_prior_does_not():
    y = np.random.default_rng(0).normal(size=300).cumsum()
    fit = pr.Kalman(F=WIDE, Q=[None], R=0.1, P0="stationary").fit(y)
    assert 0.9 < fit.parameters["F"] < 1
    assert fit.model.filter(y).mean.shape == (300,)


def test_a_model_with_priors_is_saved_and_replaced(tmp_path):
    model = pr.Kalman([[pr.Uniform(0, 1), 1], [0, 1]], [[1, 0]], Q=[None, 0.01], R=1)
    model.save(tmp_path / "model.json")
    y = np.random.default_rng(0).normal(size=50)
    fit = pr.load(tmp_path / "model.json").replace(R=1.0).fit(y)
    assert list(fit.posterior) == ["F[0, 0]", "Q[0, 0]"]
    assert fit.log_evidence == model.fit(y).log_evidence
    assert fit.model.F[0, 1] == 1 and fit.model.Q[1, 1] == 0.01


def test_mistakes_are_named():
    with pytest.raises(pr.ModelError, match="F of Kalman is unknown"):
        pr.Kalman(WIDE, Q=1, R=1).filter([1.0])
    with pytest.raises(pr.InputError, match="an unknown entry of H needs a prior"):
        pr.Kalman(np.eye(2), [[WIDE, None]])
    with pytest.raises(pr.InputError, match="all its entries written out"):
        pr.Kalman(np.eye(2), B=WIDE)
    with pytest.raises(pr.InputError, match="H has the shape"):
        pr.Kalman(np.eye(2), [[WIDE, 1, 1]])
    with pytest.raises(pr.ModelError, match="eigenvalue whose size is 1 or more"):
        pr.Kalman(Q=1, R=1, P0="stationary").filter([1.0])
    with pytest.raises(pr.ModelError, match="F or Q varies"):
        pr.Kalman(0.5, Q=1, R=1, P0="stationary").filter([1.0], Q=[2.0])
    with pytest.raises(pr.InputError, match="P0 is 'steady'"):
        pr.Kalman(P0="steady")

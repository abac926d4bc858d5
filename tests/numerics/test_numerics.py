import numpy as np
import pytest
from scipy import optimize, special, stats

from priorly.errors import NumericalError
from priorly.numerics.laplace import fit_laplace, laplace_at
from priorly.numerics.multistart import antithetic_starts, best_of_starts, modes_from, screened_starts
from priorly.numerics.optimise import LocalQuadratic, Optima, maximise
from priorly.numerics.quadrature import adaptive_grid, gauss_rule, sinh_grid
from priorly.numerics.transforms import from_free, to_free

FREE = np.array([[-np.inf, np.inf]] * 2)


@pytest.mark.parametrize("newton_only", [False, True])
def test_laplace_is_exact_for_a_gaussian(newton_only):
    normal = stats.multivariate_normal([3.0, -20.0], [[2.0, 0.9], [0.9, 0.5]])
    fitted = fit_laplace(lambda x: np.atleast_1d(normal.logpdf(x)) + 7, np.zeros(2), newton_only=newton_only)
    np.testing.assert_allclose(fitted.mode, normal.mean, atol=1e-3)
    np.testing.assert_allclose(fitted.cov, normal.cov, rtol=1e-5)
    assert fitted.log_evidence == pytest.approx(7, abs=1e-5)


def test_a_start_outside_the_support_is_rescued_or_refused():
    fitted = fit_laplace(lambda x: stats.gamma.logpdf(x[:, 0], 5), np.array([-1.0]))
    assert fitted.mode[0] == pytest.approx(4, abs=2e-3)
    with pytest.raises(NumericalError):
        fit_laplace(lambda x: np.full(len(x), -np.inf), np.zeros(1))


def test_a_batch_of_logistic_regressions_matches_scipy():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(6, 40, 2)), rng.random((6, 40)) < 0.7

    def objective(weights, problems):
        logits = np.einsum("pnk,pk->pn", x[problems], weights)
        value = (y[problems] * logits - np.logaddexp(0, logits)).sum(axis=1)
        p = special.expit(logits)
        information = np.einsum("pnk,pn,pnl->pkl", x[problems], p * (1 - p), x[problems])
        return LocalQuadratic(value, np.einsum("pnk,pn->pk", x[problems], y[problems] - p), information)

    found = maximise(objective, Optima.at(objective, np.full((6, 2), 3.0)), FREE)
    fitted, peaked = laplace_at(objective, found)
    assert peaked.all() and not found.shortfall.any()
    for index in range(6):
        peer = optimize.minimize(lambda w, index=index: -objective(w[None], [index]).value[0], [0, 0])
        np.testing.assert_allclose(found.points[index], peer.x, atol=1e-3)
    exact = np.linalg.inv(objective(found.points, found.problems).curvature)
    np.testing.assert_allclose(fitted.cov, exact, atol=1e-3)


def test_multistart_finds_the_better_of_two_modes():
    def log_density(x):
        return np.logaddexp(stats.norm.logpdf(x[:, 0], 0.5, 0.3) - 3, stats.norm.logpdf(x[:, 0], -4, 1))

    def objective(x, _):
        gradient = (log_density(x + 1e-6) - log_density(x - 1e-6)) / 2e-6
        return LocalQuadratic(log_density(x), gradient[:, None], np.full((len(x), 1, 1), 4.0))

    assert fit_laplace(log_density, np.zeros(1)).mode[0] > 0
    screened = screened_starts(log_density, np.zeros(1), np.array([5.0]))
    assert modes_from(log_density, screened)[0].mode[0] == pytest.approx(-4, abs=0.01)
    paired = antithetic_starts(np.zeros(1), np.array([4.0]), 7)
    assert best_of_starts(objective, np.arange(1), paired, FREE[:1]).points[0, 0] == pytest.approx(
        -4, abs=0.3
    )


def test_the_adaptive_grid_integrates_a_skewed_density_from_a_poor_guess():
    nodes = adaptive_grid(lambda x: stats.loggamma.logpdf(x, [3, 8]).sum(axis=1), np.zeros(2), np.eye(2) * 4)
    mean, cov = nodes.moments()
    assert nodes.log_evidence == pytest.approx(0, abs=2e-3)
    np.testing.assert_allclose(mean, special.digamma([3, 8]), atol=3e-3)
    np.testing.assert_allclose(np.diag(cov), special.polygamma(1, [3, 8]), rtol=0.02)


def test_the_gauss_rule_of_a_normal_is_gauss_hermite():
    points, log_volumes = sinh_grid(0.0, 1.0, 81, 3.0)
    nodes, weights = gauss_rule(points, np.exp(stats.norm.logpdf(points) + log_volumes), 5)
    expected, masses = np.polynomial.hermite_e.hermegauss(5)
    np.testing.assert_allclose([nodes, weights], [expected, masses / masses.sum()], atol=1e-9)


def test_transforms_invert_and_give_their_jacobians():
    bounds = np.array([-np.inf, 2, -np.inf, -1]), np.array([np.inf, np.inf, 5, 3])
    free = np.random.default_rng(0).normal(0, 2, (20, 4))
    values, log_jacobian = from_free(free, *bounds)
    slopes = (from_free(free + 1e-6, *bounds)[0] - from_free(free - 1e-6, *bounds)[0]) / 2e-6
    np.testing.assert_allclose(to_free(values, *bounds), free, atol=1e-9)
    np.testing.assert_allclose(np.exp(log_jacobian), slopes, rtol=1e-5)

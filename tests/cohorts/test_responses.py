import numpy as np
import pytest
from scipy import special, stats

import priorly as pr

P = np.array([0.1, 0.5, 0.8, 0.97, 0.4])
CHOICES = np.array([0, 1, 1, 0, 1])


def log_bernoulli(log_odds):
    return special.log_expit(np.where(CHOICES, log_odds, -log_odds))


def test_the_unit_square_sigmoid():
    chance = P**3 / (P**3 + (1 - P) ** 3)
    np.testing.assert_allclose(
        pr.UnitSquareSigmoid(3).log_probability(P, CHOICES), stats.bernoulli(chance).logpmf(CHOICES)
    )


def test_the_softmax_with_bias_covariates_and_perseveration():
    side, last = np.array([1, -1, 1, 1, -1]), np.array([0, -1, 1, 1, -1])
    model = pr.Softmax(4, bias=0.3, covariates={"side": -0.7}, perseveration=1.5)
    expected = log_bernoulli(4 * (2 * P - 1) + 0.3 - 0.7 * side + 1.5 * last)
    np.testing.assert_allclose(model.log_probability(P, CHOICES, side=side), expected)


def test_the_softmax_over_several_options():
    values, choices = np.random.default_rng(0).normal(0, 300, (5, 3)), [2, 2, 0, 1, 1]
    scores = 2 * values + [0, 1, -1] + 0.5 * np.vstack([np.zeros(3), np.eye(3)[choices[:-1]]])
    found = pr.Softmax(2, bias=[1, -1], perseveration=0.5).log_probability(values, choices)
    np.testing.assert_allclose(found, special.log_softmax(scores, axis=1)[range(5), choices], atol=1e-12)


def test_the_gaussian_report():
    found = pr.GaussianReport(0.04, bias=0.1).log_probability(P, P[::-1])
    np.testing.assert_allclose(found, stats.norm(P + 0.1, 0.2).logpdf(P[::-1]))


def test_simulator_and_likelihood_agree_on_unequal_rewards():
    response, chance = pr.Softmax(0.3, rewards=(10, 1)), special.expit(0.3 * (0.5 - 5))
    assert np.exp(response.log_probability([0.5], [1])) == pytest.approx(chance)
    unmoved = pr.Observer(pr.RescorlaWagner(0, binary=True), response)
    assert unmoved.simulate(np.ones(20), 2000, seed=0).trials["response"].mean() == pytest.approx(
        chance, abs=0.007
    )


def test_the_logit_normal():
    prior, draws = pr.LogitNormal(0.5, logit_sd=2, upper=10), np.random.default_rng(0).normal(0.5, 2, 200_000)
    assert (prior.mean, prior.sd) == pytest.approx(
        [f(10 * special.expit(draws)) for f in (np.mean, np.std)], rel=0.01
    )
    assert prior.entropy() == pytest.approx(-prior.logpdf(prior.sample(200_000, seed=0)).mean(), abs=0.01)
    assert prior.pdf(3) == pytest.approx((prior.cdf(3.0001) - prior.cdf(2.9999)) / 2e-4)
    assert prior.quantile(prior.cdf(3)) == pytest.approx(3)


def test_exceedance_against_draws():
    selection = pr.select_models(np.random.default_rng(0).normal(0, 2, (12, 4)), prior=0.25)
    winners = np.random.default_rng(1).dirichlet(selection.frequency.alpha, 200_000).argmax(axis=1)
    np.testing.assert_allclose(selection.exceedance, np.bincount(winners) / 200_000, atol=0.004)


def test_equal_evidence_protects_against_a_winner():
    selection = pr.select_models(np.full((20, 3), -1e6))
    np.testing.assert_allclose(selection.protected_exceedance, 1 / 3)
    assert selection.omnibus_risk > 0.9

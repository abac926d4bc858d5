import numpy as np
import pytest
from scipy import stats
from statespace.oracles import RADAR, assert_close, glide, radar

import priorly as pr

SQUARED = pr.NonlinearKalman(
    lambda x: x, np.square, 0.01, 0.25, 0.5, 4.0, "particle", particles=20_000, vectorized=True
)
SQUARES = [4.2, 3.7, np.nan, 4.1]


def on_a_grid(log_likelihood):
    """The filter of `SQUARED`, by summing over a fine grid."""
    grid, evidence = np.linspace(-9, 9, 1201), 0.0
    weights, moves = stats.norm.pdf(grid, 0.5, 2) * 0.015, stats.norm.pdf(grid, grid[:, None], 0.1) * 0.015
    for reading in SQUARES:
        weights = weights @ moves * (1 if np.isnan(reading) else np.exp(log_likelihood(reading - grid**2)))
        evidence, weights = evidence + np.log(weights.sum()), weights / weights.sum()
    return grid, weights, evidence


@pytest.mark.parametrize(("df", "noise"), [(None, stats.norm(0, 0.5)), (3, stats.t(3, 0, 0.5))])
def test_both_peaks_are_kept_with_their_weights(df, noise):
    grid, weights, evidence = on_a_grid(noise.logpdf)
    trace = SQUARED.replace(noise_df=df).filter(SQUARES)
    belief, places = trace.online().belief, np.array([-2.2, -2.0, 0.0, 2.0, 2.2])
    assert_close(belief.cdf(places), np.interp(places, grid + 0.0075, weights.cumsum()), 0.025)
    assert_close(trace.weights[-1] @ (trace.particles[-1] < 0), belief.cdf(0.0))
    assert_close([belief.mean, belief.var], [trace.mean[-1], trace.var[-1]])
    assert abs(trace.log_evidence - evidence) < 0.06
    assert_close(np.nansum(trace.prediction.logpdf(SQUARES)), trace.log_evidence)
    assert np.abs(np.abs(belief.sample(200, seed=0)) - 2).max() < 0.8


def test_the_seed_decides_the_result():
    first = SQUARED.filter(SQUARES).mean
    np.testing.assert_array_equal(SQUARED.replace(seed=0).filter(SQUARES).mean, first)
    assert (SQUARED.replace(seed=1).filter(SQUARES).mean != first).all()


def test_a_nearly_linear_model_agrees_with_the_unscented_filter():
    R = [[4, 0.04], [0.04, 0.0016]]
    model = pr.NonlinearKalman(glide, radar, **RADAR | {"R": R}, angles=[1], vectorized=True)
    y = model.simulate(25, seed=1)
    y[4, 0] = y[9, 1] = np.nan
    found, expected = model.replace(method="particle", particles=20_000).filter(y), model.filter(y)
    assert np.abs((found.mean - expected.mean) / np.sqrt(expected.var)).max() < 0.15
    np.testing.assert_allclose(found.var, expected.var, rtol=0.2)
    np.testing.assert_allclose(found.prediction.var, expected.prediction.var, rtol=0.1)
    assert abs(found.log_evidence - expected.log_evidence) < 0.3
    assert_close(found.prediction.logpdf(found.predicted_mean + found.error)[10:], -found.surprise[10:])
    assert found.effective_size.min() > 1000


def test_simulated_shocks_are_standard_normal_and_independent():
    model = pr.NonlinearKalman(lambda x: 0 * x, Q=1, R=4, x0=[0, 0, 0], P0=1)
    y, states = model.simulate(4000, seed=0, states=True)
    shocks = np.hstack([states[1:], states[:-1], (y - states)[1:] / 2])
    assert stats.kstest(states.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.cov(shocks.T) - np.eye(9)).max() < 0.08


def test_what_particles_cannot_do_is_said():
    with pytest.raises(pr.UndefinedError, match="no smoother"):
        SQUARED.smooth(SQUARES)
    with pytest.raises(pr.ModelError, match="fit with method='unscented'"):
        SQUARED.replace(Q=None).fit(SQUARES)
    with pytest.raises(pr.ModelError, match="step 0 has a reading without noise"):
        SQUARED.replace(R=0).filter(SQUARES)
    with pytest.raises(pr.NumericalError, match="too far from every particle"):
        SQUARED.filter([1e200])

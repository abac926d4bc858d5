"""The samplers on plain Python densities with known answers, and the diagnostics against ArviZ."""

import io
import sys

import numpy as np
import pytest
from scipy import signal, special, stats

from priorly.numerics import progress
from priorly.numerics.diagnostics import mixing, pareto_smoothed
from priorly.numerics.metric import Metric
from priorly.numerics.sampling import sample_posterior
from priorly.numerics.target import Target


def skewed(points):
    """The log of a Gamma(3), and a Normal about it. The integral is 2 sqrt(2 pi)."""
    return 3 * points[:, 0] - np.exp(points[:, 0]) - (points[:, 1] - points[:, 0]) ** 2 / 2


@pytest.mark.parametrize("method", ["auto", "sample", "variational"])
def test_moments_and_evidence(method):
    sample = sample_posterior(Target(skewed, ["a", "b"]), np.zeros((1, 2)), np.random.default_rng(0), method)
    mean, variance = sample.weights @ sample.points, special.polygamma(1, 3) + np.array([0, 1])
    assert not sample.failures
    np.testing.assert_allclose(mean, special.digamma(3), atol=0.08)
    np.testing.assert_allclose(sample.weights @ (sample.points - mean) ** 2, variance, rtol=0.15)
    evidence, error = sample.log_evidence()
    assert evidence == pytest.approx(np.log(2 * (2 * np.pi) ** 0.5), abs=4 * error)


def test_smc_weighs_modes_of_different_widths():
    def log_density(points):
        return np.logaddexp(
            np.log(0.2) + stats.norm.logpdf(points, -4, 0.1).sum(1),
            np.log(0.8) + stats.t.logpdf(points, 9, 5).sum(1),
        )

    starts = np.array([[-4.1, -4.0], [4.0, 4.0]])
    sample = sample_posterior(Target(log_density, ["a", "b"]), starts, np.random.default_rng(0))
    assert "SMC" in sample.method
    assert np.mean(sample.points[:, 0] < -3) == pytest.approx(0.2, abs=0.02)
    assert sample.log_evidence()[0] == pytest.approx(0, abs=0.06)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_diagnostics_are_those_of_arviz():
    import arviz as az

    rng = np.random.default_rng(0)
    draws = signal.lfilter([1], [1, -0.8], rng.standard_t(3, (4, 1000))) + np.array([[0], [0], [0], [1.0]])
    found = mixing(draws[..., None])
    assert found.r_hat[0] == pytest.approx(az.rhat(draws), abs=0.002)
    assert found.effective[0] == pytest.approx(az.ess(draws), rel=0.05)
    log_weights = rng.exponential(0.6, (3, 2000))
    (smoothed, k), (theirs, their_k) = pareto_smoothed(log_weights), az.psislw(log_weights.copy())
    np.testing.assert_allclose(k, their_k, atol=1e-6)
    np.testing.assert_allclose(special.log_softmax(smoothed, axis=1), theirs, atol=1e-6)


def test_the_metric_of_a_gaussian_is_exact_from_few_draws():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(4, 4)) * [[1e3], [1], [1], [1e-3]] * [30, 1, 1, 0.03]
    standard = rng.normal(size=(30, 4))
    metric = Metric.fitted(standard @ root.T, -standard @ np.linalg.inv(root), 4, np.ones(4))
    assert np.linalg.cond(metric.whiten(root.T)) < 2
    np.testing.assert_allclose(metric.whiten(metric.colour(standard)), standard)


def test_a_long_run_shows_its_progress_and_can_be_interrupted(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            super().write(text)
            if "sampling" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_QUIET", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0)
    with pytest.raises(KeyboardInterrupt):
        sample_posterior(Target(skewed, ["a", "b"]), np.zeros((1, 2)), np.random.default_rng(0), "sample")
    assert "warming up: 30 of 120" in terminal.getvalue()

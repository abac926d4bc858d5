"""The forgetting Dirichlet, against the exact posterior over every pattern of jumps."""

import itertools

import numpy as np
import pytest

import priorly as pr


def exact_evidence(outcomes, arms, hazard):
    """Of one group of three arms, whose probabilities are all drawn anew at a jump."""
    total = 0.0
    for jumps in itertools.product([False, True], repeat=len(outcomes)):
        counts, chance = np.full((3, 3), 1 / 3), 1.0
        for jump, arm, outcome in zip(jumps, arms, outcomes, strict=True):
            counts = np.full((3, 3), 1 / 3) if jump else counts
            chance *= (hazard if jump else 1 - hazard) * counts[arm, outcome] / counts[arm].sum()
            counts[arm, outcome] += 1
        total += chance
    return np.log(total)


def evidence(outcomes, arms, hazard):
    return pr.PayzanLeNestour(3, outcomes=3, hazard=hazard).filter(outcomes, choice=arms).log_evidence


@pytest.mark.parametrize(("hazard", "length"), [(0, 7), (1, 7), (0.25, 2)])
def test_it_is_exact_without_doubt_about_jumps_and_on_two_trials(hazard, length):
    rng = np.random.default_rng(0)
    for _ in range(6):
        outcomes, arms = rng.integers(0, 3, length), rng.integers(0, 2, length)
        assert evidence(outcomes, arms, hazard) == pytest.approx(exact_evidence(outcomes, arms, hazard))


def test_learned_hazards_are_exact_on_two_trials():
    exact = np.mean([np.exp(exact_evidence([2, 2], [1, 1], 0.5**power)) for power in range(1, 7)])
    assert evidence([2, 2], [1, 1], None) == pytest.approx(np.log(exact))


@pytest.mark.parametrize("hazard", [1 / 16, 1 / 4])
def test_it_stays_close_to_exact_on_short_runs(hazard):
    """Over all 243 runs of five trials, it is a distribution, and loses under 0.01 nat a trial."""
    arms, runs = [0, 0, 1, 0, 0], list(itertools.product(range(3), repeat=5))
    found = np.array([evidence(run, arms, hazard) for run in runs])
    exact = np.array([exact_evidence(run, arms, hazard) for run in runs])
    assert np.exp(found).sum() == pytest.approx(1)
    assert np.exp(exact) @ (exact - found) < 0.05


def test_the_three_uncertainties():
    trace = pr.PayzanLeNestour(hazard=[0.1, 0.3]).filter([1, 1, -1], choice=[0, 0, 0])
    belief = trace.online().belief
    np.testing.assert_allclose(trace.probabilities[-1], belief.mean)
    np.testing.assert_allclose(trace.estimation_uncertainty[-1], belief.var.sum(axis=1))
    np.testing.assert_allclose(trace.risk[-1], pr.Categorical(belief.mean).entropy())
    steady = 0.9 * trace.probabilities[1, 0, 0]
    np.testing.assert_allclose(trace.unexpected_uncertainty[-1], [0.1 / 3 / (steady + 0.1 / 3), 0.3])
    kept, rates = 1 - trace.unexpected_uncertainty[-1, 0], trace.learning_rate[:, 0]
    assert 1 / rates[2] == pytest.approx(kept / rates[1] + 1)


def test_the_colour_that_jumps_more_gets_the_higher_hazard():
    task, arms = pr.six_armed_task(4000, seed=0), np.random.default_rng(0).integers(0, 6, 4000)
    assert task.jumps.mean(axis=0) == pytest.approx([1 / 16, 1 / 4], abs=0.02)
    moved = np.diff(task.probabilities, axis=0).any(axis=2)
    np.testing.assert_array_equal(moved, task.jumps[1:, [0, 0, 0, 1, 1, 1]])
    blue, red = pr.PayzanLeNestour().filter(task.payoffs[np.arange(4000), arms], choice=arms).hazard[-1]
    assert 1.5 * blue < red


def test_the_prediction_is_a_distribution_over_the_payoffs():
    forecast = pr.PayzanLeNestour(hazard=0).filter([2, 2], choice=[4, 4]).forecast(choice=[4])
    assert forecast.pdf([[-2], [0], [1], [2]])[:, 0] == pytest.approx([1 / 9, 1 / 9, 0, 7 / 9])
    assert [*forecast.cdf(0), *forecast.quantile(0.2), *forecast.median] == pytest.approx([2 / 9, 0, 2])
    assert forecast.sample(4000, seed=0).mean() == pytest.approx(forecast.mean[0], abs=0.1)


def test_an_impossible_payoff_is_named():
    with pytest.raises(pr.InputError, match=r"y\[1\] is 2, but arm 0 pays one of -1, 0, 1"):
        pr.PayzanLeNestour().filter([1, 2], choice=[0, 0])

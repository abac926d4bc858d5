"""P(best), expected loss and lift against numerical integration and simulation."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import priorly as pr
from priorly.groups.ranking import rank


def estimate_counts(successes, trials, **arguments):
    data = {"g": np.arange(len(successes)), "y": successes, "n": trials}
    return pr.estimate(data, "y", trials="n", by="g", **arguments)


def expectation(belief, function):
    return integrate.quad(lambda x: belief.pdf(x) * function(x), *belief.interval(1 - 1e-13), epsabs=1e-13)[0]


@pytest.mark.parametrize(
    ("successes", "trials"),
    [([9100, 8790], [48_000, 48_500]), ([3, 7], [10, 12]), ([0, 0], [5, 9]), ([2, 300_000], [5, 1_000_000])],
)
def test_two_groups_against_integration(successes, trials):
    result = estimate_counts(successes, trials, control=0)
    a, b = (stats.beta(1 + y, 1 + n - y) for y, n in zip(successes, trials, strict=True))
    beats = expectation(b, a.cdf)
    tolerance = 2e-3 if 0 in successes else 1e-5  # with no success, the density has a corner
    # For a Beta, E[X; X > x] is the mean times the survival function of the Beta with one more success.
    loss = expectation(b, lambda x: a.mean() * stats.beta(a.args[0] + 1, a.args[1]).sf(x) - x * a.sf(x))
    np.testing.assert_allclose(result["prob_best"], [1 - beats, beats], atol=2e-5)
    np.testing.assert_allclose(result["expected_loss"], [loss + b.mean() - a.mean(), loss], rtol=2e-4)
    np.testing.assert_allclose(result["prob_beats_control"], [np.nan, beats], atol=tolerance)
    for end, level in (("lower", 0.025), ("upper", 0.975)):
        ratio, shift = 1 + result[f"lift_{end}"][1], result[f"difference_{end}"][1]
        assert expectation(b, lambda x, ratio=ratio: a.sf(x / ratio)) == pytest.approx(level, abs=tolerance)
        assert expectation(b, lambda x, shift=shift: a.sf(x - shift)) == pytest.approx(level, abs=tolerance)


def test_lowest_mirrors_highest():
    successes, trials = np.array([3, 9, 5, 5]), np.array([20, 40, 18, 18])
    one, other = (
        estimate_counts(successes, trials, best="lowest"),
        estimate_counts(trials - successes, trials),
    )
    for name in ("prob_best", "expected_loss"):
        np.testing.assert_allclose(one[name], other[name], atol=1e-6)
    assert one["prob_best"][2] == one["prob_best"][3]


@pytest.mark.parametrize("groups", [30, 5000])
@pytest.mark.parametrize("sizes", ["equal", "mixed"])
def test_many_groups_against_a_plain_grid(groups, sizes):
    rng = np.random.default_rng(3)
    sd = np.full(groups, 1.0) if sizes == "equal" else rng.uniform(0.1, 1.5, groups)
    mean = rng.normal(0, 1, groups)
    x = np.linspace(-3, 12, 751)[:, None]
    log_cdfs = special.log_ndtr((x - mean) / sd)
    densities = np.exp(stats.norm.logpdf(x, mean, sd) + log_cdfs.sum(axis=1, keepdims=True) - log_cdfs) * 0.02
    chance, loss = rank(pr.Normal(mean, sd=sd), np.ones(groups))
    np.testing.assert_allclose(chance, densities.sum(axis=0), atol=1e-6 if groups < 1000 else 5e-4)
    np.testing.assert_allclose(loss, (x * densities).sum() - mean, atol=1e-5 if groups < 1000 else 5e-3)


def test_a_lift_against_a_mean_near_zero_is_left_empty():
    result = pr.estimate({"g": list("aaabbb"), "x": [-1.5, 0.2, 1.1, 2.5, 3.1, 4.0]}, by="g", control="A")
    assert np.isnan(result["lift"]).all()
    assert result["difference_lower"][1] < result["difference"][1] < result["difference_upper"][1]


@pytest.mark.parametrize("pool", [False, True])
def test_thompson_sampling_picks_by_the_probability_of_being_best(pool):
    result = estimate_counts([3, 9, 5], [20, 40, 18], pool=pool)
    picks = result.thompson(40_000, seed=0)
    np.testing.assert_allclose(
        [np.mean(picks == name) for name in result["group"]], result["prob_best"], atol=0.01
    )
    assert result.thompson(seed=1) in ("0", "1", "2")


def test_thompson_sampling_finds_the_best_arm():
    rng, rates, counts = np.random.default_rng(0), [0.2, 0.5, 0.3], np.ones((2, 3))
    for _ in range(500):
        arm = pr.thompson(pr.Beta(*counts), seed=rng)
        counts[int(rng.random() > rates[arm]), arm] += 1
    assert counts[:, 1].sum() > 380


def brute_force(log_density, locations, concentrations):
    """Draws of the two hyperparameters from a fine grid."""
    u, v = (axis.ravel() for axis in np.meshgrid(locations, concentrations))
    cells = np.random.default_rng(0).choice(
        len(u), 400_000, p=special.softmax(log_density(u[:, None], v[:, None]))
    )
    return u[cells, None], v[cells, None]


def assert_like_draws(result, draws):
    sd = draws.std(axis=0)
    expected = [
        draws.mean(axis=0),
        *np.quantile(draws, [0.025, 0.975], axis=0),
        draws.max(axis=1).mean() - draws.mean(axis=0),
    ]
    for name, values in zip(("mean", "lower", "upper", "expected_loss"), expected, strict=True):
        np.testing.assert_allclose((result[name] - values) / sd, 0, atol=0.04, err_msg=name)
    np.testing.assert_allclose(
        result["prob_best"], np.bincount(draws.argmax(axis=1)) / len(draws), atol=0.004
    )


@pytest.mark.parametrize(
    ("y", "n"),
    [([0, 2, 5, 9, 1, 4], [12, 20, 19, 24, 10, 48]), ([45, 52], [200, 210]), ([30] * 6, [100] * 6)],
)
def test_pooled_rates_carry_the_priors_uncertainty(y, n):
    y, n = np.array(y), np.array(n)

    def shapes(u, v):
        return np.exp(v) * special.expit(u), np.exp(v) * special.expit(-u)

    def log_density(u, v):
        a, b = shapes(u, v)
        return (np.log(a * b) - 2.5 * v).ravel() + stats.betabinom.logpmf(y, n, a, b).sum(axis=1)

    result = estimate_counts(y, n, pool=True)
    a, b = shapes(*brute_force(log_density, np.linspace(-5, 3, 400), np.linspace(-6, 20, 130)))
    assert_like_draws(result, np.random.default_rng(1).beta(a + y, b + n - y))
    mode = optimize.minimize(lambda point: -log_density(*point[:, None, None])[0], [-1.0, 3.0]).x
    np.testing.assert_allclose([result.prior.alpha, result.prior.beta], shapes(*mode), rtol=1e-3)


def test_pooled_counts():
    y, hours = np.array([0, 3, 14, 6, 2]), np.array([2.0, 4.0, 5.0, 9.0, 1.0])

    def log_density(u, v):
        shape, spread = np.exp(v), np.exp(-v / 2)
        prior = stats.norm.logpdf(u, np.log(25.5 / 21), 3) + stats.halfcauchy.logpdf(spread) + np.log(spread)
        return prior.ravel() + stats.nbinom.logpmf(y, shape, shape / (shape + np.exp(u) * hours)).sum(axis=1)

    u, v = brute_force(log_density, np.linspace(-4, 6, 300), np.linspace(-6, 20, 130))
    result = pr.estimate({"g": range(5), "y": y, "hours": hours}, "y", exposure="hours", by="g", pool=True)
    assert_like_draws(result, np.random.default_rng(1).gamma(np.exp(v) + y) / (np.exp(v - u) + hours))


def test_pooled_means_shrink_and_ignore_units():
    rng = np.random.default_rng(4)
    truth, groups = rng.normal(0, 1, 60), np.repeat(np.arange(60), 4)
    x = rng.normal(truth[groups], 3)
    alone, pooled = (pr.estimate({"g": groups, "x": x}, by="g", pool=pool) for pool in (False, True))
    assert np.std(pooled["mean"] - truth) < 0.7 * np.std(alone["mean"] - truth)
    moved = pr.estimate({"g": groups, "x": 1e6 + x / 1000}, by="g", pool=True)
    np.testing.assert_allclose((moved["upper"] - 1e6) * 1000, pooled["upper"], atol=1e-3)

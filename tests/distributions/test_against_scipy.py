import numpy as np
import pytest
from scipy import integrate, stats

import priorly as pr

COV = np.array([[2.0, 0.6], [0.6, 1.0]])
SCALARS = [
    (pr.Normal(1, sd=2), stats.norm(1, 2)),
    (pr.Normal(1, var=4), stats.norm(1, 2)),
    (pr.Normal(1, precision=0.25), stats.norm(1, 2)),
    (pr.StudentT(5, 1, precision=0.25), stats.t(5, 1, 2)),
    (pr.Cauchy(1, scale=2), stats.cauchy(1, 2)),
    (pr.Laplace(1, scale=2), stats.laplace(1, 2)),
    (pr.Uniform(1, 4), stats.uniform(1, 3)),
    (pr.Gamma(2.5, rate=2), stats.gamma(2.5, scale=0.5)),
    (pr.Gamma(300, scale=2), stats.gamma(300, scale=2)),
    (pr.Exponential(2), stats.expon(scale=0.5)),
    (pr.ChiSquared(5), stats.chi2(5)),
    (pr.InverseGamma(5, scale=2), stats.invgamma(5, scale=2)),
    (pr.LogNormal(1, log_sd=0.5), stats.lognorm(0.5, scale=np.e)),
    (pr.HalfNormal(2), stats.halfnorm(scale=2)),
    (pr.HalfCauchy(2), stats.halfcauchy(scale=2)),
    (pr.Lomax(5, scale=2), stats.lomax(5, scale=2)),
    (pr.BetaPrime(2, 6, scale=3), stats.betaprime(2, 6, scale=3)),
    (pr.Beta(2, 3.5), stats.beta(2, 3.5)),
    (pr.Beta(2000, 38000), stats.beta(2000, 38000)),
    (pr.Bernoulli(0.3), stats.bernoulli(0.3)),
    (pr.Binomial(12, logit=0.0), stats.binom(12, 0.5)),
    (pr.Poisson(2, exposure=3), stats.poisson(6)),
    (pr.Geometric(0.3, start=1), stats.geom(0.3)),
    (pr.Geometric(0.3, start=0), stats.geom(0.3, loc=-1)),
    (pr.NegativeBinomial(0.3, successes=2.5), stats.nbinom(2.5, 0.3)),
    (pr.NegativeBinomial(0.3, failures=4), stats.nbinom(4, 0.7)),
    (pr.GammaPoisson(3, rate=0.5), stats.nbinom(3, 1 / 3)),
    (pr.GammaPoisson(3, mean=1), stats.nbinom(3, 0.75)),
    (pr.Hypergeometric(30, 12, 22), stats.hypergeom(30, 12, 22)),
    (pr.BetaBinomial(12, 2, 3, start=2), stats.betabinom(12, 2, 3, loc=2)),
    (pr.BetaNegativeBinomial(9, 3, successes=4), stats.betanbinom(4, 9, 3)),
    (pr.BetaNegativeBinomial(3, 9, failures=4), stats.betanbinom(4, 9, 3)),
    (pr.Categorical([0.2, 0, 0.8]), stats.rv_discrete(values=([0, 1, 2], [0.2, 0, 0.8]))),
]
LEVELS = np.array([0.001, 0.11, 0.52, 0.9, 0.999])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    SCALARS,
    ids=lambda value: repr(value)[:30] if isinstance(value, pr.Distribution) else "",
)
def test_scalars(ours, theirs, tmp_path):
    points = np.append(theirs.ppf(LEVELS), [-1, 0, 0.5, np.nan])
    np.testing.assert_allclose(ours.quantile(LEVELS), points[:5], rtol=1e-9)
    np.testing.assert_allclose(
        ours.logpdf(points), (theirs.logpmf if ours.discrete else theirs.logpdf)(points), rtol=1e-9
    )
    np.testing.assert_allclose(ours.cdf(points[:7]), theirs.cdf(points[:7]), rtol=1e-9)
    np.testing.assert_allclose([ours.mean, ours.var], [theirs.mean(), theirs.var()], rtol=1e-12)
    assert ours.entropy() == pytest.approx(theirs.entropy(), rel=1e-6)
    draws = ours.sample(4000, seed=0)
    np.testing.assert_allclose((draws[:, None] <= points[:5]).mean(axis=0), theirs.cdf(points[:5]), atol=0.03)
    ours.save(tmp_path / "belief.json")
    assert repr(pr.load(tmp_path / "belief.json")) == repr(ours)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pr.MultivariateNormal([1, 2], cov=COV), stats.multivariate_normal([1, 2], COV)),
        (pr.MultivariateNormal([1, 2], precision=COV), stats.multivariate_normal([1, 2], np.linalg.inv(COV))),
        (pr.MultivariateStudentT(9, [1, 2], scale=COV), stats.multivariate_t([1, 2], COV, df=9)),
        (pr.Dirichlet([2, 3, 0.7]), stats.dirichlet([2, 3, 0.7])),
        (pr.Multinomial(7, [0.2, 0.3, 0.5]), stats.multinomial(7, [0.2, 0.3, 0.5])),
        (pr.DirichletMultinomial(7, [2, 3, 0.7]), stats.dirichlet_multinomial([2, 3, 0.7], 7)),
        (pr.Wishart(5, scale=COV), stats.wishart(5, COV)),
        (pr.Wishart(5, rate=COV), stats.wishart(5, np.linalg.inv(COV))),
        (pr.InverseWishart(16, scale=COV), stats.invwishart(16, COV)),
    ],
)
def test_vectors_and_matrices(ours, theirs):
    draws = ours.sample(20_000, seed=0)
    expected = [(theirs.logpmf if ours.discrete else theirs.logpdf)(draw) for draw in draws[:3]]
    np.testing.assert_allclose(ours.logpdf(draws[:3]), expected, rtol=1e-10)
    assert np.all(abs(draws.mean(axis=0) - ours.mean) < 0.03 * ours.sd)
    np.testing.assert_allclose(draws.var(axis=0), ours.var, rtol=0.08)
    assert ours.entropy() == pytest.approx(-ours.logpdf(draws).mean(), abs=0.05)
    first = (0,) * len(ours.event_shape)
    median = ours.median[first]
    assert np.mean(draws[:, *first] <= median) == pytest.approx(ours.cdf(median)[first], abs=0.015)


def test_a_mixture_and_weighted_points():
    mixture = pr.Mixture([0.3, 0.7], [pr.Normal(-2, sd=1), pr.Gamma(3, rate=1)])
    assert mixture.mean == pytest.approx(integrate.quad(lambda x: x * mixture.pdf(x), -12, 40, points=[0])[0])
    np.testing.assert_allclose(mixture.cdf(mixture.quantile(LEVELS)), LEVELS, rtol=1e-9)
    points, truth = np.exp(np.linspace(-5, 4, 80)), pr.Gamma(4, rate=1)
    masses = truth.pdf(points) * points
    weighted = pr.Weighted(points, masses / masses.sum(), lower=0)
    np.testing.assert_allclose([weighted.mean, weighted.var], [4, 4], rtol=1e-6)
    np.testing.assert_allclose(weighted.interval(), truth.interval(), rtol=0.02)
    draws = weighted.sample(4000, seed=0)
    assert len(np.unique(draws)) > 3000
    assert draws.std() == pytest.approx(2, rel=0.05)


def test_parameters_broadcast_and_never_change():
    means = np.array([0.0, 1, 2])
    batch = pr.Normal(means, sd=[[1], [2]])
    means[:] = 9
    assert batch.sample(5, seed=0).shape == (5, 2, 3)
    assert repr(batch.at[1, 2]) == "Normal(2, sd=2)"
    with pytest.raises(AttributeError, match="never changes"):
        batch.name = "other"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pr.Normal(0, sd=[1, -2]), r"sd\[1\] is -2"),
        (lambda: pr.Normal(0), "exactly one of sd=, var=, precision="),
        (lambda: pr.Gamma(1, rate=1, scale=1), "exactly one of"),
        (lambda: pr.Beta(0, 1), "alpha is 0"),
        (lambda: pr.Binomial(2.5, 0.5), "trials is 2.5"),
        (lambda: pr.Categorical([0.5, 0.6]), "the sum of p is 1.1"),
        (lambda: pr.MultivariateNormal([0, 0], cov=[[1, 2], [2, 1]]), "cov must be positive semidefinite"),
        (lambda: pr.Wishart(1, scale=COV), "df is 1, but must be above 1"),
        (lambda: pr.Hypergeometric(5, 6, 2), "marked is 6"),
        (lambda: pr.MarkovChain([0.5, 0.5], pr.Dirichlet([1, 1])), "size=2"),
        (lambda: pr.Normal(0, sd=1, size=3)[[0, 3]], r"index\[1\] is 3"),
    ],
)
def test_impossible_parameters_are_named(build, message):
    with pytest.raises(pr.InputError, match=message):
        build()

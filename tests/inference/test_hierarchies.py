"""Approximate posteriors against numerical integration of densities that are written out with SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import priorly as pr

RNG = np.random.default_rng(0)
Y = 2 + RNG.standard_t(3, 25)
SCHOOLS, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def assert_integral(posterior, axes, log_joint, mean_error=0.02, sd_error=0.02, evidence_error=0.02):
    """`axes` gives evenly spaced values of each variable."""
    grids = np.meshgrid(*axes.values(), indexing="ij", sparse=True)
    logs = log_joint(*(grid[..., None] for grid in grids))
    masses = special.softmax(logs)
    for variable, grid in zip(axes, grids, strict=True):
        mean = (masses * grid).sum()
        sd, belief = np.sqrt((masses * (grid - mean) ** 2).sum()), posterior[variable]
        assert belief.mean == pytest.approx(mean, abs=mean_error * sd)
        assert belief.sd == pytest.approx(sd, rel=sd_error)
        low, high = belief.interval(0.9)
        assert (masses * ((grid > low) & (grid < high))).sum() == pytest.approx(0.9, abs=0.035)
    evidence = special.logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes.values())
    assert posterior.log_evidence == pytest.approx(evidence, abs=evidence_error)
    assert not posterior.exact
    assert np.all(np.diff(posterior.bounds) > -1e-9)


def cells(low, high, count=120):
    return low + (np.arange(count) + 0.5) * (high - low) / count


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pr.Normal, stats.norm),
        (lambda *a, **k: pr.StudentT(4, *a, **k), stats.t(4)),
        (pr.Cauchy, stats.cauchy),
        (pr.Laplace, stats.laplace),
    ],
)
def test_a_location_with_unknown_noise(ours, theirs):
    level, noise = pr.Normal(0, sd=10), pr.Gamma(1, rate=1)

    def log_joint(m, t):
        return (
            stats.norm.logpdf(m[..., 0], 0, 10)
            - t[..., 0]
            + (theirs.logpdf((Y - m) * t**0.5) + np.log(t) / 2).sum(-1)
        )

    top = 2 if ours is pr.Normal else 10
    assert_integral(
        pr.infer({ours(level, precision=noise): Y}),
        {level: cells(0, 4), noise: cells(0, top, 200)},
        log_joint,
    )


def test_mean_field_is_too_narrow_and_the_default_is_not():
    y, level = 2 + RNG.standard_t(4, 4000), pr.Normal(0, sd=10, size=3)
    volts = pr.StudentT(4, level, scale=1)
    data, fisher = {volts: np.column_stack([y, y, y])}, (4000 * 5 / 7) ** -0.5
    posterior = pr.infer(data)
    assert posterior.method.startswith("Laplace")
    np.testing.assert_allclose(posterior[level].sd, fisher, rtol=0.03)
    np.testing.assert_allclose(pr.infer(data, intervals="mean-field")[level].sd, 0.845 * fisher, rtol=0.03)


@pytest.mark.parametrize("form", ["centred", "non-centred", "precision"])
def test_eight_schools(form):
    level = pr.Normal(0, sd=5)
    spread = pr.Gamma(2, rate=50) if form == "precision" else pr.HalfNormal(10)
    if form == "non-centred":
        effects = level + spread * pr.Normal(0, sd=1, size=8)
    else:
        effects = pr.Normal(level, **{"precision" if form == "precision" else "sd": spread}, size=8)

    def log_joint(m, s):
        prior = (
            stats.gamma.logpdf(s, 2, scale=0.02)
            if form == "precision"
            else stats.halfnorm.logpdf(s, scale=10)
        )
        sd = np.sqrt(ERRORS**2 + (1 / s if form == "precision" else s**2))
        return (stats.norm.logpdf(m, 0, 5) + prior)[..., 0] + stats.norm.logpdf(SCHOOLS, m, sd).sum(-1)

    axes = {level: cells(-15, 25), spread: cells(0, 0.3 if form == "precision" else 40, 300)}
    assert_integral(pr.infer({pr.Normal(effects, sd=ERRORS): SCHOOLS}), axes, log_joint)


@pytest.mark.parametrize("summed", [False, True])
def test_overdispersed_counts(summed):
    y = np.random.default_rng(1).negative_binomial(2, 0.3, 150)
    shape, rate = pr.Gamma(2, rate=0.5), pr.Exponential(1)
    count = (
        pr.GammaPoisson(shape, rate=rate)
        if summed
        else pr.Poisson(pr.Gamma(shape, rate=rate, per_observation=True))
    )
    values, repeats = np.unique(y, return_counts=True)

    def log_joint(a, b):
        return (stats.gamma.logpdf(a, 2, scale=2) - b)[..., 0] + stats.nbinom.logpmf(
            values, a, b / (1 + b)
        ) @ repeats

    posterior = pr.infer({count: y})
    assert_integral(posterior, {shape: cells(0.5, 6), rate: cells(0.05, 1.4)}, log_joint)
    assert posterior.predict(count).var == pytest.approx(y.var(), rel=0.2)


def test_chances_pooled_under_an_unknown_beta():
    y, a, b = np.array([1, 4, 2, 9, 0, 3, 5, 2]), pr.Gamma(3, rate=1), pr.Gamma(4, rate=0.5)

    def log_joint(u, v):
        return (stats.gamma.logpdf(u, 3) + stats.gamma.logpdf(v, 4, scale=2))[
            ..., 0
        ] + stats.betabinom.logpmf(y, 15, u, v).sum(-1)

    assert_integral(
        pr.infer({pr.Binomial(15, pr.Beta(a, b, size=8)): y}), {a: cells(0, 9), b: cells(0, 30)}, log_joint
    )


@pytest.mark.parametrize("separable", [False, True])
def test_logistic_regression(separable):
    x = np.linspace(-2, 2, 30)
    y = x > 0 if separable else np.random.default_rng(2).random(30) < special.expit(1.5 * x)
    a, b = pr.Normal(0, sd=3), pr.Normal(0, sd=3)

    def log_joint(u, v):
        return (stats.norm.logpdf(u, 0, 3) + stats.norm.logpdf(v, 0, 3))[..., 0] + special.log_expit(
            (2 * y - 1) * (u + v * x)
        ).sum(-1)

    assert_integral(
        pr.infer({pr.Bernoulli(logit=a + b * x): y}), {a: cells(-4, 4), b: cells(-1, 17, 240)}, log_joint
    )


def test_a_walk_with_unknown_precisions():
    y, times = np.cumsum(np.random.default_rng(3).normal(0, 0.7, 25)) + Y / 2, np.arange(25)
    steps, noise = pr.Gamma(3, rate=1), pr.Gamma(3, rate=1)

    def log_joint(q, r):
        cov = 100 + np.minimum.outer(times, times) / q[..., None] + np.eye(25) / r[..., None]
        fit = np.linalg.slogdet(2 * np.pi * cov)[1] + np.linalg.solve(cov, y) @ y
        return (stats.gamma.logpdf(q, 3) + stats.gamma.logpdf(r, 3))[..., 0] - fit / 2

    reading = pr.Normal(path := pr.RandomWalk(pr.Normal(0, sd=10), precision=steps), precision=noise)
    posterior = pr.infer({reading: y})
    assert_integral(posterior, {steps: cells(0, 12, 90), noise: cells(0, 12, 90)}, log_joint)
    ahead = posterior.predict(reading, steps=5)
    np.testing.assert_allclose(ahead.mean, posterior[path].mean[-1], atol=0.1)
    assert np.all(np.diff(ahead.sd) > 0)


def test_a_mixture_of_different_families():
    y = np.where(np.arange(60) < 20, 0, np.random.default_rng(4).poisson(2.5, 60))
    share, rate = pr.Beta(1, 1), pr.Gamma(1, rate=0.2)
    active = pr.Bernoulli(share, per_observation=True)

    def log_joint(s, r):
        return stats.expon.logpdf(r[..., 0], scale=5) + np.log(
            s * stats.poisson.pmf(y, r) + (1 - s) * (y == 0)
        ).sum(-1)

    axes = {share: cells(0.3, 1), rate: cells(1, 4.5)}
    assert_integral(pr.infer({pr.Poisson(rate * active): y}), axes, log_joint)
    weights = pr.Dirichlet([1, 1])
    listed = pr.infer({pr.Mixture(weights, [pr.Poisson(0), pr.Poisson(rate)]): y})
    assert_integral(
        listed,
        {rate: axes[rate]},
        lambda r: special.logsumexp(log_joint(axes[share][:, None, None], r), axis=0) + np.log(0.7 / 120),
    )


def test_the_tape_finds_the_exact_answer_of_a_conjugate_model():
    """A mean that is shifted by zero is no pair, so this takes the general path."""
    y = np.random.default_rng(5).multivariate_normal([1, -1], [[1, 0.6], [0.6, 2]], 15)
    spread = pr.InverseWishart(5, scale=np.eye(2))
    mean = pr.MultivariateNormal([0, 0], cov=4 * spread)
    exact, general = (pr.infer({pr.MultivariateNormal(m, cov=spread): y}) for m in (mean, mean + 0))
    assert general.log_evidence == pytest.approx(exact.log_evidence, abs=0.02)
    x = np.column_stack([y, y[:, 0] ** 2 / 2])
    spread = pr.Wishart(5, scale=np.eye(3))
    mean = pr.MultivariateNormal([0, 0, 0], precision=spread)
    exact, general = (pr.infer({pr.MultivariateNormal(m, precision=spread): x}) for m in (mean, mean + 0))
    assert exact.log_evidence - 0.1 < general.log_evidence < exact.log_evidence + 0.02
    for variable in (mean, spread):
        assert np.all(abs(general[variable].mean - exact[variable].mean) < 0.07 * exact[variable].sd)
        np.testing.assert_allclose(general[variable].sd, exact[variable].sd, rtol=0.08)


def test_unknown_degrees_of_freedom_and_a_product_of_gammas():
    df, unit = pr.Gamma(2, rate=0.2), pr.Gamma(2, rate=1)

    def log_joint(d, u):
        return (stats.gamma.logpdf(d, 2, scale=5) + stats.gamma.logpdf(u, 2))[..., 0] + stats.t.logpdf(
            Y, d, 2, u**-0.5
        ).sum(-1)

    assert_integral(
        pr.infer({pr.StudentT(df, 2, precision=unit): Y}),
        {df: cells(0, 70, 280), unit: cells(0, 5)},
        log_joint,
    )
    a, b = pr.Gamma(3, rate=1), pr.Gamma(4, rate=2)

    def log_product(u, v):
        return (stats.gamma.logpdf(u, 3) + stats.gamma.logpdf(v, 4, scale=0.5))[
            ..., 0
        ] + stats.poisson.logpmf([4, 7], u * v).sum(-1)

    assert_integral(pr.infer({pr.Poisson(a * b): [4, 7]}), {a: cells(0, 16), b: cells(0, 9)}, log_product)


@pytest.mark.parametrize("rows", [40, 400])
def test_condensing_rows_changes_nothing(rows, monkeypatch):
    rng = np.random.default_rng(6)
    group, x, weights = (
        rng.integers(3, size=10 * rows),
        rng.normal(size=10 * rows),
        rng.integers(1, 3, 10 * rows),
    )
    spread, noise = pr.Gamma(2, rate=1), pr.Gamma(1, rate=1, size=3)
    effects, slope = pr.Normal(0, precision=spread, size=3), pr.Normal(0, sd=1)
    rates = pr.Gamma(2, rate=spread, size=3)
    data = {
        pr.Normal(effects[group] + slope * x, precision=noise[group]): group + x + rng.normal(size=10 * rows),
        pr.Normal(effects[group], sd=2): rng.normal(size=10 * rows),
        pr.Poisson(rates[group]): rng.poisson(3, 10 * rows),
    }
    short = pr.infer(data, weights=weights, intervals="mean-field")
    monkeypatch.setattr("priorly.inference.messages.sufficient_statistics._FEW", np.inf)
    full = pr.infer(data, weights=weights, intervals="mean-field")
    assert short.log_evidence == pytest.approx(full.log_evidence, rel=1e-10)
    np.testing.assert_allclose(short.summary()["sd"], full.summary()["sd"], rtol=1e-6)


def test_many_groups_with_an_unknown_spread():
    rng = np.random.default_rng(7)
    truth, group = rng.normal(3, 0.5, 20_000), np.repeat(np.arange(20_000), 3)
    level, spread, noise = pr.Normal(0, sd=10), pr.Gamma(1, rate=1), pr.Gamma(1, rate=1)
    effects = pr.Normal(level, precision=spread, size=20_000)
    posterior = pr.infer({pr.Normal(effects[group], precision=noise): rng.normal(truth[group])})
    low, high = posterior[effects].interval()
    assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.95, abs=0.01)
    # The variance of the estimate of a variance component, from the analysis of variance.
    sd_of_var = np.sqrt(2 / 9 * (1.75**2 / 20_000 + 1 / 40_000))
    assert posterior[spread].sd == pytest.approx(sd_of_var / 0.25**2, rel=0.1)


def test_prevalence_under_an_imperfect_test():
    ill, wrong = pr.Beta(1, 1), pr.Beta(5, 95)

    def log_joint(i, w):
        return (stats.beta.logpdf(w, 5, 95) + stats.binom.logpmf(40, 200, 0.9 * i + w * (1 - i)))[..., 0]

    posterior = pr.infer({pr.Binomial(200, 0.9 * ill + wrong * (1 - ill)): 40})
    assert_integral(posterior, {ill: cells(0, 0.4), wrong: cells(0, 0.25)}, log_joint)


@pytest.mark.parametrize("groups", [40, 400])
def test_heavy_tails_on_one_row_per_group(groups):
    """The bound alone puts the spread many sds too low."""
    rng, spread = np.random.default_rng(8), pr.HalfNormal(5)
    y = (rng.normal(0, 2, groups) + rng.standard_t(4, groups)).round(1)
    (values, repeats), hidden = np.unique(y, return_counts=True), np.linspace(-16, 16, 321)
    rows = stats.t.pdf(values, 4, hidden[:, None]) * 0.1

    def log_joint(s):
        return stats.halfnorm.logpdf(s[:, 0], scale=5) + np.log(stats.norm.pdf(hidden, 0, s) @ rows) @ repeats

    posterior = pr.infer({pr.StudentT(4, pr.Normal(0, sd=spread, size=groups), scale=1): y})
    s = cells(0.3, 4, 740)
    masses = special.softmax(log_joint(s[:, None]))
    sd = np.sqrt(masses @ (s - masses @ s) ** 2)
    assert posterior[spread].mean == pytest.approx(masses @ s, abs=0.1 * sd)
    assert posterior[spread].sd == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize("keyword", ["precision", "sd"])
def test_a_spread_far_above_what_its_prior_expects(keyword):
    y = np.random.default_rng(9).normal(0, 1e7, 30)
    spread = pr.Gamma(1, rate=1) if keyword == "precision" else pr.HalfCauchy(1)
    median = pr.infer({pr.Normal(pr.Normal(0, **{keyword: spread}, size=30), sd=1e6): y})[spread].median
    assert (median**-0.5 if keyword == "precision" else median) == pytest.approx(y.std(), rel=0.1)


def test_a_walk_far_from_zero_and_on_a_steep_slope():
    steps, noise = pr.Gamma(1, rate=0.1), pr.Gamma(1, rate=1)
    reading = pr.Normal(pr.RandomWalk(pr.Normal(0, sd=np.inf), precision=steps), precision=noise)
    near, far = (pr.infer({reading: np.cumsum(Y) / 5 + Y + offset}) for offset in (0, 1e9))
    assert far[noise].mean == pytest.approx(near[noise].mean, rel=1e-3)
    assert pr.infer({reading: 1e3 * np.arange(100)})[steps].mean == pytest.approx(1e-6, rel=0.1)

"""The posteriors in Priorly. Each returns the argument of `infer`, and any unnamed terms to report."""

from functools import partial

import numpy as np
from scipy.special import expit

import priorly as pr
from benchmarks.posteriors import data


def flat(name, size=None):
    return pr.Normal(0, sd=np.inf, size=size, name=name)


def positive(name):
    return pr.Truncated(flat(name), lower=0)


def glm(d):
    alpha, beta = pr.Uniform(-20, 20, name="alpha"), pr.Uniform(-10, 10, size=3, name="beta")
    return {pr.Poisson(np.exp(alpha + d.year[:, None] ** [1, 2, 3] @ beta)): d.C}, {}


def ark(d):
    mean = pr.Normal(0, sd=10, name="alpha") + data.lags(d.y, d.K) @ pr.Normal(
        0, sd=10, size=d.K, name="beta"
    )
    return {pr.Normal(mean, sd=pr.HalfCauchy(2.5, name="sigma")): d.y[d.K :]}, {}


def arma(d):
    mu, phi, theta = (pr.Normal(0, sd=sd, name=name) for name, sd in (("mu", 10), ("phi", 2), ("theta", 2)))
    errors = pr.recurrence(d.y - mu - phi * np.append(mu, d.y[:-1]), -theta)
    return {pr.Normal(d.y - errors, sd=pr.HalfCauchy(2.5, name="sigma")): d.y}, {}


def hidden_state(alpha):
    moves = pr.Dirichlet(alpha, name="moves")
    return pr.MarkovChain([0.5, 0.5], moves), {"theta1": moves[0], "theta2": moves[1]}


def rising(means, name):
    return pr.Ordered(pr.Truncated(pr.Normal(means, sd=1), lower=0), name=name)


def bball(d):
    state, rows = hidden_state(d.alpha)
    return {
        pr.Exponential(rising([0, 3], "phi")[state]): d.u,
        pr.Exponential(rising([0, 3], "lambda")[state]): d.v,
    }, rows


def bones(d):
    theta, observed = pr.Normal(0, sd=36, size=d.nChild, name="theta"), {}
    for count in np.unique(d.ncat):
        own, cuts = d.ncat == count, d.delta[:, None] * d.gamma[:, : count - 1]
        grade = pr.OrderedLogit(theta[:, None] * d.delta[own], cuts[own])
        observed[grade] = np.where(d.grade < 0, np.nan, d.grade - 1)[:, own]
    return observed, {}


def diamonds(d):
    b, intercept = pr.Normal(0, sd=1, size=d.K - 1, name="b"), pr.StudentT(3, 8, scale=10, name="Intercept")
    sigma = pr.Truncated(pr.StudentT(3, 0, scale=10), lower=0, name="sigma")
    return {pr.Normal(intercept + (d.X[:, 1:] - d.X[:, 1:].mean(axis=0)) @ b, sd=sigma): d.Y}, {}


def dogs(d):
    beta, (avoided, shocked) = pr.Uniform([-100, 0], [0, 100], name="beta"), data.dog_counts(d)
    return {pr.Bernoulli(expit(beta[0] * avoided + beta[1] * shocked)): d.y}, {}


def regression(name, d):
    x, y = data.regression(name, d)
    sigma = pr.HalfCauchy(2.5, name="sigma") if name == "kidiq" else positive("sigma")
    return {pr.Normal(x @ flat("beta", x.shape[1]), sd=sigma): y}, {}


def eight(d):
    theta = pr.Normal(pr.Normal(0, sd=5, name="mu"), sd=pr.HalfCauchy(5, name="tau"), size=d.J, name="theta")
    return {pr.Normal(theta, sd=d.sigma): d.y}, {}


def election88(d):
    x, groups = data.election(d)
    logit = x @ pr.Normal(0, sd=100, size=5, name="beta")
    for name, codes, size in groups:
        logit = logit + pr.Normal(0, sd=pr.Uniform(0, 100, name=f"sigma_{name}"), size=size, name=name)[codes]
    return {pr.Bernoulli(logit=logit): d.y}, {}


def garch(d):
    mu, alpha1 = flat("mu"), pr.Beta(1, 2, name="alpha1")  # with beta1, uniform on their triangle
    inputs = np.append(d.sigma1**2, positive("alpha0") + alpha1 * (d.y[:-1] - mu) ** 2)
    return {pr.Normal(mu, var=pr.recurrence(inputs, pr.Uniform(0, 1 - alpha1, name="beta1"))): d.y}, {}


def gp(d):
    rho, alpha, sigma = (
        pr.Gamma(25, rate=4, name="rho"),
        pr.HalfNormal(2, name="alpha"),
        pr.HalfNormal(1, name="sigma"),
    )
    cov = alpha**2 * np.exp(-0.5 * ((d.x[:, None] - d.x) / rho) ** 2) + sigma * np.eye(d.N)
    return {pr.MultivariateNormal(np.zeros(d.N), cov=cov): d.y}, {}


def hmm(d):
    state, rows = hidden_state(np.ones((2, 2)))
    return {pr.Normal(rising([3, 10], "mu")[state], sd=1): d.y}, rows


def irt(d):
    spreads = [pr.HalfCauchy(2, name=f"sigma_{name}") for name in ("theta", "a", "b")]
    theta, a = (
        pr.Normal(0, sd=spreads[0], size=d.J, name="theta"),
        pr.LogNormal(0, log_sd=spreads[1], size=d.I, name="a"),
    )
    b = pr.Normal(pr.Normal(0, sd=5, name="mu_b"), sd=spreads[2], size=d.I, name="b")
    return {pr.Bernoulli(logit=a[:, None] * (theta - b[:, None])): d.y}, {}


def loss(d):
    omega, theta, spread = (pr.LogNormal(0, log_sd=0.5, name=name) for name in ("omega", "theta", "sd_LR"))
    ratios = pr.LogNormal(pr.Normal(0, sd=0.5, name="mu_LR"), log_sd=spread, size=d.n_cohort, name="LR")
    growth, premium = 1 - np.exp(-((d.t_value / theta) ** omega)), d.premium[d.cohort_id - 1]
    mean = ratios[d.cohort_id - 1] * premium * growth[d.t_idx - 1]
    return {pr.Normal(mean, sd=pr.LogNormal(0, log_sd=0.7, name="loss_sd") * premium): d.loss}, {}


def low(d):
    mu, sigma = pr.Ordered(pr.Normal(0, sd=2, size=2), name="mu"), pr.HalfNormal(2, size=2, name="sigma")
    theta = pr.Beta(5, 5, name="theta")
    return {pr.Mixture([theta, 1 - theta], pr.Normal(mu, sd=sigma)): d.y}, {}


def lsat(d):
    alpha, theta = pr.Normal(0, sd=100, size=d.T, name="alpha"), pr.Normal(0, sd=1, size=d.N, name="theta")
    return {
        pr.Bernoulli(logit=pr.HalfNormal(100, name="beta") * theta - alpha[:, None]): data.lsat_answers(d)
    }, {}


def ovarian(d):
    local = pr.HalfCauchy(1, size=d.d, name="lambda")
    tau = pr.HalfCauchy(2 * d.scale_global, name="tau")
    slab = d.slab_scale**2 * pr.InverseGamma(d.slab_df / 2, scale=d.slab_df / 2, name="caux")
    beta = pr.Normal(0, sd=1, size=d.d, name="z") / np.sqrt((tau * local) ** -2 + 1 / slab)
    return {pr.Bernoulli(logit=pr.Normal(0, sd=d.scale_icept, name="beta0") + d.x @ beta): d.y}, {}


def pilots(d):
    a, b = (
        pr.Normal(
            10 * pr.Normal(0, sd=1, name=f"mu_{v}"),
            sd=pr.Uniform(0, 100, name=f"sigma_{v}"),
            size=size,
            name=v,
        )
        for v, size in (("a", d.n_groups), ("b", d.n_scenarios))
    )
    return {
        pr.Normal(a[d.group_id - 1] + b[d.scenario_id - 1], sd=pr.Uniform(0, 100, name="sigma_y")): d.y
    }, {}


def varying_lines(group, x, y, mean_sd, spread):
    alpha, beta = (
        pr.Normal(pr.Normal(0, sd=mean_sd, name=f"mu_{v}"), sd=spread(f"sigma_{v}"), size=group.max(), name=v)
        for v in ("alpha", "beta")
    )
    return {pr.Normal(alpha[group - 1] + beta[group - 1] * x, sd=spread("sigma_y")): y}, {}


def radon(d):
    return varying_lines(
        d.county_idx, d.floor_measure, d.log_radon, 10, lambda name: pr.HalfNormal(1, name=name)
    )


def rats(d):
    return varying_lines(d.rat, d.x - d.xbar, d.y, 100, positive)


def sblrc(d):
    return {
        pr.Normal(d.X @ pr.Normal(0, sd=10, size=d.D, name="beta"), sd=pr.HalfNormal(10, name="sigma")): d.y
    }, {}


def surgical(d):
    variance = pr.InverseGamma(0.001, scale=0.001, name="sigmasq")
    b = pr.Normal(pr.Normal(0, sd=1000, name="mu"), var=variance, size=d.N, name="b")
    return {pr.Binomial(d.n, logit=b): d.r}, {}


def uk(d):
    """The bounds on the level bind, so its steps are stated as readings of zero, as they are in Stan."""
    mu, seasonal = pr.Uniform(*data.level_bounds(d), size=d.n, name="mu"), flat("seasonal", d.n)
    sigma = pr.Ordered(pr.Truncated(pr.StudentT(4, 0, scale=1, size=3), lower=0), name="sigma")
    years = np.sum(seasonal[np.arange(d.n - 11)[:, None] + np.arange(12)], axis=1)
    return {
        pr.Normal(years, sd=sigma[0]): np.zeros(d.n - 11),
        pr.Normal(np.diff(mu), sd=sigma[1]): np.zeros(d.n - 1),
        pr.Normal(mu + flat("beta") * d.x + flat("lambda") * d.w + seasonal, sd=sigma[2]): d.y,
    }, {}


def wells(d):
    return {pr.Bernoulli(logit=flat("alpha") + data.well_design(d) @ flat("beta", 3)): d.switched}, {}


def model(name):
    return globals().get(name) or partial(regression, name)

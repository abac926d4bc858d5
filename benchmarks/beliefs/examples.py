"""The worked hierarchical models, on simulated data (and on the eight schools of Rubin, 1981)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import priorly as pr


class Example(NamedTuple):
    data: dict[str, np.ndarray]
    build: Callable[..., dict]  # from the data, by keyword, to the argument of `infer`
    reported: tuple[str, ...]
    ordered_by: str | None = None  # components are sorted by this variable, to undo label switching


def location(family: Callable[..., Any]) -> Callable[..., dict]:
    def build(y):
        level, noise = pr.Normal(0, sd=10, name="level"), pr.Gamma(1, rate=1, name="noise")
        return {family(level, precision=noise): y}

    return build


def mixture(y):
    weights = pr.Dirichlet([1, 1, 1], name="weights")
    means = pr.Normal(0, sd=10, size=3, name="means")
    spread = pr.Gamma(1, rate=1, size=3, name="spread")
    label = pr.Categorical(weights, per_observation=True)
    return {pr.Normal(means[label], precision=spread[label]): y}


def vector_mixture(y):
    weights = pr.Dirichlet([1, 1], name="weights")
    means = pr.MultivariateNormal([0, 0], cov=100, size=2, name="means")
    spread = pr.Wishart(3, scale=np.eye(2), size=2, name="spread")
    label = pr.Categorical(weights, per_observation=True)
    return {pr.MultivariateNormal(means[label], precision=spread[label]): y}


def poisson_mixture(y):
    weights, rates = pr.Dirichlet([1, 1], name="weights"), pr.Gamma(1, rate=0.1, size=2, name="rates")
    return {pr.Mixture(weights, pr.Poisson(rates)): y}


def overdispersed(y):
    shape, rate = pr.Gamma(2, rate=0.5, name="shape"), pr.Gamma(1, rate=1, name="rate")
    return {pr.Poisson(pr.Gamma(shape, rate=rate, per_observation=True)): y}


def schools(y, errors):
    level, spread = pr.Normal(0, sd=5, name="level"), pr.HalfCauchy(5, name="spread")
    return {pr.Normal(pr.Normal(level, sd=spread, size=8, name="effects"), sd=errors): y}


def robust_regression(y, x):
    w, noise = pr.Normal(0, sd=10, size=x.shape[1], name="w"), pr.Gamma(1, rate=1, name="noise")
    return {pr.StudentT(4, x @ w, precision=noise): y}


def relevance(y, x):
    each, noise = pr.Gamma(1, rate=1, size=x.shape[1], name="each"), pr.Gamma(1, rate=1, name="noise")
    return {pr.Normal(x @ pr.Normal(0, precision=each, name="w"), precision=noise): y}


def logistic(y, x):
    return {pr.Bernoulli(logit=x @ pr.Normal(0, sd=2.5, size=x.shape[1], name="w")): y}


def pooled_logistic(y, group):
    level, spread = pr.Normal(0, sd=2, name="level"), pr.HalfNormal(1, name="spread")
    return {pr.Bernoulli(logit=pr.Normal(level, sd=spread, size=group.max() + 1, name="effects")[group]): y}


def hidden_markov(y):
    state = pr.MarkovChain([0.5, 0.5], pr.Dirichlet([1, 1], size=2, name="moves"))
    means, noise = pr.Normal(0, sd=10, size=2, name="means"), pr.Gamma(1, rate=1, name="noise")
    return {pr.Normal(means[state], precision=noise): y}


def random_walk(y):
    steps, noise = pr.Gamma(1, rate=0.1, name="steps"), pr.Gamma(1, rate=1, name="noise")
    return {pr.Normal(pr.RandomWalk(pr.Normal(0, sd=10), precision=steps, name="path"), precision=noise): y}


def poisson_regression(y, x):
    return {pr.Poisson(np.exp(x @ pr.Normal(0, sd=0.5, size=x.shape[1], name="w"))): y}


def ordered_logit(y, x):
    cuts = pr.Ordered(pr.Normal(0, sd=2, size=3), name="cuts")
    return {pr.OrderedLogit(x @ pr.Normal(0, sd=1, size=x.shape[1], name="w"), cuts): y}


def survival(y, x):
    scale = np.exp(x @ pr.Normal(0, sd=0.5, size=x.shape[1], name="w"))
    return {pr.Censored(pr.Weibull(pr.Gamma(8, rate=4, name="shape"), scale=scale), upper=1.5): y}


def zero_inflated(y):
    return {pr.ZeroInflated(pr.Beta(2, 2, name="extra"), pr.Poisson(pr.Gamma(3, rate=1, name="rate"))): y}


def volatility(y):
    path = pr.RandomWalk(pr.Normal(0, sd=1), sd=pr.HalfNormal(0.3, name="steps"), name="path")
    return {pr.Normal(0, sd=np.exp(path / 2)): y}


def gaussian_process(y, t):
    length, noise = pr.Gamma(6, rate=4, name="length"), pr.LogNormal(-1, log_sd=0.4, name="noise")
    cov = np.exp(-0.5 * ((t[:, None] - t) / length) ** 2) + noise**2 * np.eye(len(t))
    return {pr.MultivariateNormal(np.zeros(len(t)), cov=cov): y}


def correlated_slopes(y, x, group):
    sds, correlation = pr.HalfNormal(1, size=2, name="sds"), pr.LKJ(2, 2, name="correlation")
    lines = pr.MultivariateNormal([0, 0], cov=sds[:, None] * correlation * sds, size=group.max() + 1)
    return {pr.Normal(lines[group, 0] + lines[group, 1] * x, sd=1): y}


def three_clusters(rng: np.random.Generator, n: int) -> np.ndarray:
    label = rng.choice(3, n, p=[0.3, 0.5, 0.2])
    return rng.normal(np.array([-4.0, 0.0, 4.0])[label], np.array([1.0, 1.0, 0.7])[label])


def two_clouds(rng: np.random.Generator, n: int) -> np.ndarray:
    first = rng.multivariate_normal([-2, 0], [[1, 0.5], [0.5, 1]], n)
    return np.where(
        rng.random((n, 1)) < 0.4, first, rng.multivariate_normal([2, 1], [[1, -0.3], [-0.3, 0.5]], n)
    )


def two_regimes(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.normal(2.5 * (np.cumsum(rng.random(n) < 0.1) % 2), 1.0)


def examples(seed: int = 0) -> dict[str, Example]:
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(100), rng.normal(size=(100, 7))])
    few, group = x[:, :4], np.repeat(np.arange(20), 12)
    chances = 1 / (1 + np.exp(-few @ [0.5, 1.5, -1.0, 0.0]))
    by_group = 1 / (1 + np.exp(-rng.normal(-0.5, 0.8, 20)))[group]
    scales, parts = ("level", "noise"), ("weights", "means", "spread")
    eight = {
        "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
        "errors": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    }
    return {
        "normal": Example({"y": rng.normal(2, 1.5, 20)}, location(pr.Normal), scales),
        "student": Example(
            {"y": 2 + rng.standard_t(4, 40)},
            location(lambda loc, **spread: pr.StudentT(4, loc, **spread)),
            scales,
        ),
        "cauchy": Example({"y": 2 + rng.standard_cauchy(40)}, location(pr.Cauchy), scales),
        "laplace": Example({"y": rng.laplace(2, 1, 40)}, location(pr.Laplace), scales),
        "mixture": Example({"y": three_clusters(rng, 300)}, mixture, parts, "means"),
        "vector_mixture": Example({"y": two_clouds(rng, 200)}, vector_mixture, parts, "means"),
        "poisson_mixture": Example(
            {"y": rng.poisson(rng.choice([3, 10], 150))}, poisson_mixture, ("weights", "rates"), "rates"
        ),
        "overdispersed": Example({"y": rng.poisson(rng.gamma(2, 3, 80))}, overdispersed, ("shape", "rate")),
        "schools": Example(eight, schools, ("level", "spread", "effects")),
        "robust_regression": Example(
            {"y": few @ [1, 2, -1, 0] + rng.standard_t(2, 100), "x": few}, robust_regression, ("w", "noise")
        ),
        "relevance": Example(
            {"y": x @ [1, 3, 0, 0, -2, 0, 0.3, 0] + rng.normal(size=100), "x": x},
            relevance,
            ("w", "each", "noise"),
        ),
        "logistic": Example({"y": 1.0 * (rng.random(100) < chances), "x": few}, logistic, ("w",)),
        "pooled_logistic": Example(
            {"y": 1.0 * (rng.random(240) < by_group), "group": group},
            pooled_logistic,
            ("level", "spread", "effects"),
        ),
        "hidden_markov": Example(
            {"y": two_regimes(rng, 200)}, hidden_markov, ("moves", "means", "noise"), "means"
        ),
        "random_walk": Example(
            {"y": np.cumsum(rng.normal(0, 0.4, 100)) + rng.normal(size=100)},
            random_walk,
            ("steps", "noise", "path"),
        ),
    }


def with_functions(seed: int = 1) -> dict[str, Example]:
    """Models without messages. Their data give only the shapes, to be simulated from the prior."""
    x, y = np.random.default_rng(seed).normal(size=(40, 2)), np.ones(40)
    return {
        "poisson_regression": Example({"y": y, "x": x}, poisson_regression, ("w",)),
        "ordered_logit": Example({"y": y, "x": x}, ordered_logit, ("w", "cuts")),
        "survival": Example({"y": y, "x": x}, survival, ("w", "shape")),
        "zero_inflated": Example({"y": y}, zero_inflated, ("extra", "rate")),
        "volatility": Example({"y": y}, volatility, ("steps", "path")),
        "gaussian_process": Example(
            {"y": y[:15], "t": np.linspace(0, 5, 15)}, gaussian_process, ("length", "noise")
        ),
        "correlated_slopes": Example(
            {"y": y, "x": x[:, 0], "group": np.arange(40) // 5}, correlated_slopes, ("sds", "correlation")
        ),
    }

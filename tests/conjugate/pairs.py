"""One model of each conjugate pair."""

import numpy as np

import priorly as pr

COV = np.array([[2.0, 0.6], [0.6, 1.0]])
X = np.array([1.0, -2.0, 0.5])


def normal_gamma():
    noise = pr.Gamma(3, rate=2)
    return pr.Normal(pr.Normal(1, precision=0.5 * noise), precision=2 * noise)


def normal_wishart():
    spread = pr.InverseWishart(6, scale=COV)
    return pr.MultivariateNormal(pr.MultivariateNormal([1, 2], cov=3 * spread), cov=spread)


def regression_gamma():
    noise = pr.Gamma(3, rate=2)
    return pr.Normal(X @ pr.Normal([0, 1, 2], precision=0.5 * noise), precision=noise)


MODELS = {
    "bernoulli": pr.Bernoulli(pr.Beta(2, 3)),
    "binomial": pr.Binomial(7, pr.Beta(2, 3)),
    "huge binomial": pr.Binomial(10**9, pr.Beta(2e9, 3e9)),
    "until successes": pr.NegativeBinomial(pr.Beta(4, 3), successes=2.5),
    "until failures": pr.NegativeBinomial(pr.Beta(4, 3), failures=2),
    "geometric": pr.Geometric(pr.Beta(4, 3), start=1),
    "hypergeometric": pr.Hypergeometric(100, pr.BetaBinomial(100, 2, 3), 4),
    "poisson": pr.Poisson(pr.Gamma(3, scale=2), exposure=1.5),
    "exponential": pr.Exponential(pr.Gamma(3, rate=2)),
    "gamma": pr.Gamma(2.5, rate=3 * pr.Gamma(3, rate=2)),
    "categorical": pr.Categorical(pr.Dirichlet([1, 2, 3])),
    "multinomial": pr.Multinomial(5, pr.Dirichlet([1, 2, 3])),
    "mean": pr.Normal(pr.Normal(1, sd=3), sd=2),
    "precision": pr.Normal(1, precision=2 * pr.Gamma(3, rate=2)),
    "mean and precision": normal_gamma(),
    "vector mean": pr.MultivariateNormal(pr.MultivariateNormal([1, 2], cov=COV[::-1, ::-1]), cov=COV),
    "wishart": pr.MultivariateNormal([1, 2], precision=2 * pr.Wishart(6, scale=COV)),
    "mean and covariance": normal_wishart(),
    "regression": pr.Normal(X @ pr.Normal(0, sd=2, size=3), sd=0.5),
    "regression and noise": regression_gamma(),
}

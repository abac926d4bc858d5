"""The examples in NumPyro, with discrete variables summed out and funnels reparameterised by hand."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import logsumexp
from numpyro import deterministic, factor, sample
from numpyro.infer import MCMC, NUTS, init_to_value

numpyro.enable_x64()


def location(family):
    def model(y):
        level, noise = sample("level", dist.Normal(0, 10)), sample("noise", dist.Gamma(1, 1))
        sample("y", family(level, noise**-0.5), obs=y)

    return model


def mixed(weights, log_densities):
    factor("y", logsumexp(jnp.log(weights) + log_densities, axis=-1).sum())


def mixture(y):
    weights, means = (
        sample("weights", dist.Dirichlet(jnp.ones(3))),
        sample("means", dist.Normal(jnp.zeros(3), 10)),
    )
    mixed(
        weights, dist.Normal(means, sample("spread", dist.Gamma(jnp.ones(3), 1)) ** -0.5).log_prob(y[:, None])
    )


def vector_mixture(y):
    weights = sample("weights", dist.Dirichlet(jnp.ones(2)))
    means = sample("means", dist.Normal(jnp.zeros((2, 2)), 10))
    # Bartlett's decomposition of Wishart(3, identity).
    squares = sample("squares", dist.Chi2(jnp.array([[3.0, 2.0]] * 2)))
    below = sample("below", dist.Normal(jnp.zeros(2), 1))
    root = jnp.sqrt(squares)[..., None] * jnp.eye(2) + below[:, None, None] * jnp.eye(2, k=-1)
    deterministic("spread", root @ root.mT)
    whitened = ((y[:, None] - means)[..., None] * root).sum(axis=-2)
    mixed(weights, (jnp.log(squares) - whitened**2).sum(axis=-1) / 2)


def poisson_mixture(y):
    weights, rates = (
        sample("weights", dist.Dirichlet(jnp.ones(2))),
        sample("rates", dist.Gamma(jnp.ones(2), 0.1)),
    )
    mixed(weights, dist.Poisson(rates).log_prob(y[:, None]))


def overdispersed(y):
    sample(
        "y", dist.GammaPoisson(sample("shape", dist.Gamma(2, 0.5)), sample("rate", dist.Gamma(1, 1))), obs=y
    )


def pooled(level, spread, count):
    return deterministic("effects", level + spread * sample("standard", dist.Normal(jnp.zeros(count), 1)))


def schools(y, errors):
    effects = pooled(sample("level", dist.Normal(0, 5)), sample("spread", dist.HalfCauchy(5)), 8)
    sample("y", dist.Normal(effects, errors), obs=y)


def robust_regression(y, x):
    w, noise = sample("w", dist.Normal(jnp.zeros(x.shape[1]), 10)), sample("noise", dist.Gamma(1, 1))
    sample("y", dist.StudentT(4, x @ w, noise**-0.5), obs=y)


def relevance(y, x, prior=1.0):
    each, noise = (
        sample("each", dist.Gamma(jnp.full(x.shape[1], prior), prior)),
        sample("noise", dist.Gamma(1, 1)),
    )
    sample("y", dist.Normal(x @ sample("w", dist.Normal(0, each**-0.5)), noise**-0.5), obs=y)


def logistic(y, x):
    sample("y", dist.Bernoulli(logits=x @ sample("w", dist.Normal(jnp.zeros(x.shape[1]), 2.5))), obs=y)


def pooled_logistic(y, group):
    effects = pooled(
        sample("level", dist.Normal(0, 2)), sample("spread", dist.HalfNormal(1)), group.max() + 1
    )
    sample("y", dist.Bernoulli(logits=effects[group]), obs=y)


def hidden_markov(y):
    moves, means = (
        sample("moves", dist.Dirichlet(jnp.ones((2, 2)))),
        sample("means", dist.Normal(jnp.zeros(2), 10)),
    )
    densities = jnp.exp(dist.Normal(means, sample("noise", dist.Gamma(1, 1)) ** -0.5).log_prob(y[:, None]))

    def step(predicted, row):
        joint = predicted * row
        return joint / joint.sum() @ moves, jnp.log(joint.sum())

    factor("y", jax.lax.scan(step, jnp.full(2, 0.5), densities)[1].sum())


def random_walk(y, family=dist.Normal):
    steps, noise = sample("steps", dist.Gamma(1, 0.1)), sample("noise", dist.Gamma(1, 1))
    path = sample("path", dist.ImproperUniform(dist.constraints.real, (), (len(y),)))
    factor(
        "walk",
        dist.Normal(0, 10).log_prob(path[0]) + dist.Normal(0, steps**-0.5).log_prob(jnp.diff(path)).sum(),
    )
    sample("y", family(path, noise**-0.5), obs=y)


def robust_walk(y):
    random_walk(y, lambda loc, scale: dist.StudentT(3, loc, scale))


MODELS = {
    "normal": location(dist.Normal),
    "student": location(lambda loc, scale: dist.StudentT(4, loc, scale)),
    "cauchy": location(dist.Cauchy),
    "laplace": location(dist.Laplace),
} | {
    model.__name__: model
    for model in (
        mixture,
        vector_mixture,
        poisson_mixture,
        overdispersed,
        schools,
        robust_regression,
        relevance,
        logistic,
        pooled_logistic,
        hidden_markov,
        random_walk,
        robust_walk,
    )
}
# A mixture starts with its components apart and in order, as a careful user would start it.
STARTS = {
    "mixture": {"means": np.array([-4.0, 0, 4])},
    "vector_mixture": {"means": np.array([[-2.0, 0], [2, 1]])},
    "poisson_mixture": {"rates": np.array([3.0, 10])},
    "hidden_markov": {"means": np.array([0, 2.5])},
}


def run(name: str, data: dict, draws: int) -> tuple[dict[str, np.ndarray], float]:
    """One chain after 1,000 steps of warm-up, and the seconds that it took, compiling included."""
    began = time.perf_counter()
    kernel = NUTS(
        MODELS[name], init_strategy=init_to_value(values=STARTS.get(name, {})), target_accept_prob=0.9
    )
    chain = MCMC(kernel, num_warmup=1000, num_samples=draws, progress_bar=False)
    chain.run(jax.random.PRNGKey(0), **data)
    samples = {key: np.asarray(values) for key, values in chain.get_samples().items()}
    return samples, time.perf_counter() - began

"""The examples that BayesPy can state. Each returns its converged bound."""

import numpy as np
from bayespy import nodes
from bayespy.inference import VB


def converge(*members) -> float:
    """Until the bound rises by less than 1e-3 in an iteration, which is Priorly's default tolerance."""
    fit, bound = VB(*members), -np.inf
    for _ in range(2000):
        fit.update(repeat=1, verbose=False)
        before, bound = bound, fit.L[fit.iter - 1]
        if bound - before < 1e-3:
            break
    return bound


def labels(y, parts):
    """Started in equal groups by rank: the random start of its manual converges far more slowly."""
    weights = nodes.Dirichlet(np.ones(parts))
    label = nodes.Categorical(weights, plates=(len(y),))
    label.initialize_from_value(np.argsort(np.argsort(y.reshape(len(y), -1)[:, 0])) * parts // len(y))
    return label, weights


def normal(y):
    level, noise = nodes.GaussianARD(0, 0.01), nodes.Gamma(1, 1)
    seen = nodes.GaussianARD(level, noise, plates=(len(y),))
    seen.observe(y)
    return converge(seen, level, noise)


def mixture(y):
    label, weights = labels(y, 3)
    means, spread = nodes.GaussianARD(0, 0.01, plates=(3,)), nodes.Gamma(1, 1, plates=(3,))
    seen = nodes.Mixture(label, nodes.GaussianARD, means, spread)
    seen.observe(y)
    return converge(seen, means, spread, weights, label)


def vector_mixture(y):
    label, weights = labels(y, 2)
    means, spread = (
        nodes.Gaussian(np.zeros(2), np.eye(2) / 100, plates=(2,)),
        nodes.Wishart(3, np.eye(2), plates=(2,)),
    )
    seen = nodes.Mixture(label, nodes.Gaussian, means, spread)
    seen.observe(y)
    return converge(seen, means, spread, weights, label)


def poisson_mixture(y):
    (label, weights), rates = labels(y, 2), nodes.Gamma(1, 0.1, plates=(2,))
    seen = nodes.Mixture(label, nodes.Poisson, rates)
    seen.observe(y)
    return converge(seen, rates, weights, label)


def relevance(y, x):
    each, noise = nodes.Gamma(1, 1, plates=x.shape[1:]), nodes.Gamma(1, 1)
    w = nodes.GaussianARD(0, each, shape=x.shape[1:])
    seen = nodes.GaussianARD(nodes.SumMultiply("i,i", w, x), noise)
    seen.observe(y)
    return converge(seen, w, each, noise)


def hidden_markov(y):
    moves = nodes.Dirichlet(np.ones((2, 2)))
    state = nodes.CategoricalMarkovChain([0.5, 0.5], moves, states=len(y))
    means, noise = nodes.GaussianARD(0, 0.01, plates=(2,)), nodes.Gamma(1, 1)
    means.initialize_from_value(np.quantile(y, [0.25, 0.75]))
    seen = nodes.Mixture(state, nodes.GaussianARD, means, noise)
    seen.observe(y)
    return converge(seen, state, means, noise, moves)


def random_walk(y):
    steps, noise = nodes.Gamma(1, 0.1, plates=(1,)), nodes.Gamma(1, 1)
    path = nodes.GaussianMarkovChain(np.zeros(1), np.eye(1) / 100, np.eye(1), steps, n=len(y))
    seen = nodes.GaussianARD(nodes.SumMultiply("i,i", np.ones(1), path), noise)
    seen.observe(y)
    return converge(seen, path, steps, noise)


MODELS = {
    model.__name__: model
    for model in (normal, mixture, vector_mixture, poisson_mixture, relevance, hidden_markov, random_walk)
}

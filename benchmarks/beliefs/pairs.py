"""`infer` on ten million observations against one NumPy pass, `y.sum()`, over each array that it reads."""

from functools import partial

import numpy as np
from scipy import stats

import priorly as pr
from benchmarks.timing import race, report

ROWS = 10_000_000


def cases():
    rng, chance, rate = np.random.default_rng(0), pr.Beta(1, 1), pr.Gamma(1, rate=1)
    flips = rng.integers(2, size=ROWS)
    yield "Bernoulli, int64", pr.Bernoulli(chance), flips
    yield "Bernoulli, bool", pr.Bernoulli(chance), flips.astype(bool)
    yield "Bernoulli, float64", pr.Bernoulli(chance), flips.astype(float)
    counts = rng.poisson(6.0, ROWS)
    yield "Poisson", pr.Poisson(rate), counts
    yield "Binomial", pr.Binomial(60, chance), counts
    yield "NegativeBinomial", pr.NegativeBinomial(chance, successes=3), counts
    yield "Categorical", pr.Categorical(pr.Dirichlet(np.ones(60))), counts
    y = rng.standard_exponential(ROWS)
    yield "Exponential", pr.Exponential(rate), y
    yield "Normal, mean", pr.Normal(pr.Normal(0, sd=10), sd=1), y
    yield "Normal, mean and precision", pr.Normal(pr.Normal(0, precision=rate), precision=rate), y
    trials, group = counts + rng.integers(20, size=ROWS), rng.integers(1000, size=ROWS)
    yield "Binomial, trials per row", pr.Binomial(trials, chance), counts, trials
    yield "Bernoulli, 1,000 groups", pr.Bernoulli(pr.Beta(1, 1, size=1000)[group]), flips, group
    yield "Normal, 1,000 groups", pr.Normal(pr.Normal(0, sd=9, size=1000)[group], sd=1), y, group
    yield "Poisson, exposure per row", pr.Poisson(rate, exposure=y), counts, y
    x, spread = rng.standard_normal((ROWS, 3)), pr.Wishart(4, scale=np.eye(3))
    yield "Regression, 3 inputs", pr.Normal(x @ pr.Normal(0, sd=1, size=3), sd=1), y, x
    yield (
        "Normal-Wishart, 3 dimensions",
        pr.MultivariateNormal(pr.MultivariateNormal([0, 0, 0], precision=spread), precision=spread),
        x,
    )


def small() -> None:
    """From the prior to a 95% interval, against the formula written out for `scipy.stats`."""
    flips = np.random.default_rng(0).integers(2, size=100)

    def ours(y):
        bias = pr.Beta(1, 1)
        return pr.infer({pr.Bernoulli(bias): y})[bias].interval()

    def by_hand(y):
        heads = np.sum(y)
        return stats.beta(1 + heads, 1 + len(y) - heads).interval(0.95)

    for name, y in (("a list", flips.tolist()), ("an array", flips)):
        np.testing.assert_allclose(ours(y), by_hand(y))
        report(f"100 flips in {name}", race({"priorly": partial(ours, y), "scipy": partial(by_hand, y)}, 0.3))


def main() -> None:
    for name, model, *arrays in cases():
        contenders = {
            "priorly": lambda model=model, y=arrays[0]: pr.infer({model: y}),
            "numpy sum": lambda arrays=arrays: [array.sum() for array in arrays],
        }
        report(name, race(contenders, 0.3), target=0.5)
    small()


if __name__ == "__main__":
    main()

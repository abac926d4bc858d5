"""How often `estimate`'s default 95% interval holds the true mean of simulated counts, in 2,000 groups."""

import numpy as np

import priorly as pr

COUNTS = {
    "Poisson": lambda rng, mean: rng.poisson(mean),
    "geometric": lambda rng, mean: rng.geometric(1 / (1 + mean)) - 1,
    "negative binomial, size 0.3": lambda rng, mean: rng.negative_binomial(0.3, 0.3 / (0.3 + mean)),
    "three quarters zeros": lambda rng, mean: rng.poisson(4 * mean) * (rng.random(mean.shape) < 0.25),
    "log-normal, sd 1.4": lambda rng, mean: rng.poisson(mean * rng.lognormal(-1, 2**0.5, mean.shape)),
}


def coverage(simulate, rows, **arguments):
    rng = np.random.default_rng(7)
    truth = rng.gamma(5, 2, 2000)
    data = {"group": np.repeat(np.arange(len(truth)), rows), "count": simulate(rng, np.repeat(truth, rows))}
    result = pr.estimate(data, by="group", **arguments)
    return np.mean((result["lower"] < truth) & (truth < result["upper"]))


def main():
    for label, arguments in (
        ("default", {}),
        ("pooled", {"pool": True}),
        ("as Poisson", {"likelihood": "poisson"}),
    ):
        for name, simulate in COUNTS.items():
            shares = (f"{rows} rows {coverage(simulate, rows, **arguments):.0%}" for rows in (8, 30, 100))
            print(f"{label:<11} {name:<28}", *shares, sep="  ")


if __name__ == "__main__":
    main()

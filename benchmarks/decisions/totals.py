"""How often 80% intervals of totals hold: python -m benchmarks.decisions.totals [NAME...]

Series are dealt into groups at random. Beside each coverage is what it would be were the series independent,
which comes from shuffling each one's draws.
"""

import sys

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks.decisions.panels import panel

LEVEL, DRAWS = 0.8, 500


def held(data, ahead, rng, size, **options):
    """Of groups of `size` by step, of those over the whole forecast, and of all series by step."""
    past, truth = data.iloc[:-ahead], data.iloc[-ahead:]
    result = pr.track(past.reset_index(), forecast=ahead, level=LEVEL, **options)
    draws = result.sample(DRAWS, seed=0)
    truth = truth[list(dict.fromkeys(result["series"]))].to_numpy().T
    apart = np.stack([one[rng.permutation(DRAWS)] for one in draws.transpose(1, 0, 2)], axis=1)
    groups = [rng.choice(len(truth), size, replace=False) for _ in range(40)]

    def inside(sums, true):
        lower, upper = np.quantile(sums, [0.5 - LEVEL / 2, 0.5 + LEVEL / 2], axis=0)
        return np.mean((lower <= true) & (true <= upper))

    found = {"one series": inside(draws, truth), "one series, summed": inside(draws.sum(2), truth.sum(1))}
    for suffix, one in (("", draws), (", if independent", apart)):
        found[f"groups{suffix}"] = np.mean([inside(one[:, g].sum(1), truth[g].sum(0)) for g in groups])
        found[f"groups, summed{suffix}"] = np.mean(
            [inside(one[:, g].sum((1, 2)), truth[g].sum()) for g in groups]
        )
        found[f"all{suffix}"] = inside(one.sum(1), truth.sum(0))
    return found


def simulated(rng, counts):
    """Twenty series that share a random walk and a passing shock, besides their own."""
    rows, size = 132, 20
    common = np.cumsum(rng.normal(0, 0.015, rows)) + rng.normal(0, 0.05, rows)
    own = np.cumsum(rng.normal(0, 0.015, (size, rows)), axis=1) + rng.normal(0, 0.05, (size, rows))
    rates = np.exp(rng.uniform(0.5, 1.5, (size, 1)) * common + own).T
    values = rng.poisson(8 * rates**3) if counts else 100 * rates
    return pd.DataFrame(values, pd.date_range("2020-01-06", periods=rows, freq="7D", name="time")).add_prefix(
        "s"
    )


def coverage(name):
    rng = np.random.default_rng(0)
    if name in ("measurements", "counts"):
        found = [held(simulated(rng, name == "counts"), 12, rng, 5) for _ in range(40)]
    elif name == "walmart":
        data = panel(name)
        found = [held(data.iloc[: len(data) - 13 * back], 13, rng, 9, holidays="US") for back in range(4)]
    else:
        data = panel(name)
        found = [held(data.iloc[: len(data) - 12 * back], 12, rng, 20) for back in range(3)]
    print(f"{name}: {pd.DataFrame(found).mean().round(3).to_dict()}", flush=True)


if __name__ == "__main__":
    for one in sys.argv[1:] or ("measurements", "counts", "walmart", "hospital"):
        coverage(one)

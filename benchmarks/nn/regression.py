"""`BayesianRegressor` at its defaults: on the 20 standard splits of public sets, or on simulated tables.

python -m benchmarks.nn.regression [yacht energy concrete power] [FUNCTION:ROWS ...]
"""

import sys
import time

import numpy as np
import torch

from benchmarks.nn import data, simulated
from priorly.nn import BayesianRegressor

TEST_ROWS = 2000


def scores(model, x, y):
    """Mean log likelihood, RMSE, and coverage of the 95% interval."""
    belief = model.predict_distribution(x)
    lower, upper = belief.interval(0.95)
    return (
        belief.logpdf(y).mean(),
        np.sqrt(np.mean((belief.mean - y) ** 2)),
        np.mean((lower < y) & (y < upper)),
    )


def splits(name):
    function, _, rows = name.partition(":")
    if not rows:
        return [data.split(name, index) for index in range(20)]
    x, y = getattr(simulated, function)(np.random.default_rng(100), int(rows) + TEST_ROWS)
    return [(x[TEST_ROWS:], y[TEST_ROWS:], x[:TEST_ROWS], y[:TEST_ROWS])]


def main(names):
    torch.set_num_threads(1)
    for name in names:
        results = []
        for seed, (x, y, test_x, test_y) in enumerate(splits(name)):
            start = time.process_time()
            model = BayesianRegressor(random_state=seed).fit(x, y)
            results.append((time.process_time() - start, *scores(model, test_x, test_y)))
        seconds, likelihood, rmse, coverage = np.mean(results, 0)
        error = f" ± {np.std(results, 0, ddof=1)[1] / len(results) ** 0.5:.3f}" if len(results) > 1 else ""
        print(
            f"{name:<16} log likelihood {likelihood:.3f}{error}  RMSE {rmse:.4g}  coverage {coverage:.3f}  "
            f"{seconds:.1f} s of CPU per fit ({model.structure_})",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["yacht", "energy", "concrete", "power"])

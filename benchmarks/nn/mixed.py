"""`BayesianRegressor` on simulated frames with categories and missing values, beside gradient boosting."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from priorly.nn import BayesianRegressor

LEVELS = 12


def frame(rows, rng, effects):
    """Correlated numbers, two categories and noise of sd 0.5. A tenth of each column is missing."""
    x = rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1))
    frequencies = 1 / np.arange(1, LEVELS + 1)
    shop, plan = rng.choice(LEVELS, rows, p=frequencies / frequencies.sum()), rng.integers(0, 3, rows)
    y = effects[shop] + (plan - 1) * x[:, 0] + 2 * np.sin(x[:, 1]) + 0.5 * x[:, 2] + rng.normal(0, 0.5, rows)
    table = pd.DataFrame(x, columns=list("abcd")).assign(shop=pd.Categorical(shop), plan=pd.Categorical(plan))
    return table.mask(rng.random(table.shape) < 0.1), y


def scores(rows, seed):
    rng = np.random.default_rng(seed)
    effects = rng.normal(size=LEVELS)
    training, (table, y) = frame(rows, rng, effects), frame(2000, rng, effects)
    belief = BayesianRegressor(random_state=seed).fit(*training).predict_distribution(table)
    boosted = HistGradientBoostingRegressor(random_state=seed).fit(*training).predict(table)
    lower, upper = belief.interval(0.95)
    covered, complete = (lower < y) & (y < upper), table.notna().all(axis=1).to_numpy()
    errors = [np.sqrt(np.mean((predicted - y) ** 2)) for predicted in (belief.mean, boosted)]
    return *errors, covered[complete].mean(), covered[~complete].mean()


if __name__ == "__main__":
    for rows in (100, 500, 2000):
        ours, theirs, complete, incomplete = np.mean([scores(rows, seed) for seed in range(3)], axis=0)
        print(
            f"{rows:>5} rows: RMSE {ours:.2f}, boosting {theirs:.2f}; "
            f"coverage {complete:.1%} of complete rows, {incomplete:.1%} of the others"
        )

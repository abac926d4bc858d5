"""A Bayesian network's band is narrow near its data and widens away from them.

python examples/nn_regression_band.py [PICTURE]
"""

import sys

import numpy as np

from priorly.nn import BayesianRegressor
from priorly.plots.canvas import BLUE, INK, ORANGE, panels, save_figure

rng = np.random.default_rng(0)
x = np.concatenate([rng.uniform(-3, -1, 40), rng.uniform(1, 3, 40)])
y = np.sin(2 * x) + 0.1 * rng.normal(size=len(x))
model = BayesianRegressor(random_state=0).fit(x[:, None], y)

grid = np.linspace(-5, 5, 401)
belief = model.predict_distribution(grid[:, None])
noise, knowledge = model.predict_uncertainty(grid[:, None])

figure, (band, parts) = panels(2, sharex=True)
band.fill_between(grid, *belief.interval(0.95), color=BLUE, alpha=0.2, linewidth=0, label="95% interval")
band.plot(grid, model.draw_predictions(grid[:, None], 8, seed=0).T, color=BLUE, alpha=0.35, linewidth=0.6)
band.plot(grid, belief.mean, color=BLUE, label="mean, and eight drawn networks")
band.plot(grid, np.sin(2 * grid), color=INK, linestyle="--", linewidth=0.8, label="truth")
band.scatter(x, y, s=8, color=INK, label="data")
band.set(ylabel="y", ylim=(-3.5, 3.5))
band.legend(frameon=False, ncols=4, loc="upper center")
parts.plot(grid, np.sqrt(noise), color=ORANGE, label="noise")
parts.plot(grid, np.sqrt(knowledge), color=BLUE, label="lack of knowledge")
parts.set(xlabel="x", ylabel="standard deviation")
parts.legend(frameon=False)

path = sys.argv[1] if len(sys.argv) > 1 else "regression_band.png"
save_figure(figure, path)
print(f"sd at x = 2: {belief.sd[280]:.2f}; at x = 5: {belief.sd[-1]:.2f}. The picture is in {path}.")

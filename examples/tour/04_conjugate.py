"""The conjugate table: one call for each kind of data."""

import numpy as np

import priorly as pr
from priorly.plots.canvas import panels

chance, rate, wait, level = pr.Beta(2, 2), pr.Gamma(2, rate=1), pr.Gamma(2, rate=2), pr.Normal(0, sd=2)
table = {
    "Bernoulli, Beta": (chance, pr.Bernoulli(chance), [1, 1, 0, 1, 1, 1, 0, 1]),
    "Poisson, Gamma": (rate, pr.Poisson(rate), [3, 5, 4, 2, 6]),
    "Exponential, Gamma": (wait, pr.Exponential(wait), [0.2, 0.7, 0.1, 0.4, 0.5]),
    "Normal, Normal": (level, pr.Normal(level, sd=1), [1.2, 2.3, 1.9]),
}

figure, axes = panels(1, 4, height=2.6)
for panel, (name, (prior, likelihood, data)) in zip(axes, table.items(), strict=True):
    posterior = pr.infer({likelihood: data})[prior]
    grid = np.linspace(*prior.interval(0.995), 300)
    panel.plot(grid, prior.pdf(grid), label="prior")
    panel.plot(grid, posterior.pdf(grid), label="posterior")
    panel.set(title=name, yticks=[])
axes[0].legend(frameon=False)
figure.savefig("04_conjugate.png", dpi=90)

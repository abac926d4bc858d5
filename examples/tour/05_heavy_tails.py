"""Heavy tails are a hierarchy: each reading has a precision of its own."""

import numpy as np

import priorly as pr
from priorly.plots.canvas import INK, panels

readings = [76, 73, 75, 72, 77, 74, 75, 120]
level, noise = pr.Normal(75, sd=50), pr.Gamma(1, rate=4)
likelihoods = {
    "Normal": pr.Normal(level, precision=noise),
    "Student t": pr.StudentT(3, level, precision=noise),
}

grid = np.linspace(60, 125, 600)
figure, (panel,) = panels(height=2.8)
for name, likelihood in likelihoods.items():
    panel.plot(grid, pr.infer({likelihood: readings})[level].pdf(grid), label=f"level, under {name} noise")
panel.plot(readings, np.zeros(8), "|", color=INK, ms=16, label="readings")
panel.set(xlabel="volts", yticks=[])
panel.legend(frameon=False)
figure.savefig("05_heavy_tails.png", dpi=90)

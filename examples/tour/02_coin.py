"""A coin's bias: belief beside long-run frequency, and prior knowledge against data."""

import numpy as np

import priorly as pr
from priorly.plots.canvas import INK, panels

flips = pr.Bernoulli(0.7).sample(300, seed=1)
priors = {"knows nothing": pr.Beta(1, 1), "believes it fair": pr.Beta(30, 30)}
traces = {name: pr.Conjugate(pr.Bernoulli(prior)).filter(flips) for name, prior in priors.items()}

count = np.arange(1, 301)
figure, (panel,) = panels()
for name, trace in traces.items():
    panel.plot(count, trace.mean, label=name)
    panel.fill_between(count, *trace.signal.interval(0.95), alpha=0.2)
panel.plot(count, np.cumsum(flips) / count, ":", color=INK, label="share of heads")
panel.set(xscale="log", xlabel="flips", ylabel="chance of heads")
panel.legend(frameon=False)
figure.savefig("02_coin.png", dpi=90)

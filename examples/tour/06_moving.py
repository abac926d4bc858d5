"""When the state moves, a learner that believes it cannot stops learning."""

import numpy as np

import priorly as pr

y = np.repeat([75.0, 82.0], 100) + 2 * np.random.default_rng(0).standard_normal(200)
figure = pr.Conjugate(pr.Normal(pr.Normal(0, sd=np.inf), sd=2)).filter(y).plot()
figure.savefig("06_moving.png", dpi=90)

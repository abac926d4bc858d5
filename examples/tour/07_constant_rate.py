"""A constant learning rate keeps learning, but must trade speed against calm."""

import numpy as np

import priorly as pr

y = np.repeat([75.0, 82.0], 100) + 2 * np.random.default_rng(0).standard_normal(200)
figure = pr.compare({f"rate {rate}": pr.RescorlaWagner(rate=rate) for rate in (0.05, 0.5)}, y).plot()
figure.savefig("07_constant_rate.png", dpi=90)

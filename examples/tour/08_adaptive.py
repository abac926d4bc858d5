"""Adaptive learners raise their rate when they are surprised."""

import numpy as np

import priorly as pr

y = np.repeat([75.0, 88.0, 70.0, 79.0], 60) + 2 * np.random.default_rng(0).standard_normal(240)
comparison = pr.compare([pr.RescorlaWagner(), pr.Nassar(), pr.HGF(), pr.Wilson(), pr.VolatileKalman()], y)
print(comparison)
comparison.plot().savefig("08_adaptive.png", dpi=90)

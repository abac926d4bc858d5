"""Gaussian variational inference by natural-gradient steps (Opper and Archambeau, 2009)."""

import numpy as np

from priorly._arrays import Floats
from priorly.numerics.proposals import antithetic_normals
from priorly.numerics.target import Target

_MOST_STEPS, _DAMPING = 30, 0.7
_CURVATURES = (0.1, 1e3)  # the most that one step widens or narrows, as a factor on the precision
_LONGEST_STEP = 3.0  # sds
_SETTLED = 0.05  # of a step of the mean in sds, and of the relative change of a precision


def fit_gaussian(
    target: Target, mean: Floats, root: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean and covariance root that maximise the ELBO, from a first guess of them.

    At the optimum the expected gradient is zero, and the precision is minus the expected Hessian, which
    Stein's lemma gives from gradients alone. The draws are fixed, so the iteration converges.
    """
    standard = antithetic_normals(max(4 * target.dims, 200), target.dims, rng)
    standard = standard @ np.linalg.inv(np.linalg.cholesky(standard.T @ standard / len(standard))).T
    for _ in range(_MOST_STEPS):
        values, gradients = target.gradients(mean + standard @ root.T)
        usable = (values > -np.inf) & (abs(gradients) < 1e150).all(axis=1)
        if usable.mean() < 0.8:
            root = root / 3
            continue
        slopes = np.where(usable[:, None], gradients, 0.0) @ root
        expected = slopes.T @ standard / -len(standard)
        sizes, axes = np.linalg.eigh((expected + expected.T) / 2)
        precisions = 1 - _DAMPING + _DAMPING * np.maximum(sizes, _CURVATURES[0])
        step = _DAMPING * (slopes.mean(axis=0) @ axes) / precisions
        mean = mean + root @ axes @ np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        root = root @ (axes / np.sqrt(np.minimum(precisions, _CURVATURES[1])) @ axes.T)
        if max(abs(step).max(), abs(precisions - 1).max()) < _SETTLED:
            break
    return mean, root

"""The unknowns in a Kalman model's Q and R, with priors that are scaled to the data."""

from typing import Any

import numpy as np

from priorly._arrays import Floats
from priorly.numerics.transforms import Logistic
from priorly.sequential.fitting import is_unknown
from priorly.sequential.unknowns import Unknown, WeakVariance
from priorly.statespace.noises import NOISE_START
from priorly.statespace.search import ParameterBlock

_LARGEST_FULL = 4  # larger covariances are learned as diagonals


def covariance_block(name: str, given: Any, scales: Floats, correlated: bool) -> ParameterBlock:
    """Variances, each `given` or of about its scale; if nothing is given, also partial correlations.

    Any partial correlations give a covariance: they are the C-vine of Lewandowski, Kurowicka and Joe (2009).
    """
    size = len(scales)
    entries = given if isinstance(given, list) else [given] * size
    learned = [index for index, entry in enumerate(entries) if is_unknown(entry)]
    known = np.array([np.nan if is_unknown(entry) else entry for entry in entries])
    labels = [name] if size == 1 else [f"{name}[{index}, {index}]" for index in range(size)]
    unknowns = [
        Unknown.under(labels[index], WeakVariance(float(scales[index]), NOISE_START), entries[index])
        for index in learned
    ]
    if correlated := correlated and given is None and size <= _LARGEST_FULL:
        unknowns += [
            Unknown(f"{name} correlation[{row}, {column}]", _correlation_prior, Logistic(-1.0, 1.0))
            for row in range(size)
            for column in range(row)
        ]

    def assemble(values: Floats) -> Floats:
        variances = np.tile(known, (len(values), 1))
        variances[:, learned] = values[:, : len(learned)]
        if not correlated:
            return np.asarray(variances[..., None] * np.eye(size))
        root, partials = np.zeros((len(values), size, size)), iter(values[:, size:].T)
        for row in range(size):
            unexplained = variances[:, row]
            for column in range(row):
                correlation = next(partials)
                root[:, row, column] = correlation * np.sqrt(unexplained)
                unexplained = unexplained * (1 - correlation**2)
            root[:, row, row] = np.sqrt(unexplained)
        return root @ root.mT

    return ParameterBlock(name, unknowns) if size == 1 else ParameterBlock(name, unknowns, assemble)


def _correlation_prior(value: Floats) -> Floats:
    """Beta(2, 2), stretched to (-1, 1)."""
    return np.log(0.75 * (1 - value**2))


def state_scales(F: Floats, H: Floats, step_variances: Floats) -> Floats:
    """For each state, the variance that would explain the steps of the first sensors that it reaches.

    `F` and `H` hold the sizes of the matrices' entries.
    """
    scales, reach = np.full(len(F), np.inf), H
    for _ in range(len(F)):
        with np.errstate(divide="ignore", over="ignore"):
            scales = np.where(np.isinf(scales), (step_variances[:, None] / reach**2).min(axis=0), scales)
        if np.isfinite(scales).all():
            break
        reach = reach @ F
    return np.where(np.isinf(scales), 1.0, scales)

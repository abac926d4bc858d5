"""What the particle filter believes and predicts, as mixtures over its particles."""

from collections.abc import Callable

import numpy as np

from priorly._arrays import Bools, Floats
from priorly.distributions import Mixture, MultivariateNormal, Normal, StudentT
from priorly.distributions.base import Distribution
from priorly.sequential.definition import Fields
from priorly.statespace.angles import unwrapped, wrapped


def cloud_belief(
    particles: Floats, weights: Floats, angles: Bools, gaussian: Callable[[Floats, Floats], Distribution]
) -> Distribution:
    """A point at each particle."""
    return Mixture.unchecked(
        weights, gaussian(unwrapped(particles, weights, angles), np.zeros((len(angles),) * 2))
    )


def cloud_prediction(field: Fields, angles: Bools, noise_df: float | None) -> Distribution:
    """The sensors' noise around what each particle predicts. `angles` has an entry for each reading."""
    weights, signals, noise = field("_earlier_weights"), field("_signals"), field("sensor_cov")
    centre = field("predicted_mean").reshape(*weights.shape[:-1], 1, len(angles))
    signals, scalar = centre + wrapped(signals - centre, angles), len(angles) == 1
    if noise_df is None and scalar:
        return Mixture.unchecked(weights, Normal.unchecked(signals[..., 0], var=noise[..., 0]))
    if noise_df is None:
        return Mixture.unchecked(weights, MultivariateNormal.unchecked(signals, cov=noise[..., None, :, :]))
    shape = (*field("predicted_mean").shape, -1)
    scales = np.sqrt(np.diagonal(noise, axis1=-2, axis2=-1)).reshape(shape)
    tails = StudentT.unchecked(noise_df, signals.mT.reshape(shape), scale=scales)
    return Mixture.unchecked(weights if scalar else weights[..., None, :], tails)

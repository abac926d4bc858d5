"""Centred and non-centred coordinates for latent Gaussians and their heavy-tailed kin.

Where the data say little about an entry, its width follows the prior's scale: a funnel, which goes away in
standardised coordinates. Where they say much, it is the other way about (Papaspiliopoulos, Roberts and Sköld,
2007). The gradient shows which holds: its variance is the entry's precision given all else.
"""

from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as d
from priorly._arrays import Floats
from priorly.distributions.families.real import LocationScale
from priorly.distributions.special import LOG_2PI
from priorly.inference.autodiff.functions import Tensor, solve_lower, sum_of_squares
from priorly.inference.density.families import (
    half_log_determinant,
    inverse,
    location_and_scale,
    standard_log_density,
)

_NEARLY = 0.1  # a share this close to 0 or 1 is rounded, which is quicker to evaluate
_WALK_INFORMATION = 0.3  # of a reading, relative to a step, below which a walk is best stated by its steps
_CHI2_MEDIAN = 0.455  # squared gradients are judged by their median: a mean would follow the largest scales
_FEW = 4  # entries of a vector with a known covariance, up to which the metric can undo its correlations


class Centring(NamedTuple):
    """`share` is 0 for centred coordinates and 1 for standardised ones. `unit` is the scale's usual size."""

    share: Any = 0.0
    unit: Any = 1.0

    def differs_from(self, other: "Centring") -> bool:
        partly = (self.share > 0) & (self.share < 1)
        change = abs(self.share - other.share) + partly * abs(np.log(self.unit / other.unit)) / 4
        return bool(np.max(change) > 2 * _NEARLY)


class Latent:
    """A variable on the tape. `readings` are its value, its location and its scale."""

    readings: tuple[Any, Any, Any]
    value: Any
    log_density: Any  # the total, with the Jacobian

    @classmethod
    def whitened_gradient(cls, centring: Centring, gradient: Floats, scale: Floats) -> Any:
        """From that of the coordinates, that of the standardised value."""
        raise NotImplementedError

    @classmethod
    def best(cls, whitened_gradient: Floats, scale: Floats, *, alike: bool) -> Centring:
        """From draws along the first axis. With `alike`, all entries get the same."""
        raise NotImplementedError

    @classmethod
    def coordinates(cls, centring: Centring, value: Floats, loc: Floats, scale: Floats) -> Any:
        raise NotImplementedError


class Plate(Latent):
    """Each entry is partly centred (Gorinova and others, 2020), by its prior's share of its precision."""

    def __init__(self, belief: Any, z: Tensor, centring: Centring) -> None:
        is_log = isinstance(belief, d.LogNormal)
        belief = d.Normal.unchecked(belief.log_mean, sd=belief.log_sd) if is_log else belief
        (loc, scale), (share, unit) = location_and_scale(belief), centring
        log_scale, errors = np.log(scale), z - (1 - share) * loc
        log_stretch = share * (log_scale - np.log(unit))
        value = loc + errors * np.exp(log_stretch) if np.any(share) else z
        standard = errors / unit if np.all(share == 1) else errors * np.exp(log_stretch - log_scale)
        if isinstance(belief, d.Normal):
            total = -0.5 * sum_of_squares(standard) - z.size * LOG_2PI / 2
        else:
            total = standard_log_density(belief, standard).sum()
        self.log_density = total + np.sum(np.broadcast_to(log_stretch - log_scale, z.shape))
        self.value, self.readings = np.exp(value) if is_log else value, (value, loc, scale)

    @classmethod
    def whitened_gradient(cls, centring: Centring, gradient: Floats, scale: Floats) -> Any:
        return gradient * scale * (centring.unit / scale) ** centring.share

    @classmethod
    def best(cls, whitened_gradient: Floats, scale: Floats, *, alike: bool) -> Centring:
        share = _CHI2_MEDIAN / np.median(np.square(whitened_gradient), axis=None if alike else 0)
        share = np.where(share > 1 - 2 * _NEARLY, 1.0, np.where(share > _NEARLY, share, 0.0))
        return Centring(share, np.exp(np.log(scale).mean(axis=None if alike else 0)))

    @classmethod
    def coordinates(cls, centring: Centring, value: Floats, loc: Floats, scale: Floats) -> Any:
        return (1 - centring.share) * loc + (value - loc) * (centring.unit / scale) ** centring.share


class Path(Latent):
    """A random walk along the first axis, by its positions or by its standardised steps."""

    def __init__(self, increment: Any, z: Tensor, centring: Centring) -> None:
        scale = location_and_scale(increment)[1]
        if centring.share:
            standard = z[1:]
            self.value = np.cumsum(np.concatenate([z[:1], standard * scale]), 0)
        else:
            self.value, standard = z, (z[1:] - z[:-1]) / scale
        log_scales = 0.0 if centring.share else np.sum(np.broadcast_to(np.log(scale), standard.shape))
        self.log_density = -0.5 * sum_of_squares(standard) - standard.size * LOG_2PI / 2 - log_scales
        self.readings = self.value, 0.0, scale

    @classmethod
    def whitened_gradient(cls, centring: Centring, gradient: Floats, scale: Floats) -> Any:
        return -np.diff(gradient[:, 1:], axis=1) if centring.share else (gradient * scale)[:, 1:-1]

    @classmethod
    def best(cls, whitened_gradient: Floats, scale: Floats, *, alike: bool) -> Centring:
        # Each position has the precision of its two steps, and that of its reading.
        return Centring(float(np.median(np.square(whitened_gradient)) / _CHI2_MEDIAN < 2 + _WALK_INFORMATION))

    @classmethod
    def coordinates(cls, centring: Centring, value: Floats, loc: Floats, scale: Floats) -> Any:
        steps = np.diff(value, axis=1) / scale[:, 1:]
        return np.concatenate([value[:, :1], steps], axis=1) if centring.share else value


class Vectors(Latent):
    """Multivariate Normal vectors, as they are or whitened. Their scale is a Cholesky factor."""

    def __init__(self, belief: Any, z: Any, centring: Centring) -> None:
        given = belief.parameters
        loc, root = (
            given["mean"],
            np.linalg.cholesky(given["cov"] if "cov" in given else inverse(given["precision"])),
        )
        if centring.share:
            self.value, standard = loc + np.matmul(z[..., None, :], root.swapaxes(-1, -2))[..., 0, :], z
        else:
            self.value, standard = z, solve_lower(root, z - loc)
        log_volume = (
            0.0 if centring.share else np.sum(np.broadcast_to(half_log_determinant(root), z.shape[:-1]))
        )
        self.log_density = -0.5 * sum_of_squares(standard) - z.size * LOG_2PI / 2 - log_volume
        self.readings = self.value, loc, root

    @classmethod
    def whitened_gradient(cls, centring: Centring, gradient: Floats, scale: Floats) -> Any:
        return gradient if centring.share else (gradient[..., None, :] @ scale)[..., 0, :]

    @classmethod
    def best(cls, whitened_gradient: Floats, scale: Floats, *, alike: bool) -> Centring:
        shares = np.minimum(_CHI2_MEDIAN / np.median(np.square(whitened_gradient), axis=0), 1.0)
        return Centring(float(shares.mean() > 0.35))

    @classmethod
    def coordinates(cls, centring: Centring, value: Floats, loc: Floats, scale: Floats) -> Any:
        return (np.linalg.inv(scale) @ (value - loc)[..., None])[..., 0] if centring.share else value


def latent_kind(belief: Any) -> Any:
    """The class that can recentre a variable with this conditional prior, if that may be needed."""
    spread = list(belief.parameters.values())[-1]
    if isinstance(belief, d.MultivariateNormal):
        if isinstance(spread, Tensor):
            return Vectors
        is_regular = np.isfinite(spread).all() and np.linalg.eigvalsh(spread).min() > 0
        return Vectors if is_regular and belief.event_shape[0] > _FEW else None
    return (
        Plate
        if isinstance(belief, d.Normal | LocationScale | d.LogNormal) and isinstance(spread, Tensor)
        else None
    )

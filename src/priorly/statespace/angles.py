"""Angles among states and readings, outside the compiled steps."""

from typing import Any

import numpy as np

from priorly._arrays import Bools, Floats
from priorly.errors import InputError


def check_angles(indices: Any, name: str, size: int) -> tuple[int, ...]:
    chosen = np.ravel(indices)
    if chosen.size and (chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= size):
        raise InputError(f"{name} is {indices!r}, but must list positions from 0 to {size - 1}")
    return tuple(chosen.tolist())


def wrapped(values: Floats, angles: Bools) -> Floats:
    """With the marked entries of the last axis between -pi and pi."""
    return values - 2 * np.pi * np.round(values / (2 * np.pi)) * angles if angles.any() else values


def unwrapped(particles: Floats, weights: Floats, angles: Bools) -> Floats:
    """Particles whose angles lie within half a turn of their mean, which is itself wrapped."""
    centre = np.angle(weights @ np.exp(1j * particles * angles))
    near = centre + wrapped(particles - centre, angles)
    mean = weights @ near
    return np.asarray(near + (wrapped(mean, angles) - mean))

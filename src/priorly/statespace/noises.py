"""Covariances that are given, left to `fit`, or supplied with each reading."""

import math
from typing import Any

import numpy as np

from priorly._arrays import Floats, as_floats, require
from priorly._numba.jit import inlined
from priorly.errors import InputError
from priorly.sequential.fitting import is_unknown
from priorly.sequential.model import check_parameter
from priorly.statespace.matrices import as_covariance

#: `fit` starts a noise variance at this share of the variance of the series' steps.
NOISE_START = 0.3


def check_noise(value: Any, name: str, size: int) -> Any:
    """A float or a matrix; or what `fit` is to learn, which may be some entries of a list of variances."""
    if is_unknown(value):
        return value
    if is_learned(value):
        if len(value) != size:
            raise InputError(f"{name} has {len(value)} entries, but must have {size}")
        return [check_parameter(entry, f"{name}[{index}]", 0.0) for index, entry in enumerate(value)]
    cov = as_covariance(value, name, size)
    if cov.ndim > 2:
        raise InputError(f"{name} has the shape {cov.shape}, but must be one covariance")
    return cov if np.ndim(value) else float(cov[0, 0])


def is_learned(noise: Any) -> bool:
    return is_unknown(noise) or (isinstance(noise, list | tuple) and any(map(is_unknown, noise)))


def as_full(noise: Any, size: int) -> Floats:
    """The matrix of a checked noise. Its variances are NaN while it is still to be learned."""
    if isinstance(noise, np.ndarray):
        return noise
    return np.diag(np.full(size, np.nan if is_learned(noise) else noise))


def noise_per_row(values: Any, name: str, size: int) -> Floats:
    """A covariance for each row, from a number, a diagonal or a matrix for each. NaN is the default."""
    given = as_floats(values, name)
    if not given.ndim or given.shape[1:] not in ((), (size,), (size, size)):
        raise InputError(
            f"{name}= has the shape {given.shape}, but must hold a number, a diagonal ({size},) or a "
            f"matrix ({size}, {size}) for each reading"
        )
    absent = np.isnan(given).all(axis=tuple(range(1, given.ndim)))
    if given.ndim == 3:
        if len(given):
            as_covariance(np.nan_to_num(given, nan=0.0, posinf=np.inf, neginf=-np.inf), name, size)
        return given
    require(~(given < 0) & ~np.isinf(given), given, name, "a variance: finite and not negative")
    stack, diagonal = np.zeros((len(given), size, size)), np.arange(size)
    stack[:, diagonal, diagonal] = given[:, None] if given.ndim == 1 else given
    stack[absent] = np.nan
    return stack


@inlined
def select_noise(target: Floats, defaults: Floats, given: Floats) -> bool:
    """Write the row's own R where it has one, and elsewhere the sensors'. True if that is a change."""
    changed = False
    for entry in range(len(target)):
        value = given[entry] if len(given) and not math.isnan(given[entry]) else defaults[entry]
        if value != target[entry]:
            target[entry], changed = value, True
    return changed

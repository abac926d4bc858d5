"""Users' matrices, checked and given their full shapes."""

from typing import Any

import numpy as np

from priorly._arrays import Floats, as_finite, as_floats, require
from priorly.errors import InputError

_ROUNDING = 1e-9  # the asymmetry, or the negative eigenvalue, that a correlation matrix may have


def as_matrix(value: Any, name: str, rows: int | None, columns: int | None) -> Floats:
    """A matrix, or one for each time. A vector is a row, unless only a column would fit."""
    matrix = as_finite(value, name)
    if matrix.ndim < 2:
        matrix = matrix.reshape((-1, 1) if columns == 1 or (rows or 1) > 1 else (1, -1))
    wanted = (rows or matrix.shape[-2], columns or matrix.shape[-1])
    if matrix.ndim > 3 or matrix.shape[-2:] != wanted or not matrix.size:
        sizes = f"{rows or 'm'}, {columns or 'k'}"
        raise InputError(f"{name} has the shape {np.shape(value)}, but must be ({sizes}) or (time, {sizes})")
    return _frozen(matrix)


def as_vector(value: Any, name: str, size: int) -> Floats:
    vector = as_finite(value, name)
    if vector.shape not in ((), (size,), (size, 1)):
        raise InputError(f"{name} has the shape {vector.shape}, but there are {size} states")
    return _frozen(np.full(size, vector.ravel()))


def as_covariance(value: Any, name: str, size: int, *, prior: bool = False) -> Floats:
    """A number times the identity, a diagonal, or a matrix; unless it is a `prior`, also one for each time.

    A prior's variances may be infinite.
    """
    cov = as_floats(value, name)
    if cov.ndim < 2 and cov.shape in ((), (size,)):
        require((cov >= 0) & (prior | (cov < np.inf)), cov, name, "a variance: finite and not negative")
        return _frozen(np.diag(np.broadcast_to(cov, size)))
    if cov.shape[-2:] != (size, size) or cov.ndim > (2 if prior else 3):
        stacked = "" if prior else f" or (time, {size}, {size})"
        raise InputError(
            f"{name} has the shape {cov.shape}, but must be a number, ({size},), ({size}, {size}){stacked}"
        )
    diagonal = np.eye(size, dtype=bool)
    require(np.isfinite(cov) | (prior & diagonal & (cov > 0)), cov, name, "a finite number")
    require((cov >= 0) | ~diagonal, cov, name, "a variance, which is not negative")
    sd = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
    units = np.where((sd > 0) & (sd < np.inf), sd, 1.0)
    correlation = np.where(diagonal, 1.0, cov / units[..., None] / units[..., None, :])
    require(abs(correlation - correlation.mT) <= _ROUNDING, cov, name, "equal to its mirror image")
    require((cov == 0) | (sd > 0)[..., None], cov, name, "0, because the variance in its row is")
    if size > 1 and (lowest := np.linalg.eigvalsh(correlation)[..., 0]).min() < -_ROUNDING:
        which = f"[{lowest.argmin()}]" if cov.ndim == 3 else ""
        raise InputError(f"{name}{which} is no covariance: some combination has a negative variance")
    return _frozen(np.where(diagonal, cov, np.triu(cov) + np.triu(cov, 1).mT))


def _frozen(array: Floats) -> Floats:
    copy = np.array(array)
    copy.flags.writeable = False
    return copy

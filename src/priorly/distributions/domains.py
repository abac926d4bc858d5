"""The values that a parameter may take, and the checks that name a wrong one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly._arrays import Floats, as_floats, require
from priorly.errors import InputError

_LARGEST = float(np.finfo(float).max)
_SMALLEST = math.ulp(0.0)


@dataclass(frozen=True)
class Domain:
    """A closed range. `ndim` is the number of trailing axes that one value of the parameter has."""

    expected: str
    lower: float = -_LARGEST
    upper: float = _LARGEST
    whole: bool = False
    ndim: int = 0

    def check(self, value: Any, name: str) -> Any:
        """Return a read-only copy of `value`, or raise an error that names its first wrong entry."""
        plain = isinstance(value, (float, int)) and not self.ndim
        if plain and self.lower <= value <= self.upper and not (self.whole and value % 1):
            return np.float64(value)
        array = as_floats(value, name)
        if array.ndim < self.ndim or 0 in array.shape[array.ndim - self.ndim :]:
            raise InputError(f"{name} must be a {('vector', 'matrix')[self.ndim - 1]}, not {value!r}")
        array = self._checked(array, name)
        array.flags.writeable = False
        return array if array.ndim else array[()]

    def _checked(self, array: Floats, name: str) -> Floats:
        valid = (array >= self.lower) & (array <= self.upper)
        if self.whole:
            valid &= array == np.floor(array)
        if np.count_nonzero(valid) < array.size:
            require(valid, array, name, self.expected)
        return array.copy()


class Simplex(Domain):
    def _checked(self, array: Floats, name: str) -> Floats:
        total = super()._checked(array, name).sum(axis=-1)
        require(abs(total - 1) < 1e-5, total, f"the sum of {name}", "1")  # float32 rounding passes
        return array / np.where(abs(total - 1) < 1e-14, 1.0, total)[..., None]


class CovarianceDomain(Domain):
    """Symmetric matrices with no negative eigenvalue; `lower` > 0 also rules out singular ones."""

    def _checked(self, array: Floats, name: str) -> Floats:
        if array.shape[-1] != array.shape[-2]:
            raise InputError(f"{name} must be square, but has shape {array.shape}")
        on_diagonal = np.eye(array.shape[-1], dtype=bool)
        in_range = (array >= self.lower) & (array <= self.upper)
        require(in_range | ~on_diagonal, array, name, self.expected)
        require(np.isfinite(array) | on_diagonal, array, name, "a finite number")
        correlation, _ = to_correlation(array)
        require(abs(correlation - correlation.mT) < 1e-6, array, name, "equal to its mirror entry")
        smallest = np.linalg.eigvalsh(correlation)[..., 0]
        if np.any(smallest < (1e-15 if self.lower else -1e-9)):
            raise InputError(f"{name} must be positive {'' if self.lower else 'semi'}definite")
        return array / 2 + array.mT / 2


def to_correlation(cov: Floats) -> tuple[Floats, Floats]:
    """`cov` freed of its units, and those units. A coordinate of infinite variance counts as independent."""
    var = np.diagonal(cov, axis1=-2, axis2=-1)
    units = np.sqrt(np.where(var > 0, var, 1.0))
    with np.errstate(invalid="ignore"):
        correlation = cov / units[..., :, None] / units[..., None, :]
    return np.where(np.isinf(cov), np.eye(cov.shape[-1]), correlation), units


REAL = Domain("a finite number")
POSITIVE = Domain("positive and finite", lower=_SMALLEST)
POSITIVE_OR_INFINITE = Domain("positive", lower=_SMALLEST, upper=math.inf)
NON_NEGATIVE = Domain("finite and not negative", lower=0.0)
SPREAD = Domain("zero or positive", lower=0.0, upper=math.inf)
EXTENDED_REAL = Domain("a number", lower=-math.inf, upper=math.inf)
PROBABILITY = Domain("between 0 and 1", lower=0.0, upper=1.0)
COUNT = Domain("a whole number, 0 or more", lower=0.0, whole=True)
ZERO_OR_ONE = Domain("0 or 1", lower=0.0, upper=1.0, whole=True)
VECTOR = Domain("a finite number", ndim=1)
POSITIVE_VECTOR = Domain("positive and finite", lower=_SMALLEST, ndim=1)
PROBABILITIES = Simplex("between 0 and 1", lower=0.0, upper=1.0 + 1e-5, ndim=1)
COVARIANCE = CovarianceDomain("zero or positive", lower=0.0, upper=math.inf, ndim=2)
SEMIDEFINITE = CovarianceDomain("finite and not negative", lower=0.0, ndim=2)
DEFINITE = CovarianceDomain("positive and finite", lower=_SMALLEST, ndim=2)

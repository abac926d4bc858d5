"""Increasing bijections from the real line to a parameter's support, with their log Jacobians."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import special

_LEAST_GAP = 1e-300  # a value on a bound maps to a finite coordinate


@dataclass(frozen=True)
class Affine:
    """Onto the real line."""

    centre: Any = 0.0
    scale: Any = 1.0
    limits: ClassVar = (-math.inf, math.inf)

    def constrain(self, coordinate: Any) -> Any:
        return self.centre + self.scale * coordinate

    def unconstrain(self, value: Any) -> Any:
        return (value - self.centre) / self.scale

    def log_jacobian(self, coordinate: Any) -> Any:
        return np.log(self.scale)


@dataclass(frozen=True)
class Exp:
    """Onto a half-line. Coordinate 0 gives `bound + offset`, so a negative offset makes an upper bound."""

    bound: Any = 0.0
    offset: float = 1.0
    limits: ClassVar = (-64.0, 64.0)  # squares and products of values beyond these would overflow

    def constrain(self, coordinate: Any) -> Any:
        return self.bound + self.offset * np.exp(self._signed(coordinate))

    def unconstrain(self, value: Any) -> Any:
        return self._signed(np.log(np.maximum((value - self.bound) / self.offset, _LEAST_GAP)))

    def log_jacobian(self, coordinate: Any) -> Any:
        return self._signed(coordinate) + math.log(abs(self.offset))

    def _signed(self, coordinate: Any) -> Any:
        return coordinate if self.offset > 0 else -coordinate


@dataclass(frozen=True)
class Logistic:
    """Onto an interval."""

    lower: Any = 0.0
    upper: Any = 1.0
    limits: ClassVar = (-25.0, 25.0)  # values beyond these would round to a bound

    def constrain(self, coordinate: Any) -> Any:
        return self.lower + (self.upper - self.lower) * special.expit(coordinate)

    def unconstrain(self, value: Any) -> Any:
        below, above = (np.maximum(gap, _LEAST_GAP) for gap in (value - self.lower, self.upper - value))
        return np.log(below) - np.log(above)

    def log_jacobian(self, coordinate: Any) -> Any:
        return np.log(self.upper - self.lower) + 2 * special.log_expit(coordinate) - coordinate


Transform: TypeAlias = Affine | Exp | Logistic


def transform_onto(lower: float, upper: float, centre: float, scale: float) -> Transform:
    """Coordinate 0 gives `centre`, unless both bounds are finite. `scale` applies if neither is."""
    if math.isfinite(lower) and math.isfinite(upper):
        return Logistic(lower, upper)
    for bound in (lower, upper):
        if math.isfinite(bound):
            return Exp(bound, centre - bound)
    return Affine(centre, scale)


def to_free(value: Any, lower: Any, upper: Any) -> Any:
    """The coordinates of values whose bounds may differ by entry."""
    return _by_support("unconstrain", value, lower, upper)


def from_free(coordinate: Any, lower: Any, upper: Any) -> tuple[Any, Any]:
    """The inverse of `to_free`, and its log Jacobian."""
    value, log_jacobian = (
        _by_support(one, coordinate, lower, upper) for one in ("constrain", "log_jacobian")
    )
    return value, log_jacobian


def _by_support(method: str, x: Any, lower: Any, upper: Any) -> Any:
    below, above = np.isfinite(lower), np.isfinite(upper)
    result = getattr(Affine(), method)(x) + np.zeros(np.broadcast(x, lower, upper).shape)
    for applies, transform in (
        (below & ~above, Exp(lower)),
        (above & ~below, Exp(upper, -1.0)),
        (below & above, Logistic(lower, upper)),
    ):
        if applies.any():
            with np.errstate(invalid="ignore"):  # in the entries of another kind
                result = np.where(applies, getattr(transform, method)(x), result)
    return result

"""An unknown without a conjugate rule, as a point estimate: variational EM (Neal and Hinton, 1998)."""

import math
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.distributions.base import Distribution
from priorly.distributions.families.weighted import Weighted
from priorly.distributions.special import LOG_2PI
from priorly.distributions.terms import Shape
from priorly.errors import UndefinedError
from priorly.inference.messages.base import Node, State
from priorly.numerics.laplace import LEAST_CURVATURE
from priorly.numerics.optimise import LocalQuadratic, Optima, maximise
from priorly.numerics.transforms import from_free, to_free

_STEP = 0.01  # of finite differences, in sds
_TOLERANCE = 1e-4  # nats


class Position(NamedTuple):
    entropy: Floats
    value: Floats
    free: Floats  # the value on a scale without bounds
    spread: Floats  # there: the sd that the curvature suggests


class PointNode(Node):
    def __init__(self, variable: Any, shape: Shape) -> None:
        super().__init__({variable: shape})
        self.dims, self.variable = math.prod(shape), variable
        self.bounds = [np.broadcast_to(end, shape).ravel() for end in variable.support]
        try:
            quartiles = [
                np.broadcast_to(variable.quantile(level), shape).ravel() for level in (0.25, 0.5, 0.75)
            ]
            low, middle, high = (to_free(value, *self.bounds) for value in quartiles)
        except UndefinedError:
            low, middle, high = np.outer([-0.7, 0.0, 0.7], np.ones(self.dims))
        # The quartiles of a vague prior are absurd, so the search then starts at 0, or 1 if positive.
        usable = np.isfinite(high - low) & (~np.isfinite(self.bounds[0]) | (high - low < 10))
        self._set(np.where(usable, middle, 0.0)[None], np.where(usable, (high - low) / 1.4, 1.0)[None])

    @property
    def is_exact(self) -> bool:
        return False

    @property
    def log_volume(self) -> float:
        """What integrating over it adds to the ELBO at its mode, by Laplace's method."""
        return float(np.log(self.state.spread).sum() + self.dims * LOG_2PI / 2)

    def belief(self, variable: Any) -> Distribution:
        """Normal on the free scale, with the spread that it has when all else is held."""
        standard = np.linspace(-5, 5, 41)
        masses = np.exp(-(standard**2) / 2)
        points = from_free(self.state.free + self.state.spread * standard[:, None, None], *self.bounds)[0]
        points = points.reshape(*points.shape[:2], *self.shapes[variable])
        return Weighted.unchecked(points, masses / masses.sum(), *variable.support, 0.0)

    def draw(self, rng: np.random.Generator, worlds: Any) -> dict[Any, Any]:
        free = self.state.free + self.state.spread * rng.standard_normal((len(worlds), self.dims))
        return {self.variable: from_free(free, *self.bounds)[0].reshape(-1, *self.shapes[self.variable])}

    def _set(self, free: Floats, spread: Floats) -> None:
        value, log_slope = from_free(free, *self.bounds)
        self.state = Position(log_slope.sum(axis=1), value, free, spread)

    def _objective(self, free: Floats, spread: Floats) -> Any:
        self._set(free, spread)
        return sum((factor.total() for factor in self.factors), self.state.entropy)

    def update(self) -> None:
        """To the mode of the ELBO in each world, with the curvature along each coordinate."""
        start, spread = self.state.free, self.state.spread
        worlds = len(self._objective(start, spread))
        start, spread = (np.broadcast_to(part, (worlds, self.dims)) for part in (start, spread))
        reach = np.where(np.isfinite(self.bounds[0]), 1.0, np.maximum(spread, 1.0))

        def objective(points: Floats, active: Ints) -> LocalQuadratic:
            free = start.copy()
            free[active] = points * reach[active]
            value, moves = self._objective(free, spread), _STEP * spread * np.eye(self.dims)[:, None]
            up, down = (
                np.transpose([self._objective(free + side * m, spread) for m in moves]) for side in (1, -1)
            )
            step = _STEP * spread / reach
            curvature = np.fmax((2 * value[:, None] - up - down) / step**2, LEAST_CURVATURE)
            found = LocalQuadratic(
                np.fmax(value, -np.inf), (up - down) / step / 2, curvature[..., None] * np.eye(self.dims)
            )
            return found.take(active)

        bounds = np.tile([-np.inf, np.inf], (self.dims, 1))
        optima = maximise(
            objective, Optima.at(objective, start / reach), bounds, tolerance=_TOLERANCE, secant=False
        )
        self._set(optima.points * reach, reach / np.sqrt(np.diagonal(optima.local.curvature, 0, 1, 2)))

    def offsets(self, anchor: State) -> Any:
        return (self.state.free - anchor.free) / anchor.spread

    def move(self, anchor: State, offsets: Floats, *, certain: bool) -> None:
        self._set(anchor.free + offsets * anchor.spread, anchor.spread)
        if certain:
            self.state = self.state._replace(entropy=self.state.entropy + np.log(anchor.spread).sum(axis=1))

    def values(self, variable: Any) -> Any:
        return self.state.value

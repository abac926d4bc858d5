"""An unknown without a conjugate rule, held at one value while the beliefs about the others are updated."""

import math
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.base import Distribution
from priorly.distributions.families.weighted import Weighted
from priorly.distributions.special import LOG_2PI
from priorly.distributions.terms import Shape
from priorly.errors import UndefinedError
from priorly.inference.messages.base import Node, State
from priorly.numerics.transforms import from_free, to_free

_STEP = 0.01  # of finite differences, in sds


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
        """What integrating over it adds to the bound at its mode, by Laplace's method."""
        return float(np.log(self.state.spread).sum() + self.dims * LOG_2PI / 2)

    def belief(self, variable: Any) -> Distribution:
        """Normal on the free scale, with the spread that it has when all else is held."""
        standard = np.linspace(-5, 5, 41)
        masses = np.exp(-(standard**2) / 2)
        points = from_free(self.state.free + self.state.spread * standard[:, None, None], *self.bounds)[0]
        points = points.reshape(*points.shape[:2], *self.shapes[variable])
        return Weighted.unchecked(points, masses / masses.sum(), *variable.support, 0.0)

    def draw(self, rng: np.random.Generator, worlds: Any) -> dict[Any, Any]:
        free = self.state.free + self.state.spread * self.draw_offsets(rng, len(worlds))
        return {self.variable: from_free(free, *self.bounds)[0].reshape(-1, *self.shapes[self.variable])}

    def _set(self, free: Floats, spread: Floats) -> None:
        value, log_slope = from_free(free, *self.bounds)
        self.state = Position(log_slope.sum(axis=1), value, free, spread)

    def _objective(self, free: Floats, spread: Floats) -> Any:
        self._set(free, spread)
        return sum((factor.total() for factor in self.factors), self.state.entropy)

    def update(self) -> None:
        """One Newton step along each coordinate, halved until it helps."""
        free, spread = self.state.free, self.state.spread
        best = self._objective(free, spread)
        for unit in np.eye(self.dims):
            up, down = (self._objective(free + side * _STEP * spread * unit, spread) for side in (1, -1))
            slope, curvature = (up - down) / (2 * _STEP), (2 * best - up - down) / _STEP**2
            usable = np.isfinite(curvature) & (curvature > 1e-4)
            curvature = np.where(usable, curvature, 0.25)[:, None]
            step = np.nan_to_num(slope[:, None] / curvature) * spread * unit
            step = np.where(np.isfinite(self.bounds[0]), np.clip(step, -2, 2), step)
            spread = spread * np.clip(curvature, 1e-2, 1e4) ** (-unit / 2)
            spread = np.where(np.isfinite(self.bounds[0]), np.minimum(spread, 3.0), spread)
            for _ in range(12):
                tried = self._objective(free + step, spread)
                failed = ~(tried >= best)
                if not (failed & (abs(step / spread).sum(axis=1) > 1e-3)).any():
                    break
                step = np.where(failed[:, None], step / 4, step)
            free, best = np.where(failed[:, None], free, free + step), np.where(failed, best, tried)
        if failed.any() or self.dims > 1:
            self._set(free, spread)

    def offsets(self, anchor: State) -> Any:
        return (self.state.free - anchor.free) / anchor.spread

    def move(self, anchor: State, offsets: Floats, *, certain: bool) -> None:
        self._set(anchor.free + offsets * anchor.spread, anchor.spread)
        if certain:
            self.state = self.state._replace(entropy=self.state.entropy + np.log(anchor.spread).sum(axis=1))

    def gradient(self, anchor: State, offsets: Floats) -> Any:
        state, slopes = self.state, []
        for unit in np.eye(self.dims):
            up, down = (
                self._objective(state.free + side * _STEP * anchor.spread * unit, state.spread)
                for side in (1, -1)
            )
            slopes.append((up - down) / (2 * _STEP))
        self.state = state
        return np.stack(slopes, axis=1)

    def values(self, variable: Any) -> Any:
        return self.state.value

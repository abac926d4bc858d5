"""The inner entries of a block when they are a random walk. The Kalman smoother solves them."""

from typing import Any

import numpy as np

from priorly._arrays import Floats, Ints


class Walk:
    """One path after another, each of `steps` entries. Slots: the diagonal, then each entry with the next."""

    effort = 40  # per entry, against one number of a factor

    def __init__(self, paths: int, steps: int) -> None:
        self.steps, self.length, self.size = steps, paths * steps, 2 * paths * steps

    def slots(self, first: Ints, second: Ints) -> Any:
        return np.minimum(first, second) + self.length * (first != second)

    def _parts(self, precision: Floats) -> tuple[Any, Any]:
        """The precision of the step after each entry, and that of all the other evidence about the entry."""
        diagonal, onward = precision[:, : self.length], -precision[:, self.length :] / 2
        return onward, np.maximum(diagonal - onward - np.roll(onward, 1, axis=1), 1e-15 * diagonal)

    def solve(self, precision: Floats, columns: Floats) -> tuple[Any, Any, Any]:
        """A column is the pull of readings on a walk from zero. All are smoothed as one restarting series."""
        from priorly.statespace import Kalman

        onward, evidence = self._parts(precision)
        usable = (np.isfinite(evidence) & (evidence > 0)).all(axis=1) & np.isfinite(columns).all(axis=(1, 2))
        onward, evidence = (np.where(usable[:, None], part, 1.0) for part in (onward, evidence))
        restarts = np.arange(self.length) % self.steps == 0
        readings = np.where(restarts, evidence / 2, evidence)  # the other half is the prior of the path
        noise = 1 / np.where(restarts, readings, np.roll(onward, 1, axis=1))
        y = np.where(usable[:, None, None], columns, 0.0) / readings[..., None]
        shape = (y.shape[2], *y.shape[:2])
        inputs = {
            name: np.broadcast_to(values, shape).ravel()
            for name, values in (("F", ~restarts * 1.0), ("Q", noise), ("R", 1 / readings))
        }
        model, first = Kalman(Q=1.0, R=1.0, P0=0.0), slice(evidence.size)
        smoothed = model.smooth(np.moveaxis(y, 2, 0).ravel(), **inputs)
        filtered = model.filter(
            np.zeros(evidence.size), **{name: values[first] for name, values in inputs.items()}
        )
        var, pivots = (
            smoothed.var[first].reshape(evidence.shape),
            1 / filtered.var.reshape(evidence.shape) + onward,
        )
        cov = np.concatenate([var, onward / pivots * np.roll(var, -1, axis=1)], axis=1)
        return (
            np.moveaxis(smoothed.mean.reshape(shape), 0, 2),
            cov,
            np.where(usable, np.log(pivots).sum(axis=1), np.nan),
        )

    def slots_of_product(self, left: Floats, right: Floats) -> Any:
        return np.concatenate([np.vecdot(left, right), np.vecdot(left, np.roll(right, -1, axis=1))], axis=1)

    def noise(self, precision: Floats, rng: np.random.Generator, count: int) -> Any:
        onward, evidence = (
            np.sqrt(abs(part))[..., None] * rng.standard_normal((*part.shape, count))
            for part in self._parts(precision)
        )
        return evidence + onward - np.roll(onward, 1, axis=1)

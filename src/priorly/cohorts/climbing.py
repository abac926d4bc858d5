"""Many small maximisations that advance together, so that each call into compiled code serves them all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from priorly._arrays import Bools, Floats, Ints

_LONGEST_STEP = 3.0
_MOST_STEPS = 200
_SAME_PATH = 1.5  # in posterior standard deviations
_FAR = 0.3  # a gain in log density above which the expected curvature serves better than the secants'


class Slope(NamedTuple):
    """A log density at some points. `curvature` is positive definite; a height may be -inf."""

    height: Floats
    gradient: Floats
    curvature: Floats


#: Takes points, and the problem to which each belongs.
Surface: TypeAlias = Callable[[Floats, Ints], Slope]


@dataclass
class Climbers:
    """Fisher scoring while far from the peak, then BFGS, within a trust radius (after Fletcher and Xu)."""

    problems: Ints
    points: Floats
    slope: Slope

    def take(self, index: Ints) -> "Climbers":
        return Climbers(
            self.problems[index], self.points[index], Slope(*(part[index] for part in self.slope))
        )

    def climb(self, surface: Surface, limits: Floats, tolerance: float, rivals: int = 1) -> Bools:
        """Move up until less than `tolerance` seems left to gain. Returns which got there.

        Each problem has `rivals` climbers in a row. One that joins a higher rival's path stops.
        """
        height, gradient, curvature = self.slope
        radius = np.full(len(height), _LONGEST_STEP / 2)
        active = np.flatnonzero(height > -np.inf)
        for _ in range(_MOST_STEPS):
            steps = _newton_steps(curvature[active], gradient[active])
            length = np.abs(steps).max(axis=1, initial=0.0)
            going = ((steps * gradient[active]).sum(axis=1) > 2 * tolerance) & (radius[active] > 1e-6)
            if rivals > 1:
                going &= ~self._is_following(active, rivals)
            active, steps, length = active[going], steps[going], length[going]
            if not len(active):
                break
            allowed = np.minimum(length, radius[active])
            trials = np.clip(self.points[active] + steps * (allowed / length)[:, None], *limits.T)
            found = surface(trials, self.problems[active])
            better = found.height > height[active]
            radius[active] = np.where(
                better, np.clip(2 * allowed, radius[active], _LONGEST_STEP), allowed / 4
            )
            moved, new = active[better], Slope(*(part[better] for part in found))
            secant = _bfgs(
                curvature[moved], trials[better] - self.points[moved], gradient[moved] - new.gradient
            )
            near = (new.height - height[moved] < _FAR) & np.isfinite(secant).all(axis=(1, 2))
            curvature[moved] = np.where(near[:, None, None], secant, new.curvature)
            self.points[moved], height[moved], gradient[moved] = trials[better], new.height, new.gradient
        arrived: Bools = height > -np.inf
        arrived[active] = False
        return arrived

    def _is_following(self, active: Ints, rivals: int) -> Bools:
        height, _, curvature = self.slope
        first = active - active % rivals
        leaders = first + height[first[:, None] + np.arange(rivals)].argmax(axis=1)
        gaps = (self.points[active] - self.points[leaders])[:, None]
        near = (gaps @ (curvature[active] + curvature[leaders]) @ gaps.mT)[:, 0, 0] < 2 * _SAME_PATH**2
        following: Bools = near & (leaders != active)
        return following


def _newton_steps(curvature: Floats, gradient: Floats) -> Floats:
    # A relative ridge keeps a matrix solvable when one direction is 1e16 times steeper than another.
    ridged = curvature * (1 + 1e-10 * np.eye(gradient.shape[1]))
    return np.asarray(np.linalg.solve(ridged, gradient[..., None])[..., 0], dtype=float)


def _bfgs(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """The curvature after a step, damped (Powell) so that it stays positive definite."""
    expected = (curvature @ step[..., None])[..., 0]
    bend, seen = (expected * step).sum(axis=1), (change * step).sum(axis=1)
    share = np.where(seen < 0.2 * bend, 0.8 * bend / (bend - seen), 1.0)[:, None]
    change = share * change + (1 - share) * expected
    added = change[:, :, None] * change[:, None, :] / (change * step).sum(axis=1)[:, None, None]
    updated: Floats = curvature + added - expected[:, :, None] * expected[:, None, :] / bend[:, None, None]
    return updated

"""What the tracker is given, and what it has learned of a series so far."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly._numba.simd import padded
from priorly.streams.forward import events, volatility
from priorly.streams.forward import filtering as f
from priorly.streams.forward.events import Rules, Survey
from priorly.streams.forward.passes import Candidate, Sheet
from priorly.streams.forward.scales import Numbers, Scale
from priorly.streams.forward.scoring import CENTRE, SPREAD
from priorly.streams.forward.seasons import Waves

_PARTS = {
    "trend": (f.SLOPE_VAR, f.SLOPE_SCALE),
    "disturbance": (f.ROUGH_VAR, f.SMOOTH_VAR, f.FADE_SCALE),
    "seasons": (f.EVEN_DRIFT, f.SHAPED_DRIFT, f.AMPLITUDE),
}
_FIT_BUDGET = 1_000_000  # rows, times the cost of one, on which parameters are learned


@dataclass(frozen=True)
class Settings:
    """`periods` are the user's, in steps; None means to look for them, starting with the `calendar`'s."""

    structure: str = "auto"
    periods: tuple[float, ...] | None = None
    calendar: Mapping[float, str] = field(default_factory=dict)
    sensitivity: float = 1.0
    step: str = "step"  # in words


class Readings(NamedTuple):
    """`y` is NaN where missing, `t` counts usual steps, and `x` (time, column) is standardised."""

    y: Floats
    t: Floats
    x: Floats


@dataclass
class Model:
    """A series on one scale with one set of seasons, and what has been learned of it so far."""

    readings: Readings
    numbers: Numbers
    scale: Scale
    waves: Waves
    sheet: Sheet
    rules: Rules
    best: Candidate
    rivals: list[Candidate] = field(default_factory=list)
    memory: float = math.inf  # of the noise level
    rhythm: volatility.Rhythm = field(default_factory=volatility.Rhythm)  # likewise
    scatter: float = 0.0  # for counts, the mean variance that their rate implies
    other_scale: "tuple[float, Model] | None" = None  # one that the data cannot rule out, and its share
    close_calls: dict[int, float] = field(default_factory=dict)  # by row, a jump's chance against mere drift

    @property
    def recent(self) -> Sheet:
        """The rows that parameters are learned from: all, unless the series is long."""
        count = max(3000, _FIT_BUDGET // (10 + self.sheet.n * padded(self.sheet.n) // 8))
        if len(self.sheet.rows) <= count:
            return self.sheet
        observed = np.flatnonzero(~np.isnan(self.readings.y))
        first = observed[max(0, len(observed) - count)]
        shapes = self.sheet.shapes.copy()
        shapes[f.FIXED_PRIOR, f.LEVEL] += min(self.sheet.rows[first, f.Y] ** 2, 1e8)
        return replace(self.sheet.part(slice(first, None)), shapes=shapes)

    @property
    def evidence(self) -> float:
        """In the data's own units, so that scales compare. Spikes and jumps are taken as given."""
        rows = self.recent.rows
        used = ~np.isnan(rows[:, f.Y]) & (rows[:, f.IS_SPIKE] == 0)
        y = np.maximum(self.readings.y[-len(rows) :][used], 0.25 * self.numbers.resolution or 1e-300)
        return self.best.evidence + float(np.log(self.scale.slope(y)).sum())

    @property
    def disturbance_is_noise(self) -> bool:
        """A disturbance that fades within a few rows is autocorrelated noise. A slower one is signal."""
        theta = self.best.theta
        rough, smooth = theta[f.ROUGH_VAR], theta[f.SMOOTH_VAR]
        return bool(rough and theta[f.FADE_SCALE] * (1.0 + smooth / (rough + smooth)) < 4.0)

    @property
    def drift_follows(self) -> bool:
        """Whether the drift grows and shrinks with the noise level."""
        return bool(self.sheet.rows[0, f.DRIFT_WEIGHT] != 1.0)

    def refit(self) -> None:
        self.best = self.recent.fit(self.best)

    def settle(self) -> Survey:
        """Find events and fit in turn, until neither changes."""
        for _ in range(4):
            found = events.survey(self.recent, self.best.theta, self.rules)
            if not found.changed:
                break
            self.refit()
        return found


def candidate(priors: Floats, parts: tuple[str, ...], like: Candidate | None = None) -> Candidate:
    """Where the search starts for a model with these parts."""
    free = np.array([f.NOISE_VAR, f.LEVEL_VAR, *(which for part in parts for which in _PARTS[part])])
    theta = np.zeros(f.PARAMETERS)
    theta[[f.SLOPE_SCALE, f.FADE_SCALE]] = 1e12, 1.0
    start = np.where(priors[SPREAD] > 0, priors[CENTRE], 0.2 * priors[CENTRE])
    theta[free] = (start if like is None else like.theta)[free]
    if like is not None:  # what the parts left out explained goes to the level and the noise, to begin with
        theta[: f.LEVEL_VAR + 1] += 0.03
    return Candidate(theta, free)

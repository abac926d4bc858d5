"""What kind of numbers a series holds, and the standard scale on which the model sees them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from priorly._arrays import Bools, Floats
from priorly.storage import Storable

Kind: TypeAlias = Literal["measurement", "count", "binary", "intermittent"]

_SMALL_COUNT = 10.0
_WILD = 6.0  # robust standard deviations


@dataclass(frozen=True)
class Scale(Storable):
    """standard = (y ** power - centre) / unit, where the power 0 means the logarithm."""

    power: float
    centre: float
    unit: float

    def standard(self, y: Any) -> Any:
        return (raised(y, self.power) - self.centre) / self.unit

    def original(self, standard: Any) -> Any:
        value = self.centre + self.unit * standard
        if self.power == 0.0:
            return np.exp(np.minimum(value, 700.0))
        return value if self.power == 1.0 else np.maximum(value, 0.0) ** 2

    def slope(self, y: Any) -> Any:
        """How fast the standard value grows with y."""
        return (self.power or 1.0) * y ** (self.power - 1.0) / self.unit

    def to_record(self) -> dict[str, Any]:
        return asdict(self)


def raised(y: Any, power: float) -> Any:
    return y if power == 1.0 else np.sqrt(y) if power else np.log(y)


@dataclass(frozen=True)
class Numbers(Storable):
    """`resolution` is the grid that the readings are rounded to, or 0. `floored` ones cannot go below 0."""

    kind: Kind
    resolution: float
    whole: bool
    floored: bool

    def to_record(self) -> dict[str, Any]:
        return asdict(self)


def describe_numbers(observed: Floats) -> Numbers:
    ordered = np.sort(observed)
    gaps = ordered[1:] - ordered[:-1]
    gaps = gaps[gaps > 0]
    whole, low, high = bool((ordered == np.rint(ordered)).all()), ordered[0], ordered[-1]
    resolution = float(gaps.min()) if len(gaps) else 0.0
    if len(gaps) < 3:  # a few levels need not be neighbours on the grid, so go by their digits
        levels = np.unique(ordered)
        digits = next((digits for digits in range(12) if (np.round(levels, digits) == levels).all()), 12)
        resolution = min(10.0**-digits, resolution or np.inf)
    elif resolution > 1e-6 * (high - low):
        multiples = gaps / resolution
        resolution *= bool(np.abs(multiples - np.rint(multiples)).max() < 0.05)
    else:
        resolution = float(whole)
    moves = np.diff(observed)
    if np.count_nonzero(moves) <= 2 or (len(moves) > 3 and moves.min() == moves.max()):
        resolution *= 1e-3  # rounding would have left its jitter
    kind: Kind = "measurement"
    if whole and (low, high) == (0, 1):
        kind = "binary"
    elif whole and low >= 0 and len(ordered) >= 10 and ordered[len(ordered) // 2] <= _SMALL_COUNT:
        # Counts scatter at least about as much as Poisson's. Rounded readings hardly do.
        scatter = np.mean(moves**2 / (observed[1:] + observed[:-1] + 0.5))
        kind = "count" if scatter > 0.4 * np.mean(observed / (observed + 0.5)) else kind
    if kind == "measurement" and low == 0 and len(gaps) > 3 and ordered[len(ordered) // 4] == 0:
        kind = "intermittent"
    return Numbers(kind, resolution, whole, bool(low == 0 or (whole and low > 0)))


def least_spike(observed: Floats, numbers: Numbers) -> float:
    """How far from its rate a count or an intermittent amount can lie by chance. Its tail is not Gaussian."""
    if numbers.kind not in ("count", "intermittent"):
        return 0.0
    if not _comes_and_goes(observed):
        if numbers.kind == "intermittent":
            moves = np.diff(observed)[(observed[1:] > 0) & (observed[:-1] > 0)]
            return 2.0 * float(np.quantile(np.abs(moves), 0.9)) if len(moves) else 0.0
        return 4.0 + 4.0 * float(
            np.sqrt(max(np.median(observed), np.quantile(np.diff(observed) ** 2, 0.85) / 4))
        )
    middle, high = np.quantile(observed[observed > 0], [0.5, 0.85])
    return float(2.0 * middle + 5.0 * (high - middle) + 3.0 * numbers.whole)


def _comes_and_goes(observed: Floats) -> bool:
    active = observed > 0
    count = np.count_nonzero(active)
    return bool(
        3 <= count < 0.75 * len(observed) and np.count_nonzero(active[1:] != active[:-1]) > 0.5 * count
    )


class Tamed(NamedTuple):
    """Readings with their wildest spikes and steps cut down, which is all that a first look needs."""

    values: Floats
    unit: float  # the size of a usual step
    spikes: Floats  # what was cut from each reading
    steps: Floats  # and from the step before it


def tame(values: Floats, least: float) -> Tamed:
    """`values` has no gaps. Nothing up to `least` is wild."""
    if len(values) < 5:
        unit = float(np.abs(np.diff(values)).max(initial=0.0))
        return Tamed(values, unit or least, np.zeros(len(values)), np.zeros(len(values)))
    moves = values[1:] - values[:-1]
    ordered = np.sort(moves)
    count = len(moves)
    drift, spread = ordered[count // 2], (ordered[count - 1 - count // 10] - ordered[count // 10]) / 2.56
    limit = max(_WILD * spread, least) or 1e-3 * (ordered[-1] - ordered[0])
    spikes, steps = np.zeros(len(values)), np.zeros(len(values))
    if max(ordered[-1] - drift, drift - ordered[0]) > 0.7 * limit:
        level = values - drift * np.arange(len(values))
        padded = np.concatenate([level[3:1:-1], level, level[-3:-5:-1]])
        away = level - np.sort(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)[:, 2]
        spikes = _beyond(away, 0.7 * limit)
        steps[1:] = _beyond(np.diff(np.where(spikes, level - away, level)), limit)
        values = values - spikes - np.cumsum(steps)
        moves = values[1:] - values[:-1]
    return Tamed(values, float(np.sqrt(moves @ moves / count)) or least, spikes, steps)


def recurring(cut: Floats, t: Floats, periods: tuple[float, ...]) -> Bools:
    """Where a cut has a like one a period before or after it, and so may be part of a season."""
    rows = np.flatnonzero(cut)
    found = np.zeros(len(cut), dtype=bool)
    for shift in (sign * period for period in periods for sign in (-1, 1)) if len(rows) else ():
        other = np.minimum(np.searchsorted(t, t[rows] + shift - 0.5), len(t) - 1)
        found[rows] |= (cut[other] * cut[rows] > 0) & (other != rows)
    return found


def _beyond(values: Floats, limit: float) -> Floats:
    return values - np.clip(values, -limit, limit)

"""A fitted model in plain words."""

import math
from collections.abc import Mapping

from priorly.tracker import filtering as f
from priorly.tracker.model import Model

_KINDS = {"count": "counts", "binary": "0/1 values", "intermittent": "amounts that are often zero"}
_ADJECTIVES = {"day": "daily", "minute": "per-minute"}
_LARGER = {"second": (60, "minute"), "minute": (60, "hour"), "hour": (24, "day")}


def season_name(period: float, calendar: Mapping[float, str], step: str) -> str:
    name = calendar.get(period)
    return f"{_ADJECTIVES.get(name, f'{name}ly')} season" if name else f"season of {steps(period, step)}"


def steps(count: float, step: str) -> str:
    """A length of time: 3 steps of "week" are "3 weeks", and 24 of "5 minutes" are "2 hours"."""
    if step[0].isdigit():
        size, unit = step.split(" ", 1)
        count, step = count * float(size), unit.removesuffix("s")
        while step in _LARGER and count >= 2 * _LARGER[step][0]:
            count, step = count / _LARGER[step][0], _LARGER[step][1]
    number = f"{count:,.0f}" if count >= 1000 else f"{count:.4g}"
    return f"{number} {step}{'' if count == 1 else 's'}"


def describe(model: Model, calendar: Mapping[float, str], step: str, last: float) -> str:
    """`last` is the latest estimate, at which sizes on a curved scale are given."""
    theta, rows, scale = model.best.theta, model.sheet.rows, model.scale
    span = model.readings.t[-1] - model.readings.t[0]
    noise = theta[f.NOISE_VAR] * rows[-1, f.NOISE_WEIGHT]
    if theta[f.SLOPE_VAR]:
        parts = ["a damped trend" if theta[f.SLOPE_SCALE] < span / 3 else "a trend"]
    else:
        parts = ["a drifting level" if theta[f.LEVEL_VAR] * span > 0.5 * noise else "a steady level"]
    names = [season_name(period, calendar, step) for period in model.waves.periods]
    parts += [f"{'an' if name.startswith('hour') else 'a'} {name}" for name in names]
    if model.readings.x.shape[1]:
        parts.append("the regressors")
    if model.disturbance_is_noise:
        noise += (theta[f.ROUGH_VAR] + theta[f.SMOOTH_VAR]) * rows[-1, f.DRIFT_WEIGHT]
    elif theta[f.ROUGH_VAR]:
        parts.append(f"swings that fade within about {steps(round(3 * theta[f.FADE_SCALE]), step)}")
    sd = math.sqrt(noise) * scale.unit
    if scale.power == 0.0:
        size = f"{100 * sd:.2g}%"
    else:
        size = f"sd {2 * sd * math.sqrt(max(last, 0.0)) if scale.power == 0.5 else sd:.3g}"
    quality = "autocorrelated noise" if model.disturbance_is_noise else "noise"
    if model.numbers.kind in _KINDS:
        parts.append(f"the scatter of {_KINDS[model.numbers.kind]}")
    else:
        how = " with the season" * (len(model.rhythm.factors) > 1)
        varies = how or model.memory < math.inf
        parts.append(f"{quality} that varies{how} (now {size})" if varies else f"{quality} of {size}")
    ending = {0.0: ", on a log scale", 0.5: ", on a square-root scale"}.get(scale.power, "")
    return f"{', '.join(parts[:-1])} and {parts[-1]}{ending}"

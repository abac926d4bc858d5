"""What the level, each season and each regressor add to the smoothed signal."""

import numpy as np

from priorly._arrays import Floats
from priorly.tracker.kernels import layout as k
from priorly.tracker.model import Model
from priorly.tracker.readings import Settings
from priorly.tracker.words import season_name


def standard_parts(model: Model, settings: Settings) -> dict[str, Floats]:
    """All but the level, on the standard scale, at every row."""
    parts: dict[str, Floats] = {}
    parts |= {season_name(season, settings.step): part for season, part in model.borrowed.items()}
    if model.seasons:
        name = season_name(model.seasons[0], settings.step)
        parts[name] = parts.get(name, 0.0) + _drifting_season(model)
    for profile in model.regression.profiles:
        name = season_name(profile.season, settings.step)
        parts[name] = parts.get(name, 0.0) + profile.values(profile.coefficients)
    for index, term in enumerate(model.regression.terms):
        name = term.name if isinstance(term.name, str) else season_name(term.name, settings.step)
        parts[name] = parts.get(name, 0.0) + model.regression.effect_of(index)
    return parts


def components(model: Model, mean: Floats, settings: Settings) -> dict[str, Floats]:
    """In the data's units: the level, and what the signal would lose without each other part."""
    original = model.likelihood.original
    parts = {name: part[: len(mean)] for name, part in standard_parts(model, settings).items()}
    whole = original(mean)
    return {"level": original(mean - sum(parts.values()))} | {
        name: whole - original(mean - part) for name, part in parts.items()
    }


def _drifting_season(model: Model) -> Floats:
    """By the fast state smoother (Durbin and Koopman 2012, section 4.6.2), for states that only drift."""
    theta, count = model.mode.theta, len(model.rows)
    cumulants = np.cumsum((model.loadings[:count] * model.weighted_residuals()[:, None])[::-1], axis=0)[::-1]
    first = cumulants[0] * (theta[k.SMOOTH_SEASON :] @ model.shapes[2:])
    cumulants *= model.rows["gap"][:, None] * (theta[k.EVEN_DRIFT : k.SMOOTH_SEASON] @ model.shapes[:2])
    states = first + np.cumsum(cumulants, axis=0)
    return np.append(
        np.einsum("ij,ij->i", states, model.loadings[:count]), model.loadings[count:] @ states[-1]
    )

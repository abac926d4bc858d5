"""From a fitted model to the columns of `track`."""

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly._numba.simd import padded
from priorly.sequential import drivers
from priorly.tracker import bands, events, forecasting, placing, words
from priorly.tracker import filtering as f
from priorly.tracker.causal import Follower
from priorly.tracker.changes import find_changes
from priorly.tracker.hindsight import SIGNAL, SPIKE
from priorly.tracker.learning import learn
from priorly.tracker.model import Model, Readings, Settings
from priorly.tracker.outcome import Event, Outcome, blank_columns, fill
from priorly.tracker.passes import Hindsight

_FEW_READINGS = 400  # with more, doubt about the parameters hardly widens the estimate's interval


def analyse(readings: Readings, future: Readings, settings: Settings, level: float) -> Outcome:
    """Track one series, and forecast it at the times and regressors of `future`."""
    count, observed = len(readings.y), readings.y[~np.isnan(readings.y)]
    columns = blank_columns(readings.y, len(future.t))
    if observed.min() == observed.max():
        return _constant(columns, observed)
    model = learn(readings, settings)
    found, places = _final_events(model)
    scale, numbers, past = model.scale, model.numbers, slice(count)
    hindsight = found.hindsight
    if model.disturbance_is_noise:
        hindsight = model.sheet.look_back(model.best.theta, steady_signal=True)
    mean, var = hindsight.findings[:, 2 * SIGNAL :].T
    if len(observed) < _FEW_READINGS:
        mean, var = _with_parameter_doubt(model, hindsight)
    sharp = mean.copy()
    placing.blur_steps(model.sheet.rows, places, mean, var)
    sds = bands.reach(level, len(observed))
    fill(columns, "estimate", past, bands.signal_band(scale, numbers, mean, var, sds))

    causal = _follow(model)
    widening = 1.0 if numbers.kind in ("count", "binary") else bands.calibration(causal["score"], level)
    if numbers.kind == "intermittent":  # its many zeros would narrow the intervals of the rest
        widening = max(widening, 1.0)
    spread = causal["predicted_var"] * widening**2
    fill(
        columns, "predicted", past, bands.reading_band(scale, numbers, causal["predicted_mean"], spread, sds)
    )
    if len(future.t):
        for name, band in zip(
            ("predicted", "estimate"), _forecast(model, future, level, widening), strict=True
        ):
            fill(columns, name, slice(count, None), band)

    rows = model.sheet.rows
    spikes = rows[:, f.IS_SPIKE] > 0
    columns["anomaly_score"][past] = scores = special.expit(found.odds[:, SPIKE])
    columns["is_anomaly"][past] = flagged = spikes & (scores > 0.5)
    parts = _parts(model, hindsight, settings)
    walk = np.where(spikes, mean, rows[:, f.Y]) - sum(parts.values())
    chances = placing.jump_chances(found, places)
    changes = find_changes(model, chances, sharp, walk, _noise_share(model, hindsight))
    columns["change_probability"][past] = chances
    columns["is_change"][[change.row for change in changes]] = True
    odd = [
        Event(row, "spike", readings.y[row] - columns["estimate"][row], scores[row])
        for row in np.flatnonzero(flagged).tolist()
    ]
    level_part = scale.original(mean - sum(parts.values()))
    whole = scale.original(mean)
    parts = {"level": level_part} | {
        name: whole - scale.original(mean - part) for name, part in parts.items()
    }
    told = words.describe(model, settings.calendar, settings.step, columns["estimate"][count - 1])
    return Outcome(
        columns, sorted(odd + changes), told, parts, causal["score"] / widening, model.waves.periods
    )


def _forecast(model: Model, future: Readings, level: float, widening: float) -> list[bands.Band]:
    """The bands of the readings and of the signal.

    `widening` calibrates one step ahead. Further on, intervals widen as earlier forecasts needed.
    """
    count = int(np.count_nonzero(~np.isnan(model.readings.y)))
    means, variances = forecasting.forecast(model, future.t, future.x)
    spread = variances[:, 0] + (widening**2 - 1.0) * variances[0, 0]
    if count >= 60 and model.numbers.kind == "measurement":
        needed = bands.calibration(forecasting.rehearse(model, len(future.t)).ravel(), level, 0.3)
        spread = np.maximum(spread, variances[:, 0] * needed**2 * (needed > 1.0))
    variances[:, 0] = spread
    jumps, sds, found = forecasting.jump_variances(model, future.t, level), bands.reach(level, count), []
    for which, band in enumerate((bands.reading_band, bands.signal_band)):
        below, above = (
            band(model.scale, model.numbers, means[:, which], variances[:, which] + side, sds)
            for side in jumps
        )
        found.append(bands.Band(below.centre, below.lower, above.upper))
    if model.other_scale is None:
        return found
    share, other = model.other_scale
    others = _forecast(other, future, level, widening)
    return [bands.blend(*pair, share) for pair in zip(found, others, strict=True)]


def _constant(columns: dict[str, np.ndarray], observed: Floats) -> Outcome:
    """Readings that never differ show no noise. A single one says nothing about it."""
    first = int(np.argmax(~np.isnan(columns["observed"])))
    value, edge = observed[:1], observed[:1] if len(observed) > 1 else np.array([np.nan])
    fill(columns, "estimate", slice(None), (value, edge, edge))
    fill(columns, "predicted", slice(first + 1, None), (value, edge, edge))
    return Outcome(
        columns, words="a constant" if len(observed) > 1 else "one reading, which gives no interval"
    )


def _final_events(model: Model) -> tuple[events.Survey, list[placing.Place]]:
    sheet, theta = model.sheet, model.best.theta
    found = events.survey(sheet, theta, model.rules)
    for _ in range(2):
        places, moved = placing.place_jumps(sheet, theta, model.rules, found)
        if not moved:
            break
        found = events.survey(sheet, theta, model.rules)
    for index, place in enumerate(places):
        calls = [
            chance for row, chance in model.close_calls.items() if 0 <= row - place.first < len(place.shares)
        ]
        places[index] = place._replace(chance=min([place.chance, *calls]))
    return found, places


def _with_parameter_doubt(model: Model, hindsight: Hindsight) -> tuple[Floats, Floats]:
    sheet, steady = model.sheet, model.disturbance_is_noise
    sides = [
        [sheet.look_back(theta, steady_signal=steady).findings[:, 2 * SIGNAL :] for theta in pair]
        for pair in forecasting.neighbours(sheet, model.best)
    ]
    return forecasting.integrate(hindsight.findings[:, 2 * SIGNAL :], np.array(sides))


def _follow(model: Model) -> dict[str, Floats]:
    y, _, x = model.readings
    recursion = Follower.of(model).recursion({"y": 1, "t": 1, "x": x.shape[1]})
    rows = np.column_stack([y, model.sheet.rows[:, f.GAP], x])
    fields = recursion.name_fields(drivers.run(recursion, rows, np.array([[0, len(rows)]])).out)
    return fields | {"score": np.where(np.isnan(fields["predicted_mean"]), np.nan, fields["score"])}


def _noise_share(model: Model, hindsight: Hindsight) -> float:
    """How much of a usual prediction error is the reading's own, and leaves no trace in the level."""
    theta, rows = model.best.theta, model.sheet.rows
    noise = theta[f.NOISE_VAR] * rows[:, f.NOISE_WEIGHT]
    if model.disturbance_is_noise:
        noise = noise + (theta[f.ROUGH_VAR] + theta[f.SMOOTH_VAR]) * rows[:, f.DRIFT_WEIGHT]
    return float(np.mean(np.minimum(noise / hindsight.predictions[:, f.VAR], 1.0)))


def _parts(model: Model, hindsight: Hindsight, settings: Settings) -> dict[str, Floats]:
    """What each season, and the regressors, add to the smoothed signal."""
    sheet, theta, waves = model.sheet, model.best.theta, model.waves
    if sheet.n == f.HEAD:
        return {}
    paths = hindsight.pulls[1:] * (sheet.rows[1:, f.GAP] * sheet.rows[1:, f.DRIFT_WEIGHT])[:, None]
    paths *= theta[f.EVEN_DRIFT] * sheet.shapes[f.EVEN] + theta[f.SHAPED_DRIFT] * sheet.shapes[f.SHAPED]
    np.cumsum(paths, axis=0, out=paths)
    paths *= sheet.loadings[1:]
    first = hindsight.pulls[0] * (
        sheet.shapes[f.FIXED_PRIOR] + theta[f.AMPLITUDE] * sheet.shapes[f.WAVE_PRIOR]
    )
    owners = np.full(padded(sheet.n), -1)
    owners[f.HEAD : sheet.n] = len(waves.periods)
    owners[f.HEAD : f.HEAD + 2 * len(waves.seasons)] = waves.seasons.repeat(2)
    names = [words.season_name(period, settings.calendar, settings.step) for period in waves.periods]
    names += ["regressors"] * bool(model.readings.x.shape[1])
    return {
        name: sheet.loadings @ (first * (owners == index))
        + np.append(0.0, paths @ (owners == index).astype(float))
        for index, name in enumerate(names)
    }

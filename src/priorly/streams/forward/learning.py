"""From a bare series to a fitted model: seasons, scale, events, noise level and components, in turn."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly._numba.simd import padded
from priorly.errors import InputError
from priorly.streams.forward import filtering as f
from priorly.streams.forward.events import Rules
from priorly.streams.forward.jumps import reconsider_jumps
from priorly.streams.forward.model import Model, Readings, Settings, candidate
from priorly.streams.forward.noise import weigh_noise
from priorly.streams.forward.passes import Sheet, loadings_for, rows_for
from priorly.streams.forward.scales import (
    Numbers,
    Scale,
    describe_numbers,
    least_spike,
    raised,
    recurring,
    tame,
)
from priorly.streams.forward.scoring import CENTRE, HIGHEST, LOWEST, SPREAD
from priorly.streams.forward.seasons import MOST_WAVES, Proposal, Spectrum, Waves

STRUCTURES = {
    "auto": (("trend", "disturbance"), (), ("trend",), ("disturbance",)),
    "level": ((),),
    "trend": (("trend",),),
}
MOST_REGRESSORS = 200
_LEAST_VARIANCE = 1e-8
_SHORT = 100  # readings: so few may not settle the scale, which matters far ahead
_WEEK_OF_MINUTES = 10_080
_NEGLIGIBLE = 3e-3  # of a usual step: less is no event, even in a series without noise


def learn(readings: Readings, settings: Settings) -> Model:
    numbers = describe_numbers(readings.y[~np.isnan(readings.y)])
    structures = STRUCTURES[settings.structure]
    view = _View(readings, numbers, settings, 1.0)
    model = view.with_seasons(structures[0])
    found = model.settle()
    if numbers.kind == "measurement":
        chosen = _best_scale(model, view)
        found = found if chosen is model else chosen.settle()
        model = chosen
    weigh_noise(model, found)
    _choose_components(model, structures)
    reconsider_jumps(model)
    return model


class _View:
    """The readings on one scale, ready to be given seasons."""

    def __init__(self, readings: Readings, numbers: Numbers, settings: Settings, power: float) -> None:
        self.readings, self.numbers, self.settings = readings, numbers, settings
        self.observed = observed = np.flatnonzero(~np.isnan(readings.y))
        y = readings.y[observed]
        values, typical = raised(y, power), 1.0 if power == 1.0 else float(np.median(y))
        grid = numbers.resolution * Scale(power, 0.0, 1.0).slope(max(typical, numbers.resolution))
        if np.abs(values).max() > 1e140:
            raise InputError(f"the reading {values[np.abs(values).argmax()]:g} is beyond the limit of 1e140")
        grid = max(grid, 1e-13 * float(np.abs(values).max()), 1e-150)
        self.least = max(1.5 * grid, least_spike(y, numbers))
        self.tamed = tamed = tame(values, self.least)
        self.scale = Scale(power, float(values[0] - tamed.spikes[0]), tamed.unit)
        self.least = max(self.least / tamed.unit, _NEGLIGIBLE)
        self.rounding = max((grid / tamed.unit) ** 2 / 12 * (numbers.kind == "measurement"), _LEAST_VARIANCE)
        self._spectrum: Spectrum | None = None

    @property
    def spectrum(self) -> Spectrum:
        if self._spectrum is None:
            values = self.tamed.values / self.scale.unit
            if self.readings.x.shape[1]:  # a regressor's own seasons are not the series'
                x = self.readings.x[self.observed]
                values = values - x @ np.linalg.lstsq(np.diff(x, axis=0), np.diff(values))[0]
            self._spectrum = Spectrum(values, self.readings.t[self.observed])
        return self._spectrum

    def with_seasons(self, parts: tuple[str, ...]) -> Model:
        """Fitted with the seasons that were asked for, or else with those that raise the evidence."""
        if self.settings.periods is not None or len(self.observed) < 8:
            return self.fitted(self.settings.periods or (), parts)
        proposals = self.spectrum.propose(list(self.settings.calendar))
        periods = [one.period for one in proposals if one.doubt == -math.inf]
        model = self.fitted(periods, parts)
        for one in proposals:
            if one.doubt > -math.inf and self._gains(
                model, trial := self.fitted([*periods, one.period], parts), one
            ):
                model, periods = trial, [*periods, one.period]
        for one in proposals:
            if one.unrounded and one.period in periods:
                others = [one.unrounded if period == one.period else period for period in periods]
                doubt = 2.0 if _WEEK_OF_MINUTES % one.period else 10.0  # clocks make these periods common
                if self._gains(model, trial := self.fitted(others, parts), one._replace(doubt=doubt)):
                    model, periods = trial, others
        return model

    def fitted(self, periods: Sequence[float], parts: tuple[str, ...], like: Model | None = None) -> Model:
        """Start from the events and parameters of `like`, or else from the wildest readings."""
        y, t, x = self.readings
        most = min(MOST_WAVES, max(12, 25_000_000 // len(y)))
        waves = self.spectrum.waves(periods, most) if periods else Waves()
        rows = rows_for(self.scale.standard(y), t)
        if like is None:
            self._mark_wild(rows, waves.periods)
        else:
            rows[:, f.IS_SPIKE] = like.sheet.rows[:, f.IS_SPIKE]
            for doubt in (f.LEVEL_DOUBT, f.SLOPE_DOUBT):
                rows[:, doubt] = like.sheet.rows[:, doubt] + like.sheet.rows[:, doubt - 1] ** 2
        shapes, priors = _shapes(waves, x, self), _priors(float(t[-1] - t[0]) + 2.0, self.rounding)
        sheet = Sheet(
            f.HEAD + 2 * len(waves.frequencies) + x.shape[1], rows, loadings_for(t, waves, x), shapes, priors
        )
        start = candidate(priors, (*parts, "seasons") if periods else parts) if like is None else like.best
        start = start._replace(theta=np.maximum(start.theta, np.where(start.theta > 0, priors[LOWEST], 0.0)))
        measured, bias = self.numbers.kind == "measurement", 3.0 * math.log(self.settings.sensitivity)
        rules = Rules(bias, self.least, self.least if measured else 0.0, math.inf if measured else 0.4)
        model = Model(self.readings, self.numbers, self.scale, waves, sheet, rules, start)
        model.refit()
        return model

    def _gains(self, model: Model, trial: Model, proposal: Proposal) -> bool:
        """The waves' priors came from these data, which flatters them; so each pays a little."""
        rows = model.sheet.rows
        if not np.array_equal(rows, trial.sheet.rows, equal_nan=True):
            model = replace(model, sheet=replace(model.sheet, rows=trial.sheet.rows))
            model.refit()
        added = len(trial.waves.frequencies) - len(model.waves.frequencies)
        return trial.best.evidence - model.best.evidence > proposal.doubt + 0.4 * added - 1.0

    def _mark_wild(self, rows: Floats, periods: tuple[float, ...]) -> None:
        spikes, steps, t = (
            self.tamed.spikes,
            self.tamed.steps / self.scale.unit,
            self.readings.t[self.observed],
        )
        if spikes.any():
            rows[self.observed, f.IS_SPIKE] = (spikes != 0) & ~recurring(spikes, t, periods)
        if steps.any():
            steps = np.where(recurring(steps, t, periods), 0.0, steps)
            rows[self.observed, f.LEVEL_JUMP], rows[self.observed, f.LEVEL_DOUBT] = steps, 1e4 * (steps != 0)


def _shapes(waves: Waves, x: Floats, view: _View) -> Floats:
    first = f.HEAD + 2 * len(waves.frequencies)
    shapes = np.zeros((4, padded(first + x.shape[1])))
    shapes[f.FIXED_PRIOR, f.LEVEL] = 100.0 * (1.0 + waves.variances.sum())
    if x.shape[1]:
        spread = float(np.var(view.tamed.values / view.scale.unit)) + 1.0
        shapes[f.FIXED_PRIOR, first : first + x.shape[1]] = min(25.0 * spread, 1e6)
        shapes[f.FIXED_PRIOR, f.LEVEL] += min(25.0 * spread, 1e6) * float(
            x[view.observed[0]] @ x[view.observed[0]]
        )
    if waves.periods:
        cycle, primary = np.array(waves.periods)[waves.seasons], waves.seasons == 0
        # Per cycle: every phase of the shortest season drifts by 1, and each wave by its own size.
        drifts = (waves.variances, primary / (max(primary.sum(), 1) * cycle), waves.variances / cycle)
        shapes[f.WAVE_PRIOR :, f.HEAD : first] = np.repeat(drifts, 2, axis=1)
    return shapes


def _priors(span: float, rounding: float) -> Floats:
    """In units of a usual step of the series."""
    priors = np.zeros((4, f.PARAMETERS))
    priors[CENTRE] = 0.5, 0.1, 0.05, span / 2, 1.0, 1.0, 5.0, 0.05, 0.01, 1.0
    priors[SPREAD, [f.SLOPE_SCALE, f.FADE_SCALE, f.AMPLITUDE]] = 2.5, 1.2, 1.0
    priors[LOWEST], priors[HIGHEST] = 1e-16, 1e6
    priors[LOWEST, [f.NOISE_VAR, f.SLOPE_SCALE, f.FADE_SCALE]] = rounding, 1.0, 0.6
    priors[HIGHEST, [f.SLOPE_SCALE, f.FADE_SCALE]] = 1e4 * span, max(span / 4, 5.0)
    return priors


def _best_scale(model: Model, view: _View) -> Model:
    """The plain scale, or the logarithm or the square root if the evidence is clearly higher there."""
    rows, y = model.sheet.rows, model.readings.y
    usual = y[~np.isnan(y) & (rows[:, f.IS_SPIKE] == 0)]
    short = len(usual) <= _SHORT
    if np.nanmin(y) < 0 or len(usual) < 8 or not usual.max() > (1.2 if short else 1.5) * usual.min():
        return model
    best, height, trial = model, model.evidence + 2.0, model
    positive = bool(np.nanmin(y) > 0)
    for power in (0.5, 0.0) if positive else (0.5,) if np.mean(usual == 0) < 0.05 else ():
        trial = _View(model.readings, model.numbers, view.settings, power).fitted(
            model.waves.periods, (), model
        )
        evidence = trial.evidence
        if evidence > height:
            best, height = trial, evidence
        elif evidence < height - (4.0 if short else 2.0):
            break
    if short and best is model and trial is not model and (odds := trial.evidence - model.evidence) > -2.0:
        trial.settle()
        trial.rivals, best.other_scale = [trial.best], (float(special.expit(0.5 * odds - 0.5)), trial)
    return best


def _choose_components(model: Model, structures: tuple[tuple[str, ...], ...]) -> None:
    seasons, full, sheet = ("seasons",) if model.waves.periods else (), model.best, model.recent
    others = [
        sheet.fit(candidate(sheet.priors, parts + seasons, full), full.evidence) for parts in structures[1:]
    ]
    model.rivals = sorted([full, *others], key=lambda one: -one.evidence)
    model.best = model.rivals[0]

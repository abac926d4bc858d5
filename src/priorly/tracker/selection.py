"""From a bare series to its weighted candidates: seasons, likelihood, structure and events, by evidence."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.errors import InputError
from priorly.tracker import priors
from priorly.tracker.edges import find_edges
from priorly.tracker.kernels import layout as k
from priorly.tracker.likelihoods import Bernoulli, NegativeBinomial, PowerGaussian, raised
from priorly.tracker.model import Model
from priorly.tracker.passes import Mode
from priorly.tracker.readings import Readings, Settings
from priorly.tracker.seasons import FEWEST_CYCLES, Proposal, Season, cost_of_unrounding, propose_seasons
from priorly.tracker.standardising import cycle_before, first_look, resolution_of
from priorly.tracker.stuck import StuckRun, find_stuck

LARGEST_READING = 1e140
_CHOOSING_ROWS = 3000  # the latest rows, which are enough to choose a long series' likelihood
_DROPOUTS = 0.05  # zeros rarer than this are spikes, at any rate that the prior on spikes allows
_LARGE_COUNT = 200.0  # from here on, a count's likelihood is a Gaussian on a power scale
_NEGLIGIBLE = 0.03  # a share of the forecast
_CHOOSING_ROUNDS = 2
_SHAPE_SUPPORT = 1.0
_HOPELESS = 5.0  # in log evidence, below the best
_MOST_RIGID_JUMPS = 20  # a series that needs more is plainly drifting
_RIGID = 0.003  # what is left of the drift, in the start from which jumps must explain the rest

#: A likelihood's name: a Gaussian's power, or one of these.
Kind = float | str
_BINARY, _COUNTS = "binary", "counts"


class Candidate(NamedTuple):
    weight: float
    model: Model


class Posterior(NamedTuple):
    """The best of the `candidates` is first. `rivals` are those on its scale, by their full evidence.

    With an `occurrence`, they model the readings above zero, and it models whether a reading is one.
    """

    candidates: list[Candidate]
    rivals: list[Candidate]
    occurrence: Model | None
    stuck: list[StuckRun]

    @property
    def best(self) -> Model:
        return self.candidates[0].model


class _Choice(NamedTuple):
    evidence: float
    kind: Kind
    model: Model
    occurrence: Model | None = None


def learn(readings: Readings, settings: Settings) -> Posterior:
    """The readings are not all equal."""
    whole = _Builder(readings, settings)
    if np.abs(whole.values).max() > LARGEST_READING:
        largest = whole.values[np.abs(whole.values).argmax()]
        raise InputError(f"the reading {largest:g} is beyond the limit of {LARGEST_READING:g}")
    proposals = whole.proposals()
    stuck = find_stuck(
        readings.y, whole.observed, readings.clock, [one.season.period for one in proposals], whole.bias
    )
    if stuck:
        y = readings.y.copy()
        for run in stuck:
            y[run.first : run.stop] = np.nan
        if np.nanmin(y) < np.nanmax(y):
            whole = _Builder(readings._replace(y=y), settings)
            proposals = whole.proposals()
        else:
            stuck = []
    if len(whole.observed) <= 2 * _CHOOSING_ROWS:
        choices = _likelihoods(whole, _with_seasons(whole, whole.first_kind, proposals))
    else:
        choices = [_choose_on_latest(whole, proposals)]
    best = choices[0]
    rivals = _weighted(_alternatives(best.model.learn_volatility(), settings))
    shares = _shares([one.evidence for one in choices], priors.TEMPERING)
    within = _shares([math.log(max(one.weight, 1e-300)) for one in rivals], priors.TEMPERING)
    candidates = [Candidate(shares[0] * share, one.model) for share, one in zip(within, rivals, strict=True)]
    candidates += [
        Candidate(share, one.model.learn_volatility())
        for share, one in zip(shares[1:], choices[1:], strict=True)
        if share > _NEGLIGIBLE
    ]
    kept = candidates[:1] + [one for one in candidates[1:] if one.weight > _NEGLIGIBLE]
    total = sum(one.weight for one in kept)
    return Posterior(
        [Candidate(one.weight / total, one.model) for one in kept], rivals, best.occurrence, stuck
    )


class _Builder:
    """Makes models of one series, on any scale and with any seasons."""

    def __init__(self, readings: Readings, settings: Settings) -> None:
        self.readings, self.settings, self.bias = readings, settings, 3.0 * math.log(settings.sensitivity)
        self.observed = (~np.isnan(readings.y)).nonzero()[0]
        self.values = values = readings.y[self.observed]
        self.low, self.high = float(values.min()), float(values.max())
        self.countable = self.low >= 0 and self.high < 2**53 and bool((values == np.rint(values)).all())
        self.resolution = max(resolution_of(values), float(self.countable and self.low == 0))
        self.zeros = np.count_nonzero(values == 0) if self.low == 0 else 0
        self._pairs: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def first_kind(self) -> Kind:
        """The likelihood under which seasons are chosen."""
        if self.countable and self.high == 1:
            return _BINARY
        return _COUNTS if self.countable and 2 * self.zeros > len(self.values) else 1.0

    def proposals(self) -> list[Proposal]:
        def sharpened(season: Season) -> Season:
            cycles = season.cycles(self.readings)[self.observed]
            return season._replace(edges=find_edges(self.values, cycles, season.period))

        proposals = self._periods()
        for index, one in enumerate(proposals):  # a day's edges recur each week too, but are not the week's
            if not any(other.season.edges for other in proposals[:index]):
                proposals[index] = one._replace(season=sharpened(one.season))
        return proposals

    def _periods(self) -> list[Proposal]:
        calendar, periods = self.settings.calendar, self.settings.periods
        if periods is not None:
            return [Proposal(Season(one, calendar.get(one, "")), -math.inf, -one) for one in sorted(periods)]
        values = self.values
        if self.readings.terms:  # a regressor's own seasons are not the series'
            x = np.hstack([term.columns[self.observed] for term in self.readings.terms])
            moves = x[1:] - x[:-1]
            values = values - x @ np.linalg.solve(
                moves.T @ moves + np.eye(x.shape[1]), np.diff(values) @ moves
            )
        return propose_seasons(values, self.readings.clock[self.observed], calendar)

    def model(self, kind: Kind, seasons: Sequence[Season]) -> Model:
        wild = np.zeros(self.observed[-1] + 1, dtype=bool)
        structure = priors.STRUCTURES[self.settings.structure][0]
        if isinstance(kind, str):
            rate = (Bernoulli if kind == _BINARY else NegativeBinomial).of(self.values)
            return Model(self.readings, rate, seasons, structure, wild, self.bias)
        clock = self.readings.clock[self.observed]
        for season in seasons:
            if season.period not in self._pairs:
                self._pairs[season.period] = cycle_before(clock, season.period)
        values, floor = raised(self.values, kind), 0.0 if self.low >= 0 else -math.inf
        grid = self.resolution
        if grid and kind != 1.0:
            grid *= float(PowerGaussian(kind, 0.0, 1.0).slope(max(np.median(self.values), grid)))
        grid = max(grid, 1e-13 * abs(float(values[len(values) // 2])), 1e-150)
        look = first_look(values, [self._pairs[season.period] for season in seasons], grid)
        wild[self.observed] = look.wild | (self.values == 0) if kind == 0.0 else look.wild
        likelihood = PowerGaussian(
            kind, look.centre, look.unit, self.resolution, floor, priors.BEYOND * self.high
        )
        return Model(self.readings, likelihood, seasons, structure, wild, self.bias)

    def with_readings(self, y: Floats) -> "_Builder":
        return _Builder(self.readings._replace(y=y), self.settings)


def _ordered(proposals: Sequence[Proposal]) -> list[Season]:
    """The strongest season first, since it is the one that drifts."""
    seasons = sorted(one.season for one in proposals)
    main = max(proposals, key=lambda one: one.strength).season if proposals else None
    return sorted(seasons, key=lambda season: season != main)


def _with_seasons(builder: _Builder, kind: Kind, proposals: Sequence[Proposal]) -> Model:
    """Fitted with the seasons that are certain, and with those others that raise the evidence."""
    kept = [one for one in proposals if one.cost == -math.inf]
    weakest = max((one.strength for one in kept), default=-math.inf)
    # A season that would only have a fixed shape needs no trial: the shape has its own Bayes factor.
    shapes = [
        one for one in proposals if one.cost > -math.inf and one.strength < weakest and not one.season.edges
    ]
    model = builder.model(kind, _ordered(kept + shapes)).converge(1 if shapes else _CHOOSING_ROUNDS)
    if shapes:
        supports = {profile.season: profile.support for profile in model.regression.profiles}
        kept += [one for one in shapes if supports.get(one.season, 0.0) > one.cost + _SHAPE_SUPPORT]
        model = model.without([one.season for one in shapes if one not in kept]).converge(1)

    def attempt(others: list[Proposal], cost: float) -> None:
        nonlocal model, kept
        trial = builder.model(kind, _ordered(others))
        trial.first_fitted = model.first_fitted
        if trial.converge(_CHOOSING_ROUNDS).evidence() > model.evidence() + cost:
            model, kept = trial, others

    for one in proposals:
        if one.cost > -math.inf and one not in shapes:
            attempt([*kept, one], one.cost)
    for one in kept if any(not one.season.name for one in kept) else ():
        if one.season.name:  # its support may have been the other season's harmonics
            attempt([other for other in kept if other is not one], 0.0)
    for one in kept:
        if one.unrounded:
            exact = one._replace(season=Season(one.unrounded))
            attempt(
                [exact if other is one else other for other in kept], cost_of_unrounding(one.season.period)
            )
    return model


def _likelihoods(builder: _Builder, first: Model) -> list[_Choice]:
    """The best likelihood, followed by the other power scales if it is one."""
    kind, seasons = builder.first_kind, first.seasons
    if kind == _BINARY:
        return [_Choice(0.0, kind, first)]
    choices = _scales(builder, first if kind == 1.0 else builder.model(1.0, seasons).converge())
    others = []
    if builder.countable and _may_be_counts(builder, choices[0].model):
        counts = first if kind == _COUNTS else builder.model(_COUNTS, seasons).converge()
        others.append(_Choice(counts.evidence() + priors.COUNT_ODDS, _COUNTS, counts))
    if builder.zeros >= _DROPOUTS * len(builder.values) and len(builder.values) - builder.zeros >= 3:
        others.append(_hurdle(builder, seasons, None))
    best = max([choices[0], *others], key=lambda one: one.evidence)
    return choices if best is choices[0] else [best]


def _may_be_counts(builder: _Builder, gaussian: Model) -> bool:
    """Only to save time: counts are not large, and scatter at least about as much as Poisson's."""
    mean = float(builder.values.mean())
    assert isinstance(gaussian.likelihood, PowerGaussian)
    precision = gaussian.forward.filtered["precision"].mean() * gaussian.likelihood.slope(mean) ** 2
    return bool(mean < _LARGE_COUNT and (mean < 1.0 or mean * precision < 5.0))


def _scales(builder: _Builder, plain: Model) -> list[_Choice]:
    """The plain scale and, for readings that are never negative, the square root and the logarithm."""
    choices = [_Choice(plain.evidence(), 1.0, plain)]
    usual = plain.y[plain.used]
    if (
        builder.low >= 0
        and builder.zeros < _DROPOUTS * len(builder.values)
        and usual.max() > 1.2 * usual.min()
    ):
        for power in (0.5, 0.0):
            model = builder.model(power, plain.seasons).start_like(choices[-1].model)
            model.first_fitted = plain.first_fitted
            choices.append(_Choice(model.refit().evidence() + priors.CURVED_ODDS, power, model))
            if choices[-1].evidence < choices[-2].evidence - 5.0:
                break
    return sorted(choices, key=lambda one: -one.evidence)


def _hurdle(builder: _Builder, seasons: Sequence[Season], power: Kind | None) -> _Choice:
    """Whether a reading is above zero, and how large it then is, as two models (Mullahy 1986)."""
    y = builder.readings.y
    occurrence = builder.with_readings(np.sign(y)).model(_BINARY, seasons).converge()
    amounts = builder.with_readings(np.where(y > 0, y, np.nan))
    if power is not None:
        return _Choice(0.0, power, amounts.model(power, seasons).converge(), occurrence)
    choice = _scales(amounts, amounts.model(1.0, seasons).converge())[0]
    # A zero's probability becomes a density over the grid; the first amount is given a vague one.
    conversion = -builder.zeros * math.log(builder.resolution or 1e-9 * builder.high) - math.log(
        2 * builder.high
    )
    return choice._replace(
        evidence=choice.evidence + occurrence.evidence() + conversion, occurrence=occurrence
    )


def _choose_on_latest(whole: _Builder, proposals: Sequence[Proposal]) -> _Choice:
    """A long series' likelihood comes from its latest rows, with the seasons that they show."""
    first = int(whole.observed[-_CHOOSING_ROWS])
    latest = _Builder(whole.readings.take(slice(first, whole.observed[-1] + 1)), whole.settings)
    kind, hurdle = whole.first_kind, False
    if latest.low < latest.high and kind != _BINARY and whole.low >= 0:
        span = latest.readings.t[-1] - latest.readings.t[0]
        seasons = _ordered([one for one in proposals if 2 * FEWEST_CYCLES * one.season.period < span])
        best = _likelihoods(latest, latest.model(latest.first_kind, seasons).converge())[0]
        kind, hurdle = best.kind, best.occurrence is not None
        if isinstance(kind, str):
            kind = _COUNTS if whole.countable else 1.0
        elif not hurdle and whole.zeros >= _DROPOUTS * len(whole.values):
            kind = 1.0
    if hurdle:
        return _hurdle(whole, _ordered(proposals), kind)
    return _Choice(0.0, kind, _with_seasons(whole, kind, proposals))


def _alternatives(full: Model, settings: Settings) -> list[Model]:
    """The model in each structure, and the other modes of its posterior, where jumps replace drift."""
    models = _simplified(full, priors.STRUCTURES[settings.structure][1:])
    best = models[0]
    if best.first_fitted and best.seasons:  # each further mode would take as long again
        return models
    if 0 < len(best.windows.rows) <= _MOST_RIGID_JUMPS:
        restless = best.copy()
        restless.rows["jump_size"] = restless.rows["jump_var"] = 0.0
        restless.mode = full.mode
        restless.fit()
        models.append(restless.reweighed())
    if (rigid := _with_less_drift(best, k.NOISE_VAR)) is not None:
        if len(rigid.windows.rows) > len(best.windows.rows):
            models.append(rigid.copy().converge())
        fullest, *others = priors.RIGID[settings.structure]
        rigid = _restructured(rigid, fullest).converge()
        if len(rigid.windows.rows) and rigid.evidence() > best.evidence() - 3 * _HOPELESS:
            models += _simplified(rigid, others)
    turns = best.mode.theta[k.SLOPE_SCALE] < priors.FOREVER or any(map(_has_bends, models))
    if turns and (walk := _with_less_drift(best, k.LEVEL_VAR)) is not None:
        if _has_bends(walk):
            fullest, *others = priors.BENDING[settings.structure]
            walk = _restructured(walk, fullest).converge()
            models += _simplified(walk, others) if len(walk.windows.rows) else []
    return _distinct(models)


def _has_bends(model: Model) -> bool:
    return bool((model.rows["jump_kind"][model.windows.rows] == k.BEND).any())


def _with_less_drift(best: Model, instead: int) -> Model | None:
    """Drift can grow to cover a jump, so jumps are also sought with its variance given to another part.

    None if there are then no jumps, or so many that the series plainly drifts.
    """
    model, theta = best.copy(), best.mode.theta.copy()
    theta[[k.LEVEL_VAR, k.SLOPE_VAR]] *= _RIGID
    theta[k.SLOPE_SCALE] = max(theta[k.SLOPE_SCALE], 10.0 * len(best.rows))
    if instead == k.LEVEL_VAR:
        theta[k.ROUGH_VAR] = theta[k.SMOOTH_VAR] = 0.0
        theta[instead] += np.median(best.forward.filtered["var"] / best.rows["drift_weight"]) * priors.WALK
    elif not best.likelihood.of_rate:
        theta[instead] += np.median(best.forward.filtered["var"] / best.rows["drift_weight"])
    model.mode = Mode(theta, best.mode.free)
    model.smooth()
    model.search(4)
    return model if 0 < len(model.windows.rows) <= _MOST_RIGID_JUMPS else None


def _distinct(models: Sequence[Model]) -> list[Model]:
    """Two searches may end in one mode, which counts once."""
    found = {
        (one.mode.free.tobytes(), len(one.windows.rows)): one for one in sorted(models, key=Model.evidence)
    }
    return list(found.values())


def _simplified(full: Model, structures: Sequence[tuple[int, ...]]) -> list[Model]:
    """The model and its simpler forms, with the best first. Only that one revises its events."""
    models = sorted(
        [full, *(_restructured(full, one) for one in structures)], key=lambda one: -one.mode.evidence
    )
    kept = [one for one in models[1:] if one.mode.evidence > models[0].mode.evidence - _HOPELESS]
    return [
        full if models[0] is full else models[0].converge(1),
        *(one if one is full else one.reweighed() for one in kept),
    ]


def _restructured(full: Model, parts: tuple[int, ...]) -> Model:
    model = full.copy()
    free = priors.free_parameters(parts, noisy=not full.likelihood.of_rate, seasonal=bool(full.seasons))
    theta = priors.first_guess(full.priors, free)
    theta[free] = np.where(full.mode.theta[free] > 0.0, full.mode.theta[free], theta[free])
    model.mode = Mode(theta, free)
    model.fit()
    return model


def _shares(logs: Sequence[float], power: float) -> list[float]:
    weights = [math.exp(power * (one - max(logs))) for one in logs]
    return [one / sum(weights) for one in weights]


def _weighted(models: Sequence[Model]) -> list[Candidate]:
    shares = _shares(
        [one.evidence() + priors.RIGID_ODDS * (not one.mode.theta[k.LEVEL_VAR]) for one in models], 1.0
    )
    return sorted(map(Candidate, shares, models), key=lambda one: -one.weight)

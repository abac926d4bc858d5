"""From a series' posterior to the columns and events of `track`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.tracker import changes, incidents, predictive, words
from priorly.tracker.components import components
from priorly.tracker.kernels.layout import KICK
from priorly.tracker.model import Model
from priorly.tracker.outcome import Event, Outcome, blank_columns, fill, quantile_name
from priorly.tracker.readings import Readings, Settings
from priorly.tracker.selection import Candidate, learn
from priorly.tracker.stuck import StuckRun

Columns = dict[str, np.ndarray]


class Request(NamedTuple):
    """What is wanted: the intervals' `level`, further `quantiles`, and the `parts` that reports show."""

    level: float = 0.95
    quantiles: tuple[float, ...] = ()
    parts: bool = False


def analyse(readings: Readings, ahead: int, settings: Settings, request: Request) -> Outcome:
    """Track one series. Its last `ahead` rows were added for a forecast."""
    y = readings.y
    columns = blank_columns(y[: len(y) - ahead], ahead, request.quantiles)
    first = int(np.isnan(y).argmin())
    if np.nanmin(y) == np.nanmax(y):
        return _constant(columns, first, request)
    posterior = learn(readings, settings)
    best, tail = posterior.best, 0.5 - 0.5 * request.level
    levels, reach = np.array([tail, 1.0 - tail, *request.quantiles]), float(special.ndtri(1.0 - tail))
    smoothed, jumps = predictive.smoothed_moments(best), changes.find_jumps(best, posterior.rivals)
    sharp = smoothed.mean.copy()
    changes.blur_steps(jumps, smoothed.mean, smoothed.var)
    signal, reading = predictive.marginals(posterior, smoothed, levels)
    for run in posterior.stuck[-1:]:
        if run.stop >= readings.past:
            reading = _while_stuck(reading, run, y[run.stop - 1], levels, best.likelihood.of_rate)
    reading.centre[first] = reading.quantiles[:, first] = np.nan
    fill(columns, "estimate", slice(None), (signal.centre, *signal.quantiles))
    fill(columns, "predicted", slice(None), (reading.centre, *reading.quantiles[:2]))
    for level, values in zip(request.quantiles, reading.quantiles[2:], strict=True):
        columns[quantile_name(level)][:] = values

    events = _events(columns, best, jumps, sharp, reach)
    if (occurrence := posterior.occurrence) is not None:
        mean = predictive.smoothed_moments(occurrence).mean
        found = _events(columns, occurrence, changes.find_jumps(occurrence, list[Candidate]()), mean, reach)
        events += [_as_amount(one, best, sharp) for one in found]
    events += [_stuck_event(columns, run) for run in posterior.stuck]
    told = words.describe(posterior, settings, columns["estimate"][len(best.rows) - 1])
    outcome = Outcome(
        columns, sorted(events), told, periods=tuple(sorted(one.period for one in best.seasons))
    )
    if request.parts:
        outcome.parts, outcome.scores = components(best, smoothed.mean, settings), _scores(best)
    return outcome


def _constant(columns: Columns, first: int, request: Request) -> Outcome:
    """Readings that never differ show no noise. A single one says nothing about it."""
    value, several = (
        columns["observed"][first : first + 1],
        np.count_nonzero(~np.isnan(columns["observed"])) > 1,
    )
    edge = value if several else np.array([np.nan])
    fill(columns, "estimate", slice(None), (value, edge, edge))
    fill(columns, "predicted", slice(first + 1, None), (value, edge, edge))
    for level in request.quantiles:
        columns[quantile_name(level)][first + 1 :] = edge
    return Outcome(columns, words="a constant" if several else "one reading, which gives no interval")


def _events(
    columns: Columns, model: Model, jumps: Sequence[changes.Jump], mean: Floats, reach: float
) -> list[Event]:
    """Add one model's events to the columns, and list them."""
    count, events = len(model.rows), list[Event]()
    scores, chances = incidents.ranking_probability(model.odds.spikes), changes.change_chances(model, jumps)
    spikes = ((model.rows["is_spike"] != 0) & (scores > 0.5)).nonzero()[0]
    inside, jumps = np.zeros(count, dtype=bool), changes.merged(jumps)
    edges = []
    for spell in incidents.cancelling_jumps(jumps, count, model.bias):
        rows = slice(spell.first, spell.stop)
        course = mean[rows].mean() - spell.size
        sizes = model.likelihood.original(
            course + spell.size + math.sqrt(spell.var) * np.array([0, -reach, reach])
        )
        sizes -= model.likelihood.original(course)
        length = spell.stop - spell.first
        kind = "incident" if length > 1 else "spike"
        events.append(Event(spell.first, kind, sizes[0], spell.probability, sizes[1], sizes[2], length))  # type: ignore[arg-type]
        scores[rows], inside[rows] = np.maximum(scores[rows], min(spell.probability, 0.999)), True
        jumps = [jump for jump in jumps if not spell.first <= jump.row <= spell.stop]
        edges += [spell.first, spell.stop] * (length >= incidents.SHORTEST)
    spikes = spikes[~inside[spikes]]
    for spell in incidents.spike_runs(spikes, scores):
        rows = slice(spell.first, spell.stop)
        events.append(_departure(columns, "incident", spell))
        scores[rows], inside[rows] = np.maximum(scores[rows], min(spell.probability, 0.9)), True
    for row in spikes[~inside[spikes]].tolist():
        events.append(_departure(columns, "spike", incidents.Spell(row, row + 1, scores[row])))
    for jump in jumps:
        if jump.probability > 0.5:
            events.append(changes.jump_event(model, jump, mean, reach))
            edges.append(jump.row)
        elif jump.kind == KICK:
            scores[jump.row] = max(scores[jump.row], 0.49)
    for event in changes.noise_changes(model, reach):
        events.append(event)
        if all(abs(event.row - row) > 5 for row in edges):
            edges.append(event.row)
            assert model.volatility is not None
            near = slice(max(event.row - 20, 0), event.row + 20)
            chances[near] = np.maximum(chances[near], model.volatility.leaps[near])
    inside[spikes] = True
    for name, values in (
        ("anomaly_score", np.where(inside, scores, np.minimum(scores, 0.5))),
        ("change_probability", chances),
    ):
        np.maximum(columns[name][:count], values, out=columns[name][:count])
    columns["is_anomaly"][:count] |= inside
    columns["is_change"][edges] = True
    return events


def _departure(columns: Columns, kind: str, spell: incidents.Spell) -> Event:
    """Readings that were left out of the estimate, by their mean distance from it."""
    rows = slice(spell.first, spell.stop)
    seen = ~np.isnan(columns["observed"][rows])
    size, lower, upper = (
        float((columns["observed"][rows] - columns[name][rows])[seen].mean())
        for name in ("estimate", "upper", "lower")
    )
    return Event(spell.first, kind, size, spell.probability, lower, upper, spell.stop - spell.first)  # type: ignore[arg-type]


def _stuck_event(columns: Columns, run: StuckRun) -> Event:
    """A series that sits at zero has stopped, which is an incident; at another value, its sensor is stuck."""
    rows = slice(run.first, run.stop)
    probability = float(incidents.ranking_probability(special.logit(min(run.probability, 1.0 - 1e-12))))
    columns["anomaly_score"][rows], columns["is_anomaly"][rows] = probability, True
    kind = "stuck" if columns["observed"][run.stop - 1] else "incident"
    return _departure(columns, kind, incidents.Spell(run.first, run.stop, probability))


def _while_stuck(
    reading: predictive.Marginals, run: StuckRun, value: float, levels: Floats, counts: bool
) -> predictive.Marginals:
    """A run that has lasted L rows goes on for h more with probability L / (L + h), as its prior implies."""
    centre, quantiles = reading.centre[run.stop :], reading.quantiles[:, run.stop :]
    lasting = (run.stop - run.first) / (run.stop - run.first + np.arange(1.0, len(centre) + 1))
    tails = np.where(quantiles < value, levels[:, None], 1.0 - levels[:, None])
    # A quantile leaves the stuck value once the resumed readings on its side outweigh its tail.
    resumed = np.where((quantiles < value) == (centre < value), 1.0, 0.5)
    quantiles[(1.0 - lasting) * resumed < tails] = value
    centre += (value - centre) * (lasting if counts else lasting > 0.5)
    return reading


def _as_amount(event: Event, amounts: Model, mean: Floats) -> Event:
    """A change in how often readings are above zero, as one in their mean."""
    if event.kind in ("spike", "noise"):
        return event
    amount = float(amounts.likelihood.original(mean[min(event.row, len(mean) - 1)]))
    return event._replace(size=event.size * amount, lower=event.lower * amount, upper=event.upper * amount)


def _scores(model: Model) -> Floats | None:
    if model.likelihood.of_rate:
        return None
    mean, _, var = predictive.one_step_moments(model)
    return np.asarray((model.sites - mean) / np.sqrt(var))

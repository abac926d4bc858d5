"""A posterior's events as `track` reports them: a list, and each row's scores and flags."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.tracker import changes, incidents, predictive
from priorly.tracker.kernels.layout import KICK
from priorly.tracker.model import Model
from priorly.tracker.modes import Candidate
from priorly.tracker.outcome import Event
from priorly.tracker.selection import Posterior
from priorly.tracker.stuck import StuckRun

Columns = dict[str, np.ndarray]


def report_events(
    columns: Columns, posterior: Posterior, jumps: Sequence[changes.Jump], sharp: Floats, reach: float
) -> list[Event]:
    """`columns` has the estimates. `sharp` is the standard signal, and intervals are `reach` sds wide."""
    best = posterior.best
    events = _events(columns, best, jumps, sharp, reach)
    if (occurrence := posterior.occurrence) is not None:
        mean = predictive.smoothed_moments(occurrence).mean
        found = _events(columns, occurrence, changes.find_jumps(occurrence, list[Candidate]()), mean, reach)
        events += [_as_amount(one, best, sharp) for one in found]
    events += [_stuck_event(columns, run) for run in posterior.stuck]
    return sorted(events)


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


def _as_amount(event: Event, amounts: Model, mean: Floats) -> Event:
    """A change in how often readings are above zero, as one in their mean."""
    if event.kind in ("spike", "noise"):
        return event
    amount = float(amounts.likelihood.original(mean[min(event.row, len(mean) - 1)]))
    return event._replace(size=event.size * amount, lower=event.lower * amount, upper=event.upper * amount)

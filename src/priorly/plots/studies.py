"""Pictures of how models fared across participants."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from priorly._arrays import Floats
from priorly.plots.canvas import BLUE, INK, PALETTE, literal, panels

_MOST_NAMES = 40
_COLUMNS = 4


def plot_selection(
    models: Sequence[str],
    shares: tuple[Floats, Floats, Floats] | None,
    exceedance: Floats,
    participants: Sequence[str],
    probability: Floats,
) -> Figure:
    """`shares` holds each model's mean share and the ends of its interval; None for a single model."""
    figure, (group, each) = panels(2)
    mean, low, high = shares or (np.ones(1),) * 3
    places, colours = np.arange(len(models)), [PALETTE[index % len(PALETTE)] for index in range(len(models))]
    group.bar(places, mean, 0.6, yerr=np.maximum([mean - low, high - mean], 0), color=colours, ecolor=INK)
    labels = [
        f"{literal(name)}\nexceedance {chance:.2f}" for name, chance in zip(models, exceedance, strict=True)
    ]
    group.set_xticks(places, labels)
    group.set(ylabel="share of the population", ylim=(0, 1))
    order = np.lexsort([-probability.max(axis=1), probability.argmax(axis=1)])
    edges, stacked = np.arange(len(order) + 1) - 0.5, probability[order].T
    each.stackplot(edges, np.column_stack([stacked, stacked[:, -1]]), colors=colours, step="post")
    each.set(xlabel="participant", ylabel="probability of each model", xlim=edges[[0, -1]], ylim=(0, 1))
    if len(order) <= _MOST_NAMES:
        each.set_xticks(
            np.arange(len(order)), [literal(participants[who])[:20] for who in order], rotation=90
        )
    else:
        each.set_xticks([])
    return figure


def plot_estimates(estimates: Mapping[tuple[str, str], Floats]) -> Figure:
    figure, axes = _grid(len(estimates))
    for panel, ((model, name), values) in zip(axes, estimates.items(), strict=True):
        known = values[~np.isnan(values)]
        if _spans_decades(known):
            panel.hist(known, np.geomspace(known.min(), known.max(), 16).tolist(), color=BLUE)
            panel.set_xscale("log")
        else:
            panel.hist(
                known, 15 if len(known) and np.ptp(known) > 1e-9 * np.abs(known).max() else 1, color=BLUE
            )
        panel.set_title(literal(f"{model}: {name}"), loc="left", fontsize=9)
    return figure


def plot_participant(inputs: Floats, responses: Floats | None, beliefs: Mapping[str, Floats]) -> Figure:
    figure, (panel,) = panels()
    panel.plot(inputs, ".", color=INK, markersize=3, label="input")
    if responses is not None:
        is_choice = np.isin(responses[~np.isnan(responses)], (0, 1)).all()
        shown = 1.12 * responses - 0.06 if is_choice else responses  # clear of the inputs
        panel.plot(shown, "|" if is_choice else "x", color="black", markersize=4, alpha=0.6, label="response")
    for name, values in beliefs.items():
        panel.plot(values, linewidth=1.1, label=literal(name))
    panel.set_xlabel("trial, by block and cue")
    panel.legend(frameon=False, ncols=6, loc="lower left", bbox_to_anchor=(0, 1))
    return figure


def plot_recovery(
    models: Sequence[str], confusion: Floats, pairs: Mapping[tuple[str, str], tuple[Floats, Floats]]
) -> Figure:
    figure, (matrix, *axes) = _grid(1 + len(pairs))
    matrix.imshow(confusion, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(confusion):
        colour = "white" if share > 0.5 else INK
        matrix.text(column, row, f"{share:.2f}", ha="center", va="center", color=colour, fontsize=7)
    names = [literal(name) for name in models]
    matrix.set_xticks(range(len(models)), names, rotation=30, ha="right", fontsize=8)
    matrix.set_yticks(range(len(models)), names, fontsize=8)
    matrix.set(xlabel="best fit", ylabel="simulated from")
    matrix.grid(False)
    for panel, ((model, name), (true, estimate)) in zip(axes, pairs.items(), strict=True):
        panel.plot(true, estimate, ".", color=BLUE)
        panel.plot(np.sort(true), np.sort(true), color=INK, linewidth=0.8)
        if _spans_decades(np.append(true, estimate)):
            panel.set(xscale="log", yscale="log")
        panel.set(xlabel="true", ylabel="estimate")
        panel.set_title(literal(f"{model}: {name}"), loc="left", fontsize=9)
    return figure


def _grid(count: int) -> tuple[Figure, list[Axes]]:
    figure, axes = panels(math.ceil(count / _COLUMNS), min(count, _COLUMNS), height=2.5)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def _spans_decades(values: Floats) -> bool:
    return bool(len(values) and values.min() > 0 and values.max() > 30 * values.min())

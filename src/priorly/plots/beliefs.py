"""Pictures of beliefs, from plain arrays."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from priorly._arrays import Floats
from priorly.plots.canvas import BLUE, literal, panels


class Curves(NamedTuple):
    """Densities or masses, one per column."""

    labels: list[str]
    points: Floats
    heights: Floats
    discrete: bool = False


class Ranges(NamedTuple):
    """Many entries, each as a centre and a 95% interval."""

    centre: Floats
    lower: Floats
    upper: Floats


def plot_panels(contents: Mapping[str, Curves | Ranges]) -> Figure:
    columns = min(max(len(contents), 1), 3)
    figure, axes = panels(max(math.ceil(len(contents) / columns), 1), columns, width=2.5 + 3 * columns)
    for panel, (name, content) in zip(axes, contents.items(), strict=False):
        panel.set_title(literal(name), loc="left", fontsize=10)
        if isinstance(content, Curves):
            draw_curves(panel, content)
        else:
            draw_ranges(panel, content)
    for panel in axes[len(contents) :]:
        panel.set_visible(False)
    return figure


def draw_curves(panel: Axes, curves: Curves) -> None:
    for label, points, heights in zip(curves.labels, curves.points.T, curves.heights.T, strict=True):
        (line,) = panel.plot(points, heights, "o" if curves.discrete else "-", label=literal(label), ms=4)
        if curves.discrete:
            panel.vlines(points, 0, heights, color=line.get_color(), alpha=0.5)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        else:
            panel.fill_between(points, heights, color=line.get_color(), alpha=0.15)
    panel.set_ylim(bottom=0)
    panel.set_ylabel("probability" if curves.discrete else "density")
    if len(curves.labels) > 1:
        panel.legend(frameon=False, fontsize=8)


def draw_ranges(panel: Axes, ranges: Ranges) -> None:
    positions = np.arange(len(ranges.centre))
    if len(positions) <= 60:
        panel.vlines(positions, ranges.lower, ranges.upper, color=BLUE, alpha=0.5)
        panel.plot(positions, ranges.centre, "o", color=BLUE, ms=4)
    else:
        panel.fill_between(positions, ranges.lower, ranges.upper, color=BLUE, alpha=0.2, linewidth=0)
        panel.plot(positions, ranges.centre, color=BLUE, linewidth=1)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(xlabel="entry", ylabel="median and 95% interval")


def plot_replicates(contents: Mapping[str, tuple[Floats, Floats]], discrete: set[str]) -> Figure:
    """For each variable, the share of its data in each bin, over bands for its (draw, row) replicates."""
    figure, axes = panels(max(len(contents), 1), 1, width=7)
    for panel, (name, (data, replicates)) in zip(axes, contents.items(), strict=False):
        low, high = np.quantile(np.nan_to_num(replicates), [0.005, 0.995])
        reach = 3 * np.ptp(data) or np.inf  # a vague prior's replicates would squeeze the data into one bin
        low, high = (
            np.clip(low, data.min() - reach, data.min()),
            np.clip(high, data.max(), data.max() + reach),
        )
        bins = int(np.clip(2 * math.sqrt(len(data)), 8, 50))
        step = math.ceil((high - low + 1) / 60)
        edges = (
            np.arange(low - 0.5, high + step, step)
            if name in discrete
            else np.histogram_bin_edges([low, high], bins)
        )
        shares = np.array([np.histogram(values, edges)[0] / len(data) for values in (data, *replicates)])
        for level, alpha in ((0.95, 0.2), (0.5, 0.35)):
            lower, upper = np.quantile(shares[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)
            panel.stairs(
                upper,
                edges,
                baseline=lower,
                fill=True,
                color=BLUE,
                alpha=alpha,
                label=f"replicates, {level:.0%}",
            )
        panel.stairs(shares[0], edges, color="black", linewidth=1.5, label="data")
        panel.set_title(literal(name), loc="left", fontsize=10)
        panel.set_ylabel("share of rows")
        panel.legend(frameon=False, fontsize=8)
    return figure

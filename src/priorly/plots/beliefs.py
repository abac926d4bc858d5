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

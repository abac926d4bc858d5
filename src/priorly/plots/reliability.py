"""Reliability diagrams: how often a classifier is right, against how sure it was."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from priorly.plots.canvas import INK, literal, panels

ReliabilityCurves = Mapping[
    str, tuple[Any, Any, Any]
]  # per label: each bin's confidence, accuracy and number of rows


def plot_reliability(curves: ReliabilityCurves) -> Figure:
    figure, (panel,) = panels(width=4.8, height=4.5)
    draw_reliability(panel, curves)
    return figure


def draw_reliability(panel: Axes, curves: ReliabilityCurves) -> None:
    """A marker's area grows with the rows in its bin. Below the diagonal, the classifier is too sure."""
    panel.plot([0, 1], [0, 1], color=INK, linewidth=0.8, linestyle="--")
    for label, (confidence, accuracy, rows) in curves.items():
        (line,) = panel.plot(confidence, accuracy, label=literal(label))
        panel.scatter(confidence, accuracy, s=6 + 200 * rows / np.sum(rows), color=line.get_color())
    panel.set(xlabel="confidence", ylabel="share correct", xlim=(0, 1.04), ylim=(-0.02, 1.04))
    panel.legend(frameon=False, loc="upper left")

"""Pictures of the groups' means, from plain arrays."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from priorly._arrays import Floats
from priorly.plots.canvas import BLUE, literal, panels

_LONGEST_LABEL = 60


def plot_densities(
    title: str,
    labels: Sequence[str],
    x: Floats,
    densities: Floats,
    lower: Floats,
    upper: Floats,
    level: float,
    percent: bool,
) -> Figure:
    """One curve for each column of `x`, shaded over its interval."""
    figure, (panel,) = panels(width=8, height=4)
    for points, heights, low, high in zip(x.T, densities.T, lower, upper, strict=True):
        (line,) = panel.plot(points, heights)
        inside = (points >= low) & (points <= high)
        panel.fill_between(points[inside], heights[inside], color=line.get_color(), alpha=0.2, linewidth=0)
    figure.legend(panel.lines, list(map(_label, labels)), loc="outside lower center", ncols=2, frameon=False)
    panel.set(yticks=[], ylabel="posterior density", ylim=(0, None))
    _finish(panel, title, f"shaded: {100 * level:g}% interval", percent)
    return figure


def plot_intervals(
    title: str, labels: Sequence[str], mean: Floats, lower: Floats, upper: Floats, level: float, percent: bool
) -> Figure:
    """One line for each group, from the top down."""
    figure, (panel,) = panels(width=8, height=1.4 + 0.16 * len(labels))
    rows = range(len(labels))
    panel.hlines(rows, lower, upper, color=BLUE, alpha=0.5, linewidth=2)
    panel.plot(mean, rows, "o", color=BLUE, markersize=4)
    panel.set_yticks(rows, list(map(_label, labels)), fontsize=8)
    panel.set_ylim(len(labels), -1)
    _finish(panel, title, f"mean and {100 * level:g}% interval", percent)
    return figure


def _label(text: str) -> str:
    return literal(text if len(text) <= _LONGEST_LABEL else f"{text[:30]}…{text[-28:]}")


def _finish(panel: Axes, title: str, caption: str, percent: bool) -> None:
    panel.set_title(literal(title), loc="left")
    panel.set_xlabel(caption)
    if percent:
        panel.xaxis.set_major_formatter(PercentFormatter(1))

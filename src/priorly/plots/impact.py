"""The picture of an effect from some time on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from priorly.plots.canvas import BLUE, INK, ORANGE, literal, panels
from priorly.plots.tracking import mark_start, parted, thinned, time_axis

_BEFORE, _FEWEST_BEFORE = 3, 60  # the rows shown before the time, for each one after it, and at least


def plot_impact(
    name: str, times: Any, columns: Mapping[str, Any], start: int, level: float, time_name: str
) -> Figure:
    """`columns` are those of `impact`, and `start` is the first row that may have been affected."""
    figure, axes = panels(3, height=2.4, sharex=True)
    first = max(start - max(_BEFORE * (len(times) - start), _FEWEST_BEFORE), 0)
    rows, observed = first + thinned(columns["observed"][first:]), columns["observed"]
    ends = ("", "_lower", "_upper")
    expected = np.array([columns[f"expected{end}"] for end in ends])
    bands = expected, observed - expected[[0, 2, 1]], np.array([columns[f"cumulative{end}"] for end in ends])
    for panel, band, title in zip(axes, bands, (name[:100], "Effect", "Running effect"), strict=True):
        for part, colour in ((rows[rows < start], BLUE), (rows[rows >= start], ORANGE)):
            when, middle, low, high = parted(times[part], *band[:, part])
            label = f"expected, {100 * level:g}%" if colour == ORANGE else "predicted from the rows before"
            panel.fill_between(when, low, high, color=colour, alpha=0.25, linewidth=0)
            panel.plot(when, middle, "o" if len(part) == 1 else "-", color=colour, lw=1.2, label=label)
            if len(part) == 1:
                panel.vlines(when, low, high, color=colour)
        mark_start(panel, times, start)
        panel.set_title(literal(title), loc="left", fontweight="bold" if panel is axes[0] else None)
    size = float(np.clip(45 / np.sqrt(len(rows)), 1.2, 4.0))
    axes[0].plot(times[rows], observed[rows], "o", color=INK, ms=size, mew=0, label="readings")
    for panel in axes[1:]:
        panel.axhline(0.0, color=INK, lw=0.8)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    if np.asarray(times).dtype.kind != "M":
        axes[-1].set_xlabel(literal(time_name))
    time_axis(axes[-1], times)
    return figure

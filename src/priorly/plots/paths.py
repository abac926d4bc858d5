"""Paths in the plane, with ellipses of uncertainty."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from priorly._arrays import Bools, Floats
from priorly.plots.canvas import BLUE, GREEN, INK, ORANGE, RED, literal, panels

_FAR = 3  # times the width of a path


class PlanarPath(NamedTuple):
    """Points are (time, 2). The last `ahead` of `mean` and `cov` are a forecast."""

    mean: Floats
    cov: Floats
    observed: Floats | None = None
    truth: Floats | None = None
    anomalies: Floats | None = None
    ahead: int = 0
    jumps: Bools | None = None  # the rows at which the line is broken
    gaps: Bools | None = None  # the rows that end a long time without readings


def draw_paths(
    paths: Mapping[str, PlanarPath], labels: Sequence[str], level: float, ellipses: int = 30
) -> Figure:
    """One panel for each path, under its name."""
    columns = min(len(paths), 2)
    figure, axes = panels(
        -(-len(paths) // columns), columns, width=4.0 + 4.0 * columns, height=8.0 - 1.5 * columns
    )
    for panel, (name, path) in zip(axes, paths.items(), strict=False):
        _draw_path(panel, path, level, ellipses)
        panel.set(xlabel=literal(labels[0]), ylabel=literal(labels[1]))
        panel.set_title(literal(name), loc="left")
    for unused in axes[len(paths) :]:
        unused.set_visible(False)
    legend = {
        label: handle
        for panel in axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend.keys(), frameon=False, ncols=4, loc="outside lower center")
    figure.set_layout_engine("constrained", w_pad=0.2)  # equal scales widen the ticks after the layout
    return figure


def _draw_path(panel: Axes, path: PlanarPath, level: float, ellipses: int) -> None:
    known = np.isfinite(np.abs(path.cov).sum(axis=(1, 2)))
    mean, end = np.where(known[:, None], path.mean, np.nan), len(path.mean) - path.ahead
    if path.observed is not None:
        panel.plot(*path.observed.T, ".", color=INK, markersize=3, alpha=0.5, label="observed")
    if path.truth is not None:
        panel.plot(*path.truth.T, color=GREEN, linewidth=1, label="truth")
    jumps, gaps = (np.flatnonzero([] if rows is None else rows) for rows in (path.jumps, path.gaps))
    line = np.insert(mean[:end], np.union1d(jumps, gaps), np.nan, axis=0)
    panel.plot(*line.T, color=BLUE, linewidth=1.3, label="estimate")
    if len(gaps):
        legs = np.stack([mean[gaps - 1], mean[gaps], np.full((len(gaps), 2), np.nan)], axis=1)
        panel.plot(*legs.reshape(-1, 2).T, ":", color=BLUE, linewidth=0.8, label="no readings")
    panel.plot(*mean[known][:1].T, "o", color=BLUE, markerfacecolor="white", label="start")
    if path.ahead:
        panel.plot(*mean[end - 1 :].T, "--", color=ORANGE, linewidth=1.3, label="forecast")
    if path.anomalies is not None and len(path.anomalies):
        _draw_anomalies(panel, path.anomalies)
    rows = np.flatnonzero(known)
    shown = rows[np.linspace(len(rows) - 1, 0, min(max(ellipses, 0), len(rows))).round().astype(int)]
    radius = math.sqrt(-2 * math.log1p(-level))  # the chi-squared quantile in two dimensions
    for row in shown:
        variances, directions = np.linalg.eigh(path.cov[row])
        width, height = 2 * radius * np.sqrt(np.maximum(variances, 0.0))
        angle, colour = math.degrees(math.atan2(*directions[::-1, 0])), ORANGE if row >= end else BLUE
        label = f"{100 * level:g}% region" if row == shown[-1] else None
        outline = Ellipse(
            mean[row],
            width,
            height,
            angle=angle,
            facecolor=(colour, 0.12),
            edgecolor=(colour, 0.5),
            linewidth=0.6,
            label=label,
        )
        panel.add_patch(outline)
    panel.set_aspect("equal", adjustable="datalim")
    panel.autoscale_view()


def _draw_anomalies(panel: Axes, points: Floats) -> None:
    """One that lies far beyond everything else would shrink the path to a dot, so it is only counted."""
    corners = panel.dataLim.get_points()
    far = (np.abs(points - corners.mean(axis=0)) > _FAR * np.ptp(corners, axis=0).max()).any(axis=1)
    label = f"anomaly ({far.sum():,} off the map)" if far.any() else "anomaly"
    panel.plot(*points[~far].T, "x", color=RED, label=label)

"""Pictures of a tracked series."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from priorly._arrays import Floats
from priorly.plots.canvas import BLUE, INK, ORANGE, PURPLE, RED, literal, panels

_MOST_POINTS = 20_000


class Course(NamedTuple):
    """`columns` are those of `track`. The last `ahead` rows are the forecast."""

    name: str
    model: str
    times: Any
    columns: Mapping[str, Any]
    ahead: int


def plot_courses(courses: Sequence[Course], level: float, time_name: str) -> Figure:
    figure, axes = panels(len(courses), height=4.6 if len(courses) == 1 else 2.7)
    for panel, course in zip(axes, courses, strict=True):
        _draw_course(panel, course, f"{100 * level:g}%")
    if np.asarray(courses[0].times).dtype.kind != "M":
        axes[-1].set_xlabel(literal(time_name))
    legend = {
        name: mark for panel in axes for mark, name in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=6, frameon=False)
    return figure


def _draw_course(panel: Axes, course: Course, level: str) -> None:
    columns, times = course.columns, course.times
    count = len(times) - course.ahead
    past = _thinned(columns["observed"][:count])
    size = float(np.clip(60 / np.sqrt(len(past)), 1.2, 4.5))
    panel.plot(
        times[past], columns["observed"][past], "o", color=INK, ms=size, mew=0, alpha=0.5, label="readings"
    )
    bands = [(past, "estimate", "", BLUE, f"signal, {level}")]
    if course.ahead:
        ahead = count + _thinned(columns["predicted"][count:])
        bands.append((ahead, "predicted", "predicted_", ORANGE, f"forecast, {level}"))
    for rows, centre, prefix, colour, label in bands:
        lower, upper = columns[f"{prefix}lower"][rows], columns[f"{prefix}upper"][rows]
        when, middle, low, high = _parted(times[rows], columns[centre][rows], lower, upper)
        panel.fill_between(when, low, high, color=colour, alpha=0.25, linewidth=0)
        panel.plot(when, middle, "o" if len(rows) == 1 else "-", color=colour, lw=1.2, label=label)
        if len(rows) == 1:
            panel.vlines(times[rows], lower, upper, color=colour)
    if (odd := columns["is_anomaly"]).any():
        panel.plot(times[odd], columns["observed"][odd], "o", mfc="none", mec=RED, ms=6, label="anomaly")
    if (new := columns["is_change"]).any():
        style: dict[str, Any] = {"color": PURPLE, "linestyles": "dashed", "lw": 1.2, "zorder": 1}
        panel.vlines(times[new], 0, 1, transform=panel.get_xaxis_transform(), label="change", **style)
    words = textwrap.shorten(course.model[:1].upper() + course.model[1:], 135, placeholder="...")
    panel.set_title(literal(course.name[:100]), loc="left", fontweight="bold", pad=18)
    panel.annotate(literal(words), (0, 1), (0, 5), "axes fraction", "offset points", fontsize=8.5, color=INK)
    _time_axis(panel, times)


def plot_parts(times: Any, parts: Mapping[str, Floats]) -> Figure:
    figure, axes = panels(len(parts), height=1.6, sharex=True)
    for panel, (name, values) in zip(axes, parts.items(), strict=True):
        rows, last = _thinned(values), panel is axes[-1]
        line = _parted(times[rows], values[rows])
        panel.plot(*line, "." if last else "-", color=INK if last else BLUE, lw=1, ms=2)
        panel.set_title(literal(name), loc="left", fontsize=10)
    _time_axis(axes[-1], times)
    return figure


def plot_calibration(levels: Floats, scores: Floats) -> Figure:
    """`levels` holds, for each reading, the narrowest central interval that would have held it."""
    figure, (left, right) = panels(1, 2, height=3.0)
    grid = np.linspace(0, 1, 101)
    left.plot([0, 100], [0, 100], color=INK, lw=0.8, ls="dashed")
    left.plot(100 * grid, 100 * np.searchsorted(np.sort(levels), grid) / len(levels))
    left.set(xlabel="interval (%)", ylabel="readings inside (%)")
    centred, lags = scores - scores.mean(), np.arange(1, min(30, len(scores) // 3) + 1)
    right.bar(lags, [centred[lag:] @ centred[:-lag] / (centred @ centred or 1.0) for lag in lags])
    right.axhspan(-2 / len(scores) ** 0.5, 2 / len(scores) ** 0.5, color=INK, alpha=0.12, linewidth=0)
    right.set(xlabel="lag (rows)", ylabel="correlation of errors", ylim=(-0.6, 0.6))
    return figure


def _time_axis(panel: Axes, times: Any) -> None:
    panel.margins(x=0.01)
    if np.asarray(times).dtype.kind == "M":
        locator: Any = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _parted(times: Any, *lines: Floats) -> list[Any]:
    """With a blank in each long gap between rows, across which a line would claim too much."""
    gaps = np.diff(times, append=times[-1:]).astype(float)
    long = np.flatnonzero(gaps > max(10 * np.median(gaps), 0.02 * gaps.sum()))
    return [np.insert(times, long + 1, times[long]), *(np.insert(line, long + 1, np.nan) for line in lines)]


def _thinned(values: Floats) -> Any:
    """The rows to draw: all, or else the first, lowest and highest of each of many blocks."""
    size = -(-3 * len(values) // _MOST_POINTS)
    if size <= 3:
        return np.arange(len(values))
    starts = np.arange(0, len(values) - size + 1, size)
    blocks = values[: len(starts) * size].reshape(-1, size)
    lowest, highest = (
        np.nan_to_num(blocks, nan=np.inf).argmin(axis=1),
        np.nan_to_num(blocks, nan=-np.inf).argmax(axis=1),
    )
    return np.unique(np.concatenate([starts, starts + lowest, starts + highest, [len(values) - 1]]))

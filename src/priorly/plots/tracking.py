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
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=7, frameon=False)
    return figure


def _draw_course(panel: Axes, course: Course, level: str) -> None:
    columns, times = course.columns, course.times
    count = len(times) - course.ahead
    past = thinned(columns["observed"][:count])
    size = float(np.clip(60 / np.sqrt(len(past)), 1.2, 4.5))
    panel.plot(
        times[past], columns["observed"][past], "o", color=INK, ms=size, mew=0, alpha=0.5, label="readings"
    )
    bands = [(past, "estimate", "", BLUE, f"signal, {level}")]
    if course.ahead:
        ahead = count + thinned(columns["predicted"][count:])
        bands.append((ahead, "predicted", "predicted_", ORANGE, f"forecast, {level}"))
        mark_start(panel, times, count, "forecast starts")
    for rows, centre, prefix, colour, label in bands:
        lower, upper = columns[f"{prefix}lower"][rows], columns[f"{prefix}upper"][rows]
        when, middle, low, high = parted(times[rows], columns[centre][rows], lower, upper)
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
    time_axis(panel, times)


def mark_start(panel: Axes, times: Any, row: int, label: str | None = None) -> None:
    """A line between this row and the one before."""
    times = np.asarray(times[row - 1 : row + 1])
    times = times.astype("M8[us]") if times.dtype.kind == "M" else times
    panel.axvline(times[0] + (times[1] - times[0]) / 2, color=INK, lw=0.9, ls="dotted", label=label)


def plot_parts(times: Any, parts: Mapping[str, Floats], ahead: int = 0) -> Figure:
    """A panel for each part. The last is drawn as points. The last `ahead` rows are the forecast."""
    figure, axes = panels(len(parts), height=min(1.6, 300 / len(parts)), sharex=True)
    for panel, (name, values) in zip(axes, parts.items(), strict=True):
        rows, last = thinned(values), panel is axes[-1]
        line = parted(times[rows], values[rows])
        panel.plot(*line, "." if last else "-", color=INK if last else BLUE, lw=1, ms=2)
        panel.set_title(literal(name), loc="left", fontsize=10)
        if ahead:
            mark_start(panel, times, len(times) - ahead)
    time_axis(axes[-1], times)
    return figure


def plot_curves(curves: Mapping[str, Floats]) -> Figure:
    """Each curve has four rows: the regressor's values, their effects, and the ends of the intervals."""
    figure, axes = panels(len(curves), width=7.0, height=2.6)
    for panel, (name, (values, effects, lower, upper)) in zip(axes, curves.items(), strict=True):
        panel.fill_between(values, lower, upper, color=BLUE, alpha=0.25, linewidth=0)
        panel.plot(values, effects, color=BLUE)
        panel.set(xlabel=literal(name), ylabel="effect")
    return figure


def plot_backtest(scores: Mapping[str, Any], naive: str, level: float) -> Figure:
    """`scores` are by horizon."""
    figure, (left, middle, right) = panels(1, 3, height=3.0)
    horizons = scores["horizon"]
    style = "o-" if len(horizons) <= 30 else "-"
    left.plot(horizons, scores["error"], style, ms=3, label="forecast")
    left.plot(horizons, scores["naive_error"], style, ms=3, label=literal(naive))
    left.set(ylabel="mean absolute error", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    for panel, values, aim, name in (
        (middle, scores["bias"], 0.0, "bias (forecast less reading)"),
        (right, 100 * scores["coverage"], 100 * level, "readings inside (%)"),
    ):
        panel.axhline(aim, color=INK, lw=0.8, ls="dashed")
        panel.plot(horizons, values, style, ms=3)
        panel.set_ylabel(name)
    for panel in (left, middle, right):
        panel.set_xlabel("readings ahead")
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


def time_axis(panel: Axes, times: Any) -> None:
    panel.margins(x=0.01)
    if np.asarray(times).dtype.kind == "M":
        locator: Any = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def parted(times: Any, *lines: Floats) -> list[Any]:
    """With a blank in each long gap between rows, across which a line would claim too much."""
    gaps = np.diff(times, append=times[-1:]).astype(float)
    long = np.flatnonzero(gaps > max(10 * np.median(gaps), 0.02 * gaps.sum()))
    return [np.insert(times, long + 1, times[long]), *(np.insert(line, long + 1, np.nan) for line in lines)]


def thinned(values: Floats) -> Any:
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

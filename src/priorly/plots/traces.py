"""Pictures of what sequence models made of a series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from priorly._arrays import Floats
from priorly.plots.canvas import INK, PALETTE, literal, panels


def plot_trace(
    observed: Floats,
    centre: Floats,
    band: tuple[Any, Any],
    label: str,
    learning_rate: Floats | None,
    title: str,
) -> Figure:
    figure, axes = panels(1 if learning_rate is None else 2, sharex=True)
    _observations(axes[0], observed)
    middles, lows, highs = (_as_columns(values).T for values in (centre, *band))
    for index, (middle, low, high) in enumerate(zip(middles, lows, highs, strict=True)):
        colour = PALETTE[index % len(PALETTE)]
        axes[0].plot(
            middle, color=colour, linewidth=1.3, label=None if index else f"{label}, with 95% interval"
        )
        limits = axes[0].get_ylim()
        axes[0].fill_between(np.arange(len(middle)), low, high, color=colour, alpha=0.2, linewidth=0)
        axes[0].set_ylim(limits)  # a vague start must not flatten the rest
    axes[0].set_title(title, loc="left")
    axes[0].legend(frameon=False)
    if learning_rate is not None:
        axes[1].plot(_as_columns(learning_rate), linewidth=1)
        axes[1].set_ylabel("learning rate")
    axes[-1].set_xlabel("step")
    return figure


def plot_comparison(
    observed: Floats, predictions: Mapping[str, Floats], learning_rates: Mapping[str, Floats]
) -> Figure:
    """Of a model with several sensors, states or levels, the first is shown."""
    figure, (top, bottom) = panels(2, sharex=True)
    _observations(top, _as_columns(observed)[:, 0])
    for name, values in predictions.items():
        (line,) = top.plot(_as_columns(values)[:, 0], linewidth=1.1, label=literal(name))
        if name in learning_rates:
            bottom.plot(_as_columns(learning_rates[name])[:, 0], color=line.get_color(), linewidth=1.1)
    top.set_ylabel("prediction")
    top.legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    bottom.set(xlabel="step", ylabel="learning rate")
    return figure


def _observations(panel: Axes, observed: Floats) -> None:
    panel.plot(observed, ".", color=INK, markersize=3, alpha=0.5)[0].set_label("observed")


def _as_columns(values: Any) -> Floats:
    columns = np.reshape(values, (len(values), -1))
    return np.where(np.isfinite(columns), columns, np.nan)

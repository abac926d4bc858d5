"""The picture and the page of `track`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from priorly.jobs.track.summary import counted, event_text, tell, with_interval
from priorly.jobs.track.work import Detail
from priorly.plots.tracking import Course, plot_calibration, plot_courses, plot_parts
from priorly.tracker.outcome import ANOMALIES

if TYPE_CHECKING:
    from priorly.jobs.pages import Page
    from priorly.jobs.track.results import Tracking


def picture(result: "Tracking", details: Sequence[Detail]) -> Figure:
    ahead = result.work.forecast
    courses = [
        Course(one.name, one.outcome.words, one.axis.local(ahead), one.outcome.columns, ahead)
        for one in details
    ]
    return plot_courses(courses, result.work.level, result.time_name or "row")


def page(
    result: "Tracking", details: Sequence[Detail], opening: Callable[["Page"], None] | None = None
) -> "Page":
    """`opening` adds what comes before the series."""
    from priorly.jobs.pages import Page

    overview = result.overview
    report = Page(
        Path(result.source).name,
        f"{overview.height:,} series, {counted(int(overview['readings'].sum()), 'readings')}",
    )
    if result.notes:
        report.bullets(result.notes)
    if opening:
        opening(report)
    if overview.height > 1:
        report.heading("What needs attention")
        report.text("Series with recent changes and anomalies come first.")
        anchors = {detail.name: f"series-{index}" for index, detail in enumerate(details)}
        now = list(map(with_interval, overview["estimate"], overview["lower"], overview["upper"]))
        hidden = ("estimate", "lower", "upper", "attention", "model", "absent", "blank_regressors")
        shown = {name: overview[name] for name in overview if name not in hidden}
        report.table(
            shown | {"now": np.array(now, dtype=object)},
            [anchors.get(name) for name in overview["series"][:500]],
        )
    if result.failures:
        report.heading("Series without a result")
        report.bullets(f"{name}: {cause}" for name, cause in result.failures[:500])
    for index, detail in enumerate(details):
        _section(report, result, detail, f"series-{index}")
    return report


def _section(report: "Page", result: "Tracking", detail: Detail, anchor: str) -> None:
    axis, outcome = detail.axis, detail.outcome
    report.heading(detail.name, anchor)
    report.bullets(tell(result, detail, list_events=False))
    report.figure(picture(result, [detail]), "The readings, the signal with its interval, and the events.")
    if outcome.events:
        report.heading("Events", level=3)
        events = outcome.events[-500:]
        report.table(
            {
                "time": [axis.label(event.row) for event in events],
                "event": ["anomaly" if event.kind in ANOMALIES else "change" for event in events],
                "size": [event_text(event, axis) for event in events],
            }
        )
    if outcome.parts:
        report.heading("Components", level=3)
        left = outcome.columns["observed"][: len(axis.t)] - outcome.columns["estimate"][: len(axis.t)]
        figure = plot_parts(axis.local(), outcome.parts | {"left over": left})
        report.figure(figure, "What each part adds to the signal, and what is left over.")
    scores = np.empty(0) if outcome.scores is None else outcome.scores[~np.isnan(outcome.scores)]
    if len(scores) >= 10:
        columns = outcome.columns
        seen = ~np.isnan(columns["observed"] + columns["predicted_lower"])
        inside = (columns["predicted_lower"] <= columns["observed"]) & (
            columns["observed"] <= columns["predicted_upper"]
        )
        report.heading("Calibration", level=3)
        report.text(
            f"The {100 * result.work.level:g}% intervals, each made before its reading, held "
            f"{inside[seen].mean():.1%} of {seen.sum():,} readings. The model was fitted to them all."
        )
        figure = plot_calibration(2 * special.ndtr(np.abs(scores)) - 1, np.clip(scores, -4, 4))
        report.figure(
            figure, "Honest intervals follow the diagonal; errors that the model has used up are unrelated."
        )

"""The page of `impact`."""

from pathlib import Path

from matplotlib.figure import Figure

from priorly.jobs.impact.findings import ImpactFindings
from priorly.jobs.impact.summary import tell
from priorly.jobs.pages import Page


def page(result: ImpactFindings, figure: Figure) -> Page:
    report = Page(f"{result.name} from {result.axis.label(result.start)}", Path(result.source).name)
    report.bullets([*tell(result), *result.notes])
    report.figure(figure, "The series and what was expected of it, their difference, and its running sum.")
    report.text(
        "The difference is the effect of what happened only if nothing else changed at that time, "
        "and if it left the controls alone."
    )
    if result.placebos.height:
        report.heading("Placebos")
        report.text(
            "The same question at earlier times, before any widening. Each interval should hold zero."
        )
        report.table(result.placebos)
    if result.controls.height:
        report.heading("Controls")
        report.table(result.controls)
    report.heading("By row")
    rows = result.table.take(slice(result.start, None))
    report.table(rows)
    return report

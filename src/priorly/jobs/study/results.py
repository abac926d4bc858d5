"""The result of `study`."""

from dataclasses import dataclass

from priorly.cohorts.recovery import Recovery
from priorly.jobs.study.findings import Findings
from priorly.jobs.study.report import page, summary
from priorly.storage import FilePath


@dataclass(frozen=True, eq=False, repr=False)
class Study(Findings):
    """Every model's fit to every participant. `table` has a row for each, and `selection` compares them."""

    def report(self, path: FilePath, recovery: Recovery | None = None) -> None:
        """Write a self-contained page."""
        self._save(page(self, recovery), path)

    def summary(self) -> str:
        return summary(self)

"""What the summary and the report of `impact` are made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from priorly.distributions.families.weighted import Weighted
from priorly.jobs.results import Result
from priorly.tables.axis import TimeAxis
from priorly.tables.frames import Table


@dataclass(frozen=True, eq=False, repr=False)
class ImpactFindings(Result):
    """The fields of `Impact`, which describes them."""

    table: Table
    total: Weighted
    relative: Weighted
    probability: float
    detectable: float
    placebos: Table
    widening: float
    controls: Table
    name: str
    model: str
    axis: TimeAxis
    start: int
    level: float
    source: str
    time_name: str
    notes: Sequence[str]

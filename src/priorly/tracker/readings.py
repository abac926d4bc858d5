"""What the tracker is given: a series with its clock and its regressors, and the user's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Bools, Floats, Ints
from priorly.tracker.priors import PanelPrior


class Term(NamedTuple):
    """Columns of a regression, as (row, column), whose coefficients share one learned prior variance.

    `blank` marks the rows in which the columns are a guess. `labels` name the effect that each column is a
    part of, where that is not the term's own name: a holiday, an event, or a value of a text column.
    """

    name: Any  # a text, or the `Season` whose edges these are
    columns: Floats
    blank: Bools | None = None
    labels: tuple[str, ...] = ()

    def take(self, rows: slice | Ints) -> "Term":
        return self._replace(
            columns=self.columns[rows], blank=None if self.blank is None else self.blank[rows]
        )


class Readings(NamedTuple):
    """Rows in order of time. `y` is NaN where there is no reading; the rows after the last are forecast.

    `t` counts usual steps. `clock` does too, but leaps with daylight saving, as seasons do. `dates` are the
    local times, if the series has a calendar.
    """

    y: Floats
    t: Floats
    clock: Floats
    dates: Any = None
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, y: Floats, t: Floats | None = None) -> "Readings":
        t = np.arange(float(len(y))) if t is None else t
        return cls(y, t, t)

    def take(self, rows: slice | Ints) -> "Readings":
        dates = None if self.dates is None else self.dates[rows]
        terms = tuple(term.take(rows) for term in self.terms)
        return Readings(self.y[rows], self.t[rows], self.clock[rows], dates, terms)

    @property
    def past(self) -> int:
        """The number of rows up to the last reading."""
        return len(self.y) - int(np.isnan(self.y[::-1]).argmin())


@dataclass(frozen=True)
class Settings:
    """`periods` are the user's, in steps; None means to look for them, starting with the `calendar`'s."""

    structure: str = "auto"
    periods: tuple[float, ...] | None = None
    calendar: Mapping[float, str] = field(default_factory=dict)
    sensitivity: float = 1.0
    step: str = "step"  # in words
    panel: PanelPrior | None = None

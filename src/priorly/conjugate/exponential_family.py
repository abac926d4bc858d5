"""Exponential families whose conjugate prior adds up two sufficient statistics (Diaconis and Ylvisaker)."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from priorly._arrays import Floats, require
from priorly.conjugate.pair import Known, Pair, PairRows, stacked
from priorly.distributions.base import Distribution

_LARGE = 1e4  # for observations above this, the base measure and the kernel cancel to too few digits


class TwoStatisticPair(Pair):
    """A likelihood exp(counts(y) . T(parameter) + log_base(y)), where T is that of the prior's family.

    `counts` and `possible` take `(y, known)`, as numbers in compiled code or as arrays.
    """

    counts: ClassVar[Callable[..., tuple[Any, Any]]]
    possible: ClassVar[Callable[..., Any]]
    expected: ClassVar[str]

    @staticmethod
    def log_base(y: Any, known: Known) -> Any:
        raise NotImplementedError

    def likelihood(self, parameter: Any, known: Known) -> Distribution:
        raise NotImplementedError

    def conjugate(self, states: Floats) -> Any:
        """The Beta or Gamma that the states stand for."""
        raise NotImplementedError

    def log_kernel(self, summaries: Floats, parameter: Any) -> Any:
        """counts . T(parameter)."""
        raise NotImplementedError

    def centre(self, states: Floats) -> Any:
        return self.conjugate(states)._mean()

    def check(self, y: Floats, name: str = "y", known: Known = None) -> None:
        known = tuple(self.known.values()) if known is None else known
        with np.errstate(invalid="ignore"):
            require(type(self).possible(y, known) | np.isnan(y), y, name, self.expected)

    def summarise(self, rows: PairRows) -> Floats:
        return stacked(*map(rows.total, type(self).counts(rows.y, rows.known)))

    def from_totals(self, count: Any, total: Any, *, known_total: Any = None, scatter: Any = None) -> Floats:
        *others, last = self.known.values()
        return stacked(
            *self._total_counts(count, total, (*others, count * last if known_total is None else known_total))
        )

    def _total_counts(self, count: Any, total: Any, known: Known) -> tuple[Any, Any]:
        return type(self).counts(total, known)

    def log_rows(self, rows: PairRows, summaries: Floats, at: Floats) -> float:
        parameter = self.centre(at)
        if self.model.discrete and max(np.max(rows.y, initial=0), np.max(rows.known[-1], initial=0)) > _LARGE:
            return rows.sum(self.likelihood(rows.each(parameter), rows.known)._logpdf(rows.y))
        return rows.sum(self.log_base(rows.y, rows.known)) + float(
            self.log_kernel(summaries, parameter).sum()
        )

    def log_normaliser(self, states: Floats, at: Floats) -> Any:
        return -self.conjugate(states)._logpdf(self.centre(at))

"""The times of the day or week at which a series has rows at all, such as a shop's opening hours."""

import math
from typing import NamedTuple

import numpy as np

from priorly._arrays import Bools, Ints
from priorly.tables.notation.times import DAY

_MOST_STEPS = 2_000_000  # the latest, from which the hours are learned
_STRAY = 0.02  # the chance of a row at a closed time
_EXPLAINED = 0.5  # the share of the steps without a row that closing must account for


class OpeningHours(NamedTuple):
    """Which slots of a day or a week are open. The first starts at `origin`, on the local clock."""

    is_open: Bools
    step: int
    origin: int

    def slots(self, local: Ints) -> Ints:
        return np.asarray((local - self.origin + self.step // 2) // self.step % len(self.is_open))

    def holds(self, local: Ints) -> Bools:
        return np.asarray(self.is_open[self.slots(local)])

    def open_between(self, first: int, last: int) -> int:
        """The open steps from one time to another, both included."""
        cycles, rest = divmod((last - first + self.step // 2) // self.step + 1, len(self.is_open))
        return int(cycles * self.is_open.sum() + self.holds(first + self.step * np.arange(rest)).sum())


def find_opening_hours(local: Ints, step: int) -> OpeningHours | None:
    """`local` are times on a grid. Closed slots must explain its gaps better than chance does.

    A slot counts as closed only once it has been without a row twice.
    """
    if DAY % step or 7 * DAY // step > _MOST_STEPS:
        return None
    local = local[local > local[-1] - _MOST_STEPS * step]
    places = np.unique((local - local.min() + step // 2) // step)
    best, found, span = 0.0, None, int(places[-1]) + 1
    for size in (DAY // step, 7 * DAY // step):
        rows = np.bincount(places % size, minlength=size)
        chances = span // size + (np.arange(size) < span % size)
        usual = rows[rows > 0].sum() / chances[rows > 0].sum()
        closed = (rows < 0.25 * usual * chances) & (chances >= 2)
        if not closed.any() or (chances - rows)[closed].sum() < _EXPLAINED * (span - len(places)):
            continue
        gain = _log_likelihood(rows[~closed].sum(), chances[~closed].sum()) - _log_likelihood(
            len(places), span
        )
        gain += rows[closed].sum() * math.log(_STRAY) + (chances - rows)[closed].sum() * math.log1p(-_STRAY)
        gain -= np.count_nonzero(closed != np.roll(closed, 1)) * math.log(size) + 1.0
        if gain > best:
            best, found = gain, OpeningHours(~closed, step, int(local.min()))
    return found


def _log_likelihood(rows: int, chances: int) -> float:
    return sum(count * math.log(count / chances) for count in (rows, chances - rows) if count)

"""A job's work on some series, wherever it runs: what it gives back, and how a failure is contained."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from priorly.errors import PriorlyError
from priorly.tables.batches import Batch, Series
from priorly.tables.frames import Table


class Failure(NamedTuple):
    """A series that has no result, and why."""

    series: str
    cause: str


class Piece(NamedTuple):
    """What a job makes of some series: rows of output, anything else that it keeps, and failures."""

    rows: Table | None = None
    kept: Sequence[Any] = ()
    failures: Sequence[Failure] = ()

    @staticmethod
    def concat(pieces: Sequence["Piece"]) -> "Piece":
        tables = [piece.rows for piece in pieces if piece.rows is not None]
        return Piece(
            Table.concat(tables) if tables else None,
            [item for piece in pieces for item in piece.kept],
            [failure for piece in pieces for failure in piece.failures],
        )


Work: TypeAlias = Callable[[Sequence[Series]], Piece]


def guarded(batch: Batch, work: Work) -> Piece:
    """Apply `work` to the series whose cells could all be read."""
    series = list(batch)
    unread = Piece(failures=[Failure(one.name, one.fault) for one in series if one.fault])
    return Piece.concat([unread, *_isolating([one for one in series if not one.fault], work)])


def _isolating(series: Sequence[Series], work: Work) -> Iterator[Piece]:
    """If a call fails, take its series one at a time to find those at fault."""
    if not series:
        return
    try:
        yield work(series)
    except (PriorlyError, ArithmeticError, ValueError) as error:
        if len(series) > 1:
            for one in series:
                yield from _isolating([one], work)
        else:
            kind = "" if isinstance(error, PriorlyError) else f"{type(error).__name__}: "
            yield Piece(failures=[Failure(series[0].name, f"{kind}{error}")])

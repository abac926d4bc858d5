"""How a stream is written, as far as the user has said and its rows have shown. A saved state keeps it."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from priorly.tables.decisions.codes import Extremes


class ColumnEvidence(TypedDict):
    """What the cells of one numeric column have shown. Reading a row again changes none of it."""

    decimal: str | None
    extremes: Extremes
    words: list[str]  # that stood in place of a number
    shares: Literal["percent", "plain"] | None  # how the first number that could be a share was written
    measured: bool  # has held a number other than 0 and 1, so that `off` is not 0


def no_evidence() -> ColumnEvidence:
    return {"decimal": None, "extremes": [], "words": [], "shares": None, "measured": False}


@dataclass
class Conventions:
    """None means not yet known. The options are those of `ReadOptions`.

    Attributes:
        header: The names of all columns, for input that has no header. Empty if there never was one.
        clock: The kind of the times: "local", "utc" or "elapsed" (all in microseconds), or "number".
        numbers_mean: What a time written as a number means; one of the words of `time_format`.
        evidence: By name, for the value columns and for others that may show a code for missing.
    """

    time: list[str] | None = None
    value: list[str] | None = None
    by: list[str] | None = None
    regressors: list[str] | None = None
    missing: list[str] | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    header: list[str] | None = None
    clock: str | None = None
    numbers_mean: str | None = None
    evidence: dict[str, ColumnEvidence] = field(default_factory=dict)

"""What tracking one series yields."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from priorly._arrays import Floats

NUMBER_COLUMNS = ("estimate", "lower", "upper", "predicted", "predicted_lower", "predicted_upper")


class Event(NamedTuple):
    """`size` is in the data's units; for a bend, per usual step."""

    row: int
    kind: Literal["spike", "step", "bend"]
    size: float
    probability: float


@dataclass
class Outcome:
    """`columns` are those of `track` from `observed` on, with the forecast's rows at the end.

    Attributes:
        words: The model, for a person to read.
        parts: The estimate's components.
        scores: Each row's prediction error in standard deviations.
    """

    columns: dict[str, np.ndarray]
    events: list[Event] = field(default_factory=list)
    words: str = ""
    parts: dict[str, Floats] = field(default_factory=dict)
    scores: Floats | None = None
    periods: tuple[float, ...] = ()


def blank_columns(y: Floats, ahead: int) -> dict[str, np.ndarray]:
    count = len(y) + ahead
    numbers = np.full((len(NUMBER_COLUMNS) + 1, count), np.nan)
    numbers[0, : len(y)] = y
    chances, flags = np.zeros((2, count)), np.zeros((2, count), dtype=bool)
    chances[:, len(y) :] = np.nan
    return dict(zip(("observed", *NUMBER_COLUMNS), numbers, strict=True)) | {
        "anomaly_score": chances[0],
        "is_anomaly": flags[0],
        "change_probability": chances[1],
        "is_change": flags[1],
    }


def fill(columns: dict[str, np.ndarray], first: str, rows: slice, band: tuple[Floats, ...]) -> None:
    """Write a centre and its interval, where `first` is "estimate" or "predicted"."""
    for name, values in zip(NUMBER_COLUMNS[NUMBER_COLUMNS.index(first) :], band, strict=False):
        columns[name][rows] = np.where(np.isfinite(values), values, np.nan)

"""How a stream is read and modelled: what the user said, what the stream showed, and what a state keeps."""

from dataclasses import dataclass, fields
from typing import Any

from priorly.errors import InputError, StateFileError
from priorly.tables.notation.names import folded, shown
from priorly.tables.rows.conventions import Conventions
from priorly.tracker.occasions import Occasions, Span

DEFAULT_LEVEL, DEFAULT_THRESHOLD = 0.95, 0.5
_COLUMNS = ("time", "value", "by", "regressors")
_OPTIONS = ("level", "missing", "decimal", "date_order", "time_format", "holidays", "timezone")
_NEVER_ADDED = ("missing", "time_format", "regressors", "holidays", "timezone")


@dataclass
class Setup(Conventions):
    """None means not yet known. A later run that leaves an option out gets the saved one.

    Attributes:
        structure, periods: The model that `track` was asked for. Periods are in the unit of the times.
    """

    level: float | None = None
    threshold: float | None = None
    structure: str = "auto"
    periods: list[float] | None = None
    holidays: str | None = None
    events: list[Span] | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        for name in ("level", "threshold"):
            share = getattr(self, name)
            if share is not None and not (isinstance(share, float) and 0 < share < 1):
                raise InputError(f"--{name} is {share!r}, but must be between 0 and 1")

    @property
    def occasions(self) -> Occasions | None:
        if self.holidays is None and self.events is None:
            return None
        return Occasions(self.holidays, tuple((name, start, stop) for name, start, stop in self.events or ()))

    def to_record(self) -> dict[str, Any]:
        """A copy, which another thread may write while the stream goes on."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        return record | {"evidence": {name: dict(column) for name, column in self.evidence.items()}}

    def take_over(self, asked: "Setup", source: str) -> None:
        """Add what was `asked` for to this saved setup, or refuse if the two disagree."""
        for name in (*_COLUMNS, *_OPTIONS):
            saved, given = getattr(self, name), getattr(asked, name)
            if given is None:
                continue
            if saved is None and name not in _NEVER_ADDED:
                setattr(self, name, given)
            elif _plain(name, saved) != _plain(name, given):
                option = "--" + name.replace("_", "-").replace("regressors", "with")
                had = f"without {option}" if not saved else f"with {option} {_words(saved)}"
                raise StateFileError(
                    f"{source} was saved {had}, but this run has {_words(given) or 'none'}. "
                    "Leave the option out, or name another state file"
                )
        if asked.events is not None:
            if self.events is None and self.holidays is None:
                raise StateFileError(f"{source} was saved without --events. Name another state file")
            self.events = asked.events  # to which more may have been added
        self.threshold = asked.threshold or self.threshold  # it changes nothing that was learned


def _plain(name: str, setting: Any) -> Any:
    if not isinstance(setting, list):
        return setting
    parts = [
        folded(part) for entry in setting for part in (entry.split(",") if name in _COLUMNS else [entry])
    ]
    return parts if name in ("time", "by") else sorted(parts)


def _words(setting: Any) -> str:
    return shown(setting) if isinstance(setting, list) else str(setting)

"""An engine as a saved file. Numbers are packed by column, so that many keys save quickly and exactly."""

import base64
from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from priorly._arrays import Floats
from priorly.errors import StateFileError
from priorly.storage import FilePath, Storable, load
from priorly.streams.engine import Engine
from priorly.streams.marks import Mark
from priorly.streams.series import HISTORY, Series
from priorly.streams.setup import Setup
from priorly.tables.notation.names import tidy_key

#: Raise this whenever a number in a block moves or changes its meaning, in `stepping`, `surprise` or the
#: tracker's causal step. The readings are saved apart from the blocks, so new ones can be learned from them.
LAYOUT = 1


class WatchState(Storable):
    """What `watch --state` keeps. `pr.watch(state=...)` carries on from it."""

    def __init__(self, engine: Engine, record: dict[str, Any] | None = None) -> None:
        """The numbers are copied now, so the engine may move on while they are written."""
        self.engine, self._record = engine, record or _record_of(engine)

    def __repr__(self) -> str:
        return f"WatchState(value={self.engine.setup.value}, keys={len(self.engine.keys):,})"

    def to_record(self) -> dict[str, Any]:
        return self._record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        if record["layout"] != LAYOUT:
            raise StateFileError(f"its models have layout {record['layout']}, and need a newer Priorly")
        engine = Engine(Setup(**record["setup"]))
        keys = [engine.add(name and tidy_key(name)) for name in record["keys"]]
        marks, series = [key.mark for key in keys], [one for key in keys for one in key.series]
        for owners, names, columns in ((marks, Mark.NUMBERS, "marks"), (series, Series.NUMBERS, "series")):
            for name in names:
                _set_all(owners, name, _unpacked(record[columns][name]).tolist())
        for name in ("held", "strays"):
            _set_all(marks, name, (tuple(part.tolist()) for part in _parts(record[name])))
        for name in ("times", "values"):
            _set_all(series, name, (array("d", part.tobytes()) for part in _parts(record[name])))
        for one, saved in zip(series, _parts(record["blocks"]), strict=True):
            one.restore(saved)
        return cls(engine, record)


def load_engine(path: FilePath) -> Engine:
    state = load(path)
    if not isinstance(state, WatchState):
        raise StateFileError(f"{path} holds a {type(state).__name__}, not a state of watch")
    return state.engine


def _record_of(engine: Engine) -> dict[str, Any]:
    keys = engine.keys
    marks = [key.mark for key in keys.values()]
    series = [one for key in keys.values() for one in key.series]
    return {
        "layout": LAYOUT,
        "setup": engine.setup.to_record(),
        "keys": list(keys),
        "marks": {name: _packed([getattr(one, name) for one in marks]) for name in Mark.NUMBERS},
        "held": _ragged([one.held for one in marks]),
        "strays": _ragged([one.strays for one in marks]),
        "series": {name: _packed([getattr(one, name) for one in series]) for name in Series.NUMBERS},
        "times": _ragged([one.times[-HISTORY:] for one in series]),
        "values": _ragged([one.values[-HISTORY:] for one in series]),
        "blocks": _ragged([one.to_save() for one in series]),
    }


def _packed(numbers: Any) -> str:
    return base64.b64encode(np.ascontiguousarray(numbers, "<f8").data).decode()


def _unpacked(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text), "<f8").astype(np.float64, copy=False)


def _ragged(parts: Sequence[Any]) -> dict[str, str]:
    joined = np.frombuffer(
        b"".join(array("d", part) if type(part) is tuple else part for part in parts if len(part))
    )
    return {"lengths": _packed(list(map(len, parts))), "numbers": _packed(joined)}


def _parts(record: dict[str, str]) -> list[Floats]:
    numbers = _unpacked(record["numbers"])
    ends = accumulate(map(int, _unpacked(record["lengths"])), initial=0)
    return [numbers[start:stop] for start, stop in pairwise(ends)]


def _set_all(owners: Sequence[object], name: str, values: Iterable[Any]) -> None:
    for owner, value in zip(owners, values, strict=True):
        setattr(owner, name, value)

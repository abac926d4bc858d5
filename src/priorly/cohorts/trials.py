"""The trials of some participants, laid out as the streams in which learning runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from priorly._arrays import Bools, Floats, Ints, as_finite, as_observations, require
from priorly.errors import InputError

#: The columns with a fixed meaning. The others are named by the user.
INPUT, CUES, PAYOFFS = "<input>", "<x>", "<payoffs>"


@dataclass(frozen=True, eq=False)
class Trials:
    """Participants end to end. Each one's trials are grouped by block and cue, and otherwise in order.

    Attributes:
        columns: What the learners and the response models read.
        responses: An option's number from 0, or a report. NaN is a missed response.
        resets: Whether learning starts afresh on this trial.
        gaps: The time since the stream's last trial.
        positions: Each trial's place, from 0, among its participant's in the order given.
        bounds: Participant `i` has the rows from `bounds[i]` to `bounds[i + 1]`.
        options: How many options there are to choose from; 0 if the responses are reports.
    """

    columns: Mapping[str, Floats]
    responses: Floats
    resets: Bools
    gaps: Floats
    positions: Ints
    bounds: Ints
    options: int

    @classmethod
    def of_one(
        cls,
        columns: Mapping[str, Any],
        responses: Any,
        options: int,
        *,
        block: Any = None,
        cue: Any = None,
        reset: Any = None,
        t: Any = None,
    ) -> "Trials":
        """One participant. Learning restarts with each `block` and where `reset` is true, and runs
        separately for each `cue`."""
        answers = as_observations(responses, "responses")
        if answers.ndim != 1 or not len(answers):
            raise InputError(f"responses must hold one entry per trial, but has the shape {answers.shape}")
        numbers = {name: as_observations(values, name.strip("<>")) for name, values in columns.items()}
        for name, values in {**numbers, "block": block, "cue": cue, "reset": reset, "t": t}.items():
            if values is not None and np.shape(values)[:1] != answers.shape:
                raise InputError(
                    f"{name.strip('<>')} must have one entry for each of the {len(answers)} trials"
                )
        if options:
            valid = np.isnan(answers) | ((answers >= 0) & (answers < options) & (answers % 1 == 0))
            require(valid, answers, "responses", f"an option from 0 to {options - 1}, or missing")
        times = None if t is None else as_finite(t, "t")
        order, resets = _streams(len(answers), block, cue, reset, times)
        gaps = np.ones(len(answers))
        if times is not None:
            gaps = np.where(resets, 1.0, np.diff(times[order], prepend=0.0))
            if gaps.min() < 0:
                raise InputError(f"t[{order[gaps.argmin()]}] is earlier than the time before it")
        ordered = {name: values[order] for name, values in numbers.items()}
        return cls(ordered, answers[order], resets, gaps, order, np.array([0, len(answers)]), options)

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        first = parts[0]
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in first.columns}
        flat: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_TRIAL
        }
        bounds = np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]))
        return replace(first, columns=columns, bounds=bounds, **flat)

    def take(self, participants: Any) -> "Trials":
        """Some participants, by position. One may be taken several times."""
        lengths = self.lengths[participants]
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(bounds[-1]) + np.repeat(self.bounds[:-1][participants] - bounds[:-1], lengths)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(
            self, columns=columns, bounds=bounds, **{n: getattr(self, n)[rows] for n in _PER_TRIAL}
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    @cached_property
    def spans(self) -> Ints:
        return np.column_stack([self.bounds[:-1], self.bounds[1:]])

    @property
    def owners(self) -> Ints:
        """The participant of each row."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def file_order(self) -> Ints:
        """The rows, back in the order in which they were given."""
        return np.argsort(self.bounds[self.owners] + self.positions)

    @property
    def answered(self) -> Ints:
        """How many responses each participant gave."""
        return np.add.reduceat(~np.isnan(self.responses), self.bounds[:-1], dtype=np.int64)

    @property
    def previous(self) -> Floats:
        """The response on the stream's trial before; NaN at its start, and after a missed one."""
        return np.where(self.resets, np.nan, np.roll(self.responses, 1))

    def column(self, name: str) -> Floats:
        if name not in self.columns:
            raise InputError(f"the model reads {name.strip('<>')!r}, which was not given")
        return self.columns[name]

    def complete(self, name: str) -> Floats:
        """A column that a response model reads, which may lack a value only where the response does."""
        column = self.column(name)
        if column.ndim != 1:
            raise InputError(f"{name} must hold one number per trial")
        if (lacking := np.isnan(column) & ~np.isnan(self.responses)).any():
            raise InputError(f"{name} is missing on trial {self.positions[lacking.argmax()] + 1}")
        return np.where(np.isnan(column), 0.0, column)


_PER_TRIAL = ("responses", "resets", "gaps", "positions")


def _streams(count: int, block: Any, cue: Any, reset: Any, times: Floats | None) -> tuple[Ints, Bools]:
    """The order that puts each stream's trials together, and where in that order a stream starts."""
    keys = [np.zeros(count, np.int64)]
    if cue is not None:
        keys.append(_codes(cue, "cue"))
    if reset is not None:
        flags = np.nan_to_num(as_observations(reset, "reset"))
        require((flags == 0) | (flags == 1), flags, "reset", "0 or 1")
        keys.append(np.cumsum(flags, dtype=np.int64))
    if block is not None:
        labels = _codes(block, "block")
        # Times that start again in each block have interleaved the blocks.
        interleaved = times is not None and not np.diff(times).all()
        keys.append(labels if interleaved else _runs(labels))
    order = np.lexsort(keys)
    return order, np.asarray(np.diff(np.array(keys)[:, order], prepend=-1).any(axis=0))


def _runs(labels: Ints) -> Ints:
    runs = np.cumsum(np.diff(labels, prepend=labels[0]) != 0)
    sizes = np.bincount(runs)
    if len(sizes) > labels.max() + 1 and (sizes[:-1] == 1).sum() * 2 >= len(sizes) - 1:
        raise InputError(
            "half of the blocks are one trial long: name a column that flags new blocks with reset, "
            "and one whose values take turns with cue"
        )
    return runs


def _codes(values: Any, name: str) -> Ints:
    labels, seen = np.asarray(values, dtype=object).tolist(), dict[Any, int]()
    codes = np.array([seen.setdefault(label, len(seen)) for label in labels])
    for label, code in seen.items():
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise InputError(f"the {name} of trial {np.argmax(codes == code) + 1} is missing")
    return codes

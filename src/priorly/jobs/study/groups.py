"""Each group's population under each model, and the differences between groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from priorly._arrays import Floats, Ints
from priorly.cohorts.pooling import Population
from priorly.errors import InputError, ModelError
from priorly.jobs.study.reading import group_key
from priorly.tables.frames import Table
from priorly.tables.notation.names import shown

MOST_GROUPS = 20
_LEVELS = (0.5, 0.025, 0.975)  # the median, because a variance's draws have a very long tail


@dataclass(frozen=True, eq=False)
class Grouping:
    """Without a `column`, everyone is in one group."""

    column: str | None
    names: Sequence[str]
    members: Ints  # each participant's group

    @classmethod
    def of(cls, column: str | None, labels: Sequence[str]) -> "Grouping":
        """Labels that differ only in case, or in how a number is written, are one group."""
        spellings = {group_key(label): label for label in reversed(labels)}
        keys = sorted(spellings, key=lambda key: (isinstance(key, str), key))
        names = [spellings[key] for key in keys]
        if column is not None and not 2 <= len(keys) <= MOST_GROUPS:
            raise InputError(f"--group needs 2 to {MOST_GROUPS} groups, but {column!r} holds {shown(names)}")
        return cls(column, names, np.array([keys.index(group_key(label)) for label in labels]))

    def place_of(self, label: Any) -> int:
        keys = [group_key(name) for name in self.names]
        if group_key(str(label)) not in keys:
            raise InputError(f"there is no group {label!r}; the groups are {shown(self.names, MOST_GROUPS)}")
        return keys.index(group_key(str(label)))


@dataclass(frozen=True, eq=False)
class Populations:
    grouping: Grouping
    parameters: Mapping[str, Sequence[str]]  # by model
    found: Mapping[str, Mapping[int, Population]]  # by model and group

    def difference(self, model: str, parameter: str, first: int, second: int) -> Floats:
        """Draws of the first group's mean less the second's."""
        names, found = self.parameters[model], self.found[model]
        if parameter not in names:
            raise InputError(f"{model} has no fitted parameter {parameter!r}; it has {shown(names, 20)}")
        for group in {first, second} - found.keys():
            raise ModelError(f"{model} fits nobody in the group {self.grouping.names[group]!r}")
        column = names.index(parameter)
        return np.asarray(found[first].mean[:, column] - found[second].mean[:, column])

    def means(self) -> Table:
        rows = [
            (model, name, self.grouping.names[group], *_summary(one.mean[:, at]), np.median(one.sd[:, at]))
            for model, found in self.found.items()
            for at, name in enumerate(self.parameters[model])
            for group, one in found.items()
        ]
        return _table(("model", "parameter", "group", "mean", "lower", "upper", "sd"), rows)

    def differences(self) -> Table:
        rows, names = [], self.grouping.names
        for model, found in self.found.items():
            for name in self.parameters[model]:
                for second, first in combinations(found, 2):
                    draws = self.difference(model, name, first, second)
                    rows.append(
                        (model, name, names[first], names[second], *_summary(draws), np.mean(draws > 0))
                    )
        return _table(("model", "parameter", "a", "b", "difference", "lower", "upper", "prob_positive"), rows)

    @property
    def unreliable(self) -> list[str]:
        """The models for which some group's approximation failed its own checks."""
        return [name for name, found in self.found.items() if not all(p.is_reliable for p in found.values())]


def _summary(draws: Floats) -> tuple[float, ...]:
    return tuple(np.quantile(draws, _LEVELS).tolist())


def _table(names: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> Table:
    texts = names.index("lower") - 1
    columns = [[row[index] for row in rows] for index in range(len(names))]
    return Table(
        {name: np.array(columns[at], dtype=object if at < texts else float) for at, name in enumerate(names)}
    )

"""Which series go into which total."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import NamedTuple

from priorly.errors import InputError
from priorly.tables.frames import Column
from priorly.tables.series import SeriesView
from priorly.tables.sql.dataset import key_text

EACH_SERIES, EVERYTHING = "series", "total"
Opening = Callable[[], AbstractContextManager[SeriesView]]


class KeyGroups(NamedTuple):
    """`labels` gives each key's group. Without it, each series is its own.

    Where series have keys, the value `columns` are different quantities and are summed apart. Without keys,
    the columns are the series.
    """

    by: list[str]
    labels: Mapping[str, str] | None
    columns: Sequence[str]
    keyed: bool

    def name(self, series: str, key: str, column: str) -> str:
        if self.labels is None:
            return series
        return f"{self.labels[key]}/{column}" if self.keyed and len(self.columns) > 1 else self.labels[key]

    def sizes(self) -> Counter[str]:
        """The number of series in each group of several."""
        return Counter(self.name("", key, column) for key in self.labels or () for column in self.columns)

    def most_open(self) -> int:
        """The most groups that have begun and not ended at one time, as the series come in order."""
        labels = list((self.labels or {}).values())
        firsts = set({label: place for place, label in reversed(list(enumerate(labels)))}.values())
        lasts = set({label: place for place, label in enumerate(labels)}.values())
        changes = ((place in firsts) - (place - 1 in lasts) for place in range(len(labels)))
        return max(accumulate(changes), default=1) * (len(self.columns) if self.keyed else 1)


class Panel(NamedTuple):
    """The keys in order, the columns that they are made of, and the value columns.

    `opening` reads the input again, for a total by a column that is not part of the key.
    """

    keys: Column
    key_names: Sequence[str]
    columns: Sequence[str]
    opening: Opening | None

    @classmethod
    def of(cls, view: SeriesView, opening: Opening | None) -> "Panel":
        names = [one.name for one in view.keys]
        return cls(view.index[0], names, view.layout.values, opening if names else None)

    def groups(self, by: list[str], view: SeriesView | None = None) -> KeyGroups:
        each = by == [EACH_SERIES] and EACH_SERIES not in self.key_names
        return KeyGroups(by, None if each else self._labels(by, view), self.columns, bool(self.key_names))

    def _labels(self, by: list[str], view: SeriesView | None) -> dict[str, str]:
        keys: list[str] = self.keys.tolist()
        if not by:
            return dict.fromkeys(keys, EVERYTHING)
        parts = [key.split("/") for key in keys]
        if set(by) <= set(self.key_names) and all(len(one) == len(self.key_names) for one in parts):
            places = [self.key_names.index(name) for name in by]
            return {
                key: "/".join(one[place] for place in places) for key, one in zip(keys, parts, strict=True)
            }
        if view is None and self.opening is None:
            raise InputError(f"there is no total by {', '.join(by)}, since no column tells the series apart")
        with self.opening() if view is None and self.opening else nullcontext(view) as opened:
            assert opened is not None
            found = _read_labels(opened, by)
        if found.keys() != set(keys):
            raise InputError("the data have changed since they were tracked")
        return {key: found[key] for key in keys}


def _read_labels(view: SeriesView, by: list[str]) -> dict[str, str]:
    """Rows in which the columns are blank, as those of a forecast may be, take their series' label."""
    dataset = view.dataset
    fields = dataset.several(by, "--total")
    for field in fields:
        if field in (numbers.field for numbers in view.values):
            raise InputError(
                f"--total names the column to sum by, but {field.name!r} is being tracked; "
                "--value names the columns to track"
            )
    filled = " OR ".join(f"{one.text} IS NOT NULL" for one in fields)
    found = dataset.ask(
        f"""SELECT DISTINCT {key_text(view.keys)} AS key, {key_text(fields)} AS label, {filled} AS filled
        FROM {dataset.rows}""",
        """SELECT key, min(label) FILTER (filled), max(label) FILTER (filled), min(label)
        FROM parts GROUP BY 1 ORDER BY 1""",
    )
    for key, first, last, _ in found:
        if first != last:
            raise InputError(
                f"--total {', '.join(by)} needs one value for each series, but "
                f"{repr(key) if key else 'the series'} has both {first!r} and {last!r}; "
                "add the column to --by"
            )
    return {key: first or blank for key, first, _, blank in found}

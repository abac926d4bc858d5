"""Tables with one series a row and one column a time, as statistics offices publish them."""

from priorly.tables.cells import is_number
from priorly.tables.database import literal
from priorly.tables.dataset import Dataset, Field
from priorly.tables.names import mentions_time
from priorly.tables.stamps import is_stamp

_FEWEST_TIMES = 3


def turn_if_across(dataset: Dataset, by: list[str]) -> list[str]:
    """If most column names are times, make each of their cells a row. Return the key's name if so."""
    times = [
        one
        for one in dataset.fields
        if is_stamp(one.name) and not (is_number(one.name) and not "15" < one.name < "22")
    ]
    others = [one for one in dataset.fields if one not in times]
    if len(times) < max(_FEWEST_TIMES, len(others)) or any(
        mentions_time(one.name) or one.kind in ("date", "stamp", "zoned") for one in others
    ):
        return []
    sample = dataset.sample
    keys = (
        by
        or [one.name for one in others if len(set(sample[one])) == len(sample[one])][:1]
        or [one.name for one in others]
    )
    typed = all(one.kind == "number" for one in times)
    cells = ", ".join(f"{one.sql}::{'DOUBLE' if typed else 'VARCHAR'}" for one in times)
    names = ", ".join(literal(one.name) for one in times)
    kept = "".join(f"{one.sql}, " for one in others)
    dataset.rows = (
        f"(SELECT r, {kept}unnest([{names}]) AS heading, unnest([{cells}]) AS entry FROM {dataset.rows})"
    )
    dataset.fields = [
        Field("date", "heading"),
        Field("value", "entry", "number" if typed else "text"),
        *others,
    ]
    del dataset.sample
    dataset.note("The column names are times, so each row was read as a series.")
    return keys

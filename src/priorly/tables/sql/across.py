"""Tables with one column a time, as statistics offices publish them: a row is a series, or a year of one."""

from priorly.tables.database import literal
from priorly.tables.notation.names import mentions_time, time_role
from priorly.tables.notation.numbers import is_number
from priorly.tables.notation.times import MONTHS, is_stamp
from priorly.tables.sql.dataset import Dataset, Field, in_blocks

_FEWEST_TIMES = 3


def turn_if_across(dataset: Dataset, by: list[str]) -> list[str]:
    """If most column names are times, make each of their cells a row. Return the key's name if so."""
    months = [one for one in dataset.fields if one.name.casefold() in MONTHS]
    years = [one for one in dataset.fields if time_role(one.name) == "year"]
    if len(months) == 12 and years:
        headings = [f"{years[0].text} || '-{MONTHS[one.name.casefold()]:02}'" for one in months]
        _turn(dataset, months, headings, dataset.several(by, "--by"))
        dataset.note("The columns are months, so each row was read as a year of one series.")
        return by
    times = [
        one
        for one in dataset.fields
        if is_stamp(one.name) and not (is_number(one.name) and not "15" < one.name < "22")
    ]
    dated = set(times)
    others = [one for one in dataset.fields if one not in dated]
    if len(times) < max(_FEWEST_TIMES, len(others)) or any(
        mentions_time(one.name) or one.kind in ("date", "stamp", "zoned") for one in others
    ):
        return []
    distinct = [one.name for one in others if len(set(dataset.sample[one])) == len(dataset.sample[one])]
    _turn(dataset, times, [literal(one.name) for one in times], others)
    dataset.note("The column names are times, so each row was read as a series.")
    return by or distinct[:1] or [one.name for one in others]


def _turn(dataset: Dataset, times: list[Field], headings: list[str], kept: list[Field]) -> None:
    typed = all(one.kind == "number" for one in times)
    queries = []
    for fields, names in zip(in_blocks(times), in_blocks(headings), strict=True):
        cells = ", ".join(f"{one.sql}::{'DOUBLE' if typed else 'VARCHAR'}" for one in fields)
        selection = [one.sql for one in kept]
        selection += [f"unnest([{', '.join(names)}]) AS heading", f"unnest([{cells}]) AS entry"]
        queries.append(dataset.bound(f"SELECT r, {', '.join(selection)} FROM {dataset.rows}"))
    fields = [Field("date", "heading"), Field("value", "entry", "number" if typed else "text"), *kept]
    dataset.reshape(fields, f"({' UNION ALL '.join(queries)})")

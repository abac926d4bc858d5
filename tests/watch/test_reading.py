"""Streams as people and programs write them."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from watch.helpers import Pieces, column, noise, same, watched

import priorly as pr
from priorly.streams import engine
from priorly.tables.rows.lines import MAX_LINE_LENGTH

TIMES = [datetime(2024, 1, 13) + timedelta(hours=hours) for hours in range(80)]
VALUES = np.round(1000 + 10 * noise(80), 2).tolist()
PAIRS = list(zip(TIMES, VALUES, strict=True))


def table(header, line):
    return header + "".join(line(time, value) + "\n" for time, value in PAIRS)


def numbers(rows):
    return [row[2:] for row in rows]


CLEAN = table("time,v\n", lambda t, v: f"{t},{v}")
TWINS = {
    "no header": table("", lambda t, v: f"{t},{v}"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "titles and units": table("Plant 7\n# log\nSite,12\n\ntime,v\n,[kW]\n", lambda t, v: f"{t},{v}"),
    "blank lines": table("time,v\n", lambda t, v: f"{t},{v}\n\n,"),
    "header repeats": table("time,v\n", lambda t, v: f"{t},{v}\ntime,v"),
    "quotes": table('"time","v"\n', lambda t, v: f'"{t}","{v:,}"'),
    "spare cells": table("time, v,\n", lambda t, v: f"{t}, {v},"),
    "german": table(
        "Zeit;Wert\n", lambda t, v: f"{t:%d.%m.%Y %H:%M};{v}".replace(f";{v}", f";{v}".replace(".", ","))
    ),
    "american": table("time\tv\n", lambda t, v: f"{t:%m/%d/%Y %I:%M %p}\t{v}"),
    "spaces": table("time   v\n", lambda t, v: f"{t}   {v}"),
    "date and clock": table("date,time,v\n", lambda t, v: f"{t:%Y-%m-%d},{t:%H:%M},{v}"),
    "parts": table("year,month,day,hour,v\n", lambda t, v: f"{t.year},{t.month},{t.day},{t.hour},{v}"),
    "epoch": table("", lambda t, v: f"{t.replace(tzinfo=UTC).timestamp():.0f},{v}"),
    "offsets": table("time,v\n", lambda t, v: f"{t + timedelta(hours=t.day % 2)}+0{t.day % 2}:00,{v}"),
    "json": table("", lambda t, v: json.dumps({"v": v, "at": t.isoformat(), "unit": "kW"})),
}


@pytest.mark.parametrize("name", TWINS)
def test_twins_give_the_same_numbers(name):
    assert same(numbers(watched(TWINS[name])), numbers(watched(CLEAN)))


@pytest.mark.parametrize(
    "write",
    [
        lambda t: f"{t}",
        lambda t: f"{t:%Y-%m-%dT%H:%M:%S}Z",
        lambda t: f"{t}+00:00",
        lambda t: f"{t}+01:00",
        lambda t: f"{t}.{t.hour % 3:03}",
        lambda t: f"{t:%Y-%m-%d}",
        lambda t: f"{t:%Y%m%d%H%M}",
        lambda t: f"{t:%d%H}:30:00",
        lambda t: f"{t:%d%H}",
        lambda t: f"{int(t.timestamp())}",
        lambda t: f"{int(t.timestamp())}{t.hour % 3:03}",
        lambda t: f"{int(t.timestamp())}{t.hour:09}",
        lambda t: f"{t}".replace("-15 05", "-45 05"),
        lambda t: f"{t}".replace("-15 05:00:00", "-15 05:00:60"),
    ],
)
def test_times_read_together_equal_times_read_one_by_one(write):
    data = table("time,v\n", lambda t, v: f"{write(t)},{v}").encode()
    together, apart = (list(pr.watch(Pieces(data, cuts))) for cuts in ([60], range(0, len(data), 20)))
    assert same(together, apart)
    assert column(apart, "status").count("invalid") <= 1


@pytest.mark.parametrize(
    "source",
    [
        PAIRS,
        iter(PAIRS),
        {"time": TIMES, "v": VALUES},
        [{"time": time, "v": value} for time, value in PAIRS],
        pd.DataFrame({"time": TIMES, "v": VALUES}),
        pd.DataFrame({"v": VALUES}, index=TIMES),
        pd.Series(VALUES, index=TIMES),
        pl.DataFrame({"time": TIMES, "v": VALUES}),
        zip(np.array(TIMES, "M8[ns]"), np.array(VALUES), strict=True),
    ],
    ids=lambda source: type(source).__name__,
)
def test_python_sources_give_the_same_numbers(source):
    rows = list(pr.watch(source))
    assert same(numbers(rows), numbers(watched(CLEAN)))
    assert pd.Timestamp(rows[-1].time) == TIMES[-1]


def test_update_equals_the_stream_and_keys_are_apart(tmp_path):
    with pr.watch(state=tmp_path / "s.json") as watcher:
        rows = [watcher.update(v + shift, time=t, key=shift) for t, v in PAIRS for shift in (0, 7)]
    assert same(numbers(rows[::2]), numbers(watched(CLEAN)))
    assert rows[-1].series == "7"
    with pytest.raises(pr.InputError, match="closed"):
        watcher.update(1.0)
    with pr.watch(state=tmp_path / "s.json") as watcher:
        assert watcher.update(1.0, time=TIMES[0], key=7).status == "replayed"


def test_a_generator_is_not_read_ahead():
    given = []
    for count, _ in enumerate(pr.watch(given.append(value) or value for value in VALUES), start=1):
        assert len(given) == count


def test_cells_that_are_not_readings():
    cells = ["1.5", "", "NA", "nan", "-999", "-5", "abc", "inf", "1e200", "1,2,3"]
    rows = watched(["t,v\n", *(f"{t},{cell}\n" for t, cell in enumerate(cells))])
    assert column(rows, "status") == ["warming_up", *["missing"] * 4, "warming_up", *["invalid"] * 4]
    rows = watched("t,v\n1,-5\n2,-999\n3,err\n", missing=["-5", "ERR"])
    assert column(rows, "status") == ["missing", "warming_up", "missing"]
    assert column(watched("v\n-998\n-999\n\n"), "status") == ["warming_up", "warming_up", "missing"]


@pytest.mark.parametrize(
    "first", ["2024-01-12,oops", "2024-01-12,inf", "oops,1", "oops", "2024-01-12", "x,y,z"]
)
def test_a_bad_first_row_is_like_any_other(first):
    rows = watched(CLEAN.replace("\n", f"\n{first}\n", 1))
    assert rows[0].status == "invalid"
    assert same(rows[1:], watched(CLEAN))


@pytest.mark.parametrize("first", ['{"v": 1, "at', '1, "unit": "kW"}'])
def test_json_may_start_with_half_a_line(first):
    rows = watched(f"{first}\n{TWINS['json']}")
    assert rows[0].status == "invalid"
    assert same(rows[1:], watched(CLEAN))


def test_a_missing_reading_is_still_predicted():
    row = list(pr.watch([*VALUES, None]))[-1]
    assert row.status == "missing"
    assert row.predicted_lower < row.lower < 1000 < row.upper < row.predicted_upper


def test_json_lines_may_be_broken_or_partial():
    text = '{"t":1,"a":1,"b":2}\n{"t":2,"a":NaN}\n{"t":3,"a"\n[1]\n{"t":4,"a":{},"b":"7"}\n{"a":1}\n'
    assert column(watched(text), "status") == [
        *["warming_up"] * 2,
        *["missing"] * 2,
        *["invalid"] * 5,
        "warming_up",
        *["invalid"] * 2,
    ]


def test_series_are_named_as_track_names_them():
    text = "t,site,a,b\n1,x,1,2\n1,,3,4\n"
    assert column(watched(text, by="site"), "series") == ["x/a", "x/b", "(blank)/a", "(blank)/b"]
    assert column(watched(text, by="SITE", value="b"), "series") == ["x", "(blank)"]


def test_encodings():
    text = "t,city,v\n1,Zürich,1\n1,Zärich,2\n"
    assert column(watched(text.encode("utf-16"), by="city", encoding="utf-16"), "series") == [
        "Zürich",
        "Zärich",
    ]
    assert len(set(column(watched(text.encode("cp1252"), by="city"), "series"))) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("date,v\n01/02/2024,1\n", {}, "--date-order dmy or --date-order mdy"),
        ("time,temp\n1,1\n", {"value": "tmp"}, "Did you mean 'temp'"),
        ("2024-01-01,1\n", {"value": "temp"}, "no header"),
        pytest.param("1" * (MAX_LINE_LENGTH + 1), {}, "longer than the limit", id="endless"),
        ('[\n{"t": 1, "v": 2}\n]\n', {}, "JSON array"),
        ("a\nb\nc\nd\n", {}, "no row of numbers"),
        ("t,v\n1,2\n".encode("utf-16"), {}, "--encoding"),
        ("t,v\n1,2\n", {"threshold": 2}, "between 0 and 1"),
    ],
)
def test_what_cannot_be_read_is_named(text, options, message):
    with pytest.raises(pr.InputError, match=message):
        watched(text, **options)


def test_limits_cost_only_the_rows_past_them(monkeypatch):
    monkeypatch.setattr(engine, "MAX_SERIES", 2)
    long = "9" * MAX_LINE_LENGTH
    data = f"t,k,v\n1,a,1\n2,a,{long}\n3,{'k' * 1001},1\n4,b,1\n5,c,1\n6,a,1\n".encode()
    for cuts in ([], range(0, len(data), 65_536)):
        rows = list(pr.watch(Pieces(data, cuts), by="k"))
        assert [row.status == "invalid" for row in rows] == [False, True, True, False, True, False]

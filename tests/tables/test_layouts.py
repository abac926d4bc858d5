"""Each form of a small table must read as its clean twin does."""

import datetime
import gzip
import io
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from priorly import InputError
from priorly.tables.options import MAX_LINE_LENGTH

DATES = ["2024-01-12", "2024-01-13", "2024-01-14", "2024-01-15", "2024-01-16"]
FLOW = [1234.5, 980.25, None, -7.5, 1500.0]
EXPECTED = {"flow": (DATES, FLOW)}
ROWS = [f"{date},{'' if flow is None else flow}" for date, flow in zip(DATES, FLOW, strict=True)]
BODY = "\n".join(ROWS) + "\n"
CLEAN = "date,flow\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ALIGNED = "".join(f"{a:<12}{b or 'NA':>8}\n" for a, b in (line.split(",") for line in CLEAN.splitlines()))

TWINS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("1500", "1.500"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1500.0", '"1,500"'),
    "thousands spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "currency": CLEAN.replace("1234.5", "$1234.50").replace("-7.5", "($7.50)"),
    "aligned": ALIGNED,
    "single spaces": CLEAN.replace(",\n", ",NA\n").replace(",", " "),
    "aligned below a hash": "# " + ALIGNED,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "no last break": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Weir 3, daily means\nExported 2024-02-01\n\n" + CLEAN,
    "title with other marks": "Station: A | Sensor: B | Unit: C\n" + CLEAN,
    "title above semicolons": "Weir 3, daily, means, checked\n" + EUROPEAN,
    "aligned below a title": "Weir 3, daily means\n" + ALIGNED,
    "aligned decimal commas": ALIGNED.replace(".", ","),
    "aligned thousands": ALIGNED.replace("1234.5", "1,234.5"),
    "r's table": '"date" "flow"\n'
    + "".join(
        f'"{row}" "{date}" {flow or "NA"}\n' for row, date, flow in zip("12345", DATES, FLOW, strict=True)
    ),
    "psql": "date | flow\n-----+-----\n" + BODY.replace(",", " | ") + "(5 rows)\n",
    "row commented out": CLEAN + "#2024-01-17,99\n",
    "statistics": CLEAN + "Mean,926.8\nSD,655.1\nMax,1500\n",
    "padded title": "Weir 3,\n,\n" + CLEAN,
    "metadata": "Station,4711\nHeight,312\n\n" + CLEAN,
    "comments": '# a "remark\n# another, with a comma\n' * 80 + CLEAN,
    "excel's hint": "sep=;\n" + EUROPEAN,
    "hash header": "#" + CLEAN,
    "units": "date,flow\n,m³/s\n" + BODY,
    "field formats": "# notes\ndate\tflow\n10d\t8s\n" + BODY.replace(",", "\t"),
    "empty rows": CLEAN.replace("\n", "\n\n", 3) + ",\n,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "stray commas": EUROPEAN.replace("\n", ";;,,\n", 2),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "newest first": "date,flow\n" + "\n".join(reversed(ROWS)),
    "unsorted": "date,flow\n" + "\n".join(ROWS[row] for row in (3, 0, 4, 2, 1)),
    "header again": "\n".join(["date,flow", *ROWS[:2], "date,flow", *ROWS[2:]]),
    "footnotes": CLEAN + "Total,3707.25\n\nSource: the weir's log\nSome are provisional\n",
    "logger": "TOA5,Weir,CR1000,77,Table1\n" + "date,flow\nTS,m³/s\n,Avg\n" + BODY,
    "totals": CLEAN + "Total,3707.25\n",
    "row numbers": "".join(
        f"{row - 1 if row else ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())
    ),
    "json lines": "".join(
        json.dumps({"date": d, "flow": f}) + "\n" for d, f in zip(DATES, FLOW, strict=True)
    ),
    "json array": json.dumps([{"date": d, "flow": f} for d, f in zip(DATES, FLOW, strict=True)], indent=1),
}


@pytest.mark.parametrize("form", TWINS)
def test_a_twin_reads_like_the_clean_file(read, form):
    assert read(TWINS[form]) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_names_survive_their_encoding(read, encoding):
    assert list(read(CLEAN.replace("flow", "Débit m³ °C").encode(encoding))) == ["Débit m³ °C"]


def test_an_accent_far_into_a_file_is_decoded(read):
    rows = "".join(f"a,{row % 7}\n" for row in range(50_000))
    assert list(read(f"site,x\n{rows}Zürich,1\n".encode("cp1252"), by="site")) == ["Zürich", "a"]


def test_another_encoding_can_be_named(read):
    assert list(read(CLEAN.replace("flow", "расход").encode("cp1251"), encoding="cp1251")) == ["расход"]


def test_names_match_in_any_case_and_spacing(read):
    assert read(" DATE , Flow \n" + BODY, time="date", value="flow") == {"Flow": (DATES, FLOW)}


def test_repeated_names_are_told_apart(read):
    found = read("date,x,x\n2024-01-01,1,5\n2024-01-02,2,6\n")
    assert {name: values for name, (_, values) in found.items()} == {"x": [1, 2], "x_2": [5, 6]}


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert read(BODY) == {"column2": (DATES, FLOW)}


@pytest.mark.parametrize("first", ["", "n/a"])
def test_a_gap_at_the_top_of_a_lone_column_is_kept(read, first):
    assert read(f"x\n{first}\n1.5\n\n2.5\n\n")["x"][1] == [None, 1.5, None, 2.5]


def test_a_bad_first_row_is_not_taken_for_units(read):
    with pytest.raises(InputError, match="row 2, column 'flow': 'about 9'"):
        read(CLEAN.replace("1234.5", "about 9"))


@pytest.mark.parametrize("bad", [0, 2])
def test_a_row_of_codes_is_neither_units_nor_a_header(read, bad):
    rows = ["day,ERR,ERR" if row in (bad, 5) else f"day,{row}.5,{row}" for row in range(8)]
    values = read("\n".join(["shift,x,y", *rows]))["y"][1]
    assert values == [None if row in (bad, 5) else row for row in range(8)]


def test_a_bad_cell_does_not_cost_the_first_row(read):
    with pytest.raises(InputError, match="row 2, column 'cases': 'about 2'"):
        read("ward,cases,patients\nA,about 2,4\nB,9,110\nC,14,95\n")


def test_a_header_that_is_also_an_answer_is_a_header(read):
    assert read("success\nyes\nno\nno\n")["success"][1] == [1, 0, 0]
    assert read("pass\nfail\nfail\n")["column1"][1] == [1, 0, 0]


def test_keys_that_look_the_same_are_the_same(read):
    found = read('site,x\nZürich Nord,1\nZu\u0308rich\u00a0Nord,2\n"Zürich \nNord ",3\n', by="site")
    assert {name: values for name, (_, values) in found.items()} == {"Zürich Nord": [1, 2, 3]}


@pytest.mark.parametrize("slip", ["ANNA", "Anna.", "\uff21nna"])
def test_keys_that_may_be_slips_are_kept_apart_and_noted(read, slip):
    assert len(read(f"who,x\nAnna,1\n{slip},2\n", by="who")) == 2
    assert "kept apart" in read.notes


def test_keys_are_found_in_numbers_and_in_pairs_of_columns(read):
    rows = [(date, store, item) for date in DATES for store in (1, 2) for item in "pq"]
    both = "".join(f"{date},{store},{item},{row}\n" for row, (date, store, item) in enumerate(rows))
    assert list(read("date,store,item,sold\n" + both)) == ["p/1", "p/2", "q/1", "q/2"]
    one = "".join(line for line in both.splitlines(keepends=True) if ",p," in line)
    assert list(read("date,store,item,sold\n" + one)) == ["1", "2"]


def test_repeated_measurements_are_no_key(read):
    rows = "".join(f"{date},{row},{row / 2}\n" for row, date in enumerate(DATES * 2, start=5))
    assert list(read("date,count,weight\n" + rows)) == ["count", "weight"]
    assert "Times repeat" in read.notes


def test_long_wide_and_across_layouts_agree(read):
    expected = {"007": (["2001", "2002", "2003"], [1.5, 2, 4]), "010": (["2001", "2002", "2003"], [9, 8, 6])}
    long = "year,site,x\n2001,007,1.5\n2001,010,9\n2002,007,2\n2002,010,8\n2003,010,6\n2003,007,4\n"
    assert read(long, by="site") == read(long) == expected
    assert read("year,007,010\n2001,1.5,9\n2002,2,8\n2003,4,6\n") == expected
    assert read("site,2001,2002,2003\n007,1.5,2,4\n010,9,8,6\n") == expected


def test_a_year_a_row_is_one_monthly_series(read):
    rows = "".join(f"{year}," + ",".join(map(str, range(year, year + 12))) + ",0\n" for year in (2001, 2002))
    times, values = read("Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec,Annual\n" + rows)["value"]
    assert (times[11:13], values[11:13]) == (["2001-12", "2002-01"], [2012, 2002])


def test_aligned_text_below_comments_needs_no_header(read):
    content = "# monthly means\n#   of air\n 1958   3   315.7\n 1958   4   317.5\n"
    assert read(content, time=["column1", "column2"]) == {"column3": (["1958-03", "1958-04"], [315.7, 317.5])}


def test_series_are_named_by_key_and_column(read):
    found = read("k,a,b\n10,1,2\n9,3,4\n,5,6\n", by="k")
    assert list(found) == ["9/a", "9/b", "10/a", "10/b", "(blank)/a", "(blank)/b"]


def test_columns_can_be_read_together_with_further_ones(read):
    read(
        "k,y,x,z,cue\na,1,2,3,go\na,4,5,,stop\n",
        by="k",
        value=["y", "x"],
        extra="z",
        labels="cue",
        together=True,
    )
    [series] = read.series
    assert series.values.tolist() == [[1, 2], [4, 5]]
    assert series.extra["cue"].tolist() == ["go", "stop"]
    np.testing.assert_array_equal(series.extra["z"], [3, np.nan])


def test_workbooks(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("Readings")
    for row in [
        ["Weir 3"],
        [],
        ["date", "flow"],
        *zip(map(datetime.date.fromisoformat, DATES), FLOW, strict=True),
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert read(path, sheet="readings") == read(path, sheet=2) == EXPECTED
    with pytest.raises(InputError, match="--sheet picks another of 'Sheet', 'Readings'"):
        read(path)


def test_a_merged_label_belongs_to_each_of_its_rows(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [["site", "x"], ["a", 1.125], [None, 2.5], ["b", 3]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(path := tmp_path / "book.xlsx")
    assert {name: values for name, (_, values) in read(path, by="site").items()} == {
        "a": [1.125, 2.5],
        "b": [3],
    }


def test_frames_and_parquet(read, tmp_path):
    frame = pd.DataFrame({"date": pd.to_datetime(DATES), "flow": FLOW})
    frame.to_parquet(path := tmp_path / "data.parquet")
    columns = {"date": DATES, "flow": FLOW}
    sources = [path, frame, frame.set_index("date").flow, pl.from_pandas(frame), pl.from_pandas(frame).lazy()]
    for source in [*sources, pa.table(frame), columns, frame.to_dict("records")]:
        assert read(source) == EXPECTED
    assert read(FLOW)["value"][1] == read(np.array(FLOW, dtype=float))["value"][1] == FLOW


def test_globs_and_folders_match_columns_by_name(read, saved, tmp_path):
    saved("date,flow\n" + "\n".join(ROWS[:2]), "parts/a.csv")
    saved("FLOW,date\n" + "\n".join(",".join(row.split(",")[::-1]) for row in ROWS[2:]), "parts/b.csv")
    assert read(str(tmp_path / "parts/*.csv")) == read(tmp_path / "parts") == EXPECTED


def test_standard_input(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(EUROPEAN.encode()))))
    assert read("-") == EXPECTED


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_file_and_column_names_are_never_code(read, tmp_path, ending):
    name = "x\"); DROP TABLE raw; --' {0} %s ?"
    frame = pl.DataFrame({"date": DATES, name: FLOW})
    path = tmp_path / f"it's [1]*'); --.{ending}"
    writer = {"csv": frame.write_csv, "parquet": frame.write_parquet, "jsonl": frame.write_ndjson}[ending]
    writer(path)
    assert read(path, value=name) == {name: (DATES, FLOW)}


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (b"", {}, "has no rows of data"),
        ("date,flow\n", {}, "has no rows of data"),
        (CLEAN, {"value": "flwo"}, "no column 'flwo' .*Did you mean 'flow'"),
        ("year,x\n2001,\n2002,\n", {}, "no column of numbers"),
        (CLEAN + "2024-01-17,5\n" * 200 + "2024-01-18,1,5\n", {}, "row 207 has more cells"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "damaged gzip"),
        (b"PK\x03\x04 not a workbook", {}, "cannot be read as a workbook"),
        (b"PAR1 cut short", {}, "cannot read"),
        (bytes(range(256)) * 9, {}, "not a table"),
        (ALIGNED.replace("NA", ""), {}, "row 4 has 1 space-separated"),
        ("x,note\n" + '1,ok\n2,"odd\n3,ok\n4,ok\n', {}, "row 3 has a quote that is not closed"),
        (CLEAN + "date,level\n" + BODY, {}, "row 7, column 'date'"),
        ("site,x\nn,1\nn,2\nn,3\n\nsite,y\nn,4\nn,5\nn,6\nn,7\nn,8\n", {}, "row 6, column 'x': 'y'"),
        ("date,x\n2024-01-01,5 kWh\n2024-01-02,6 kWh\n", {}, "not holding plain numbers: 'x' .'5 kWh'"),
        ('<?xml version="1.0"?>\n<gpx/>\n', {}, "is XML"),
    ],
    ids=range(15),
)
def test_bad_files_get_a_message(read, content, arguments, message):
    with pytest.raises(InputError, match=message):
        read(content, **arguments)


def test_a_line_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match="line longer than the limit"):
        read(b"x\n" + b"1" * (MAX_LINE_LENGTH + 200_000))

"""A file gives what its frame gives."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import priorly as pr
from priorly.tables.options import MAX_COLUMNS
from priorly.tables.sql.dataset import BLOCK_COLUMNS

DAYS = [datetime.date(2024, 1, day) for day in range(13, 18)]
X = [1.5, 2.125, 4.0, 3.0, 5.5]
EXPECTED = {"x": (list(map(str, DAYS)), X)}


def random_frame(seed):
    rng = np.random.default_rng(seed)
    step, keys = (
        rng.choice(["37s", "h", "D", "W", "MS"]),
        rng.choice(["a", "NA", "007", "é, ü", 'say "x"', "Mean"], 3, replace=False),
    )
    times = pd.date_range(f"{rng.integers(1950, 2030)}-03-13 00:00", periods=rng.integers(4, 30), freq=step)
    frame = pd.DataFrame([(time, key) for time in times for key in keys], columns=["time", "site"])
    size = len(frame)
    frame["level"] = np.round(rng.normal(0, 10.0 ** rng.integers(-1, 6), size), rng.integers(1, 7))
    frame["count"] = rng.choice([0, 1, 7, 99, 1234], size)
    frame["share"] = np.where(rng.random(size) < 0.2, np.nan, np.round(rng.uniform(1, 9, size), 3))
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


@pytest.mark.parametrize("seed", range(8))
def test_a_file_gives_what_its_frame_gives(read, tmp_path, seed):
    frame = random_frame(seed)
    frame.to_csv(tmp_path / "a.csv", index=bool(seed % 2))
    frame.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    frame.set_index(["site", "time"][seed % 2 :]).to_parquet(tmp_path / "a.parquet")
    expected = read(frame)
    assert sum(len(values) for _, values in expected.values()) == 3 * len(frame)
    for path in tmp_path.iterdir():
        assert read(path, decimal="," if path.name == "b.csv" else None) == expected, path.name


INDEXES = {
    **{
        zone: pd.date_range("2024-03-29 12:00", periods=5, tz=zone)
        for zone in ("CET", "US/Eastern", "Asia/Kolkata")
    },
    **{
        freq: pd.period_range("2025-02-03", periods=5, freq=freq)
        for freq in ("D", "h", "min", "M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED")
    },
    "durations": pd.to_timedelta(range(5), unit="min"),
    "dates": pd.Index(DAYS),
    "shuffled numbers": pd.Index([7, 3, 9, 1, 4]),
    "named range": pd.RangeIndex(10, 20, 2, name="step"),
    "levels": pd.MultiIndex.from_arrays([list("aabbb"), pd.to_datetime([*DAYS[:2], *DAYS[:3]])]),
}


@pytest.mark.parametrize("name", INDEXES)
def test_parquet_keeps_what_pandas_knew(read, tmp_path, name):
    frame = pd.DataFrame({"x": X}, index=INDEXES[name])
    frame.to_parquet(path := tmp_path / "a.parquet")
    expected, axis = read(frame), read.series[0].axis
    assert (axis.type.kind == "row") == (name == "shuffled numbers")
    assert len(expected) == (2 if name == "levels" else 1)
    assert read(path) == expected
    assert read.series[0].axis.type == axis.type


def test_parquet_names_may_differ_only_in_case(read, tmp_path):
    pd.DataFrame({"x": X[::-1], "X": X}).to_parquet(path := tmp_path / "a.parquet")
    assert read(path, value="X")["X"][1] == X


def test_each_parquet_column_has_its_own_zone(read, tmp_path):
    times = pl.Series(pd.date_range("2024-01-01", periods=5, tz="UTC"))
    zones = {"a": "Asia/Tokyo", "b": "CET"}
    frame = pl.DataFrame({name: times.dt.convert_time_zone(zone) for name, zone in zones.items()} | {"x": X})
    frame.write_parquet(path := tmp_path / "a.parquet")
    assert [read(path, time=name)["x"][0][0] for name in zones] == ["2024-01-01 09:00", "2024-01-01 01:00"]


@pytest.mark.parametrize("name", ["file_index", "file_row_number", "part", "place", "r"])
def test_no_column_name_reorders_rows(read, tmp_path, name):
    for number in range(2):
        pd.DataFrame({name: [9, 4, 7, 1, 3], "x": X}).to_parquet(tmp_path / f"{number}.parquet")
    assert read(tmp_path, value="x", time=[])["x"][1] == X + X


@pytest.mark.parametrize(
    "source",
    [
        pd.DataFrame({"x": X}, index=DAYS),
        pd.Series(X, index=DAYS, name="x"),
        pd.DataFrame(
            {"day": DAYS, "x": X, "band": pd.cut(X, 2), "span": pd.interval_range(0, 5), "z": [1j] * 5}
        ),
        pd.DataFrame({"day": pd.Categorical(DAYS), "x": pd.Series(X, dtype=object)}),
        pd.DataFrame({"day": DAYS, "x": pd.arrays.SparseArray(X)}),
        pa.record_batch({"day": pd.to_datetime(DAYS), "x": X}),
        pa.table({"day": DAYS, "x": X}).to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["dates", "series", "bands", "objects", "sparse", "record batch", "arrow types"],
)
def test_frames_of_any_make(read, source):
    assert read(source, value="x") == EXPECTED
    assert [row.observed for row in pr.watch(source, value=None if hasattr(source, "name") else "x")] == X


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "frame", "across"])
def test_wide_tables(read, tmp_path, kind):
    width = 2 * BLOCK_COLUMNS + 30
    values = np.round(np.random.default_rng(0).uniform(1, 9, (6, width)), 2)
    values[2, :-1], values[4, -2] = np.nan, -999
    names = (
        pd.date_range("2020-01-01", periods=width).astype(str)
        if kind == "across"
        else [f"s{n:03}" for n in range(width)]
    )
    frame = pd.DataFrame(values, columns=names).assign(site=list("aaabbb" if kind != "across" else "abcdef"))
    frame.to_csv(tmp_path / "csv", index=False)
    frame.to_json(tmp_path / "jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "parquet")
    found = read({"frame": frame, "across": tmp_path / "csv"}.get(kind, tmp_path / kind), by="site")
    table = np.array([series for _, series in found.values()], dtype=float)
    values[4, -2] = np.nan
    np.testing.assert_array_equal(table if kind == "across" else np.hstack(np.split(table, 2)).T, values)


def test_columns_past_the_limit_are_refused(read):
    with pytest.raises(pr.InputError, match=f"the limit is {MAX_COLUMNS:,}"):
        read(np.ones((2, MAX_COLUMNS + 1)))


def workbook(path, rows, merged=(), percent=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, form in percent:
        book.active[cell].number_format = form
    book.save(path)
    return path


def test_a_merged_number_counts_once_but_labels_each_row(read, tmp_path):
    rows = [
        ["year", "quarter", "shop", "cost"],
        [2020, 1, 7, 100.5],
        [None, 2, None, None],
        [None, 3, None, 30],
    ]
    path = workbook(tmp_path / "a.xlsx", rows, ["A2:A4", "C2:C4", "D2:D3"])
    assert read(path, by="shop", value="cost") == {
        "7": (["2020-01", "2020-04", "2020-07"], [100.5, None, 30])
    }
    assert pr.estimate(path, "cost", by="year")["n"].tolist() == [2]


def test_a_formula_without_a_value_is_named_if_it_is_needed(read, tmp_path):
    rows = [
        ["day", "x", "twice"],
        *([day, x, f"=B{row}*2"] for row, (day, x) in enumerate(zip(DAYS, X, strict=True), 2)),
    ]
    path = workbook(tmp_path / "a.xlsx", [*rows, ["Total", "=SUM(B2:B6)"]])
    assert read(path, value="x") == EXPECTED
    for value in (None, "twice"):
        with pytest.raises(pr.InputError, match=r"row 2, column 'twice'.* no stored value"):
            read(path, value=value)


def test_percentages_are_the_same_in_a_workbook_as_in_text(read, tmp_path):
    forms = [("A2", "0%"), ("A3", "0.00%"), ("A4", "0.0 %;[Red]-0.0 %"), ("A5", '0.0"%"')]
    path = workbook(tmp_path / "a.xlsx", [["x"], [0.07], [0.045], [0.01234], [4.5]], percent=forms)
    assert read(path)["x"][1] == read("x\n7%\n4.5%\n1.234%\n4.5%\n")["x"][1] == [7, 4.5, 1.234, 4.5]


def open_document(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return path


def cell(value, kind="float", more=""):
    if isinstance(value, str):
        return (
            f'<table:table-cell office:value-type="string" {more}><text:p>{value}</text:p></table:table-cell>'
        )
    return f'<table:table-cell office:value-type="{kind}" office:value="{value}"/>'


def test_open_document_has_percentages_and_merged_labels_too(read, tmp_path):
    first = cell("a", more='table:number-rows-spanned="2"') + cell(0.045, "percentage")
    rows = [cell("site") + cell("x"), first, "<table:covered-table-cell/>" + cell(0.5, "percentage")]
    assert read(open_document(tmp_path / "a.ods", rows), by="site")["a"][1] == [4.5, 50]


def test_a_folder_gives_its_tables_of_every_kind_and_nothing_else(read, saved, tmp_path):
    saved(f"day,x\n{DAYS[0]},{X[0]}\n", "a.csv")
    saved(f'[{{"day": "{DAYS[1]}", "x": {X[1]}}}]', "deep/b.json")
    saved(f"day\tx\n{DAYS[2]}\t{X[2]}\n", "c.txt")
    open_document(tmp_path / "d.ods", [cell("day") + cell("x"), cell(str(DAYS[3])) + cell(X[3])])
    pd.DataFrame({"day": DAYS[4:], "x": X[4:]}).to_parquet(tmp_path / "e.parquet")
    for name in ("_temporary/0/a.csv", "_a.csv", ".a.csv", "~$a.xlsx"):
        saved(f"day,x\n{DAYS[0]},77\n", name)
    saved('{"rows": 5}', "about.json")
    saved("These are the readings.\nAsk the lab.\n", "README.txt")
    assert read(tmp_path, by=[]) == EXPECTED
    assert "README.txt" in read.notes

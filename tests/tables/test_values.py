"""Numbers, and the words and codes that stand for none."""

import numpy as np
import pytest

from priorly import InputError

READINGS = np.round(np.random.default_rng(0).normal(12, 3, 40), 1).tolist()


def table(cells):
    return "t;x\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    "code", ["", "NA", "n/a", "null", "#N/A", "-", "MM", "err", -99, -99.99, -999.99, -9999]
)
def test_a_code_never_enters_the_values(read, code):
    assert read(table([code, *READINGS, code]))["x"][1] == [None, *READINGS, None]
    assert code == "" or "read as missing (2 rows)" in read.notes


def test_a_code_is_found_in_single_precision(read):
    values = np.array([*READINGS, -999.99, -999.99], dtype=np.float32)
    assert read({"x": values})["x"][1][-2:] == [None, None]


@pytest.mark.parametrize(
    "cells",
    [
        [*READINGS, 480.3],
        [*READINGS, 0, 0, 0],
        [*READINGS, 100, 100],
        [*range(-250, 250, 10), -200, -200],
        [0, 0, 4.99, 9.99, 14.99, 19.99, 24.99, 99.99, 99.99],
        [-100, 50, -100, 50, 0, -100],
    ],
    ids=["spike", "zeros", "full scale", "within the data", "prices", "payoffs"],
)
def test_real_values_are_kept(read, cells):
    assert read(table(cells))["x"][1] == cells


def test_missing_overrides_what_is_found(read):
    content = table([*READINGS, -200, -200, 0])
    assert read(content, missing="none")["x"][1][-3:] == [-200, -200, 0]
    assert read(content, missing=[0])["x"][1][-3:] == [-200, -200, None]


def test_stray_text_is_named_and_can_be_declared_missing(read):
    content = table([*READINGS, "<0.5"])
    with pytest.raises(InputError, match=r"data.csv, row 42, column 'x': '<0.5' .* --missing"):
        read(content)
    assert read(content, missing="<0.5")["x"][1] == [*READINGS, None]


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
@pytest.mark.parametrize("rows_above", [3, 400])
def test_an_ambiguous_mark_is_asked_for(read, cell, point, comma, rows_above):
    content = table([*[950] * rows_above, cell])
    with pytest.raises(InputError, match="--decimal"):
        read(content)
    assert [read(content, decimal=mark)["x"][1][-1] for mark in ".,"] == [point, comma]


def test_a_padded_point_among_whole_numbers_is_asked_about(read):
    with pytest.raises(InputError, match=r"'1.120' could be 1.12 or 1120"):
        read("x\n1.120\n963\n1.215\n")
    assert read("x\n1.125\n9\n1.215\n")["x"][1] == [1.125, 9, 1.215]


def test_points_between_semicolons_are_asked_about(read):
    with pytest.raises(InputError, match=r"'2.327' could be 2.327 or 2327"):
        read(table(["2.327", "2.284"]))
    assert read(table(["2.327", "2.28"]))["x"][1] == [2.327, 2.28]


def test_other_columns_settle_the_mark(read):
    assert read("t;x;y\n1;1.234;0,5\n2;1.500;0,7\n")["x"][1] == [1234, 1500]


@pytest.mark.parametrize("words", [("yes", "No"), ("TRUE", "false"), ("Y", "n"), ("on", "off")])
def test_answers_are_ones_and_zeros(read, words):
    assert read(table([*words, "", *words]))["x"][1] == [1, 0, None, 1, 0]


def test_an_infinity_in_an_array_is_named(read):
    with pytest.raises(InputError, match=r"row 1 \(counting from 0\), column 'value'"):
        read([1.0, np.inf, 2.0])

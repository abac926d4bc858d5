import csv
import io
import sys

import pytest

from priorly.cli.app import main

ROWS = (
    "variant;bought\n" + "<b>A</b>;yes\n" * 30 + "<b>A</b>;no\n" * 70 + "=B$1$;yes\n" * 50 + "=B$1$;no\n" * 50
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    (tmp_path / "ab.csv").write_text(ROWS)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["priorly", "estimate", "ab.csv", "--by", "variant", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


def test_the_summary_names_the_likelihood_and_the_winner(run):
    status, out, _ = run("--value", "bought", "--control", "<b>A</b>")
    assert status == 0
    assert "read as yes/no outcomes" in out
    assert "=B$1$ is the highest, with probability 99.8%" in out
    assert "+64.5%" in out


def test_rows_on_standard_output_move_the_summary_aside(run):
    _, out, err = run("--out", "-", "--level", "0.5")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert [(row["group"], row["n"], float(row["mean"])) for row in rows] == [
        ("<b>A</b>", "100", 31 / 102),
        ("'=B$1$", "100", 0.5),
    ]
    assert "50% interval" in err


def test_picture_and_page(run, tmp_path):
    assert run("--plot", "ab.png", "--report", "ab.html")[0] == 0
    assert (tmp_path / "ab.png").read_bytes().startswith(b"\x89PNG")
    page = (tmp_path / "ab.html").read_text("utf-8")
    assert "&lt;b&gt;A&lt;/b&gt;" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "ab.csv"], "it is an input"),
        (["--out", "a.csv", "--plot", "a.doc"], "should end in .png"),
        (["--out", "a.csv", "--report", "nowhere/a.html"], "does not exist"),
        (["--out", "a.xyz"], "should end in .csv"),
        (["--out", "a.csv", "--value", "sold"], "has no column 'sold'"),
        (["--level", "1"], "must be between 0 and 1"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, tmp_path, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("ab.csv", ROWS)]

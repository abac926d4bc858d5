import csv
import html.parser
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import priorly as pr
from priorly.cli.app import main

COLUMNS = (
    "series,time,observed,estimate,lower,upper,predicted,predicted_lower,predicted_upper,"
    "anomaly_score,is_anomaly,change_probability,is_change"
)
HOSTILE = '<img src=x onerror="document.title=1">$x^{$'


@pytest.fixture
def track(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["priorly", "track", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def plant(tmp_path):
    rng = np.random.default_rng(0)
    with open(tmp_path / "plant.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["day", "pump", "flow", "heat"])
        for day in range(60):
            for pump in ("a", HOSTILE, "c"):
                flow = 50 + rng.standard_normal() + 20 * (pump == HOSTILE and day >= 50)
                rows.writerow(
                    [np.datetime64("2026-01-01") + day, pump, "" if day == 7 else flow, rng.random()]
                )
    return "plant.csv"


def test_the_nile_fell_in_1899(track):
    status, out, _ = track("--example", "nile")
    assert status == 0 and "1 change:\n    1899  step of -2" in out


def test_the_demo(track, tmp_path):
    status, out, _ = track("--example", "co2", "--forecast", "104", "--plot", "co2.png", "--holdout", "52")
    assert status == 0 and "a trend, a yearly season" in out and "Forecast for 2003-12-27" in out
    assert "against" in out and (tmp_path / "co2.png").read_bytes().startswith(b"\x89PNG")


def test_rows_follow_the_contract(track, plant):
    status, out, summary = track(plant, "--by", "pump", "--forecast", "2", "--out", "-")
    assert status == 0 and out.splitlines()[0] == COLUMNS and "6 series" in summary
    rows = list(csv.DictReader(out.splitlines()))
    mine = [row for row in rows if row["series"] == "a/flow"]
    assert len(rows) == 6 * 62 and [row["time"] for row in mine[-3:]] == [
        "2026-03-01",
        "2026-03-02",
        "2026-03-03",
    ]
    assert [index for index, row in enumerate(mine) if not row["observed"]] == [7, 60, 61]
    assert {row[flag] for row in rows for flag in ("is_anomaly", "is_change")} == {"true", "false"}
    assert all(float(row["lower"]) < float(row["estimate"]) < float(row["upper"]) for row in rows)


def test_the_backtest_sees_nothing_of_what_it_holds_out():
    y = np.arange(60.0) + np.random.default_rng(0).standard_normal(60)
    row, ahead = (
        next(pr.track(y, holdout=10).overview.rows()),
        pr.track(y[:50], forecast=10)["predicted"][50:],
    )
    assert row["holdout_error"] == pytest.approx(np.abs(ahead - y[50:]).mean())
    assert row["naive_error"] == pytest.approx(np.abs(y[49] - y[50:]).mean())


@pytest.mark.parametrize("model", ["level", "trend", "nassar", "Rescorla-Wagner"])
def test_other_models(model):
    y = np.random.default_rng(0).standard_normal(120) + np.repeat([70, 90], 60)
    result = pr.track(y, model=model, forecast=3)
    assert result["estimate"][-1] == pytest.approx(90, abs=2)
    assert result["predicted_lower"][-1] < 90 < result["predicted_upper"][-1]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", [], "no rows"),
        ("t,y\n1,2\n2,3\n3,oops\n4,5\n", ["--value", "y"], "oops"),
        ("t,y\n1,2\n2,inf\n3,4\n", [], "inf"),
        ("t,y\n1,2\n2,3\n", ["--season", "fortnight"], "--season is 'fortnight'"),
        ("t,y\n1,2\n2,3\n", ["--model", "oracle"], "no model 'oracle'"),
        ("t,y\n1,2\n2,3\n", ["--holdout", "5"], "at least 8 readings"),
        ("t,y\n1,2\n2,3\n", ["--holdout", "1", "--origins", "9"], "at least 12 readings"),
        ("t,y\n1,2\n2,3\n", ["--origins", "2"], "--origins needs --holdout"),
        ("t,y\n1,2\n2,3\n", ["--total"], "need --forecast"),
        ("t,y\n1,2\n2,3\n", ["--forecast", "1", "--per", "month", "--totals", "t.csv"], "column of dates"),
        ("t,y\n1,2\n2,3\n", ["--effects", "data.csv"], "is an input"),
        ("t,y\n1,2\n2,3\n", ["--effects", "e.csv", "--model", "nassar"], "need the model auto"),
        ("t,y\n1,2\n2,3\n", ["--sensitivity", "0"], "--sensitivity is 0"),
        ("t,y\n1,2\n2,3\n", ["--forecast", "-1"], "--forecast is -1"),
        ("t,y\n1,2\n2,3\n", ["--holidays", "US"], "need a column of dates"),
        ("t,y\n1,2\n2,3\n", ["--holidays", "Narnia"], "ISO 3166"),
        ("t,y\n1,2\n2,3\n", ["--timezone", "Berlin"], "Europe/Berlin"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(track, tmp_path, content, arguments, message):
    (tmp_path / "data.csv").write_text(content)
    status, out, error = track("data.csv", "--out", "out.csv", *arguments)
    lines = [line for line in error.splitlines() if "compiling" not in line]
    assert (status, out) == (2, "") and len(lines) == 1 and message in lines[0]
    assert os.listdir(tmp_path) == ["data.csv"]


class Outline(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.sources, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_the_report_is_self_contained_and_keeps_text_as_text(track, plant, tmp_path):
    assert track(plant, "--by", "pump", "--value", "flow", "--forecast", "5", "--report", "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    if browser := shutil.which("chromium"):
        flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        address, profile = (tmp_path / "r.html").as_uri(), f"--user-data-dir={tmp_path / 'profile'}"
        page = subprocess.run(
            [browser, *flags, profile, address], capture_output=True, text=True, timeout=90
        ).stdout
    outline = Outline(page)
    assert len(outline.sources) == 9 and all(
        source.startswith("data:image/png") for source in outline.sources
    )
    assert outline.texts.index(HOSTILE) < outline.texts.index("a")  # the changed pump comes first
    assert {"What needs attention", "Events", "Components", "Calibration"} <= set(outline.texts)


def test_the_plot_draws_no_signal_across_a_long_gap():
    t = np.append(np.arange(50.0), np.arange(500.0, 550.0))
    figure = pr.track({"time": t, "y": np.random.default_rng(0).standard_normal(100)}, time="time").plot()
    signal = next(line for line in figure.axes[0].lines if line.get_label().startswith("signal"))
    assert np.flatnonzero(np.isnan(signal.get_ydata())).tolist() == [50]


def test_totals_effects_components_and_the_backtest_are_written(track, plant, tmp_path):
    files = [
        part
        for name in ("totals", "effects", "components", "backtest")
        for part in (f"--{name}", f"{name}.csv")
    ]
    options = "--by pump --value flow --with heat --forecast 9 --total --per week --holdout 4 --origins 2"
    status, out, _ = track(plant, *options.split(), *files, "--report", "r.html")
    assert status == 0 and "total, from 2026-03-02: 1," in out and "from 2 origins" in out
    totals, effects, components, backtest = (
        list(csv.DictReader((tmp_path / name).read_text().splitlines())) for name in files[1::2]
    )
    assert [row["complete"] for row in totals] == ["true", "false"]
    assert float(totals[0]["mean"]) == pytest.approx(7 * 170, rel=0.02)
    assert [row["name"] for row in effects] == ["heat"] * 3 and len(backtest) == 3 * 8
    assert len(components) == 3 * 69 and {"level", "heat"} <= set(components[0])
    assert {"Totals", "Backtest", "Effects"} <= set(Outline((tmp_path / "r.html").read_text("utf-8")).texts)

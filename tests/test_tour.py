import runpy
import sys
from pathlib import Path

import pytest
from scipy import stats

from priorly.cli.app import main

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("script", sorted((ROOT / "examples/tour").glob("*.py")), ids=lambda path: path.stem)
def test_each_script_draws_the_picture_that_the_tour_shows(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 5000
    assert f"pictures/{script.stem}.png" in (ROOT / "docs/tour.md").read_text("utf-8")


def test_the_coin_demo_homes_in_on_the_bias(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["priorly", "demo", "--bias", "0.8", "--flips", "400", "--seed", "0"])
    with pytest.raises(SystemExit, match="0"):
        main()
    out = capsys.readouterr().out
    lower, upper = map(float, out.split("95% interval ")[-1].split(")")[0].split(" to "))
    heads = int(out.split("400 flips, ")[-1].split()[0])
    assert stats.binomtest(heads, 400, 0.8).pvalue > 1e-3
    assert (lower, upper) == pytest.approx(stats.beta(1 + heads, 401 - heads).interval(0.95), abs=6e-4)

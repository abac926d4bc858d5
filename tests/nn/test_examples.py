import runpy
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
    names = runpy.run_path(str(EXAMPLES / name))
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    return names


def test_regression_band_widens(tmp_path, monkeypatch):
    sd = run("nn_regression_band.py", tmp_path, monkeypatch)["belief"].sd
    assert min(sd[0], sd[200], sd[-1]) > 3 * sd[280]


def test_bayesian_digits_notice_unfamiliar_input(tmp_path, monkeypatch):
    auroc = run("nn_digits.py", tmp_path, monkeypatch)["auroc"]
    assert auroc["Bayesian"] > max(0.95, auroc["plain"])

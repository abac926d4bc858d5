import json
import os
from pathlib import Path

import numpy as np
import pytest

import priorly as pr


@pytest.fixture
def saved(tmp_path):
    pr.Kalman(Q=1, R=2, P0=np.inf).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_files_are_strict_json_with_a_version(saved):
    assert json.loads(saved.read_text(), parse_constant=pytest.fail)["version"] == 1
    assert np.inf == pr.load(saved).P0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-9], "damaged"),
        (lambda text: text.replace("2.0", "3.0"), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "newer Priorly"),
        (lambda text: "[1, 2]", "not saved by Priorly"),
    ],
)
def test_unusable_files_are_refused(saved, damage, message):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(pr.StateFileError, match=message):
        pr.load(saved)


def test_a_failed_write_keeps_the_old_file(saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(pr.InputError, match="No space left"):
        pr.Kalman(Q=5, R=5).save(saved)
    assert pr.load(saved).R == 2 and os.listdir(saved.parent) == ["model.json"]


def test_posteriors_saved_in_format_1_open_and_learn_on():
    folder = Path(__file__).with_name("format_1")
    bias = pr.load(folder / "conjugate_posterior.json").update({"flip": [0]})["bias"]
    assert (bias.alpha, bias.beta) == (4, 3)
    robust = pr.load(folder / "general_posterior.json")
    assert (
        74 < robust["level"].mean < 76 and robust.update({"volts": [75] * 9})["level"].sd < robust["level"].sd
    )

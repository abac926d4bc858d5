"""The forms in which a regressor may act, each on a series whose signal is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal as filters

import priorly as pr
from priorly.errors import InputError

SEEDS = range(3)


def wandering(rng, count, memory=0.7):
    return filters.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal(count))


def tracked(y, ahead, step="D", **regressors):
    rows = {"time": pd.date_range("2021-01-04", periods=len(y), freq=step), **regressors}
    rows["y"] = np.where(np.arange(len(y)) < len(y) - ahead, y, np.nan)
    return pr.track(rows, value="y", regressors=list(regressors))


def error(result, signal, ahead):
    return np.sqrt(np.mean((result["predicted"][-ahead:] - signal[-ahead:]) ** 2))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_heatwave_is_explained_by_the_heat(seed):
    rng = np.random.default_rng(seed)
    heat = 21 + 6 * np.cos(2 * np.pi * np.arange(365) / 365) + 3 * wandering(rng, 365)
    heat[12:16] = 43.0
    signal = 200 + 0.25 * (heat - 21) ** 2
    result = tracked(signal + 4 * rng.standard_normal(365), 20, heat=heat)
    assert not result["is_change"].any() and not result["is_anomaly"][12:16].any()
    assert error(result, signal, 20) < 3


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lift_shows_against_controls_like_the_series(seed):
    rng = np.random.default_rng(seed)
    common = np.resize([1, 1.05, 1.05, 1.05, 1, 0.3, 0.2], 660) * np.exp(0.12 * wandering(rng, 660))
    y, one, other = (size * common * np.exp(0.025 * rng.standard_normal(660)) for size in (20, 7, 8))
    y[610:] *= 1.1
    result = tracked(y, 1, one=one, other=other)
    changes = np.flatnonzero(result["is_change"])
    assert len(changes) == 1 and abs(changes[0] - 610) <= 3


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("lift", [1.0, 1.1])
def test_a_lift_in_proportion_shows_through_even_noise(lift, seed):
    rng = np.random.default_rng(seed)
    common = np.resize([1, 1.05, 1.05, 1.05, 1, 0.3, 0.2], 660) * np.exp(0.12 * wandering(rng, 660))
    y = 20 * common * np.where(np.arange(660) < 610, 1.0, lift)
    y += 0.4 * rng.standard_normal(660) + 0.4 * wandering(rng, 660)
    events = tracked(y, 1, control=7 * common + 0.05 * rng.standard_normal(660)).events
    steps = events["kind"] == "step"
    assert steps.sum() == (lift > 1)
    assert events["size"][steps] == pytest.approx([2 * common[610:].mean()] * int(lift > 1), rel=0.3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_delayed_effect_is_found(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(400)
    signal = 2 * np.roll(x, 2) + np.roll(x, 3)
    result = tracked(signal + 0.5 * rng.standard_normal(400), 30, x=x)
    assert error(result, signal, 30) < 0.2
    assert "with a delay" in result.overview["model"][0]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_effect_may_differ_by_the_hour(seed):
    rng = np.random.default_rng(seed)
    x, wave = wandering(rng, 960), np.sin(2 * np.pi * np.arange(960) / 24)
    signal = 5 * wave + 2 * x * (1 + wave)
    assert error(tracked(signal + 0.5 * rng.standard_normal(960), 48, "h", x=x), signal, 48) < 0.25


@pytest.mark.parametrize("seed", SEEDS)
def test_an_effect_may_scale_with_the_level(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(500)
    signal = np.minimum(20 + 0.2 * np.arange(500), 100) * (1 + 0.1 * x)
    assert error(tracked(signal + rng.standard_normal(500), 20, x=x), signal, 20) < 1.3


@pytest.mark.parametrize("seed", SEEDS)
def test_each_text_has_an_effect_and_a_blank_is_one(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(3, size=300)
    signal = np.array([0.0, 4.0, -2.0])[kinds]
    offer = np.array([None, "half price", "closed early"])[kinds]
    assert error(tracked(signal + 0.5 * rng.standard_normal(300), 30, offer=offer), signal, 30) < 0.2


def test_a_column_of_unique_texts_is_refused():
    with pytest.raises(InputError, match="different texts"):
        tracked(np.sin(np.arange(300.0)), 1, note=[f"note {row}" for row in range(300)])


def test_useless_regressors_cost_almost_nothing():
    errors = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        y = rng.standard_normal(400)
        useless = {f"x{which}": wandering(rng, 400) for which in range(10)}
        errors.append(error(tracked(y, 50, **useless), np.zeros(400), 50))
    assert np.hypot(np.mean(errors), 1.0) < 1.025


def test_a_forecast_takes_the_future_rows_and_goes_on_past_them():
    rng = np.random.default_rng(0)
    x = 5 * np.sin(2 * np.pi * np.arange(210) / 7) + 0.3 * rng.standard_normal(210)
    y = 3 * x + 0.1 * rng.standard_normal(210)
    days = pd.date_range("2021-01-04", periods=210)
    rows = {"time": days[:203], "x": x[:203], "y": np.append(y[:200], [np.nan] * 3)}
    result = pr.track(rows, value="y", regressors="x", forecast=10)
    widths = (result["predicted_upper"] - result["predicted_lower"])[200:]
    assert result.to_pandas()["time"].tolist() == days.tolist()
    assert np.abs(result["predicted"] - y)[200:203].max() < 0.4 and widths[:3].max() < 0.6
    assert np.abs(result["predicted"] - y)[203:].max() < 3 and 2 < widths[3:].min() < widths.max() < 6

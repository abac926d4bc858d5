"""Averaging the model's forecast with unlike ones."""

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.tracker import averaging, lagged
from priorly.tracker.kernels.layout import HEAD
from priorly.tracker.kernels.origins import past_forecasts
from priorly.tracker.readings import Readings, Settings
from priorly.tracker.selection import learn

WAVE = 3 * np.sin(2 * np.pi * np.arange(24) / 24)


def hourly(y, ahead, **columns):
    rows = {"time": pd.date_range("2022-01-03", periods=len(y), freq="h"), "y": y, **columns}
    return pr.track(rows, value="y", regressors=list(columns), forecast=ahead, quantiles=[0.1, 0.9])


def echoing(seed, days):
    """Each morning answers the evening before, which no drifting season can express."""
    rng = np.random.default_rng(seed)
    evenings, table = 2 * rng.standard_normal(days), 20 + WAVE + 0.3 * rng.standard_normal((days, 24))
    table[:, 18:] += evenings[:, None]
    table[1:, 4:12] -= evenings[:-1, None]
    return table


def test_past_forecasts_are_those_of_a_filter_that_stops_there():
    rng = np.random.default_rng(0)
    y = np.cumsum(0.3 * rng.standard_normal(300)) + np.resize(WAVE, 300) + 0.3 * rng.standard_normal(300)
    model = learn(Readings.of(y), Settings(periods=(24.0,))).best
    found = np.empty((1, 30))
    past_forecasts(
        model.rows, *model.forward, np.array([250]), np.empty(HEAD + model.loadings.shape[1]), found
    )
    rows = model.rows.copy()
    rows["y"][250:], rows["jump_size"][250:], rows["jump_var"][250:] = np.nan, 0.0, 0.0
    stopped = model.structure()._replace(rows=rows).filter(model.mode.theta)
    np.testing.assert_allclose(found[0], stopped.filtered["mean"][250:280], atol=1e-8)


@pytest.mark.parametrize("shape", [(40, 5), (12, 30)])
def test_ridge_leaves_each_row_out_exactly(shape, monkeypatch):
    monkeypatch.setattr(lagged, "_PENALTIES", np.array([0.1]))
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal(shape), rng.standard_normal((shape[0], 2))
    slopes, intercepts, optimism = lagged._ridge(x, y)
    penalty, rest = 0.1 * np.sum((x - x.mean(axis=0)) ** 2) / min(shape), x[1:] - x[1:].mean(axis=0)
    refitted = np.linalg.solve(rest.T @ rest + penalty * np.eye(shape[1]), rest.T @ y[1:])
    expected = y[1:].mean(axis=0) + (x[0] - x[1:].mean(axis=0)) @ refitted
    np.testing.assert_allclose(x[0] @ slopes + intercepts - optimism[0], expected, atol=1e-6)


def test_a_pattern_that_the_model_lacks_is_forecast():
    errors, plain = [], []
    for seed in range(4):
        table = echoing(seed, 80)
        errors.append(np.abs(hourly(table[:-1].ravel(), 24)["predicted"][-24:] - table[-1])[4:12].mean())
        plain.append(np.abs(20 + WAVE - table[-1])[4:12].mean())
    assert np.mean(errors) < 0.3 < 0.45 < np.mean(plain)  # the noise alone gives 0.24


def test_a_model_that_is_right_is_left_nearly_alone(monkeypatch):
    errors, alone, held = [], [], []
    for seed in range(4):
        signal = 20 + np.tile(WAVE, 42)
        y = signal + np.random.default_rng(seed).standard_normal(len(signal))
        result = hourly(y[:-48], 48)
        errors.append(result["predicted"][-48:] - signal[-48:])
        with monkeypatch.context() as patch:
            patch.setattr(averaging, "blend", lambda *_: None)
            alone.append(hourly(y[:-48], 48)["predicted"][-48:] - signal[-48:])
        held.append((result["q0.1"][-48:] < y[-48:]) & (y[-48:] < result["q0.9"][-48:]))
    assert np.mean(np.square(errors)) < np.mean(np.square(alone)) + 0.01  # 1% of the noise's variance
    assert 0.74 < np.mean(held) < 0.86


def test_a_borrowed_season_counts_in_the_earlier_forecasts(monkeypatch):
    errors, weigh = [], averaging._weigh

    def watched(forecasts, seen, *others):
        errors.append(np.nanmean(np.abs(forecasts[0, 1:] - seen)))
        return weigh(forecasts, seen, *others)

    monkeypatch.setattr(averaging, "_weigh", watched)
    rng, months = np.random.default_rng(0), pd.date_range("2018-01-01", periods=60, freq="MS")
    signal = np.asarray(100 + 30 * np.sin(months.month))
    pr.track(
        {"time": months} | {f"shop {key}": signal + 3 * rng.standard_normal(60) for key in range(8)},
        forecast=12,
    )
    assert max(errors) < 5  # the noise gives 2.4, and a forecast without the season 19


@pytest.mark.parametrize("kind", ["plain", "regressor", "counts", "zeros at night"])
def test_a_row_does_not_depend_on_the_length_of_the_forecast(kind):
    y, columns = echoing(0, 40).ravel(), {}
    if kind == "regressor":
        columns["x"] = np.random.default_rng(1).standard_normal(len(y))
        y = np.append((y + columns["x"])[:-3], [np.nan] * 3)
    elif kind == "counts":
        y = np.random.default_rng(1).poisson(np.exp(y / 8))
    elif kind == "zeros at night":
        y = y * (np.arange(len(y)) % 24 > 3)
    short, long = hourly(y, 7, **columns), hourly(y, 400, **columns)
    for name in ("estimate", "upper", "predicted", "q0.1"):
        np.testing.assert_allclose(short[name][-7:], long[name][-400:-393], rtol=1e-6, atol=1e-9)
    assert np.isfinite(long["q0.9"][-400:]).all() and (long["q0.1"][-400:] >= 0).all()

"""Effects, components and backtests, against what was put in and against least squares."""

import numpy as np
import pandas as pd
import pytest

import priorly as pr


def effects(result):
    return result.effects.to_pandas().query("kind != 'curve'").set_index("name")


def test_effects_agree_with_least_squares_even_where_they_are_nil():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(500, 40, 300), rng.random(300) < 0.2, rng.normal(0, 0.01, 300)])
    y = x @ [-0.05, 4.0, 0.0] + rng.standard_normal(300)
    found = effects(
        pr.track({"y": y, **dict(zip("abc", x.T, strict=True))}, value="y", regressors=list("abc"))
    )
    design = np.column_stack([x, np.ones(300)])
    exact, [squares], *_ = np.linalg.lstsq(design, y)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * squares / 296)[:3]
    assert (np.abs(found.effect - exact[:3]) < 0.4 * errors).all()
    np.testing.assert_allclose(found.upper - found.lower, 2 * 1.96 * errors, rtol=0.12)


def test_proportional_effects_are_percentages():
    rng = np.random.default_rng(1)
    promo, sky = rng.random(400) < 0.2, rng.choice(["sun", "rain"], 400, p=[0.7, 0.3])
    y = np.exp(0.006 * np.arange(400) + rng.normal(0, 0.05, 400)) * 1.3**promo * 0.9 ** (sky == "rain")
    result = pr.track({"y": y, "promo": 1.0 * promo, "sky": sky}, value="y", regressors=["promo", "sky"])
    found = effects(result)
    assert found.relative.to_dict() == pytest.approx({"promo": 0.3, "sky=rain": -0.1}, abs=0.02)
    assert found.effect["promo"] == pytest.approx(y[promo].mean() * 0.3 / 1.3, rel=0.1)
    assert "% per unit (+2" in result.summary()


def test_a_promotion_of_lumpy_demand_counts_both_chance_and_size():
    rng = np.random.default_rng(0)
    promo = rng.random(900) < 0.4
    y = (rng.random(900) < 0.3 * 1.5**promo) * rng.lognormal(3, 0.3, 900) * 1.4**promo
    [row] = pr.track({"y": y, "promo": 1.0 * promo}, value="y", regressors="promo").effects.rows()
    assert 0.5 < row["relative_lower"] < 1.1 < row["relative_upper"] < 1.8


def test_a_curve_is_given_only_where_there_is_one():
    rng = np.random.default_rng(0)
    heat, wind = rng.uniform(0, 35, 400), rng.uniform(0, 9, 400)
    y = 2 * np.maximum(heat - 25, 0) - wind + rng.standard_normal(400)
    table = pr.track({"y": y, "heat": heat, "wind": wind}, value="y", regressors=["heat", "wind"]).effects
    curve = table.to_pandas().query("kind == 'curve'")
    assert set(curve.name) == {"heat"}
    np.testing.assert_allclose(curve.effect, 2 * np.maximum(curve["at"] - 25, 0), atol=1.3)


@pytest.mark.parametrize("kind", ["plain", "growing", "lumpy"])
def test_components_add_up_to_the_estimate(kind):
    rng, t = np.random.default_rng(0), np.arange(200)
    x, week = rng.standard_normal(200), np.array([2.0, 1, 0, 0, 0, -1, -2])[t % 7]
    y = week + x + rng.normal(0, 0.3, 200)
    y = {
        "plain": y,
        "growing": np.exp(0.2 * y + 0.01 * t),
        "lumpy": np.exp(0.4 * y) * (rng.random(200) < 0.8),
    }[kind]
    data = {"day": np.datetime64("2026-01-01") + t, "y": np.where(t < 190, y, np.nan), "level": x}
    result = pr.track(data, value="y", regressors="level")
    parts = result.components
    assert parts.columns[:5] == ["series", "time", "level", "weekly season", "level (regressor)"]
    np.testing.assert_allclose(sum(parts[name] for name in parts.columns[2:]), result["estimate"], atol=1e-9)
    if kind == "plain":
        np.testing.assert_allclose(parts["weekly season"], week, atol=0.3)
        np.testing.assert_allclose(parts["level (regressor)"], x - x[:190].mean(), atol=0.2)


def test_each_origin_is_a_forecast_from_the_rows_before_it():
    y = np.cumsum(np.random.default_rng(0).standard_normal(90))
    test = pr.track(y, holdout=5, origins=3).backtest
    ahead = np.array([pr.track(y[:cut], forecast=5)["predicted"][cut:] for cut in (75, 80, 85)])
    np.testing.assert_allclose(test["predicted"], ahead.ravel())
    assert test["origin"].tolist() == np.repeat([75, 80, 85], 5).tolist() and test["time"][0] == 76
    misses = ahead - y[75:].reshape(3, 5)
    np.testing.assert_allclose(test.by_horizon["error"], np.abs(misses).mean(axis=0))
    np.testing.assert_allclose(test.by_horizon["bias"], misses.mean(axis=0))
    inside = (test["predicted_lower"] <= y[75:]) & (y[75:] <= test["predicted_upper"])
    assert test.by_series["coverage"][0] == inside.mean() and test.naive == "naive"


def test_the_backtest_names_last_year_when_that_is_better():
    """One year and a bit shows no season to the model, but repeating it is still the forecast to beat."""
    rng = np.random.default_rng(0)
    y = np.tile(rng.normal(100, 10, 52), 2)[:70] + rng.normal(0, 1, 70)
    weeks = pd.date_range("2024-01-05", periods=70, freq="7D")
    result = pr.track({"week": weeks, "a": y, "b": 2 * y}, holdout=13)
    assert result.backtest.naive == "seasonal naive of 52 weeks"
    assert result.backtest.by_series["naive_error"][0] == pytest.approx(np.abs(y[57:] - y[5:18]).mean())
    assert "for the seasonal naive forecast of 52 weeks" in result.summary()


def test_holidays_and_events_have_a_row_each():
    rng, days = np.random.default_rng(0), pd.date_range("2022-01-01", "2025-12-31")
    christmas, fairs = (days.month == 12) & (days.day == 25), days[100::97]
    christmas |= days == "2022-12-26"  # the day off, since the 25th was a Sunday
    y = 100 + rng.normal(0, 2, len(days)) - 40 * christmas + 15 * days.isin(fairs)
    result = pr.track({"day": days, "y": y}, holidays="US", events={"fair": list(fairs.strftime("%Y-%m-%d"))})
    found = effects(result)
    for name, kind, size in (
        ("Christmas Day", "holiday", -40),
        ("fair", "event", 15),
        ("Labor Day", "holiday", 0),
    ):
        row = found.loc[name]
        assert row.kind == kind and row.lower < size < row.upper and row.effect == pytest.approx(size, abs=4)
    assert {"holidays", "events"} <= set(result.components)


def test_a_delayed_effect_is_told_from_the_immediate_one():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 402)
    y = 0.5 * x[2:] + 0.2 * x[1:-1] + 0.1 * x[:-2] + rng.standard_normal(400)
    table = pr.track({"y": y, "x": x[2:]}, value="y", regressors="x").effects
    assert table["kind"].tolist() == ["regressor", "delayed"]
    np.testing.assert_allclose(table["effect"], [0.5, 0.3], atol=0.04)

"""Joint draws and totals, against dense Gaussian algebra and simulations whose law is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import priorly as pr
from priorly.jobs import running
from priorly.tracker import predictive
from priorly.tracker.dependence import dependence_of
from priorly.tracker.kernels import layout as k
from priorly.tracker.outlook import Outlook
from priorly.tracker.readings import Readings, RegressionTerm, Settings
from priorly.tracker.selection import learn
from priorly.tracker.shocks import SharedShocks


def shops(seed=0, count=6, days=100):
    """Regions share shocks, and nothing is shared between them."""
    rng = np.random.default_rng(seed)
    common = rng.standard_normal((2, days))
    sales = 100 + 4 * common[np.arange(count) % 2] + 3 * rng.standard_normal((count, days))
    return pd.DataFrame(
        {
            "region": np.repeat(np.array(["north", "south"])[np.arange(count) % 2], days),
            "shop": np.repeat([f"s{one}" for one in range(count)], days),
            "day": np.tile(pd.date_range("2026-01-01", periods=days), count),
            "sales": sales.ravel(),
        }
    )


def test_paths_have_the_covariance_of_a_dense_solve():
    rng, count, ahead = np.random.default_rng(0), 60, 8
    x = np.append(rng.standard_normal(count), np.full(ahead, 9.0))
    y = np.cumsum(0.6 * rng.standard_normal(count + ahead)) + x + rng.standard_normal(count + ahead)
    y[count:] = np.nan
    readings = Readings.of(y)._replace(terms=(RegressionTerm("x", x[:, None]),))
    model = learn(readings, Settings("level", ())).best
    assert not model.rows["jump_var"].any() and not model.rows["is_spike"].any() and model.volatility is None
    theta, t = predictive.sigma_points(model).mean(axis=1), np.arange(count + ahead)
    cov = 100.0 + theta[k.LEVEL_VAR] * np.minimum.outer(t, t) + theta[k.NOISE_VAR] * np.eye(len(t))
    cov += model.regression.variances[0] * np.outer(x, x)
    expected = np.linalg.inv(np.linalg.inv(cov)[count:, count:])
    expected /= np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    root = dependence_of(model, ahead).scores(np.eye(ahead))
    np.testing.assert_allclose((root**2).sum(axis=1), 1.0, rtol=1e-9)
    np.testing.assert_allclose(root @ root.T, expected, atol=0.01)


def test_shocks_are_white_and_keep_a_lead_between_series():
    rng, grid = np.random.default_rng(0), np.linspace(-3.5, 3.5, 57)
    first = rng.standard_normal(401)
    second = 0.8 * first[1:] + 0.6 * rng.standard_normal(400)  # errors run backwards, so this one follows
    shocks = SharedShocks(20_000, seed=1)
    one, other = (
        shocks.paths("", Outlook(np.zeros(70), np.tile(grid, (70, 1)), np.arange(1, 71), errors))
        for errors in (first[:400], second)
    )
    np.testing.assert_allclose(np.cov(one), np.eye(70), atol=0.04)
    assert np.mean(one[3] * other[4]) == pytest.approx(0.8, abs=0.07)
    assert np.mean(one[4] * other[4]) == pytest.approx(0.0, abs=0.12)


@pytest.mark.parametrize("kind", ["seasonal", "growth", "counts", "binary", "lumpy"])
def test_draws_have_the_reported_quantiles(kind):
    rng, t = np.random.default_rng(2), np.arange(150)
    y = {
        "seasonal": 3 * np.sin(t * np.pi / 6) + np.cumsum(rng.normal(0, 0.3, 150)) + rng.normal(0, 1, 150),
        "growth": np.exp(0.02 * t + rng.normal(0, 0.3, 150)),
        "counts": rng.poisson(2.5, 150),
        "binary": rng.random(150) < 0.3,
        "lumpy": (rng.random(150) < 0.4) * rng.lognormal(3, 0.4, 150),
    }[kind].astype(float)
    levels = [0.05, 0.5, 0.8, 0.95]
    result = pr.track(y, forecast=20, quantiles=levels)
    draws = result.sample(6000, seed=0)[:, 0]
    for level in levels:
        quantile = result[f"q{level}"][150:]
        assert (draws < quantile).mean(axis=0).max() < level + 0.025
        assert (draws <= quantile).mean(axis=0).min() > level - 0.025
    if kind in ("counts", "binary", "lumpy"):
        assert draws.mean() == pytest.approx(result["predicted"][150:].mean(), rel=0.04)
        assert draws.min() == 0 and (kind == "lumpy" or (draws == np.rint(draws)).all())
    assert result.totals(per="all")["mean"][0] == pytest.approx(
        draws.sum(axis=1).mean(), abs=0.1 * draws.std() * 20
    )


def test_a_random_walk_is_drawn_as_one():
    y = np.cumsum(np.random.default_rng(0).standard_normal(600))
    draws, steps = pr.track(y, forecast=9).sample(5000, seed=0)[:, 0], np.arange(1, 10)
    exact = np.minimum.outer(steps, steps) / np.sqrt(np.outer(steps, steps))
    np.testing.assert_allclose(np.corrcoef(draws.T), exact, atol=0.08)


def test_draws_share_shocks_within_regions_only():
    result = pr.track(shops(days=400), by="shop", value="sales", forecast=3)
    draws = result.sample(4000, seed=0)
    assert draws.shape == (4000, 6, 3) and np.array_equal(draws, result.sample(4000, seed=0))
    same = np.equal.outer(np.arange(6) % 2, np.arange(6) % 2)
    np.testing.assert_allclose(np.corrcoef(draws[:, :, 1].T), 0.64 * same + 0.36 * np.eye(6), atol=0.15)
    width = np.ptp([result.totals()[end][0] for end in ("lower", "upper")])
    assert width == pytest.approx(2 * special.ndtri(0.975) * np.sqrt(2 * 9 * 16 + 6 * 9), rel=0.12)


def test_totals_add_up_and_include_what_was_observed():
    data = shops()
    result = pr.track(data, by=["region", "shop"], forecast=56)
    whole, regions = (result.totals(by, "month").to_pandas() for by in (None, "region"))
    assert whole.time.dt.month.tolist() == [4, 5, 6] and whole.complete.tolist() == [True, True, False]
    np.testing.assert_allclose(regions.groupby("time")["mean"].sum(), whole["mean"], rtol=1e-12)
    np.testing.assert_allclose(
        result.totals("series", "month")["mean"].sum(), whole["mean"].sum(), rtol=1e-12
    )
    april = data.sales[data.day >= "2026-04-01"].sum()
    assert whole.observed.tolist() == [pytest.approx(april), 0, 0]
    rows = result.to_pandas()
    ahead = rows.predicted[rows.time.between("2026-04-11", "2026-04-30")].sum()
    assert whole["mean"][0] == pytest.approx(april + ahead, rel=1e-3)
    assert (whole.lower < whole["mean"]).all() and (whole["mean"] < whole.upper).all()
    assert result.totals(per="week")["time"][0] == np.datetime64("2026-04-06")


def test_totals_do_not_depend_on_the_route_the_order_or_the_batches(monkeypatch):
    data = shops()
    options = {"by": "shop", "value": "sales", "forecast": 10}
    later = pr.track(data, **options).totals("region", "week")
    monkeypatch.setattr(running, "_CELLS_IN_WORK", 1)
    shuffled = data.sample(frac=1, random_state=0)
    at_once = pr.track(shuffled, total="region", per="week", keep_rows=False, **options)
    assert at_once.totals("region", "week") == later and "north, from 2026-04-06" in at_once.summary()
    with pytest.raises(pr.UndefinedError, match="keep_rows"):
        at_once.sample(1)


def test_series_that_end_apart_are_summed_by_date():
    data = shops(count=4, days=300).query("region == 'north'")
    data = data[(data.shop == "s0") | (data.day < data.day.max() - pd.Timedelta(days=1))]
    result = pr.track(data, by="shop", value="sales", forecast=5)
    totals, draws = result.totals(), result.sample(3000, seed=0)
    assert totals["complete"].tolist() == [True] * 3 + [False] * 2
    assert totals["time"][0] == data.day.max() + pd.Timedelta(days=1)
    assert np.corrcoef(draws[:, 0, 0], draws[:, 1, 2])[0, 1] == pytest.approx(0.64, abs=0.12)


def test_intervals_of_totals_hold_under_shared_shocks():
    held = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        common = np.cumsum(rng.normal(0, 0.4, 106)) + rng.normal(0, 0.7, 106)
        y = 50 + common + np.cumsum(rng.normal(0, 0.2, (8, 106)), axis=1) + rng.normal(0, 1, (8, 106))
        result = pr.track(
            {f"s{i}": one[:100] for i, one in enumerate(y)}, forecast=6, level=0.8, model="level"
        )
        for totals, truth in (
            (result.totals(), y[:, 100:].sum(0)),
            (result.totals(per="all"), y[:, 100:].sum()),
        ):
            held += ((totals["lower"] <= truth) & (truth <= totals["upper"])).tolist()
    assert 0.68 < np.mean(held) < 0.9


def test_rows_with_future_regressors_are_the_forecast():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(70)
    y = np.append(20 + 3 * x[:64] + rng.normal(0, 0.3, 64), np.full(6, np.nan))
    result = pr.track({"y": y, "x": x}, value="y", regressors="x")
    np.testing.assert_allclose(result.sample(500, seed=0).mean(axis=0)[0], 20 + 3 * x[64:], atol=0.3)
    assert result.overview["estimate"][0] == result["estimate"][63]
    assert "row 1 to row 64" in result.summary() and "Forecast for row 70, 6 rows on" in result.summary()
    [line] = [line for line in result.plot().axes[0].lines if line.get_label() == "forecast starts"]
    assert line.get_xdata()[0] == 64.5


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (
            lambda d: d[(d.shop != "s1") | (d.day.dt.day_of_week == 0)],
            {},
            "'s0' is one day and that of 's1' is one week",
        ),
        (lambda d: d[d.day.dt.day_of_week == (d.shop == "s1")], {}, "between those of 's0'"),
        (lambda d: d[d.day.dt.day_of_week == 0], {"per": "day"}, "shorter than the step"),
        (lambda d: d.assign(day=d.day.dt.day_of_year), {"per": "month"}, "needs a column of dates"),
        (lambda d: d.assign(region=d.day.dt.month_name()), {"by": "region"}, "one value for each series"),
        (lambda d: d, {"by": "country"}, "country"),
        (lambda d: d, {"per": "fortnight"}, "--per is 'fortnight'"),
    ],
)
def test_totals_that_cannot_be_made_name_the_cause(change, arguments, message):
    result = pr.track(change(shops(count=2)), time="day", by="shop", value="sales", forecast=2, model="level")
    with pytest.raises(pr.InputError, match=message):
        result.totals(**arguments)


@pytest.mark.parametrize("amplitude", [0, 12])
def test_shared_shocks_are_not_taken_for_a_shared_season(amplitude):
    rng, weeks = np.random.default_rng(0), np.arange(120)
    common = 100 + 5 * rng.standard_normal(120) + amplitude * np.sin(weeks * 2 * np.pi / 52.18)
    data = {f"s{one}": common + 3 * rng.standard_normal(120) for one in range(8)}
    models = pr.track({"week": np.datetime64("2024-01-01") + 7 * weeks, **data}).overview["model"]
    assert ["yearly season" in model for model in models] == [bool(amplitude)] * 8

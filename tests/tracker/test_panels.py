"""Series of one file lend each other their seasons and their variances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import priorly as pr

MONTHS = pd.date_range("2020-01-01", periods=72, freq="MS")
SEASON = np.exp(0.4 * np.sin(np.arange(72) * np.pi / 6) + 0.5 * (np.arange(72) % 12 == 11))


def shop(seed, **others):
    """Five years of 20 products with one season, and of `others`, which may be shorter."""
    rng = np.random.default_rng(seed)
    columns = {f"old {index}": rng.uniform(50, 900) * SEASON[:60] for index in range(20)} | others
    frames = (
        pd.DataFrame(
            {
                "id": name,
                "time": MONTHS[60 - len(y) : 60],
                "y": y * np.exp(0.05 * rng.standard_normal(len(y))),
            }
        )
        for name, y in columns.items()
    )
    return pd.concat(frames)


def forecast(frame, name, **options):
    result = pr.track(frame, by="id", forecast=12, **options)
    return result["predicted"][result["series"] == name][-12:]


@pytest.mark.parametrize(("seed", "months"), [(0, 3), (1, 8), (2, 14)])
def test_a_new_product_borrows_its_season(seed, months):
    frame = shop(seed, new=200 * SEASON[60 - months : 60])
    pooled, alone = (
        np.abs(forecast(frame, "new", pool=pool) / SEASON[60:] - 200).mean() for pool in (True, False)
    )
    assert pooled < 20 and alone > 50


def test_an_unlike_series_is_not_dragged_along():
    wandering = 500 + 20 * np.random.default_rng(3).standard_normal(60).cumsum()
    frame = shop(0, flat=np.full(20, 300.0), opposite=300 / SEASON[:60], wandering=wandering)
    assert_allclose(forecast(frame, "flat"), 300, rtol=0.06)
    assert_allclose(forecast(frame, "opposite"), 300 / SEASON[60:], rtol=0.1)
    assert_allclose(forecast(frame, "wandering"), forecast(frame, "wandering", pool=False), rtol=0.06)


def test_the_order_of_rows_changes_nothing():
    frame = shop(0, new=200 * SEASON[57:60])
    assert (forecast(frame, "new") == forecast(frame.sample(frac=1, random_state=0), "new")).all()


def test_without_pooling_a_series_is_as_if_alone():
    frame = shop(0)
    assert (forecast(frame, "old 3", pool=False) == forecast(frame[frame.id == "old 3"], "old 3")).all()


def test_a_backtest_borrows_nothing_from_what_it_holds_out():
    frame = shop(0)
    altered = frame.assign(y=frame.y * np.where(frame.time >= MONTHS[54], 1 + frame.time.dt.month % 3, 1))
    first, second = (pr.track(one, by="id", holdout=6).backtest["predicted"] for one in (frame, altered))
    assert (first == second).all()

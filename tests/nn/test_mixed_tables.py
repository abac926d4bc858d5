"""Frames with categories and missing values. The oracle is the function that made the data."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import priorly as pr
from priorly.nn import BayesianClassifier, BayesianRegressor, load

EFFECTS = {"north": -2.0, "south": 0.0, "east": 2.0}


def shops(rows, seed=0, blank=0.0):
    """y = the region's effect + 2 size + noise of sd 0.2. The age and the code do not matter."""
    rng = np.random.default_rng(seed)
    region, size = rng.choice(list(EFFECTS), rows), rng.normal(size=rows)
    y = np.vectorize(EFFECTS.get)(region) + 2 * size + 0.2 * rng.normal(size=rows)
    size[rng.random(rows) < blank] = np.nan
    codes = [f"shop {seed}-{row}" for row in range(rows)]
    return pd.DataFrame({"region": region, "size": size, "age": rng.normal(size=rows), "code": codes}), y


def regressor():
    return BayesianRegressor(hidden=(8,), members=1, random_state=0)


def coverage(belief, y):
    lower, upper = belief.interval(0.95)
    return np.mean((lower < y) & (y < upper))


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(*shops(200))


def test_categories_are_learned(fitted):
    table, y = shops(1000, seed=1)
    assert np.std(fitted.predict(table) - y) < 0.23
    assert 0.92 < coverage(fitted.predict_distribution(table), y) < 0.98
    assert fitted.n_features_in_ == 4 and fitted.relevance_[:2].sum() > 0.98


def test_what_training_never_saw_is_marginalised(fitted):
    table, y = shops(1000, seed=1)
    for changes, sd in (({"size": np.nan}, 2.0), ({"region": "west"}, 1.65), ({"region": None}, 1.65)):
        unknown = table.assign(**changes)
        belief = fitted.predict_distribution(unknown)
        assert_allclose(belief.mean, fitted.predict(unknown))
        assert belief.sd.mean() == pytest.approx(sd, rel=0.15)
        assert fitted.draw_predictions(unknown[:50], 64, seed=0).std(0).mean() == pytest.approx(sd, rel=0.15)
        assert coverage(belief, y) > 0.92


def test_a_number_that_is_often_missing_gets_its_own_noise():
    model, (table, y) = regressor().fit(*shops(400, blank=0.25)), shops(2000, seed=1, blank=0.25)
    blank = table["size"].isna().to_numpy()
    for rows, sd in ((blank, 2.0), (~blank, 0.2)):
        belief = model.predict_distribution(table[rows])
        assert np.median(belief.sd) == pytest.approx(sd, rel=0.3)
        assert 0.9 < coverage(belief, y[rows]) < 0.99


def test_that_a_value_is_missing_can_itself_be_learned():
    table, _ = shops(200, blank=0.3)
    table.loc[::4, "region"] = None
    y = table["size"].isna() | table["region"].isna()
    model = BayesianClassifier(hidden=(8,), members=1, random_state=0).fit(table, y)
    assert model.score(table, y) > 0.98
    new = table.assign(age=np.nan)
    assert_allclose(
        model.predict_uncertainty(new).total, model.predict_distribution(new).entropy(), atol=1e-9
    )
    assert not model.input_gradient(table, y)[:, [0, 3]].any()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_every_kind_of_frame_gives_the_same(fitted):
    table, y = shops(200)
    kinds = [
        pl.from_pandas(table),
        pa.table(table),
        table.convert_dtypes(),
        table.astype({"region": "category"}),
    ]
    kinds.append(kinds[0].with_columns(pl.col("region").cast(pl.Enum(list(EFFECTS)))))
    for frame in [*kinds, table.to_numpy(), table.astype(object)]:
        assert_array_equal(fitted.predict(frame), fitted.predict(table))
    assert_array_equal(regressor().fit(kinds[-1], y).predict(table), fitted.predict(table))
    table.loc[:3, ["region", "size"]] = None
    for frame in (pl.from_pandas(table), pa.table(table), table.convert_dtypes(), table.to_numpy()):
        assert_array_equal(fitted.predict(frame), fitted.predict(table))


def test_numbers_as_labels_and_labels_as_numbers():
    table, y = shops(100)
    coded = table.assign(region=pd.Categorical(table["region"].map({"north": 1, "south": 3, "east": 2})))
    model = regressor().fit(coded.assign(size=table["size"].astype(str)), y)
    assert np.std(model.predict(coded.astype({"region": float})) - y) < 0.25


def test_a_saved_model_goes_on_learning_new_categories(fitted, tmp_path):
    fitted.save(tmp_path / "net.json")
    model, (table, y) = load(tmp_path / "net.json"), shops(100, seed=2)
    unknown = table.assign(region="west", size=np.nan)
    assert_array_equal(model.predict(unknown, return_std=True), fitted.predict(unknown, return_std=True))
    table["region"], y = "west", 5 + 2 * table["size"]
    assert np.abs(model.partial_fit(table, y).predict(table) - y).mean() < 0.2


def test_mistakes_are_named(fitted):
    table, y = shops(100)
    mistyped = table.assign(size=["1,5", *table["size"][1:].astype(str)])
    for call in (lambda: regressor().fit(mistyped, y), lambda: fitted.predict(mistyped)):
        with pytest.raises(pr.InputError, match="column 'size' of X holds numbers, but row 0 is '1,5'"):
            call()
    with pytest.raises(pr.InputError, match="column 'age' of X holds Datetime"):
        regressor().fit(table.assign(age=pd.date_range("2020", periods=100)), y)
    with pytest.raises(pr.InputError, match="no value repeats"):
        regressor().fit(table[["code"]], y)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(table[["size", "region", "age", "code"]])

"""What holds for every learner of a numeric series."""

import numpy as np
import pytest
from scipy import stats

import priorly as pr
from priorly.learners.catalogue import SERIES_LEARNERS, full_name

Y = np.repeat([0.0, 6.0, 2.0, 5.0], 40) + np.random.default_rng(0).standard_normal(160)
Y[[0, 50, 51]] = np.nan


@pytest.fixture(params=SERIES_LEARNERS)
def model(request):
    return SERIES_LEARNERS[request.param]()


@pytest.mark.parametrize(("scale", "offset"), [(1, 75), (1e4, 1e6), (1e-6, 0)])
def test_what_is_learned_does_not_depend_on_the_units(model, scale, offset):
    plain, moved = (
        model.fit(Y).model.filter(Y),
        model.fit(scale * Y + offset).model.filter(scale * Y + offset),
    )
    np.testing.assert_allclose((moved.signal.mean[1:] - offset) / scale, plain.signal.mean[1:], atol=2e-3)
    np.testing.assert_allclose(moved.forecast(3).sd / scale, plain.forecast(3).sd, rtol=2e-3)


def test_it_asks_for_fit_until_the_belief_is_determined(model):
    if not isinstance(model, pr.RunningAverage):
        with pytest.raises(pr.ModelError, match="call fit"):
            model.filter(Y)


def test_a_gap_widens_the_prediction(model):
    if not isinstance(model, pr.RunningAverage):
        spread = model.fit(Y).model.filter(Y).forecast(10).sd
        assert (np.diff(spread) > 0).all()


@pytest.mark.parametrize(
    ("y", "highest"),
    [([5.0], 6), ([5.0, 7.0], 8), ([1e6] * 30, 1e6 + 1), (np.arange(30.0), 30.5)],  # the line goes on to 30
    ids=["one", "two", "flat", "line"],
)
def test_awkward_series_get_a_forecast(model, y, highest):
    forecast = model.fit(y).model.filter(y).forecast(1)
    assert min(y) - 1e-3 <= forecast.median[0] <= highest


def test_adaptive_learners_beat_the_running_average():
    comparison = pr.compare({name: build() for name, build in SERIES_LEARNERS.items()}, Y)
    ranked = comparison.to_table()["model"].tolist()
    assert ranked[0] in ("change-points", "nassar", "nassar-2010")
    assert ranked[-1] == "running-average"
    assert len(comparison.plot().axes[1].lines) == len(ranked)


@pytest.mark.parametrize(
    "model",
    [
        pr.RescorlaWagner(0.3, noise_var=4),
        pr.Nassar(hazard=0.1, noise_var=100),
        pr.Wilson(hazard=0.1, noise_var=4),
        pr.Wilson("variance", 0.1, [20, 50]),
        pr.HGF([-1, -6], noise_var=1),
    ],
)
def test_simulated_data_are_calibrated(model):
    y = model.simulate(2000, seed=0)
    assert stats.kstest(model.filter(y).prediction.cdf(y)[1:], "uniform").pvalue > 0.005


def test_fit_recovers_a_simulated_rate():
    fit = pr.RescorlaWagner().fit(pr.RescorlaWagner(0.3, 1e6, noise_var=4).simulate(5000, seed=0))
    assert fit.parameters == pytest.approx({"rate": 0.3, "noise_var": 4}, rel=0.08)


@pytest.mark.parametrize("repeats", [1, 40])
def test_fit_looks_past_the_nearest_peak(repeats):
    y = np.repeat(np.tile([0.0, 6.0, 2.0, 5.0], repeats), 40)
    y += np.random.default_rng(1).standard_normal(len(y))
    found = pr.VolatileKalman().fit(y).log_likelihood
    assert found > max(pr.VolatileKalman(rate).fit(y).log_likelihood for rate in (0.01, 0.8)) - 2


def test_wilsons_forecast_is_as_wide_as_its_own_futures():
    model = pr.Wilson(hazard=0.05, noise_var=1)
    paths = [model.simulate(130, seed=seed) for seed in range(200)]
    low, high = model.filter_many([y[:100] for y in paths]).forecast(30).interval(0.9)
    ends = np.array(paths)[:, -1]
    assert 0.8 < np.mean((low[:, -1] < ends) & (ends < high[:, -1])) < 0.97
    trace = model.filter(Y)
    np.testing.assert_allclose(trace.prediction.logpdf(Y)[52], -trace.surprise[52])
    assert model.filter(Y[:52]).online().belief.var == pytest.approx(trace.var[51])


def test_names_are_read_as_people_type_them():
    assert {full_name(name, SERIES_LEARNERS) for name in ("rw", "RescorlaWagner", "rescorla_wagner")} == {
        "rescorla-wagner"
    }
    with pytest.raises(pr.InputError, match="the models are running-average"):
        full_name("lstm", SERIES_LEARNERS)

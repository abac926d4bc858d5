"""Trajectories of the authors' and others' programs, to 1e-9 of each column's largest value."""

import numpy as np
import pytest

import priorly as pr


def assert_matches(found, expected):
    assert np.abs(found - expected).max() <= 1e-9 * np.abs(expected).max()


def columns(table, prefix, first=1, count=4):
    return np.column_stack([table[f"{prefix}{first + index}"] for index in range(count)])


def test_running_average(reference):
    table = reference("running_average")
    assert_matches(pr.RunningAverage().filter(table["y"]).mean, table["m"])


def test_rescorla_wagner_with_cues(reference):
    table = reference("rescorla_wagner_multicue")
    trace = pr.RescorlaWagner(rate=0.1).filter(table["y"], x=columns(table, "x"))
    assert_matches(trace.mean, columns(table, "w"))
    assert_matches(trace.prediction.loc, table["y_pred"])


@pytest.mark.parametrize(
    "model",
    [pr.Sutton("idbd", 0.02), pr.Sutton("k1", 0.05, 0.25, 0.25), pr.Sutton("k2", 0.05, noise_var=0.25)],
)
def test_sutton(reference, model):
    table = reference(f"sutton_{model.rule}")
    trace = model.filter(table["y"], x=columns(table, "x"))
    assert_matches(trace.mean, columns(table, "w"))
    assert_matches(np.log(trace.gain), columns(table, "b"))
    assert_matches(trace.predicted_mean, table["y_pred"])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("nassar_2010", {"rule": "2010"}),
        ("nassar_2012", {}),
        ("nassar_2012_weight_drift", {"drift_var": 9, "likelihood_weight": 0.6}),
    ],
)
def test_nassar(reference, name, settings):
    table = reference(name)
    trace = pr.Nassar(hazard=0.1, noise_var=100, **settings).filter(table["y"])
    assert_matches(trace.mean, table["m"])
    assert_matches(trace.predicted_mean, table["m_pred"])
    assert_matches(trace.change_probability, table["cpp"])
    assert_matches(trace.prediction.components[0].sd, table["sd_pred"])


def test_nassar_without_truncation(reference):
    table = reference("nassar_relative_uncertainty")
    trace = pr.Nassar(hazard=0.125, noise_var=100, truncate=False).filter(table["y"])
    assert_matches(trace.learning_rate, table["alpha"])
    assert_matches(trace.relative_uncertainty, table["tau"])
    assert_matches(trace.change_probability, table["cpp"])


@pytest.mark.parametrize(
    "model",
    [
        pr.Wilson("gaussian", 0.05, [1, 3, 10, 30], 100, 150),
        pr.Wilson("variance", 0.05, [2, 6, 25], mean0=25),
    ],
)
def test_wilson(reference, model):
    table, nodes = reference(f"wilson_{model.family}"), len(model.run_lengths)
    trace = model.filter(table["y"])
    assert_matches(trace.mean, table["estimate"])
    assert_matches(trace.weights, columns(table, "p", count=nodes))
    assert_matches(trace.node_values, columns(table, "m", count=nodes))


def test_volatile_kalman(reference):
    table = reference("vkf_continuous")
    trace = pr.VolatileKalman(0.1, 0.1, 1, mean0=0).filter(table["y"])
    assert_matches(trace.predicted_mean, table["m_pred"])
    assert_matches(trace.volatility[:-1], table["v_pred"][1:])
    assert_matches(trace.learning_rate, table["rate"])
    assert_matches(trace.volatility_error, table["vol_error"])


def test_constant_volatility_is_the_kalman_filter(reference):
    table = reference("kalman_scalar")
    for model in (
        pr.VolatileKalman(0, 0.3, 1, mean0=0, var0=2),
        pr.HGF([np.log(0.3)], None, 0, 2, noise_var=1),
    ):
        trace = model.filter(table["y"])
        assert_matches(trace.mean.ravel(), table["m"])
        assert_matches(trace.learning_rate.ravel(), table["gain"])


BINARY = {"binary": True, "mean0": [0.2, 0.5], "var0": [0.5, 0.8], "kappa": [0.8], "omega": [-2.2, -3.5]}
EXTREME = {"binary": True, "mean0": [0, 1], "var0": [1, 1], "kappa": [1.3], "omega": [-3, 2.5]}
DRIFTING = {
    "mean0": [5, 0, 0.5],
    "var0": [0.2, 0.5, 0.3],
    "drift": [0.01, -0.003, 0.002],
    "kappa": [0.9, 1.2],
    "omega": [-3.5, -4.5, -5],
    "noise_var": 0.0225,
}


@pytest.mark.parametrize(
    ("name", "variant", "settings"),
    [
        *(("binary3", variant, BINARY) for variant in ("classic", "ehgf", "uhgf")),
        ("binary3_extreme", "uhgf", EXTREME),
        *(("continuous3_irregular_drift", variant, DRIFTING) for variant in ("classic", "uhgf")),
    ],
)
def test_hgf(reference, name, variant, settings):
    table, model = reference(f"synthetic_hgf_{name}_{variant}"), pr.HGF(variant=variant, **settings)
    trace = model.filter(table["y"], t=np.cumsum(table["dt"]), t0=0)
    for index in range(len(model.omega)):
        assert_matches(trace.mean[:, index], table[f"m{index + 1 + model.binary}"])
        assert_matches(trace.var[:, index], table[f"s{index + 1 + model.binary}"])
    assert_matches(trace.prediction.mean, table["p_pred" if model.binary else "m_pred1"])


def test_the_classic_hgf_fails_where_the_toolbox_does(reference):
    with pytest.raises(pr.NumericalError, match=r"trial 30 .*level 3"):
        pr.HGF(variant="classic", **EXTREME).filter(reference("synthetic_hgf_binary3_extreme_uhgf")["y"])


@pytest.mark.parametrize("name", ["known_variance", "normal_gamma"])
def test_change_points(reference, name):
    table, noise = reference(f"bocpd_{name}"), pr.Gamma(1, rate=1)
    segment = pr.Normal(pr.Normal(0, var=9), var=1)
    if name == "normal_gamma":
        segment = pr.Normal(pr.Normal(0, precision=0.1 * noise), precision=noise)
    trace = pr.ChangePoints(segment, hazard=0.04).filter(table["y"])
    # The programs give the hazard's share of the weight to a run of length 0, ready for the next row.
    assert_matches(0.96 * trace.change_probability[1:], table["p_r1"][1:])
    assert_matches(0.96 * trace.mean_run_length, table["mean_r"])
    assert_matches(trace.run_length, table["map_r"])
    if name == "known_variance":
        assert_matches(trace.predicted_mean, table["y_pred"])


def test_random_effects_selection(reference):
    table = reference("group_bms")
    selection = pr.select_models(columns(table, "lme", count=3))
    assert_matches(selection.probability, columns(table, "g", count=3))
    assert_matches(selection.frequency.alpha, [16.4590142495145, 5.10323544157112, 1.4377503089144])
    assert_matches(selection.omnibus_risk, 0.0161225692445675)
    np.testing.assert_allclose(selection.protected_exceedance, [0.9840, 0.0106, 0.0054], atol=1e-3)

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter
from statespace.oracles import GLIDE, RADAR, assert_close, glide, radar, radar_jacobian

import priorly as pr

CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))
MODEL = pr.NonlinearKalman(glide, radar, **RADAR, angles=[1])
JACOBIANS = {"f_jacobian": lambda x: GLIDE, "h_jacobian": radar_jacobian}
both_methods = pytest.mark.parametrize("method", ["unscented", "extended"])


def wrap(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def residual(reading, predicted):
    return np.array([reading[0] - predicted[0], wrap(reading[1] - predicted[1])])


def mean_reading(points, weights):
    return points[0] + weights @ [residual(point, points[0]) for point in points]


@pytest.fixture(scope="module")
def y():
    readings = MODEL.simulate(40, seed=0)
    assert readings[:, 1].min() < -3 and readings[:, 1].max() > 3
    return readings


def worst_error(path, method, jacobians):
    """In multiples of the tolerance that the linear filter is held to on these exact answers."""
    case = {
        key: np.array(value, float)
        for key, value in json.loads(path.read_text()).items()
        if key not in ("name", "why")
    }
    A, C, y = case["A"], case["C"], case["y"]
    f = (lambda x, u: A @ x + case["B"] @ u) if "B" in case else (lambda x: A @ x)
    derivatives = {"f_jacobian": lambda x: A, "h_jacobian": lambda x: C} if jacobians else {}
    model = pr.NonlinearKalman(
        f, lambda x: C @ x, case["Q"], case["R"], case["m0"], case["P0"], method, **derivatives
    )
    traces = {"filtered": model.filter(y, u=case.get("u")), "smoothed": model.smooth(y, u=case.get("u"))}
    before = np.concatenate([case["P0"][None], case["filtered_cov"][:-1]])
    predicted = np.sqrt(np.einsum("tii->ti", A @ before @ A.T + case["Q"]))
    noise, shrinking, distance = np.sqrt(case["R"].diagonal()), 0.0, 0.0
    means, covs = [abs(traces["filtered"].log_evidence - case["loglik"]) / max(1, np.isfinite(y).sum())], []
    for kind, trace in traces.items():
        sd = np.sqrt(np.einsum("tii->ti", case[f"{kind}_cov"]))
        sd = np.where(sd > 0, sd, predicted)
        shrinking, distance = (
            max(shrinking, (predicted / sd).max()),
            max(distance, abs(case[f"{kind}_mean"] / sd).max()),
        )
        means.append(abs((trace.mean - case[f"{kind}_mean"]) / sd).max())
        covs.append(abs((trace.cov - case[f"{kind}_cov"]) / sd[:, None] / sd[..., None]).max())
    distance = max(distance, ((abs(case["filtered_mean"]) @ abs(C).T)[:, noise > 0] / noise[noise > 0]).max())
    rounding = 16 * 2.0**-52
    return max(
        np.max(means) / (1e-6 + rounding * (shrinking + distance)),
        np.max(covs) / (1e-6 + rounding * shrinking),
    )


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
@pytest.mark.parametrize(
    ("method", "jacobians"), [("unscented", False), ("extended", True), ("extended", False)]
)
def test_linear_models_get_the_exact_answer(path, method, jacobians):
    assert worst_error(path, method, jacobians) <= 1


@both_methods
def test_every_field_is_that_of_kalman(method):
    H, numbers = np.array([[1.0, 0, 0, 1], [0, 2, 0, 0]]), RADAR | {"R": [[1, 0.3], [0.3, 2]]}
    linear = pr.Kalman(F=GLIDE, H=H, **numbers)
    y = np.random.default_rng(0).normal(size=(12, 2)).cumsum(axis=0) + np.array([-120, 80])
    y[3, 0] = y[6] = np.nan
    expected = linear.filter(y)
    for h in (H, lambda x: H @ x):
        trace = pr.NonlinearKalman(glide, h, **numbers, method=method).filter(y)
        for name in ("mean", "var", "cov", "error", "learning_rate", "surprise", "log_evidence"):
            assert_close(getattr(trace, name), getattr(expected, name), 1e-8)
        for view in (lambda one: one.signal, lambda one: one.prediction, lambda one: one.forecast(3)):
            assert_close(view(trace).mean, view(expected).mean, 1e-8)
            assert_close(view(trace).cov, view(expected).cov, 1e-8)


@both_methods
def test_repeated_updates_at_one_instant(method):
    model = pr.NonlinearKalman(lambda x: x, lambda x: x, Q=0, R=1, x0=0, P0=1, method=method)
    assert_close(model.filter([1, 1, 1]).var, [1 / 2, 1 / 3, 1 / 4])
    assert_close(
        model.replace(f=lambda x: 2 * x, Q=5).filter([1, 1, 1], t=[7, 7, 7]).var, [1 / 2, 1 / 3, 1 / 4]
    )


@both_methods
def test_an_exact_sensor_and_then_a_prediction(method):
    live = pr.NonlinearKalman(lambda x: x, lambda x: x, Q=0, R=0, x0=0, P0=1, method=method).online()
    live.update(1)
    assert_close([live.predict().mean, live.predict().var], [1, 0], 1e-12)
    assert live.update(1) == 0
    with pytest.raises(pr.ModelError, match="row 2 is impossible"):
        live.update(2)


@both_methods
@pytest.mark.parametrize("seed", range(5))
def test_exact_readings_that_repeat_what_is_certain_change_nothing(method, seed):
    rng = np.random.default_rng(seed)
    line, root, x0 = rng.normal(size=3), rng.normal(size=(3, 3)), 10 * rng.normal(size=3)
    P0 = root @ root.T
    model = pr.NonlinearKalman(
        lambda x: x, lambda x: np.array([line @ x, 3 * line @ x]), 0, 0, x0, P0, method
    )
    trace, gain = model.filter(np.zeros((4, 2))), P0 @ line / (line @ P0 @ line)
    assert_close(trace.mean, np.tile(x0 - gain * (line @ x0), (4, 1)), 1e-7)
    assert_close(trace.cov[-1], P0 - np.outer(gain, line @ P0), 1e-7)
    assert not trace.surprise[1:].any()


@pytest.mark.parametrize("points", [(1.0, 2.0, 0.0), (0.1, 2.0, -1.0), (0.9, 0.0, 1.0)])
def test_unscented_filter_and_smoother_agree_with_filterpy(y, points):
    def swerve(x, dt=1):
        return glide(x) + 0.05 * np.array([0, 0, np.sin(x[3]), np.cos(x[2])])

    theirs = UnscentedKalmanFilter(
        4,
        2,
        1,
        radar,
        swerve,
        MerweScaledSigmaPoints(4, *points),
        z_mean_fn=mean_reading,
        residual_z=residual,
    )
    theirs.x, theirs.P, theirs.Q, theirs.R = (RADAR[name].copy() for name in ("x0", "P0", "Q", "R"))
    means, covs = theirs.batch_filter(y)
    model = MODEL.replace(f=swerve, **dict(zip(("alpha", "beta", "kappa"), points, strict=True)))
    for trace, expected in (
        (model.filter(y), (means, covs)),
        (model.smooth(y), theirs.rts_smoother(means, covs)),
    ):
        assert_close(trace.mean, expected[0], 1e-8)
        assert_close(trace.cov, expected[1], 1e-8)
    assert_close(model.filter(y).surprise[-1], -theirs.log_likelihood, 1e-8)


@pytest.mark.parametrize(("jacobians", "tolerance"), [(JACOBIANS, 1e-10), ({}, 1e-7)])
def test_extended_filter_agrees_with_filterpy(y, jacobians, tolerance):
    theirs, trace = ExtendedKalmanFilter(4, 2), MODEL.replace(method="extended", **jacobians).filter(y)
    theirs.x, theirs.P, theirs.Q, theirs.R = (RADAR[name].copy() for name in ("x0", "P0", "Q", "R"))
    theirs.F = GLIDE
    for row, reading in enumerate(y):
        theirs.predict()
        theirs.update(reading, radar_jacobian, radar, residual=residual)
        assert_close(trace.mean[row], theirs.x, tolerance)
        assert_close(trace.cov[row], theirs.P, tolerance)
        assert_close(trace.error[row], theirs.y, tolerance)


@pytest.fixture(scope="module")
def runs():
    """Drawn here, so that the check does not rest on `simulate`."""
    rng = np.random.default_rng(0)
    states = [rng.multivariate_normal(RADAR["x0"], RADAR["P0"], 200)]
    for shocks in rng.multivariate_normal(np.zeros(4), RADAR["Q"], (40, 200)):
        states.append(states[-1] @ GLIDE.T + shocks)
    states = np.stack(states[1:], axis=1)
    return radar(states.T).T + rng.normal(size=(200, 40, 2)) * np.sqrt(RADAR["R"].diagonal()), states


@both_methods
def test_nees_is_inside_its_band_over_200_runs(runs, method):
    readings, states = runs
    model = MODEL.replace(method=method, vectorized=True)
    check = pr.consistency(model.filter_many(readings), states)
    assert_close([check.nees.lower[0], check.nees.upper[0]], [3.6176, 4.4014], 1e-4)  # chi-squared, 800
    assert check.nees.lower[0] < check.nees.values.mean() < check.nees.upper[0]
    assert check.nees.inside >= 0.9
    assert pr.consistency([model.smooth(run) for run in readings[:50]], states[:50]).nees.passed


@pytest.mark.parametrize("method", ["unscented", "extended", "particle"])
def test_an_angle_goes_round_like_a_line(method):
    rng = np.random.default_rng(0)
    turning = 0.4 * np.arange(1, 61) + rng.normal(0, 0.1, 60)
    line = pr.NonlinearKalman(lambda x: x + 0.4, lambda x: x, 0.01, 0.01, 0.0, 0.2, method, particles=200)
    circle = line.replace(f=lambda x: wrap(x + 0.4), h=wrap, state_angles=[0], angles=[0])
    for run in ("filter",) if method == "particle" else ("filter", "smooth"):
        found, expected = getattr(circle, run)(wrap(turning)), getattr(line, run)(turning)
        assert_close(found.mean, wrap(expected.mean), 1e-7)
        assert_close(found.var, expected.var, 1e-7)
        assert_close(found.error, expected.error, 1e-7)
    assert_close(found.online().belief.mean, found.mean[-1])


def test_a_heading_that_is_almost_unknown_is_not_mistaken():
    compass = pr.NonlinearKalman(lambda x: wrap(x), wrap, 0, 0.01, 0.0, 25.0, state_angles=0, angles=0)
    trace = compass.filter([2.0])
    assert_close([trace.mean[0], trace.var[0]], [2 * 25 / 25.01, 0.25 / 25.01])


@both_methods
def test_times_controls_sensors_and_late_readings_are_those_of_motion(method):
    sensors = {"gps": pr.Sensor("position", 4.0), "speed": pr.Sensor("velocity", 0.1)}
    linear = pr.Motion(2, process_density=0.5, sensors=sensors, P0=3)
    model = pr.NonlinearKalman(
        lambda x, u, dt: linear.discretised(dt).F @ x + linear.discretised(dt).B @ u,
        Q=lambda dt: linear.discretised(dt).Q,
        sensors={"gps": pr.Sensor(lambda x: x[:2], 4.0), "speed": pr.Sensor(np.eye(2, 4, 2), 0.1)},
        x0=np.zeros(4),
        P0=3,
        method=method,
    )
    rng, lives = np.random.default_rng(0), [linear.online(window=9), model.online(window=9)]
    for index, time in enumerate([0.2, 0.9, 0.5, 1.0, 1.0, 0.1, 2.4]):
        reading = {
            "sensor": ["gps", "speed"][index % 2],
            "t": time,
            "u": rng.normal(size=2),
            "R": [None, 2.0, None][index % 3],
        }
        y = rng.normal(size=2)
        assert_close(*(live.update(y, **reading) for live in lives), 1e-7)
    for view in (lambda live: live.belief, lambda live: live.predict(3.3), lambda live: live.smoothed(1.7)):
        assert_close(*(view(live).mean for live in lives), 1e-7)
        assert_close(*(view(live).cov for live in lives), 1e-7)


def test_a_constant_q_is_per_unit_of_time():
    model = pr.NonlinearKalman(lambda x, dt: x, Q=2, R=1, P0=1)
    assert_close(model.filter([None, None], t=[0, 3.5]).var, [1, 8])


def test_fit_learns_the_noise():
    truth = pr.NonlinearKalman(lambda x: 0.9 * x + np.sin(x), np.sinh, 0.05, 0.3, 2.0, 0.1, vectorized=True)
    y = truth.simulate(400, seed=0)
    fit = truth.replace(Q=None, R=None).fit(y)
    for name in ("Q", "R"):
        low, high = fit.posterior[name].interval(0.99)
        assert low < getattr(truth, name) < high
    assert fit.log_likelihood > truth.filter(y).log_evidence - 1


def test_drawn_paths_have_the_smoothed_spread(y):
    smoothed = MODEL.smooth(y[:8])
    paths = smoothed.sample(2000, seed=0)
    assert np.abs((paths.mean(axis=0) - smoothed.mean) / np.sqrt(smoothed.var)).max() < 0.1
    np.testing.assert_allclose(paths.var(axis=0), smoothed.var, rtol=0.15)


@pytest.mark.parametrize("method", ["unscented", "particle"])
def test_a_saved_state_opens_with_the_models_functions(y, method, tmp_path):
    sensors = {"radar": pr.Sensor(radar, RADAR["R"], angles=[1], jacobian=radar_jacobian)}
    model = pr.NonlinearKalman(glide, **RADAR | {"R": None}, sensors=sensors, method=method, particles=30)
    live = model.filter(y[:10]).online()
    live.save(tmp_path / "state.json")
    with pytest.raises(pr.StateFileError, match=r"model\.load"):
        pr.load(tmp_path / "state.json")
    with pytest.raises(pr.StateFileError, match="needs the function h of radar"):
        MODEL.load(tmp_path / "state.json")
    for copy in (model.load(tmp_path / "state.json"), pickle.loads(pickle.dumps(live))):
        assert_close([copy.update(reading) for reading in y[10:15]], model.filter(y[:15]).surprise[10:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"P0": None}, "needs P0"),
        ({"P0": np.inf}, "P0 is inf"),
        ({"f": GLIDE}, "f must be a function"),
        ({"f": lambda x, gain: x}, r"f takes \(x, gain\)"),
        ({"method": "cubature"}, "method is 'cubature'"),
        ({"angles": [2]}, "positions from 0 to 1"),
        ({"Q": -1}, "Q is -1"),
        ({"kappa": -1, "beta": 0}, "negative variances"),
        ({"particles": 10**9}, "particles is"),
        ({"sensors": {"a": pr.Sensor(radar)}}, "leave out h, R and angles"),
    ],
)
def test_bad_models_are_refused(changes, message):
    with pytest.raises(pr.InputError, match=message):
        MODEL.replace(**changes)


def test_inputs_that_no_function_takes_are_refused(y):
    with pytest.raises(pr.ModelError, match=r"step 1 has a gap of 0\.3, but f takes no dt"):
        MODEL.filter(y[:2], t=[0, 0.3])
    with pytest.raises(pr.InputError, match="u= needs a function"):
        MODEL.filter(y[:2], u=[1, 1])
    with pytest.raises(pr.InputError, match="f needs the controls"):
        MODEL.replace(f=lambda x, u: x).filter(y[:2])

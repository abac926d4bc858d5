import datetime

import numpy as np
import pytest
from statespace.oracles import assert_close, constant_velocity, joint_gaussian

import priorly as pr

PRIOR = {"x0": np.array([1.0, -2, 0.5, 0]), "P0": np.diag([4.0, 4, 1, 1])}
PLANE = pr.Motion(2, process_density=0.7, noise_var=0.3, **PRIOR)
SENSORS = {"gps": pr.Sensor("position", 4.0, rate=1), "speed": pr.Sensor("velocity", 0.01, rate=10)}
FUSED = pr.Motion(2, process_density=0.7, sensors=SENSORS, **PRIOR)
DYNAMICS = constant_velocity(2, 0.7)


def uneven(count, width=2, seed=0):
    rng = np.random.default_rng(seed)
    gaps, y = rng.exponential(0.8, count), rng.normal(size=(count, width))
    gaps[3], y[rng.random(y.shape) < 0.2] = 0.0, np.nan
    return y, gaps, rng.normal(size=(count, 2))


def assert_matches(model, expected, y, **inputs):
    means, covs, evidence = expected
    smoothed, filtered = model.smooth(y, **inputs), model.filter(y, **inputs)
    assert_close(smoothed.mean, means)
    assert_close(smoothed.cov, covs)
    assert_close(filtered.mean[-1], means[-1])
    assert_close(filtered.cov[-1], covs[-1])
    assert_close(filtered.log_evidence, evidence)


def test_uneven_times_and_controls_against_one_dense_solve():
    y, gaps, u = uneven(15)
    expected = joint_gaussian(DYNAMICS, np.eye(2, 4), 0.3 * np.eye(2), **PRIOR, y=y, gaps=gaps, u=u)
    assert_matches(PLANE, expected, y, t=5 + np.cumsum(gaps), t0=5, u=u)


@pytest.mark.parametrize("n", [4, 9])
def test_any_linear_model_against_one_dense_solve(n):
    rng, (y, gaps, u) = np.random.default_rng(n), uneven(10, 3)
    A, B, H = rng.normal(size=(n, n)) / 3 - np.eye(n), rng.normal(size=(n, 2)), rng.normal(size=(3, n))
    R, prior = np.eye(3) + 0.5, {"x0": rng.normal(size=n), "P0": np.eye(n)}
    model = pr.Motion(A=A, B=B, H=H, process_density=0.4, noise_var=R, **prior)
    expected = joint_gaussian((A, 0.4 * np.eye(n), B), H, R, **prior, y=y, gaps=gaps, u=u)
    assert_matches(model, expected, y, t=np.cumsum(gaps), t0=0, u=u)


def test_two_half_steps_are_one_whole():
    whole = PLANE.filter([[1, 2], [3, 4]], t=[0, 1])
    halves = PLANE.filter([[1, 2], [None, None], [3, 4]], t=[0, 0.5, 1])
    assert_close(halves.mean[-1], whole.mean[-1], 1e-14)
    assert_close(halves.cov[-1], whole.cov[-1], 1e-14)


def test_a_forecast_at_any_time():
    y, gaps, _ = uneven(8)
    t = np.cumsum(gaps)
    forecast = PLANE.filter(y, t=t, t0=0).forecast(t=[t[-1] + 3.21])
    ahead = {"y": np.vstack([y, [np.nan] * 2]), "gaps": [*gaps, 3.21]}
    means, covs, _ = joint_gaussian(DYNAMICS, np.eye(2, 4), 0.3 * np.eye(2), **PRIOR, **ahead)
    assert_close(forecast.mean[0], means[-1, :2])
    assert_close(forecast.cov[0], covs[-1, :2, :2] + 0.3 * np.eye(2))


def test_a_diffuse_start_draws_the_line_through_two_points():
    trace = PLANE.replace(P0=None).filter([[1e9, 0], [1e9 + 6, -2]], t=[10, 12])
    assert np.isinf(trace.var[0, 2:]).all()
    assert np.isnan(trace.surprise).all()
    assert_close(trace.mean[1] - [1e9, 0, 0, 0], [6, -2, 3, -1], 1e-6)


def test_dates_count_in_seconds_unless_told_otherwise():
    y, seconds = uneven(4)[0], np.array([0, 60, 90, 300])
    dates = np.datetime64("2024-03-01T00:00:00") + seconds.astype("m8[s]")
    assert_close(PLANE.filter(y, t=dates).mean, PLANE.filter(y, t=seconds).mean)
    minutes = PLANE.replace(time_unit=datetime.timedelta(minutes=1))
    assert_close(minutes.filter(y, t=dates).mean, PLANE.filter(y, t=seconds / 60).mean)


def test_sensors_at_their_own_rates():
    rng = np.random.default_rng(1)
    readings = {"speed": rng.normal(size=(21, 2)), "gps": rng.normal(size=(3, 2))}
    y = np.full((21, 4), np.nan)
    y[::10, :2], y[:, 2:] = readings["gps"], readings["speed"]
    gaps = [0, *[0.1] * 20]
    expected = joint_gaussian(DYNAMICS, np.eye(4), np.diag([4, 4, 0.01, 0.01]), **PRIOR, y=y, gaps=gaps)
    assert_matches(FUSED, expected, readings)
    assert_close(FUSED.filter(readings).t, np.arange(21) / 10)
    assert_close(FUSED.filter_many([readings, readings]).mean[1, -1], expected[0][-1])


def test_sensors_with_their_own_times_noise_and_controls():
    readings = {"gps": [[1, 1], [2, 0], [2, 1]], "speed": [[1, 0], [0, 1]]}
    inputs = {
        "t": {"gps": [1, 2, 2], "speed": [2, 0.5], "u": [0.7, 1.5]},
        "R": {"gps": [9, None, 1]},
        "u": [[1, 0], [0, 2]],
    }
    y = np.full((6, 4), np.nan)  # at 0.5, 0.7, 1, 1.5, 2 and 2
    y[[2, 4, 5], :2], y[[4, 0], 2:] = readings["gps"], readings["speed"]
    R = [np.diag([noise, noise, 0.01, 0.01]) for noise in (4, 4, 9, 4, 4, 1)]
    u, gaps = np.repeat(inputs["u"], [2, 4], axis=0), [0.5, 0.2, 0.3, 0.5, 0.5, 0]
    expected = joint_gaussian(DYNAMICS, np.eye(4), R, **PRIOR, y=y, gaps=gaps, u=u)
    assert_matches(FUSED, expected, readings, t0=0, **inputs)


def test_a_change_of_noise_ends_the_steady_state():
    y, R = np.ones((300, 2)), np.full(300, np.nan)
    R[[200, 299]] = 50.0
    trace = PLANE.filter(y, R=R)
    assert trace.var[200, 0] > 2 * trace.var[199, 0]
    assert_close(trace.cov[299], trace.cov[200])


def test_fit_finds_the_noise_whatever_the_units():
    t = np.cumsum(np.random.default_rng(2).exponential(1, 1500))
    y = PLANE.simulate(len(t), t=t, seed=0)
    fit = pr.Motion(2).fit(y, t=t)
    for name, truth in (("process_density", 0.7), ("noise_var", 0.3)):
        low, high = fit.posterior[name].interval(0.999)
        assert 0.7 * truth < low < truth < high < 1.4 * truth
    other = pr.Motion(2).fit(1e9 + 100 * y, t=60 * t).parameters
    assert_close(other["noise_var"] / 1e4, fit.parameters["noise_var"], 1e-3)
    assert_close(other["process_density"] * 60**3 / 1e4, fit.parameters["process_density"], 1e-3)


def test_fit_learns_each_sensor_and_each_axis():
    truth = FUSED.replace(process_density=[0.2, 2.0])
    y = truth.simulate(4000, t=np.arange(4000) / 10, seed=1)
    readings = {"gps": y[::10, :2], "speed": y[:, 2:]}
    fit = truth.replace(process_density=[None, None], R_gps=None, R_speed=None).fit(readings)
    np.testing.assert_allclose(fit.parameters["process_density"], [0.2, 2.0], rtol=0.2)
    np.testing.assert_allclose([fit.parameters["R_gps"], fit.model.sensors["speed"].R], [4, 0.01], rtol=0.2)


def test_noise_that_comes_with_every_reading_is_not_learned():
    y = PLANE.simulate(200, seed=3)
    fit = pr.Motion(2).fit(y, R=np.full(200, 0.3))
    assert list(fit.parameters) == ["process_density"]
    with pytest.raises(pr.ModelError, match="noise_var of Motion is unknown"):
        fit.model.filter(y[:3], R=[0.3, 0.3, None])


def test_heavy_tails_shrug_off_a_wild_reading():
    y, states = PLANE.simulate(40, seed=4, states=True)
    y[20] += 500
    assert np.abs(PLANE.replace(noise_df=4).smooth(y).mean - states).max() < 4


def test_overflow_in_a_gap_is_an_error():
    model = pr.Motion(A=np.eye(4), process_density=1, noise_var=1, P0=1)
    with pytest.raises(pr.NumericalError, match="gap of 5000 before row 1"):
        model.filter(np.full((2, 4), np.nan), t=[0, 5000])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: pr.Motion(0), "dims is 0"),
        (lambda: pr.Motion(10**9), "the limit is"),
        (lambda: pr.Motion(2, "jerk"), "order is 'jerk'"),
        (lambda: pr.Motion(2, A=np.eye(2)), "leave out dims"),
        (lambda: pr.Motion(A=np.ones((2, 3))), "A has the shape"),
        (lambda: pr.Motion(2, process_density=-1), "process_density is -1"),
        (lambda: pr.Motion(2, noise_var=[1, 2, 3]), "noise_var has the shape"),
        (lambda: pr.Motion(2, sensors={"a": pr.Sensor("acceleration")}), "H of a is 'acceleration'"),
        (lambda: pr.Motion(2, sensors={"a": pr.Sensor([[1, 0]])}), "H of a has the shape"),
        (lambda: pr.Motion(2, sensors={"a": pr.Sensor(np.sin)}), "for NonlinearKalman"),
        (lambda: pr.Motion(2, sensors={"a": pr.Sensor("position", -1)}), "R_a is -1"),
        (lambda: pr.Motion(2, sensors=SENSORS, noise_var=1), "leave out H and noise_var"),
        (lambda: pr.Sensor("position", rate=0), "rate is 0"),
        (lambda: pr.Motion(2).filter([[1, 2]]), "call fit"),
        (lambda: PLANE.filter([[1, 2]], u=[1]), "u has 1 entries"),
        (lambda: PLANE.filter([[1, 2]], R=[-1]), r"R\[0\] is -1"),
        (lambda: PLANE.filter([[1, 2]], R=[[[1, 2], [2, 1]]]), "no covariance"),
        (lambda: PLANE.filter({"gps": [[1, 2]]}), "no named sensors"),
        (lambda: FUSED.filter({"lidar": [[1, 2]]}), "the sensors are gps, speed"),
        (lambda: FUSED.filter({"gps": [1, 2, 3]}), "gps has the shape"),
        (lambda: FUSED.filter({"gps": [[1, 2]]}, t={"gps": [1, 2]}), "there are 1 readings"),
        (lambda: FUSED.filter({"gps": [[1, 2]]}, t={"GPS": [1]}), "no sensor 'GPS'"),
        (lambda: FUSED.filter({"gps": [[1, 2]], "speed": [[1, 2]] * 2}, t=[0]), "different numbers"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(pr.PriorlyError, match=message):
        attempt()

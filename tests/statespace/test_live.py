import datetime
import pickle

import numpy as np
import pytest
from statespace.oracles import assert_close

import priorly as pr

SENSORS = {"gps": pr.Sensor("position", 4.0), "speed": pr.Sensor("velocity", [[0.02, 0.01], [0.01, 0.02]])}
MODEL = pr.Motion(2, process_density=0.7, sensors=SENSORS, P0=10)


def readings(count, seed=0, controls=False):
    rng, made = np.random.default_rng(seed), []
    for index, time in enumerate(np.cumsum(rng.exponential(0.1, count)).tolist()):
        reading = {"y": rng.normal(size=2), "t": time, "sensor": "gps" if index % 5 == 1 else "speed"}
        if rng.random() < 0.3:
            reading["R"] = rng.uniform(0.1, 2) if index % 2 else rng.uniform(0.1, 2, 2)
        if controls and (index < 40 or rng.random() < 0.5):
            reading["u"] = rng.normal(size=2)
        made.append(reading)
    return made


def fed(live, stream):
    for reading in stream:
        live.update(**reading)
    return live


def delayed(stream, most, seed=0):
    rng = np.random.default_rng(seed)
    return sorted(stream, key=lambda reading: reading["t"] + rng.uniform(0, most))


def assert_same(live, expected):
    assert_close(live.belief.mean, expected.belief.mean, 1e-11)
    assert_close(live.belief.cov, expected.belief.cov, 1e-11)
    assert_close(live.log_evidence, expected.log_evidence, 1e-11)
    assert live.count == expected.count


def as_batch(stream):
    y = np.full((len(stream), 4), np.nan)
    noise = np.full((len(stream), 4, 4), np.nan)
    for row, reading in enumerate(stream):
        if reading["y"] is not None:
            columns = slice(0, 2) if reading["sensor"] == "gps" else slice(2, 4)
            y[row, columns] = reading["y"]
            if "R" in reading:
                noise[row] = np.eye(4)
                noise[row, columns, columns] = np.eye(2) * reading["R"]
    return {"y": y, "t": [reading["t"] for reading in stream], "R": noise}


def test_live_is_the_batch():
    stream = readings(60)
    assert_same(fed(MODEL.online(), stream), MODEL.filter(**as_batch(stream)).online())


def test_rates_give_the_times_live_as_in_a_batch(tmp_path):
    rated = {"gps": pr.Sensor("position", 4.0, rate=1), "speed": pr.Sensor("velocity", 0.1, rate=10)}
    model, rng = MODEL.replace(sensors=rated), np.random.default_rng(0)
    gps, speed = rng.normal(size=(4, 2)), rng.normal(size=(31, 2))
    fresh = model.online()
    fresh.update({"gps": gps[0], "speed": speed[0]})
    fresh.save(tmp_path / "state.json")
    resumed = model.filter({"gps": gps[:1], "speed": speed[:8]}).online()
    for live, first in ((fresh, 1), (pr.load(tmp_path / "state.json"), 1), (resumed, 8)):
        for tick in range(first, 31):
            if not tick % 10:
                live.update(gps[tick // 10], sensor="gps")
            live.update(speed[tick], sensor="speed")
        assert_close(live.mean, model.filter({"gps": gps, "speed": speed}).mean[-1])
    with pytest.raises(pr.InputError, match="gps and speed are not due at one time"):
        fresh.update({"gps": gps[0], "speed": speed[0]})
    with pytest.raises(pr.InputError, match="'speed' has no rate"):
        MODEL.replace(sensors=SENSORS | {"gps": rated["gps"]}).online().update([0, 0], sensor="speed")


def test_a_dictionary_holds_readings_of_one_instant():
    together = MODEL.online()
    together.update({"gps": [1, 2], "speed": [0, 1]}, t=3, R={"gps": 9})
    apart = fed(
        MODEL.online(), [{"y": [0, 1], "t": 3, "sensor": "speed"}, {"y": {"gps": (1, 2)}, "t": 3, "R": 9}]
    )
    assert_close(together.belief.cov, apart.belief.cov)
    assert_close(together.mean, apart.mean)


@pytest.mark.parametrize("seed", range(6))
def test_late_readings_give_the_belief_of_readings_in_order(seed):
    model = MODEL.replace(P0=None if seed % 2 else 10)
    stream = readings(300, seed, controls=seed > 2)
    late = delayed(stream, 1.0, seed)
    assert (np.diff([reading["t"] for reading in late]) < 0).sum() > 50
    assert_same(fed(model.online(window=1.0), late), fed(model.online(), stream))


def test_a_late_reading_may_be_the_earliest_and_has_its_own_surprise():
    first, second, third = readings(3)
    live, ordered = fed(MODEL.online(window=9), [second, third]), MODEL.online()
    assert_close(live.update(**first), ordered.update(**first))
    assert_same(live, fed(ordered, [second, third]))


def test_the_window_bounds_the_memory():
    live = fed(MODEL.online(window=0.5), readings(2000))
    assert len(live.to_record()["moments"]) < 20


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"t": 0.0}, r"earlier than the latest time; the window is 1\.0"),
        ({"y": [np.inf, 0]}, "finite"),
        ({"y": [np.inf, 0], "late": True}, "finite"),
        ({"y": [1, 2, 3]}, "gps has the shape"),
        ({"sensor": "lidar"}, "no sensor 'lidar'"),
        ({"R": -1.0}, "a variance"),
        ({"t": np.nan}, "finite"),
        ({"t": datetime.datetime(2024, 1, 1)}, "these are dates"),
        ({"u": [1, 2]}, "u has 2 entries"),
        ({"t0": 0}, "only at the start"),
    ],
)
def test_a_refused_reading_leaves_the_belief(bad, message):
    stream, bad = readings(80), dict(bad)
    live, time = (
        fed(MODEL.online(window=1), stream[:50]),
        stream[49]["t"] + (-0.5 if bad.pop("late", 0) else 0.01),
    )
    with pytest.raises(pr.InputError, match=message):
        live.update(**{"y": [0, 0], "t": time, "sensor": "gps"} | bad)
    assert_same(fed(live, delayed(stream[50:], 0.9)), fed(MODEL.online(), stream))


def test_a_refused_first_reading_leaves_the_prior():
    live = MODEL.replace(P0=0, R_gps=0).online(window=1)
    with pytest.raises(pr.ModelError, match="impossible"):
        live.update([5, 5], t=100, sensor="gps")
    live.update([0, 0], t=1, sensor="gps")
    assert_close(live.belief.cov, 0)


def test_predict_goes_to_any_time_and_changes_nothing():
    stream = readings(30)
    live, now = fed(MODEL.online(), stream), stream[-1]["t"]
    ahead, (F, Q, _) = live.predict(now + 2.5), MODEL.discretised(2.5)
    assert_close(ahead.mean, F @ live.mean)
    assert_close(ahead.cov, F @ live.belief.cov @ F.T + Q)
    assert_same(live, fed(MODEL.online(), stream))
    assert_close(live.last.mean[0], live.mean)
    assert_close(MODEL.online().predict(7).var, 10)


def test_a_control_stays_until_the_next():
    live = pr.Motion(2, process_density=0, noise_var=1, P0=0).online()
    live.update(None, t=0, u=[2, 0])
    live.update(None, t=1)
    assert_close(live.predict(3).mean, [9, 0, 6, 0])
    assert_close(live.predict(3, u=[0, 0]).mean, [5, 0, 2, 0])


@pytest.mark.parametrize("prior", [10, None])
def test_fixed_lag_smoothing_is_the_smoother_so_far(prior):
    model, stream = MODEL.replace(P0=prior), readings(120)
    live, now = fed(model.online(window=2), delayed(stream, 0.5)), stream[-1]["t"]
    for lag in (0.0, 0.77, now - stream[-6]["t"], 2.0):
        padded = sorted([*stream, {"y": None, "t": now - lag}], key=lambda reading: reading["t"])
        row = [reading["y"] is None for reading in padded].index(True)
        expected = model.smooth(**as_batch(padded))
        for belief in (live.smoothed(lag), live.predict(now - lag)):
            assert_close(belief.mean, expected.mean[row])
            assert_close(belief.cov, expected.cov[row])
    with pytest.raises(pr.InputError, match="the window is 2"):
        live.smoothed(2.1)


def test_smoothing_between_rows_keeps_the_control():
    live = pr.Motion(2, process_density=0, noise_var=1, P0=0).online(window=5)
    fed(live, [{"y": None, "t": 0, "u": [0, 0]}, {"y": None, "t": 2, "u": [2, 0]}])
    assert_close(live.smoothed(1).mean, [1, 0, 2, 0])


@pytest.mark.parametrize("seen", [0, 1, 150])
def test_the_window_survives_saving(seen, tmp_path):
    stream = readings(200, controls=True)
    late = delayed(stream, 1.0)
    live = fed(MODEL.online(window=1), late[:seen])
    live.save(tmp_path / "state.json")
    for copy in (pr.load(tmp_path / "state.json"), pickle.loads(pickle.dumps(live))):
        assert_same(fed(copy, late[seen:]), fed(MODEL.online(), stream))


def test_a_trace_carries_on_with_a_window():
    stream = readings(90)
    live = MODEL.filter(**as_batch(stream[:40])).online(window=1)
    with pytest.raises(pr.InputError, match="before this live state began"):
        live.update(**stream[38])
    assert_same(fed(live, delayed(stream[40:], 1.0)), fed(MODEL.online(), stream))


def test_dates_and_a_timedelta_window():
    start = datetime.datetime(2024, 5, 1, tzinfo=datetime.UTC)
    stream = [reading | {"t": round(reading["t"], 3)} for reading in readings(80)]
    dated = [one | {"t": start + datetime.timedelta(seconds=one["t"])} for one in delayed(stream, 1.0)]
    live = fed(MODEL.online(window=datetime.timedelta(seconds=1)), dated)
    numbered = fed(MODEL.online(window=1), stream)
    assert_same(live, numbered)
    assert_close(live.smoothed(datetime.timedelta(milliseconds=300)).mean, numbered.smoothed(0.3).mean)

"""What `track` makes of simulated series whose truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import priorly as pr

T = np.arange(400.0)


def noise(seed=0, count=400):
    return np.random.default_rng(seed).standard_normal(count)


def rows(result, flag):
    return np.flatnonzero(result[flag]).tolist()


def words(result):
    return result.overview["model"][0]


def test_a_drifting_sensor_is_tracked_almost_as_well_as_by_an_oracle():
    rng, count, steps = np.random.default_rng(0), 6000, [1000, 2500, 4700]
    gaps = rng.exponential(1.0, count)
    moves = np.sqrt(0.003 * gaps) * rng.standard_normal(count)
    moves[steps] += [4, -4, 4]
    truth, spikes = np.cumsum(moves), rng.random(count) < 0.02
    y = truth + 0.5 * rng.standard_normal(count) + spikes * rng.choice([-8, 6, 15], count)
    y[3000:3040] = np.nan
    result = pr.track({"time": np.cumsum(gaps), "y": y})

    drift = 0.003 * gaps + 1e6 * np.isin(np.arange(count), steps)
    oracle = pr.Kalman(R=0.25).smooth(np.where(spikes, np.nan, y), Q=drift).mean
    assert np.std(result["estimate"] - truth) < 1.1 * np.std(oracle - truth)
    assert 0.92 < np.mean((result["lower"] < truth) & (truth < result["upper"])) < 0.98
    assert_allclose(rows(result, "is_change"), steps, atol=1)
    assert np.mean(result["is_anomaly"][spikes & ~np.isnan(y)]) > 0.98
    assert np.sum(result["is_anomaly"] & ~spikes) < 8
    assert "sd 0.5" in words(result) or "sd 0.49" in words(result)


@pytest.mark.parametrize("size", [12, 1e12])
@pytest.mark.parametrize("row", [0, 200, 399])
def test_a_spike_moves_nothing(size, row):
    spiked, blank = noise(), noise()
    spiked[row], blank[row] = size, np.nan
    result = pr.track(spiked, missing="none")
    assert rows(result, "is_anomaly") == [row] and not rows(result, "is_change")
    assert_allclose(result["estimate"], pr.track(blank)["estimate"], atol=0.03)


def test_a_step_stays_sharp_and_is_followed_but_not_foreseen():
    result = pr.track(noise() + 8 * (T >= 200))
    assert rows(result, "is_change") == [200] and result["change_probability"][200] > 0.99
    assert_allclose(result["estimate"], 8 * (T >= 200), atol=0.4)
    assert result["predicted_upper"][200] < 3 and abs(result["predicted"][204] - 8) < 2
    assert result.events["size"] == pytest.approx([8], abs=0.5)


def test_a_change_near_the_end_is_located():
    assert rows(pr.track(noise(count=55) + 10 * (np.arange(55) >= 50)), "is_change") == [50]


def test_a_bend_is_a_change():
    result = pr.track(noise() + 0.3 * np.maximum(T - 200, 0))
    assert result.events["kind"].tolist() == ["bend"]
    assert rows(result, "is_change") == pytest.approx([200], abs=5)
    assert result.events["size"] == pytest.approx([0.3], abs=0.05)


def test_the_turn_of_a_restless_series_is_a_change():
    y = np.cumsum(noise(1, 200) + np.where(np.arange(200) < 120, 0.8, -0.8))
    assert rows(pr.track(y), "is_change") == pytest.approx([120], abs=6)


def test_an_outage_is_two_changes_however_many_rows_it_takes_to_fall():
    y = 100 + 0.3 * noise() - np.interp(T, [99, 102, 130, 133], [0, 70, 70, 0])
    assert rows(pr.track(y), "is_change") == [100, 131]


def test_clean_series_of_many_kinds_are_quiet_and_covered():
    rng, series = np.random.default_rng(0), {}
    for index in range(25):
        white = rng.standard_normal((3, 212))
        series |= {
            f"white {index}": white[0],
            f"walk {index}": white[1].cumsum(),
            f"drift {index}": 0.1 * white[2].cumsum() + white[0],
            f"growth {index}": np.exp(0.01 * np.arange(212) + 0.05 * white[1]),
            f"season {index}": np.sin(np.arange(212) * np.pi / 6) + 0.5 * white[2],
        }
    result = pr.track({name: y[:200] for name, y in series.items()}, time=[], value=list(series), forecast=12)
    assert result["is_change"].sum() <= 2 and result["is_anomaly"].sum() <= 3
    y = np.concatenate([series[name] for name in result["series"][::212]])
    inside = ((result["predicted_lower"] < y) & (y < result["predicted_upper"])).reshape(-1, 212)
    assert 0.94 < inside[:, 1:200].mean() < 0.965 and 0.93 < inside[:, 200:].mean() < 0.985


@pytest.mark.parametrize(
    ("pattern", "told"),
    [
        (lambda t: np.sin(2 * np.pi * t / 37.3), "season of 37.3"),
        (lambda t: 5.0 * (t % 40 < 20), "season of 40 rows"),
        (lambda t: 6.0 * (t % 30 == 0), "season of 30 rows"),
        (lambda t: np.sin(2 * np.pi * t / 7) + 2 * np.sin(2 * np.pi * t / 30), "7 rows, a season of 30"),
    ],
)
def test_seasons_are_found_and_forecast(pattern, told):
    result = pr.track(pattern(T) + 0.2 * noise(), forecast=60)
    assert told in words(result) and result.events.height == 0
    assert np.abs(result["predicted"][400:] - pattern(np.arange(400, 460))).mean() < 0.2


def test_the_calendar_names_its_seasons():
    hours = np.arange(24 * 42)
    y = 3 * np.sin(hours * np.pi / 12) - 2 * (hours % 168 >= 120) + 0.3 * noise(count=len(hours))
    result = pr.track({"when": np.datetime64("2026-01-05T00") + hours, "load": y})
    assert "a daily season, a weekly season" in words(result)


def test_growth_is_tracked_on_a_log_scale():
    truth = np.exp(np.arange(424) / 150 + 0.2 * np.sin(np.arange(424) * np.pi / 6))
    result = pr.track(truth[:400] * np.exp(0.03 * noise()), forecast=24)
    assert "log scale" in words(result)
    assert_allclose(result["estimate"], truth, rtol=0.05)


def test_intervals_follow_a_changing_noise_level():
    result = pr.track(noise() * np.where(T < 200, 1, 6))
    widths = result["predicted_upper"] - result["predicted_lower"]
    assert 3.5 < widths[300:].mean() / widths[50:190].mean() < 8 and result.events.height <= 1


def test_autocorrelated_noise_is_not_signal():
    y = np.convolve(noise(count=1011), 0.5 ** np.arange(12), "valid")
    result = pr.track(y)
    assert "autocorrelated noise" in words(result) and result["estimate"].std() < 0.2


def test_counts_have_whole_intervals_that_are_never_negative():
    y = np.random.default_rng(0).poisson(np.where(T < 200, 0.5, 6))
    y[100] = 40
    result = pr.track(y, forecast=5)
    assert rows(result, "is_change") == pytest.approx([200], abs=1) and rows(result, "is_anomaly") == [100]
    ends = np.array([result["predicted_lower"][1:], result["predicted_upper"][1:]])
    assert ends.min() == 0 and (ends == ends.round()).all() and result["lower"].min() >= 0
    assert result["estimate"][[50, 350]] == pytest.approx([0.5, 6], abs=0.3)


def test_yes_and_no_give_a_probability():
    result = pr.track(np.random.default_rng(0).random(400) < np.where(T < 200, 0.1, 0.8))
    assert result["lower"].min() >= 0 and result["upper"].max() <= 1 and not rows(result, "is_anomaly")
    assert result["estimate"][[100, 300]] == pytest.approx([0.1, 0.8], abs=0.1)


def test_lumpy_demand_is_not_a_string_of_anomalies():
    rng = np.random.default_rng(0)
    y = (rng.random(400) < 0.15) * rng.exponential(20, 400)
    result = pr.track(y, forecast=1)
    assert result.events.height <= 1 and result["predicted"][-1] == pytest.approx(3, rel=0.5)


def test_coarse_rounding_is_quiet():
    result = pr.track(np.round(20 + 0.04 * noise(1).cumsum() + 0.1 * noise()))
    assert result.events.height <= 1


@pytest.mark.parametrize(
    "y", [[5.0] * 9, np.arange(501.0, 509.0), np.sin(T / 3)], ids=["flat", "line", "sine"]
)
def test_series_without_noise(y):
    result = pr.track(y)
    assert_allclose(result["estimate"], y, atol=2e-3)
    assert result.events.height == 0


def test_one_reading_has_an_estimate_and_no_interval():
    result = pr.track([np.nan, 3.0], forecast=1)
    assert result["estimate"].tolist() == [3, 3, 3] and np.isnan(result["lower"]).all()


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e40, 0), (-3, 0), (1, -1e9)])
def test_units_and_offsets_change_nothing(factor, offset):
    y = noise() + 2 * np.sin(T * np.pi / 6) + 6 * (T >= 250)
    plain, moved = pr.track(y, forecast=5), pr.track(factor * y + offset, forecast=5)
    assert_allclose((moved["estimate"] - offset) / factor, plain["estimate"], atol=5e-3)
    assert_array_equal(moved["is_change"], plain["is_change"])


def test_sensitivity_moves_the_threshold():
    y = noise(3)
    y[[100, 200, 300]] = 3.6, 4.6, 7.5
    counts = [pr.track(y, sensitivity=factor)["is_anomaly"].sum() for factor in (0.1, 1, 3)]
    assert counts[0] == 1 and counts[1] == 2 and counts[2] >= 3


def test_regressors_explain_and_forecast():
    x = 1e3 + 5 * noise(1)
    truth = 2 * x + 0.01 * T
    y = np.where(T < 380, truth + 0.1 * noise(), np.nan)
    x[10] = np.nan
    result = pr.track({"x": x, "y": y}, time=[], value="y", regressors="x")
    assert_allclose(result["predicted"][380:], truth[380:], atol=0.2)
    assert result["estimate"][10] == pytest.approx(truth[10], abs=0.4) and result["observed"][10] == y[10]
    assert (
        result["lower"][10] < truth[10] < result["upper"][10]
        and "blank regressor in 1 row" in result.summary()
    )


def test_a_long_series_is_tracked_to_its_first_row():
    count = 150_000
    truth = 0.01 * noise(1, count).cumsum() + 500 * (np.arange(count) >= 1000)
    result = pr.track(truth + noise(count=count))
    assert rows(result, "is_change") == [1000] and np.std(result["estimate"] - truth) < 0.08


def test_a_season_whose_phase_wanders_is_one_season():
    rng = np.random.default_rng(0)
    phase = 2 * np.pi * np.arange(4000) / 12 + np.cumsum(0.03 * rng.standard_normal(4000))
    assert words(pr.track(3 * np.sin(phase) + noise(1, 4000))).count("season") == 1


def test_many_fleeting_ramps_start_no_regimes():
    rng = np.random.default_rng(0)
    kicks = np.where(np.arange(6000) % 200 == 100, rng.choice([-1.5, 1.5], 6000), 0.1 * noise(1, 6000))
    result = pr.track(np.cumsum(lfilter([1], [1, -0.9], kicks)) + 0.5 * noise(2, 6000))
    assert "bend" not in result.events["kind"]


def test_noisy_days_and_quiet_nights_each_get_their_own_interval():
    hours = np.arange(24 * 61)
    busy = np.abs(hours % 24 - 13) < 5
    y = 10 * np.sin(2 * np.pi * hours / 24) + np.where(busy, 3.0, 0.3) * noise(4, len(hours))
    y[24 * 40] += 3  # ordinary by day, but this is at night
    result = pr.track(y[:-24], forecast=24)
    assert "varies with the season" in words(result) and rows(result, "is_anomaly") == [24 * 40]
    lower, upper = result["predicted_lower"], result["predicted_upper"]
    inside = (lower <= y) & (y <= upper)
    assert 0.92 < inside[busy].mean() < 0.98 and 0.92 < inside[~busy].mean() < 0.98
    assert_allclose((upper - lower)[-24:] / 3.92, np.where(busy, 3.0, 0.3)[-24:], rtol=0.5)


def test_small_steps_that_drift_could_cover_are_found_together():
    steps = [100, 200, 300, 400, 500]
    signal = np.repeat([0, 2.5, 0, 2.5, 5, 2.5], 100)
    for seed in range(4):
        assert_allclose(rows(pr.track(signal + noise(seed, 600)), "is_change"), steps, atol=4)


def test_a_gentle_ramp_after_a_flat_stretch_is_a_bend():
    results = [pr.track(0.1 * np.maximum(T[:200] - 120, 0) + noise(seed, 200)) for seed in range(10)]
    found = [result.events for result in results if result.events.height]
    assert len(found) >= 7
    for events in found:
        assert events["kind"].tolist() == ["bend"] and abs(events["time"][0] - 120) < 12


def test_short_series_that_may_grow_exponentially_are_forecast_with_that_in_mind():
    inside = []
    for seed in range(60):
        y = 100 * np.exp(np.cumsum(0.04 + 0.05 * noise(seed, 21)))
        result = pr.track(y[:15], forecast=6)
        inside.append((result["predicted_lower"] <= y)[15:] & (y <= result["predicted_upper"])[15:])
    assert 0.9 < np.mean(inside) < 0.995

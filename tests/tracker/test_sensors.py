"""With hindsight, the sensor that disagrees with the others is named, and unrest ranks rows."""

import numpy as np
import pytest

import priorly as pr
from priorly.tables import batches


def sensors(seed):
    rng = np.random.default_rng(seed)
    table = 100 + 10 * rng.standard_normal((600, 1)) * rng.uniform(0.5, 2, 4) + rng.standard_normal((600, 4))
    return dict(zip("abcd", table.T, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_the_sensor_that_breaks_is_named(seed):
    data = sensors(seed)
    data["c"][400:420] += 8
    flags = np.reshape(pr.track(data)["is_anomaly"], (4, 600))
    assert flags[2, 400:420].mean() > 0.8
    assert flags.sum() - flags[2, 395:425].sum() <= 2
    assert not pr.track(data["c"])["is_anomaly"][400:420].any()


@pytest.mark.parametrize(("columns", "size"), [(1, 1), (100, 100), (101, 51), (250, 84)])
def test_groups_are_even(columns, size):
    assert batches.group_size(columns) == size


def test_a_weak_incident_outranks_the_rest_and_clean_rows_score_little():
    y = np.random.default_rng(0).standard_normal(2000)
    y[1000:1040] *= 2
    scores = np.asarray(pr.track(y)["anomaly_score"])
    assert np.median(scores[1000:1040]) > np.quantile(np.delete(scores, np.s_[950:1090]), 0.99)
    assert scores[:900].mean() < 0.005

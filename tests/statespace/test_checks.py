import numpy as np
import pytest
from matplotlib.patches import Ellipse
from scipy import stats
from statespace.oracles import assert_close

import priorly as pr

MODEL = pr.Motion(2, process_density=0.5, noise_var=[[1, 0.6], [0.6, 2]], P0=1)


@pytest.fixture(scope="module")
def run():
    y, states = MODEL.simulate(400, seed=0, states=True)
    y[5, 0] = y[9] = np.nan
    return y, states


def test_the_squares_are_mahalanobis_distances(run):
    y, states = run
    trace = MODEL.filter(y)
    check, error, miss = pr.consistency(trace, states), trace.error, states[7] - trace.mean[7]
    assert_close(check.nis.values[7], error[7] @ np.linalg.solve(trace.prediction.cov[7], error[7]))
    assert_close(check.nis.values[5], error[5, 1] ** 2 / trace.prediction.var[5, 1])
    assert_close(check.nis.upper[[5, 7]], stats.chi2.ppf(0.975, [1, 2]))
    assert_close(check.nees.values[7], miss @ np.linalg.solve(trace.cov[7], miss))
    assert np.isnan(check.nis.values[9])
    assert check.passed


def test_a_right_model_fails_as_often_as_the_level_says():
    runs = [MODEL.simulate(60, seed=seed) for seed in range(400)]
    checks = [pr.consistency(trace, level=0.9) for trace in MODEL.filter_many(runs)]
    assert 0.85 < np.mean([check.nis.passed for check in checks]) < 0.95
    assert 0.84 < np.mean([check.whiteness.passed for check in checks]) < 0.96


def test_wrong_models_are_caught(run):
    y, states = run
    timid = pr.consistency(MODEL.replace(noise_var=9, process_density=4).filter(y))
    assert "too unsure" in repr(timid)
    assert not timid.passed
    stiff = pr.consistency(MODEL.replace(process_density=0.01).filter(y), states)
    assert not (stiff.nis.passed or stiff.nees.passed or stiff.whiteness.passed)
    assert stiff.whiteness.autocorrelation[0].min() > 0.5


def test_a_diffuse_start_is_left_out(run):
    check = pr.consistency(MODEL.replace(P0=None).filter(run[0]), run[1])
    assert np.isnan(check.nis.values[:2]).all()
    assert_close(check.nees.upper[:2], stats.chi2.ppf(0.975, [2, 4]))


def test_bad_arguments_are_refused(run):
    trace = MODEL.filter(run[0])
    with pytest.raises(pr.InputError, match="states has the shape"):
        pr.consistency(trace, run[1][:, :2])
    with pytest.raises(pr.InputError, match="same length"):
        pr.consistency([trace, MODEL.filter(run[0][:9])])
    with pytest.raises(pr.InputError, match="must pick two"):
        pr.plot_path(trace, (0, 4))


def test_an_ellipse_is_the_contour_of_its_level(run):
    trace = MODEL.replace(P0=None).filter(run[0][:30])
    (panel,) = pr.plot_path(trace, (1, 0), truth=run[1][:30], level=0.9, ellipses=5).axes
    ellipses = [patch for patch in panel.patches if isinstance(patch, Ellipse)]
    angles = np.linspace(0, 6, 7)
    outline = ellipses[0].get_patch_transform().transform(np.column_stack([np.cos(angles), np.sin(angles)]))
    offsets = outline[:, ::-1] - trace.mean[-1, :2]
    distances = np.einsum("ki,ij,kj->k", offsets, np.linalg.inv(trace.cov[-1, :2, :2]), offsets)
    assert len(ellipses) == 5
    assert_close(distances, stats.chi2.ppf(0.9, 2))
    assert_close(panel.lines[0].get_xydata(), run[0][:30, ::-1])

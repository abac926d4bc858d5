import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_acovf

import priorly as pr

ORDERS = [
    ([], []),
    ([0.7], []),
    ([], [0.6]),
    ([0.8], [-0.3]),
    ([0.5, -0.3], [0.4, 0.2, -0.1]),
    ([0.3, 0.2, 0.1], [1.5]),
]


def series(ar, ma, count=300, seed=0):
    shocks = np.random.default_rng(seed).normal(0, 1.5, count + 200)
    return signal.lfilter([1, *ma], [1, *-np.array(ar)], shocks)[200:]


@pytest.mark.parametrize(("ar", "ma"), ORDERS)
@pytest.mark.parametrize("noise_var", [0.0, 0.4])
def test_the_likelihood_and_the_smoother_are_those_of_the_autocovariances(ar, ma, noise_var):
    y, seen = series(ar, ma, 60), np.arange(60) % 7 != 3
    cov = linalg.toeplitz(arma_acovf([1, *-np.array(ar)], [1, *ma], 60, sigma2=2.0))
    of_readings = (cov + noise_var * np.eye(60))[np.ix_(seen, seen)]
    model = pr.Structural(pr.ARMA(len(ar), len(ma), ar, ma, arma_var=2.0), noise_var=noise_var)
    expected = stats.multivariate_normal(cov=of_readings).logpdf(y[seen])
    assert model.filter(np.where(seen, y, np.nan)).log_evidence == pytest.approx(expected)
    assert model.filter(y[seen], t=np.flatnonzero(seen)).log_evidence == pytest.approx(expected)
    part = model.decompose(model.smooth(np.where(seen, y, np.nan)))["arma"]
    assert_allclose(part.mean, cov[:, seen] @ np.linalg.solve(of_readings, y[seen]), atol=1e-8)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("ar", "ma"), ORDERS[1:5])
def test_maximum_likelihood_and_forecasts_match_statsmodels(ar, ma):
    y = series(ar, ma)
    peer = ARIMA(y, order=(len(ar), 0, len(ma)), trend="n").fit()
    fit = pr.Structural(pr.ARMA(len(ar), len(ma)), noise_var=0).fit(y, method="ml")
    (part,) = fit.model.components
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-3)
    assert_allclose([*part.ar, *part.ma, part.arma_var], peer.params, atol=5e-3)
    forecast, expected = fit.model.filter(y).forecast(6), peer.get_forecast(6)
    assert_allclose([forecast.mean, forecast.sd], [expected.predicted_mean, expected.se_mean], atol=5e-3)


def test_it_is_learned_beside_other_components_and_saved(tmp_path):
    x = np.random.default_rng(1).normal(size=600)
    y = 40 + 2 * x + series([0.7], [0.4], 600)
    parts = pr.Level(0), pr.Regression(), pr.ARMA(1, 1, ma=pr.Uniform(0, 1))
    fit = pr.Structural(*parts, noise_var=0).fit(y, x=x)
    for name, truth in {"ar": 0.7, "ma": 0.4, "arma_var": 2.25}.items():
        assert 0.005 < fit.posterior[name].cdf(truth) < 0.995
    fit.model.save(tmp_path / "model.json")
    assert pr.load(tmp_path / "model.json").filter(y, x=x).log_evidence == pytest.approx(fit.log_likelihood)


def test_mistakes_are_named():
    with pytest.raises(pr.InputError, match="q is -1"):
        pr.ARMA(1, -1)
    with pytest.raises(pr.InputError, match="1 coefficients in ma=, but the order is 2"):
        pr.ARMA(1, 2, ma=[0.1])
    with pytest.raises(pr.ModelError, match="not stationary"):
        pr.ARMA(1, 1, ar=[1.0])
    with pytest.raises(pr.ModelError, match=r"ma of Structural is unknown"):
        pr.Structural(pr.ARMA(1, 1, ar=0.5, arma_var=1), noise_var=0).filter([1.0])
    with pytest.raises(pr.ModelError, match=r"row 1 comes 1\.5 ARMA steps"):
        pr.Structural(pr.ARMA(1, 1, 0.5, 0.5, 1.0), noise_var=0).filter([1, 2], t=[0, 1.5])

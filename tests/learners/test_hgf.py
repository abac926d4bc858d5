import mpmath
import numpy as np
import pytest

import priorly as pr
from priorly.learners.hgf_updates import _wright_omega

SWITCHING = np.tile(np.repeat([1.0, 0.0], 20), 4)
FRAGILE = {"binary": True, "omega": [-2, 0], "mean0": [0, 1], "var0": [1, 1]}


def test_the_classic_filter_names_where_it_fails():
    with pytest.raises(pr.NumericalError, match=r"classic HGF failed at trial 41 .*level 3"):
        pr.HGF(variant="classic", **FRAGILE).filter(SWITCHING)


def test_the_default_variant_finishes_and_is_recorded():
    trace = pr.HGF(**FRAGILE).filter(SWITCHING)
    assert np.isfinite(trace.mean).all()
    assert trace.model.variant == "uhgf"
    assert "uhgf" in repr(trace)


def test_fit_steps_around_a_failure():
    priors = [pr.Normal(-2, sd=2), pr.Normal(0, sd=2)]
    fit = pr.HGF(variant="classic", **FRAGILE | {"omega": priors}).fit(SWITCHING)
    assert fit.model.filter(SWITCHING).log_evidence == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize("binary", [True, False])
def test_the_default_variant_never_fails(binary):
    rng = np.random.default_rng(0)
    for _ in range(400):
        levels = rng.integers(1, 5)
        model = pr.HGF(
            rng.normal(0, 8, levels),
            rng.lognormal(0, 1, levels - 1) * rng.choice([1, 1, 0, -1]),
            var0=rng.lognormal(0, 3, levels),
            binary=binary,
            noise_var=rng.lognormal(0, 5),
        )
        y = SWITCHING if binary else rng.standard_cauchy(160) * rng.lognormal(0, 5)
        trace = model.filter(y, t=np.cumsum(rng.choice([0, 0.01, 1, 100], 160)))
        assert np.isfinite(trace.mean).all(), model
        assert (trace.var > 0).all(), model
        assert np.isfinite(trace.log_evidence), model


@pytest.mark.parametrize("log_x", [-700, -30, -1, 0, 1.3, 3.99, 4, 5, 30, 1e3, 1e12, 1e100])
def test_lamberts_function_is_exact_to_rounding(log_x):
    assert _wright_omega(float(log_x)) == pytest.approx(
        float(mpmath.lambertw(mpmath.exp(log_x))), rel=1e-15, abs=0
    )


def test_time_passes_while_the_input_is_missing():
    trace = pr.HGF(**FRAGILE).filter([1, 0, None, None])
    np.testing.assert_array_equal(trace.mean[3], trace.mean[1])
    np.testing.assert_allclose(trace.var[3], trace.var[1] + 2 * np.exp([trace.mean[1, 1] - 2, 0]))


def test_a_forecast_at_a_time_is_that_after_as_many_steps():
    trace = pr.HGF([-1, -3], noise_var=1).filter([3, 5, 4, 6], t=[0, 1, 2, 3])
    assert trace.forecast(t=[10]).var[0] == pytest.approx(trace.forecast(7).var[-1])


def test_a_single_value_is_for_the_lowest_level():
    model = pr.HGF([0, -4, -4], mean0=75, noise_var=1)
    assert model.online().mean.tolist() == [75, 1, 1]
    with pytest.raises(pr.InputError, match="kappa has 1 entries, but 3 Gaussian levels need 2"):
        model.replace(kappa=[1])


def test_fit_varies_only_the_entries_that_are_unknown():
    fit = pr.HGF([None, -6], mean0=[pr.Normal(0, sd=1), None], binary=True).fit(SWITCHING)
    assert list(fit.posterior) == ["omega[0]", "mean0[0]"]
    assert (fit.model.omega[1], fit.model.mean0[1]) == (-6, 1)

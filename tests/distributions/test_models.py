"""Distributions whose parameters are distributions."""

import numpy as np
import pytest

import priorly as pr

LEVEL, NOISE, LABEL = pr.Normal(1, sd=2), pr.Gamma(6, rate=3), pr.Categorical(pr.Dirichlet([1, 3]))
W = pr.MultivariateNormal([1, -1], cov=[[2, 0.6], [0.6, 1]])


@pytest.mark.parametrize(
    "model",
    [
        pr.Normal(LEVEL + LEVEL - 0.5 * pr.Normal(LEVEL, sd=1), sd=1),
        pr.Normal(np.array([[1, 2], [0, 1], [3, 3]]) @ W + LEVEL, sd=1),
        pr.MultivariateNormal(np.array([[1, 2], [0, 1]]) @ W + LEVEL, cov=1),
        pr.Normal(2 * pr.Normal(0, precision=NOISE, size=3)[[2, 0]], precision=NOISE),
        pr.Normal(pr.Normal([-3, 3], sd=1)[LABEL], precision=1),
        pr.Bernoulli(pr.lookup([0.05, 0.9], pr.Bernoulli(0.3))),
        pr.Poisson(3 * pr.Gamma([2, 9], rate=1)[[1, 1, 0]]),
        pr.Mixture(pr.Dirichlet([1, 2]), pr.Poisson(pr.Gamma([2, 9], rate=1))),
    ],
    ids=repr,
)
def test_marginals_agree_with_draws_through_the_parents(model, tmp_path):
    draws = model.sample(30_000, seed=0)
    assert np.all(abs(draws.mean(axis=0) - model.mean) < 0.025 * model.sd)
    np.testing.assert_allclose(draws.var(axis=0), model.var, rtol=0.05)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(pr.load(tmp_path / "model.json").var, model.var)


def test_without_a_closed_form_it_says_to_infer():
    with pytest.raises(pr.UndefinedError, match=r"use pr\.infer"):
        pr.Normal(LEVEL, precision=NOISE).logpdf(0)


def test_a_chain_draws_one_path():
    path = pr.RandomWalk(pr.Normal(100, sd=1), sd=0.5).sample(5000, seed=0)
    assert path[0] == pytest.approx(100, abs=4)
    assert np.diff(path).std() == pytest.approx(0.5, rel=0.05)
    states = pr.MarkovChain([0, 1], [[0.9, 0.1], [0.3, 0.7]]).sample(3000, seed=0)
    assert states[0] == 1
    assert states[1:][states[:-1] == 1].mean() == pytest.approx(0.7, abs=0.05)


def test_a_plot_draws_the_density_or_the_intervals():
    x, y = pr.Beta(4, 2).plot().axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, pr.Beta(4, 2).pdf(x), rtol=1e-3)
    assert len(pr.Poisson(np.arange(1, 20)).plot().axes[0].lines[0].get_ydata()) == 19


@pytest.mark.parametrize(
    "index",
    [np.s_[:, :], np.s_[:, None], np.s_[..., 1], np.s_[1:, :2], np.s_[[2, 0], :], np.s_[None, [1, 1], ::-1]],
)
def test_indexing_picks_what_numpy_does(index):
    table = np.arange(9.0).reshape(3, 3)
    np.testing.assert_array_equal(
        pr.Normal(pr.Normal(table, sd=1)[index], sd=1).mean, table[index], strict=True
    )


def test_a_mask_and_a_conversion_to_an_array_are_refused():
    w = pr.Normal(0, sd=1, size=3)
    with pytest.raises(pr.InputError, match="flatnonzero"):
        w[np.array([True, False, True])]
    with pytest.raises(pr.UndefinedError, match="@ w"):
        np.asarray(w)


def test_readings_of_a_chain_follow_its_path():
    readings = pr.Normal(pr.RandomWalk(pr.Normal(0, sd=1), sd=2), sd=1).sample(2000, seed=0)
    assert np.diff(readings).var() == pytest.approx(4 + 2, rel=0.1)


def test_one_vector_is_sliced_by_coordinate():
    vectors = pr.MultivariateNormal([[0, 1, 2], [4, 5, 8]], cov=[1, 2, 3])
    assert vectors.at[1].at[2].var == 3
    for components in (vectors, [vectors.at[0], vectors.at[1]]):
        last = pr.Mixture([0.5, 0.5], components).at[2]
        assert (last.mean, last.var) == pytest.approx((5, 12))

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conjugate.pairs import COV, MODELS
from scipy import stats

import priorly as pr
from priorly.conjugate.recognition import pair_of


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


def assert_same(first, second, model, rtol=1e-9):
    assert first.log_evidence == pytest.approx(second.log_evidence, rel=rtol)
    for variable in pair_of(model).variables:
        np.testing.assert_allclose(first[variable].mean, second[variable].mean, rtol=rtol)
        np.testing.assert_allclose(first[variable].var, second[variable].var, rtol=rtol)


@pytest.mark.parametrize("seed", range(2))
def test_any_order_one_at_a_time_and_shards_agree(model, seed):
    rng = np.random.default_rng(seed)
    data = model.sample(8, rng)
    whole, stepwise, evidence = pr.infer({model: data}), pr.infer({model: []}), 0.0
    for y in rng.permutation(data):
        evidence += stepwise.predict(model).logpdf(y)
        stepwise = stepwise.update({model: y})
    first, *others = (pr.infer({model: part}) for part in np.split(data, np.sort(rng.integers(9, size=2))))
    assert_same(whole, stepwise, model)
    assert_same(whole, first.merge(*others), model)
    assert whole.log_evidence == pytest.approx(evidence, rel=1e-9)


def test_weights_count_rows_and_missing_rows_do_not(model):
    data, weights = model.sample(4, seed=0).astype(float), [2, 0, 3, 1]
    repeated = np.repeat(data, weights, axis=0)
    expected = pr.infer({model: repeated})
    assert_same(pr.infer({model: data}, weights=weights), expected, model)
    assert_same(pr.infer({model: np.insert(repeated, [0, 3], np.nan, axis=0)}), expected, model)


def test_saved_and_pickled_posteriors_carry_on(model, tmp_path):
    data = model.sample(6, seed=1)
    half, whole = pr.infer({model: data[:3]}), pr.infer({model: data})
    half.save(tmp_path / "half.json")
    for copy in (pr.load(tmp_path / "half.json"), pickle.loads(pickle.dumps(half))):
        assert_same(copy.update({model: data[3:]}), whole, model)
        assert_same(pr.infer({model: data[3:]}).merge(copy), whole, model)


def test_draws_have_the_posterior_moments(model):
    posterior = pr.infer({model: model.sample(12, seed=2)})
    for variable, draws in posterior.sample(4000, seed=0).items():
        assert np.all(abs(draws.mean(axis=0) - posterior[variable].mean) < 0.08 * posterior[variable].sd)
        np.testing.assert_allclose(draws.std(axis=0), posterior[variable].sd, rtol=0.12)


@pytest.mark.parametrize(
    "name",
    ["bernoulli", "geometric", "poisson", "categorical", "exponential", "precision", "mean and precision"],
)
def test_long_arrays_take_a_compiled_pass_with_the_same_result(name):
    model = MODELS[name]
    data = model.sample(60_001, seed=3).astype(float)
    data[::97] = np.nan
    assert_same(pr.infer({model: data}), pr.infer({model: data}, weights=1.0), model)
    data[51_234] = -np.inf if "precision" in name else -1
    with pytest.raises(pr.InputError, match=r"data\[51234\] is -"):
        pr.infer({model: data})


def test_long_arrays_in_groups_and_with_trials_per_row():
    rng = np.random.default_rng(0)
    group, trials = rng.integers(50, size=60_000), rng.poisson(9, 60_000)
    trials[7] = 500
    y = rng.binomial(trials, 0.3)
    for model in (
        pr.Binomial(trials, pr.Beta(1, 1)),
        pr.Poisson(pr.Gamma(1, rate=1, size=50)[group]),
        pr.Poisson(pr.Gamma(1, rate=1), exposure=trials / 3),
        pr.Poisson(pr.Gamma(1, rate=1, size=50)[group], exposure=trials * rng.lognormal(0, 9, 60_000)),
        pr.Normal(pr.Normal(0, sd=9, size=50)[group], sd=2),
    ):
        assert_same(pr.infer({model: y}), pr.infer({model: y}, weights=1.0), model)


@pytest.mark.parametrize("offset", [0, 300, 1e9])
def test_long_vectors_and_regressors(offset):
    rng, noise = np.random.default_rng(0), pr.Gamma(1, rate=1)
    y = offset + rng.multivariate_normal([0, 1], COV, 60_001)
    x = np.column_stack([np.ones(len(y)), y[:, 0]])
    regression = pr.Normal(x @ pr.Normal(0, precision=noise, size=2), precision=noise)
    cases = [(MODELS[name], y) for name in ("vector mean", "wishart", "mean and covariance")]
    for model, data in [*cases[: 1 if offset > 1e3 else 3], (regression, y[:, 1])]:
        assert_same(pr.infer({model: data}), pr.infer({model: data}, weights=1.0), model)


def test_groups_by_index_and_by_column():
    chances = pr.Beta(1, 2, size=3)
    by_index = pr.infer({pr.Binomial([5, 5, 2, 4], chances[[0, 2, 2, 0]]): [1, 5, 0, 2]})[chances]
    by_column = pr.infer({pr.Bernoulli(chances): [[1, 0, None], [1, 0, 1]]})[chances]
    assert (by_index.alpha.tolist(), by_index.beta.tolist()) == ([4, 1, 6], [8, 2, 4])
    assert (by_column.alpha.tolist(), by_column.beta.tolist()) == ([3, 1, 2], [2, 4, 2])


def test_groups_of_measurements_are_separate_models():
    def build(**size):
        noise = pr.Wishart(4, scale=COV, **size)
        return pr.MultivariateNormal([0, 1], precision=0.5 * noise, **size), noise

    rng = np.random.default_rng(0)
    y, group, (mean, noise) = rng.normal(size=(30, 2)), rng.integers(3, size=30), build(size=3)
    together = pr.infer({pr.MultivariateNormal(mean[group], precision=noise[group]): y})
    own_mean, own_noise = build()
    apart = [
        pr.infer({pr.MultivariateNormal(own_mean, precision=own_noise): y[group == k]}) for k in range(3)
    ]
    np.testing.assert_allclose(together[mean].cov, [posterior[own_mean].cov for posterior in apart])
    assert together.log_evidence == pytest.approx(sum(posterior.log_evidence for posterior in apart))


def test_regression_against_one_dense_student_t():
    rng = np.random.default_rng(0)
    x, y, noise = rng.normal(size=(200, 3)), rng.normal(size=200), pr.Gamma(3, rate=2)
    w = pr.Normal([1, 0, -1], precision=0.5 * noise)
    posterior = pr.infer({pr.Normal(x[:150] @ w, precision=noise): y[:150]})
    posterior = posterior.update({pr.Normal(x[150:] @ w, precision=noise): y[150:]})
    joint = stats.multivariate_t(x @ [1, 0, -1], (np.eye(200) + 2 * x @ x.T) * 2 / 3, df=6)
    assert posterior.log_evidence == pytest.approx(joint.logpdf(y), rel=1e-12)
    np.testing.assert_allclose(
        posterior[w].mean, np.linalg.solve(x.T @ x + np.eye(3) / 2, x.T @ y + [0.5, 0, -0.5])
    )


def test_regression_on_time_stamps_under_a_flat_prior():
    t, w = 1e9 + np.arange(100.0), pr.Normal(0, sd=np.inf, size=2)
    x = np.column_stack([np.ones(100), t])
    assert pr.infer({pr.Normal(x @ w, sd=1): 3 * (t - 1e9)})[w].mean[1] == pytest.approx(3, rel=1e-7)
    assert np.isinf(pr.infer({pr.Normal(x[:1] @ w, sd=1): [0.0]})[w].sd).all()


def test_a_flat_prior_gives_the_average():
    level = pr.Normal(0, sd=np.inf)
    belief = pr.infer({pr.Normal(level, sd=2): [76, 73, 75, 72, 77]})[level]
    assert (belief.mean, belief.var) == pytest.approx((74.6, 0.8))


def test_a_vector_may_lack_entries():
    mean = pr.MultivariateNormal([0, 1], cov=[[4, 1], [1, 3]])
    y = np.array([[1.0, np.nan], [2, 3], [np.nan, -1], [np.nan, np.nan]])
    seen = ~np.isnan(y.ravel())
    cov = (np.kron(np.ones((4, 4)), mean.cov) + np.kron(np.eye(4), COV))[seen][:, seen]
    expected = stats.multivariate_normal(np.tile([0, 1], 4)[seen], cov).logpdf(y.ravel()[seen])
    assert pr.infer({pr.MultivariateNormal(mean, cov=COV): y}).log_evidence == pytest.approx(
        expected, rel=1e-12
    )


def test_two_likelihoods_share_a_prior_and_print_plainly():
    bias = pr.Beta(1, 1)
    flip = pr.Bernoulli(bias)
    posterior = pr.infer({flip: [1, 0, 1, 1]})
    assert (repr(posterior[bias]), repr(posterior.predict(flip))) == ("Beta(4, 2)", "Bernoulli(0.667)")
    assert repr(posterior.update({pr.Geometric(bias, start=1): [3]})[bias]) == "Beta(5, 4)"


@pytest.mark.parametrize(
    "data",
    [
        [1, None, 0, 1],
        [True, False, True],
        pd.Series([1, pd.NA, 0, 1], dtype="Int64"),
        pd.Series([True, None, False, True], dtype="boolean"),
        pl.Series([True, None, False, True]),
        np.ma.array([1, 7, 0, 1], mask=[0, 1, 0, 0]),
    ],
)
def test_any_container_goes_in(data):
    bias = pr.Beta(1, 1)
    assert repr(pr.infer({pr.Bernoulli(bias): data})[bias]) == "Beta(3, 2)"


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (
            pr.Binomial(5, pr.Beta(1, 1), name="hits"),
            [2, 9],
            r"hits\[1\] is 9, but must be .* number of trials",
        ),
        (MODELS["bernoulli"], [1, 0, 2], r"data\[2\] is 2, but must be 0 or 1"),
        (MODELS["bernoulli"], [1, "yes"], r"data\[1\] is 'yes'"),
        (MODELS["poisson"], [-1], r"data\[0\] is -1"),
        (MODELS["poisson"], [1, 1.5], r"data\[1\] is 1.5"),
        (pr.Poisson(pr.Gamma(1, rate=1), exposure=[1, 0]), [1, 1], r"data\[1\] is 1, .*no exposure"),
        (MODELS["geometric"], [1, 0], r"data\[1\] is 0, but must be a whole number, 1 or more"),
        (MODELS["categorical"], [3], r"data\[0\] is 3, but must be a whole number from 0 to 2"),
        (MODELS["multinomial"], [[1, 1, 3], [1, 1, 1]], r"the sum of data\[1\] is 3"),
        (MODELS["multinomial"], [[1, 4]], r"has shape \(1, 2\)"),
        (MODELS["mean"], [0, np.inf], r"data\[1\] is inf"),
        (MODELS["mean"], [1e200, -1e200], "overflow"),
        (MODELS["hypergeometric"], [1] * 26, "4 more items than the population has"),
    ],
)
def test_impossible_data_are_named(model, data, message):
    with pytest.raises(pr.InputError, match=message):
        pr.infer({model: data})


def test_shards_that_overlap_or_differ_are_refused():
    base = pr.infer({MODELS["bernoulli"]: [1]})
    with pytest.raises(pr.InputError, match="twice"):
        base.update({MODELS["bernoulli"]: [0]}).merge(base)
    with pytest.raises(pr.InputError, match="same priors"):
        base.merge(pr.infer({pr.Bernoulli(pr.Beta(9, 9)): [1]}))
    with pytest.raises(pr.InputError, match="not part of this model"):
        base[pr.Beta(2, 3)]

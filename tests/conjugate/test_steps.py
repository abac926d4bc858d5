"""The compiled steps and the array form of each pair are one update."""

import numpy as np
import pytest
from conjugate.pairs import MODELS

import priorly as pr
from priorly._numba.jit import lean_kernel
from priorly.conjugate.recognition import pair_of
from priorly.conjugate.updating import learn


def arrays(pair):
    known = np.concatenate([np.zeros(0), *map(np.ravel, pair.known.values())])
    return pair.prior.copy(), known, np.zeros(pair.work_size)


@pytest.fixture(params=MODELS)
def pair(request):
    return pair_of(MODELS[request.param])


def test_one_at_a_time_is_all_at_once(pair):
    data = pair.model.sample(9, seed=0).astype(float)
    (state, known, work), evidence = arrays(pair), 0.0
    for y in data:
        density = pair.steps.log_predictive(state, np.ravel(y), known, work)
        assert density == pytest.approx(pair.predictive(state).logpdf(y), rel=1e-10)
        evidence += density
        pair.steps.observe(state, np.ravel(y), known, work)
    summary, at_once = learn(pair, pair.prior, data)
    np.testing.assert_allclose(pair.combine(pair.prior, summary), state, rtol=1e-10)
    assert at_once == pytest.approx(evidence, rel=1e-10)


def test_steps_report_the_moments_of_the_distributions(pair):
    state, known, work = arrays(pair)
    pair.steps.observe(state, np.ravel(pair.model.sample(seed=1)).astype(float), known, work)
    out, predictive = np.empty(2 * pair.width + int(np.prod(pair.rate_shape))), pair.predictive(state)
    pair.steps.predict(state, known, work, out)
    np.testing.assert_allclose(out[: 2 * pair.width], np.append(predictive.mean, predictive.var), rtol=1e-10)
    if not isinstance(pair.model, pr.Hypergeometric):
        out, belief = np.empty(2 * int(np.prod(pair.parameter_shape))), pair.belief(state)
        pair.steps.describe(state, work, out)
        np.testing.assert_allclose(out, np.append(belief.mean, belief.var), rtol=1e-10)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"precision", "wishart"}))
def test_the_update_is_rate_times_error(name):
    pair = pair_of(MODELS[name])
    (state, known, work), y = arrays(pair), np.ravel(pair.model.sample(seed=2)).astype(float)
    out = np.empty(2 * pair.width + int(np.prod(pair.rate_shape)))
    pair.steps.predict(state, known, work, out)
    watched = pair.belief if pair.rate_shape else pair.predictive
    before, error = np.copy(watched(state).mean), y - out[: pair.width]
    pair.steps.observe(state, y, known, work)
    rate = out[2 * pair.width :].reshape(pair.rate_shape)
    moved = rate @ error if rate.ndim == 2 else rate * error
    np.testing.assert_allclose(watched(state).mean, np.squeeze(before + moved), rtol=1e-10)


def test_forgetting_weighs_the_data_down(pair):
    data = pair.model.sample(5, seed=3).astype(float)
    state = pair.combine(pair.prior, learn(pair, pair.prior, data)[0])
    pair.steps.blend(state, 0.3, pair.prior, 0.7, np.zeros(pair.work_size))
    expected = pair.combine(pair.prior, learn(pair, pair.prior, data, np.float64(0.3))[0])
    np.testing.assert_allclose(state, expected, rtol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_the_steps_compile(name):
    pair = pair_of(MODELS[name])
    observe, log_predictive, predict, describe, blend = pair.steps

    def step(state, prior, y, known, work, out):
        blend(state, 0.9, prior, 0.1, work)
        predict(state, known, work, out)
        density = log_predictive(state, y, known, work)
        observe(state, y, known, work)
        describe(state, work, out[20:])
        return density

    results = []
    for run in (step, lean_kernel(step)):
        (state, known, work), out = arrays(pair), np.zeros(40)
        y = np.ravel(pair.model.sample(seed=4)).astype(float)
        results.append(np.concatenate([[run(state, pair.prior.copy(), y, known, work, out)], state, out]))
    np.testing.assert_allclose(*results, rtol=1e-9)


def test_totals_give_the_same_summaries():
    for name in (
        "binomial",
        "geometric",
        "until failures",
        "poisson",
        "gamma",
        "precision",
        "mean and precision",
    ):
        pair = pair_of(MODELS[name])
        y = pair.model.sample(6, seed=5).astype(float)
        summary = pair.from_totals(
            np.array([6, 0]), np.array([y.sum(), 0]), scatter=np.array([6 * y.var(), 0])
        )
        np.testing.assert_allclose(summary[0], learn(pair, pair.prior, y)[0], rtol=1e-12)
        np.testing.assert_array_equal(pair.combine(pair.prior, summary)[1], pair.prior)


def test_a_model_that_is_no_pair_is_named():
    with pytest.raises(pr.ModelError, match=r"Poisson\(Normal.*not a likelihood with a conjugate prior"):
        pair_of(pr.Poisson(pr.Normal(0, sd=1)))


def test_the_prior_predictive_is_the_marginal(pair):
    y = pair.model.sample(3, seed=6)
    np.testing.assert_allclose(pair.model.logpdf(y), pair.predictive(pair.prior).logpdf(y), rtol=1e-10)

"""What every posterior offers, and what `infer` refuses."""

import pickle

import numpy as np
import pytest

import priorly as pr

Y = 2 + np.random.default_rng(0).standard_t(4, 30)
LEVEL, NOISE = pr.Normal(0, sd=10, name="level"), pr.Gamma(1, rate=1, name="noise")
VOLTS = pr.StudentT(4, LEVEL, precision=NOISE, name="volts")


@pytest.fixture(scope="module")
def posterior():
    return pr.infer({VOLTS: Y})


def test_updating_merging_saving_and_pickling_equal_one_call(posterior, tmp_path):
    data = Y[:10].copy()
    first = pr.infer({VOLTS: data})
    data[:] = 0
    first.save(tmp_path / "first.json")
    loaded = pr.load(tmp_path / "first.json")
    for other in (
        first.update({VOLTS: Y[10:29]}).update({VOLTS: Y[29]}),
        first.merge(pr.infer({VOLTS: Y[10:]})),
        loaded.update({"volts": Y[10:]}),
        loaded.update({pr.StudentT(4, LEVEL, precision=NOISE): Y[10:]}),
        pickle.loads(pickle.dumps(first)).update({VOLTS: Y[10:]}),
    ):
        assert other.log_evidence == pytest.approx(posterior.log_evidence, abs=1e-4)
        assert other[LEVEL].sd == pytest.approx(posterior["level"].sd, rel=1e-4)


def test_an_exact_posterior_continues_with_a_richer_likelihood(tmp_path):
    mean = pr.Normal(0, precision=0.1 * NOISE, name="mean")
    plain, heavy = pr.Normal(mean, precision=NOISE), pr.StudentT(4, mean, precision=NOISE)
    together, in_turn = (
        pr.infer({plain: Y[:15], heavy: Y[15:]}),
        pr.infer({plain: Y[:15]}).update({heavy: Y[15:]}),
    )
    in_turn.save(tmp_path / "both.json")
    for other in (in_turn, pr.load(tmp_path / "both.json")):
        assert other.log_evidence == pytest.approx(together.log_evidence, abs=0.01)
        assert other[mean].sd == pytest.approx(together[mean].sd, rel=0.02)
        assert other.predict(plain).sd == pytest.approx(together.predict(plain).sd, rel=0.02)


def test_the_predictive_is_the_ratio_of_evidences(posterior):
    for value in (1.0, 2.5, 9.0):
        gain = posterior.update({VOLTS: value}).log_evidence - posterior.log_evidence
        assert posterior.predict(VOLTS).logpdf(value) == pytest.approx(gain, abs=0.01)


def test_draws_summary_plot_and_arviz(posterior):
    draws, table = posterior.sample(2000, seed=0), posterior.summary(level=0.5)
    assert list(table["variable"]) == ["level", "noise"]
    assert np.mean(
        (table["lower"][1] < draws[NOISE]) & (draws["noise"] < table["upper"][1])
    ) == pytest.approx(0.5, abs=0.06)
    assert posterior[2 * LEVEL + 1].mean == pytest.approx(2 * table["mean"][0] + 1, abs=0.01)
    assert posterior.to_arviz(100, seed=0).posterior["level"].shape == (1, 100)
    assert [panel.get_title("left") for panel in posterior.plot().axes] == ["level", "noise"]
    assert "importance sampling" in repr(posterior)


def test_no_convergence_is_a_warning_with_figures():
    with pytest.warns(
        pr.ConvergenceWarning, match=r"after 2 iterations with the bound, -\d+.* rising by \d"
    ) as caught:
        assert not pr.infer({VOLTS: Y}, intervals="mean-field", max_iterations=2).converged
    assert caught[0].filename == __file__


def test_no_data_gives_the_prior():
    posterior = pr.infer({VOLTS: [np.nan]})
    assert (posterior[LEVEL].sd, posterior[NOISE].mean, posterior.log_evidence) == pytest.approx((10, 1, 0))


def test_flat_priors_are_not_compared():
    with pytest.raises(pr.InputError, match="flat prior"):
        pr.compare_evidence([pr.infer({pr.Normal(pr.Normal(0, sd=np.inf), sd=1): Y})])


ANY = pr.Normal(0, sd=1, name="culprit")


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (pr.Bernoulli(ANY), "Beta"),
        (pr.Poisson(ANY), "Gamma"),
        (pr.Normal(0, sd=ANY), "HalfNormal"),
        (pr.Bernoulli(pr.Gamma(1, rate=1, name="culprit")), "Beta"),
        (pr.Binomial(pr.Poisson(5, name="culprit"), 0.5), "Categorical"),
    ],
)
def test_what_cannot_be_solved_is_refused_with_advice(model, advice):
    with pytest.raises(pr.ModelError, match=f"culprit.*{advice}"):
        pr.infer({model: np.ones((2, *model.value_shape))})


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (pr.Bernoulli(logit=ANY), [1, None, 2], r"data\[2\] is 2"),
        (pr.Poisson(pr.Gamma(1, rate=NOISE), name="n"), [3] * 99 + [-1], r"n\[99\] is -1"),
        (
            pr.Mixture(pr.Dirichlet([1, 1]), pr.Exponential(pr.Gamma(1, rate=1, size=2))),
            [1, -2],
            r"data\[1\] is -2",
        ),
        (VOLTS, [1, np.inf], r"volts\[1\] is inf"),
    ],
)
def test_impossible_data_are_named(model, data, message):
    with pytest.raises(pr.InputError, match=message):
        pr.infer({model: data})


def test_an_undetermined_variable_is_named():
    a, b = pr.Normal(0, sd=np.inf, name="a"), pr.Normal(0, sd=np.inf, name="b")
    with pytest.raises(pr.NumericalError, match="a and b"):
        pr.infer({pr.Normal(a + b, sd=1): Y})

import numpy as np
import pytest
from scipy import optimize, special

import priorly as pr

RNG = np.random.default_rng(0)
INPUTS = (RNG.random(240) < np.repeat([0.85, 0.15] * 3, 40)).astype(float)
PAYOFFS = np.cumsum(RNG.normal(0, 0.3, (200, 3)), axis=0) + RNG.standard_normal((200, 3))
TRUE = pr.Observer(pr.RescorlaWagner(0.3, binary=True), pr.UnitSquareSigmoid(2))
CHOICES = TRUE.simulate(INPUTS, seed=1).trials["response"]
PRIORS = pr.Observer(
    pr.RescorlaWagner(pr.LogitNormal(0, logit_sd=1), binary=True),
    pr.UnitSquareSigmoid(pr.LogNormal(1, log_sd=1)),
)


def log_likelihood(observer, inputs, responses):
    beliefs = observer.learner.filter(inputs).predicted_mean
    return observer.response.log_probability(beliefs, responses).sum()


def log_joint(logit_rate, log_sharpness):
    """Of `PRIORS`, in plain NumPy."""
    value, total = 0.5, -np.log(2 * np.pi) - (logit_rate**2 + (log_sharpness - 1) ** 2) / 2
    for y, choice in zip(INPUTS, CHOICES, strict=True):
        total = total + special.log_expit((2 * choice - 1) * np.exp(log_sharpness) * special.logit(value))
        value = value + special.expit(logit_rate) * (y - value)
    return total


def test_the_mode_and_the_evidence_against_a_search_and_quadrature():
    fit, peak = PRIORS.fit(INPUTS, CHOICES), optimize.minimize(lambda point: -log_joint(*point), [0, 1])
    assert fit.log_joint == pytest.approx(-peak.fun, abs=1e-6)
    assert list(fit.parameters.values()) == pytest.approx(
        [special.expit(peak.x[0]), np.exp(peak.x[1])], rel=1e-3
    )
    offsets = np.linspace(-1.2, 1.2, 61)
    grid = log_joint(peak.x[0] + offsets[:, None], peak.x[1] + offsets)
    assert fit.log_evidence == pytest.approx(special.logsumexp(grid) + 2 * np.log(0.04), abs=0.03)
    assert fit.log_likelihood == pytest.approx(log_likelihood(fit.model, INPUTS, CHOICES))
    assert (fit.aic, fit.bic) == pytest.approx(np.array([4, 2 * np.log(240)]) - 2 * fit.log_likelihood)


def test_a_missed_choice_leaves_the_likelihood_but_the_learner_still_updates():
    missed = np.where(np.arange(240) % 7 == 3, np.nan, CHOICES)
    each = TRUE.response.log_probability(TRUE.learner.filter(INPUTS).predicted_mean, CHOICES)
    assert TRUE.fit(INPUTS, missed).log_likelihood == pytest.approx(each[~np.isnan(missed)].sum())


def test_blocks_reset_and_cues_separate():
    observer = pr.Observer(TRUE.learner, pr.Softmax(3, perseveration=0.5))
    block, cue = np.repeat(["calm", "wild", "calm"], 80), np.tile([7, 9], 120)
    streams = [
        np.flatnonzero((np.arange(240) // 80 == run) & (cue == one)) for run in range(3) for one in (7, 9)
    ]
    expected = sum(log_likelihood(observer, INPUTS[rows], CHOICES[rows]) for rows in streams)
    assert observer.fit(INPUTS, CHOICES, block=block, cue=cue).log_likelihood == pytest.approx(expected)
    flags = np.arange(240) % 80 == 0
    assert observer.fit(INPUTS, CHOICES, reset=flags, cue=cue).log_likelihood == pytest.approx(expected)
    with pytest.raises(pr.InputError, match="flags new blocks with reset"):
        observer.fit(INPUTS, CHOICES, block=flags)


def test_times_reach_the_learner():
    observer, t = (
        pr.Observer(pr.HGF([-2, -4], binary=True), TRUE.response),
        np.cumsum(RNG.uniform(0.2, 3, 240)),
    )
    beliefs = observer.learner.filter(INPUTS, t=t, t0=t[0] - 1).predicted_mean
    expected = TRUE.response.log_probability(beliefs, CHOICES).sum()
    assert observer.fit(INPUTS, CHOICES, t=t).log_likelihood == pytest.approx(expected)


def test_a_fit_steps_around_a_failing_filter_or_says_why_not():
    inputs, fragile = (
        np.tile(np.repeat([1.0, 0.0], 20), 6),
        {"var0": [1, 1], "binary": True, "variant": "classic"},
    )
    fit = pr.Observer(pr.HGF([pr.Normal(-2, sd=2), pr.Normal(0, sd=2)], **fragile)).fit(
        inputs, CHOICES, restarts=0
    )
    assert fit.log_likelihood == pytest.approx(log_likelihood(fit.model, inputs, CHOICES))
    with pytest.raises(pr.ModelError, match="classic HGF failed at trial 41"):
        pr.Observer(pr.HGF([-2, 0], **fragile)).fit(inputs, CHOICES)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e3, 1e6)])
def test_reports_in_any_units_and_without_idle_parameters(scale, offset):
    y = PAYOFFS[:, 0] * scale + offset
    true = pr.Observer(pr.RescorlaWagner(0.4), pr.GaussianReport(0.04 * scale**2))
    fit = pr.Observer(pr.RescorlaWagner(), pr.GaussianReport()).fit(
        y, true.simulate(y, seed=0).trials["response"]
    )
    assert fit.parameters == pytest.approx({"rate": 0.4, "report_var": 0.04 * scale**2}, rel=0.12)


def test_each_arm_gets_a_copy_of_a_learner_that_has_no_arms():
    """A binary HGF's arms, by hand; the arm that is not chosen sees nothing, and grows uncertain."""
    learner = pr.HGF([-2, -4], binary=True)
    observer = pr.Observer(learner, pr.Softmax(3, bonus=2, perseveration=0.5), bandit=True)
    trials = observer.simulate(PAYOFFS > 0, seed=0).trials
    y, choices = trials["input"], trials["response"].astype(int)
    np.testing.assert_array_equal(y, (PAYOFFS > 0)[np.arange(200), choices])
    arms = [learner.filter(np.where(choices == arm, y, np.nan)) for arm in range(3)]
    scores = np.column_stack([3 * arm.predicted_mean + 2 * arm.predicted_var for arm in arms])
    expected = pr.Softmax(1, perseveration=0.5).log_probability(scores, choices).sum()
    assert observer.fit(y, choices).log_likelihood == pytest.approx(expected)


def test_a_bandit_fit_with_every_kind_of_term_is_at_the_peak():
    side = np.tile([1.0, -1.0], 100)
    true = pr.Softmax(3, bonus=1, bias=[0.5, -0.5], covariates={"side": [1, 0]}, perseveration=1)
    trials = (
        pr.Observer(pr.HGF([-2], binary=True), true, True).simulate(PAYOFFS > 0, seed=0, side=side).trials
    )
    data, wide = (trials["input"], trials["response"]), pr.Normal(0, sd=1e3)
    free = pr.Softmax(3, bonus=wide, bias=wide, covariates={"side": wide}, perseveration=wide)
    fit = pr.Observer(pr.HGF([pr.Normal(-2, sd=1e3)], binary=True), free, True).fit(*data, side=side)
    learner, response = fit.model.learner, fit.model.response
    for step in (-0.02, 0.02):
        moved = [
            pr.Observer(learner.replace(omega=[learner.omega[0] + step]), response, True),
            pr.Observer(learner, type(response)(**vars(response) | {"bonus": response.bonus + step}), True),
        ]
        assert all(one.fit(*data, side=side).log_likelihood < fit.log_likelihood for one in moved)
    assert fit.parameters["perseveration"] == pytest.approx(1, abs=0.4)
    assert fit.parameters["bias_side[1]"] == pytest.approx(1, abs=0.5)


def test_unknown_parameters_are_drawn_from_their_priors():
    drawn = PRIORS.simulate(INPUTS[:3], 4000, seed=0).parameters
    assert special.logit(drawn["rate"]).std() == pytest.approx(1, abs=0.04)
    assert np.log(drawn["sharpness"]).mean() == pytest.approx(1, abs=0.04)


def test_recovery_tells_models_apart_and_finds_their_parameters():
    keen = pr.LogNormal(0.5, log_sd=0.3)
    models = {
        "plain": pr.Observer(PRIORS.learner, pr.UnitSquareSigmoid(keen)),
        "sticky": pr.Observer(
            PRIORS.learner, pr.UnitSquareSigmoid(keen, perseveration=pr.Normal(1.5, sd=0.3))
        ),
    }
    recovery = pr.recover(models, INPUTS, 20, seed=0)
    assert (np.diagonal(recovery.confusion) >= 0.9).all()
    assert recovery.correlations["correlation"][[0, 2]].min() > 0.7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TRUE.fit([1, 0], [1, 2]), r"responses\[1\] is 2"),
        (lambda: TRUE.fit([1, 0, 1], [1, 0]), "each of the 2 trials"),
        (lambda: PRIORS.fit([1, 0, 5], [1, 0, 1]), "input on trial 3 is 5"),
        (lambda: PRIORS.fit([1, 0], [None, None]), "no responses"),
        (lambda: TRUE.fit([1, 0], [1, 0], side=[1, 1]), "no model reads side="),
        (lambda: TRUE.simulate(PAYOFFS), "bandit=True"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(pr.PriorlyError, match=message):
        call()

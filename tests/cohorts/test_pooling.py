import numpy as np
import pytest
from cohorts.commands import NAMES, run, write
from scipy import special, stats

import priorly as pr

OUTCOMES = np.random.default_rng(0).random(100) < np.resize(np.repeat([0.8, 0.2], 20), 100)
MODEL = pr.Observer(
    pr.RescorlaWagner(pr.LogitNormal(0, logit_sd=1.5), binary=True), pr.UnitSquareSigmoid(1.5)
)


def cohort(sizes, rates, seed=0, sharpness=1.5):
    parts, truths = [], []
    for group, (size, rate) in enumerate(zip(sizes, rates, strict=True)):
        learner = pr.RescorlaWagner(pr.LogitNormal(special.logit(rate), logit_sd=0.4), binary=True)
        people = pr.Observer(learner, pr.UnitSquareSigmoid(sharpness)).simulate(
            OUTCOMES, size, seed=seed + group
        )
        who = people.trials["participant"] + sum(sizes[:group])
        arm = np.full(len(who), ["Control", "none"][group], dtype=object)
        parts.append(dict(people.trials) | {"participant": who, "arm": arm})
        truths.append(people.parameters["rate"])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, np.concatenate(truths)


def exact(responses):
    """The whole hierarchy on grids, with the delta rule written out: each participant's mean logit and
    left-out evidence, and the population's mean rate at each node with the node's weight."""
    logits = np.linspace(-9, 9, 721)
    rates, belief, log_likelihood = special.expit(logits), np.full(len(logits), 0.5), 0.0
    for outcome, chosen in zip(OUTCOMES, responses.T, strict=True):
        odds = 1.5 * special.logit(belief.clip(1e-12, 1 - 1e-12))
        log_likelihood += special.log_expit(np.outer(2 * chosen - 1, odds))
        belief += rates * (outcome - belief)
    means, sds = (grid.ravel() for grid in np.meshgrid(np.linspace(-5, 5, 201), np.arange(0.02, 4, 0.04)))
    population = special.softmax(-(((logits - means[:, None]) / sds[:, None]) ** 2) / 2, axis=1)
    likelihood = np.exp(log_likelihood).T
    each = population @ likelihood + 1e-300
    prior = stats.norm.logpdf(means, 0, 1.5) + stats.norm.logpdf(sds, 0, 0.75 * 1.5)
    weights = special.softmax(prior + np.log(each).sum(axis=1))
    estimates = weights @ (population * logits @ likelihood / each)
    return estimates, -np.log(weights @ (1 / each)), population @ rates, weights


@pytest.fixture(scope="module")
def pooled():
    trials, _ = cohort((12, 8), (0.2, 0.45))
    return trials, pr.study(trials, **NAMES, models={"rw": MODEL}, pool=True, group="arm")


def test_pooled_fits_and_contrasts_match_integration_on_a_grid(pooled):
    trials, result = pooled
    a, b = (exact(part) for part in np.split(trials["response"].reshape(20, 100), [12]))
    np.testing.assert_allclose(special.logit(result.estimates("rw")["rate"]), [*a[0], *b[0]], atol=0.05)
    np.testing.assert_allclose(result.log_evidence[:, 0], [*a[1], *b[1]], atol=0.25)
    rng = np.random.default_rng(0)
    draws = rng.choice(b[2], 100_000, p=b[3]) - rng.choice(a[2], 100_000, p=a[3])
    contrast = result.contrast("rw", "rate", "none", "control")
    np.testing.assert_allclose(contrast.interval(0.95), np.quantile(draws, [0.025, 0.975]), atol=0.015)
    assert result.contrasts["difference"][0] == pytest.approx(np.median(draws), abs=0.005)
    assert result.population["mean"][0] == pytest.approx(a[2] @ a[3], abs=0.005)
    assert result.table["group"].tolist() == ["Control"] * 12 + ["none"] * 8


def test_groups_alone_leave_the_fits_as_they_were(pooled):
    trials, result = pooled
    grouped, plain = (pr.study(trials, **NAMES, models={"rw": MODEL}, group=one) for one in ("arm", None))
    np.testing.assert_array_equal(grouped.log_evidence, plain.log_evidence)
    assert grouped.contrasts == result.contrasts
    with pytest.raises(pr.InputError, match="as group="):
        plain.contrast("rw", "rate", "none", "Control")


def test_pooling_cuts_the_error_and_keeps_the_true_model():
    trials, truth = cohort((30,), (0.3,), sharpness=1)
    alone, together = (pr.study(trials, **NAMES, models="rw,average", pool=pool) for pool in (False, True))
    errors = [np.std(one.estimates("rw")["rate"] - truth) for one in (alone, together)]
    assert errors[1] < 0.75 * errors[0]
    assert together.selection.protected_exceedance[0] > 0.99


def test_a_participant_without_one_group_fails_alone_and_a_group_may_have_one_member():
    trials, _ = cohort((4, 1), (0.2, 0.45))
    trials["arm"][:100], trials["arm"][150], trials["arm"][201:300] = None, "none", ""
    result = pr.study(trials, **NAMES, models="rw", pool=True, group="arm")
    assert [name for name, _ in result.failures] == ["1", "2"]
    assert "has one group" in result.failures[1].cause
    assert (
        np.isfinite(result.log_evidence).all() and result.contrast("rw", "rate", "none", "Control").sd > 0.1
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("rw", "speed", "none", "Control"), "no fitted parameter 'speed'"),
        (("rw", "rate", "none", "drug"), "no group 'drug'"),
        (("rw", "rate", "none", "None"), "two different groups"),
    ],
)
def test_a_wrong_contrast_is_named(pooled, arguments, message):
    with pytest.raises(pr.InputError, match=message):
        pooled[1].contrast(*arguments)


def test_one_group_or_too_many_trials_are_refused(pooled, monkeypatch):
    with pytest.raises(pr.InputError, match="needs 2 to 20 groups"):
        pr.study(cohort((2,), (0.3,))[0], **NAMES, models="rw", group="arm")
    monkeypatch.setattr("priorly.jobs.study.job.HELD_TRIALS", 450)
    with pytest.raises(pr.InputError, match="up to 450 trials"):
        pr.study(pooled[0], **NAMES, models="rw", pool=True)


def test_the_command_reports_the_differences(pooled, tmp_path, monkeypatch, capsys):
    trials = pooled[0] | {"arm": np.where(pooled[0]["arm"] == "none", 2, 1)}
    options = [f"--{name}={value}" for name, value in NAMES.items()]
    options += ["--models=rw", "--pool", "--group=arm", "--report", tmp_path / "page.html"]
    assert run(monkeypatch, write(tmp_path / "trials.csv", trials), *options) == 0
    assert "rate       2  1" in capsys.readouterr().out
    assert "mean a less mean b" in (tmp_path / "page.html").read_text()


def test_a_bandit_starts_where_its_model_does_or_shows_a_fitted_start():
    payoffs = np.random.default_rng(0).normal([5, 6], 2, (80, 2))
    player = pr.Observer(pr.RescorlaWagner(0.3, mean0=9), pr.Softmax(1), bandit=True)
    trials = dict(player.simulate(payoffs, 6, seed=0).trials)
    fixed = pr.Observer(pr.RescorlaWagner(0.3), pr.Softmax(1))
    result = pr.study(trials, **NAMES, models={"rw": fixed, "kalman": "kalman"})
    values, expected = np.zeros(2), 0.0
    for payoff, arm in zip(trials["input"][:80], trials["response"][:80].astype(int), strict=True):
        expected += special.log_softmax(values)[arm]
        values[arm] += 0.3 * (payoff - values[arm])
    assert result.log_evidence[0, 0] == pytest.approx(expected)
    assert "The arms start at 0 under rw; at the fitted mean0 under kalman." in repr(result)
    fitted = pr.study(trials, **NAMES, models={"rw": fixed}, fit_start=True)
    assert fitted.table["mean0"].mean() == pytest.approx(9, abs=1.5)

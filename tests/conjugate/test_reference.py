"""`infer` against values that were integrated numerically at 30 digits, and closed forms at 60."""

import json
from pathlib import Path

import numpy as np
import pytest

import priorly as pr
from priorly.conjugate.recognition import pair_of

VALUES, LARGE = (
    json.loads(Path(__file__).with_name(name).read_text()) for name in ("values.json", "large_counts.json")
)


def model(name, prior, known):
    """The unknowns by name, and a function from data to the observed variable and its values."""
    prior = {key: value for key, value in prior.items() if key != "family"}
    if name.startswith("normal_unknown"):
        var = pr.InverseGamma(prior["alpha"], scale=prior["beta"])
        mean = pr.Normal(prior["mean"], var=var / prior["kappa"])
        return {"mu": mean, "sigma2": var}, lambda x: (pr.Normal(mean, var=var), x)
    if name.startswith("hypergeometric"):
        marked = pr.BetaBinomial(*prior.values())
        return marked, lambda x: (
            pr.Hypergeometric(known["population"], marked, np.array(x)[..., 1]),
            np.array(x)[..., 0],
        )
    family = pr.Gamma if "gamma" in name else pr.Dirichlet if "dirichlet" in name else pr.Beta
    p = (pr.Normal if name.startswith("normal") else family)(**prior)
    likelihoods = {
        "bernoulli_beta": lambda x: pr.Bernoulli(p),
        "binomial_beta": lambda x: pr.Binomial(known["trials"], p),
        "negative_binomial_beta_counting_failures": lambda x: pr.NegativeBinomial(p, successes=known["r"]),
        "negative_binomial_beta_counting_successes": lambda x: pr.NegativeBinomial(p, failures=known["r"]),
        "geometric_beta_from_0": lambda x: pr.Geometric(p, start=0),
        "geometric_beta_from_1": lambda x: pr.Geometric(p, start=1),
        "poisson_gamma_rate": lambda x: pr.Poisson(p),
        "poisson_gamma_scale": lambda x: pr.Poisson(p),
        "exponential_gamma": lambda x: pr.Exponential(p),
        "normal_known_precision": lambda x: pr.Normal(p, **known),
        "categorical_dirichlet": lambda x: pr.Categorical(p),
        "multinomial_dirichlet": lambda x: pr.Multinomial(np.sum(x, axis=-1), p),
    }
    return p, lambda x: (likelihoods[name](x), x)


def check(case, offset, tolerance):
    prior = case["prior"] | ({"mean": case["prior"]["mean"] + offset} if offset else {})
    unknowns, observe = model(case["name"], prior, case["known"])
    posterior = pr.infer(dict([observe(np.add(case["data"], offset))]))
    assert posterior.exact
    assert posterior.log_evidence == pytest.approx(case["log_evidence"], rel=tolerance)
    for key, unknown in unknowns.items() if isinstance(unknowns, dict) else [(None, unknowns)]:
        mean, var = (
            case[field][key] if key else case[field] for field in ("posterior_mean", "posterior_var")
        )
        np.testing.assert_allclose(posterior[unknown].mean - offset * (key != "sigma2"), mean, rtol=tolerance)
        np.testing.assert_allclose(posterior[unknown].var, var, rtol=tolerance)
    for point in case["predictive"]:
        variable, x = observe(np.add(point["x"], offset))
        assert posterior.predict(variable).pdf(x) == pytest.approx(point["p"], rel=tolerance)
    if "posterior_pmf" in case:
        np.testing.assert_allclose(
            posterior[unknowns].pdf(np.arange(31)), case["posterior_pmf"], rtol=tolerance
        )


@pytest.mark.parametrize("case", VALUES, ids=lambda case: case["name"])
def test_values(case):
    check(case, 0, 1e-12)


@pytest.mark.parametrize("case", [case for case in VALUES if case["name"].startswith("normal")])
def test_an_offset_of_a_billion(case):
    check(case, 1e9, 1e-6)


@pytest.mark.parametrize("case", LARGE, ids=lambda case: case["name"])
def test_counts_of_a_trillion(case):
    variable, x = model(case["name"], case["posterior_parameters"], case["known"])[1](case["x"])
    pair, expected = pair_of(variable), pytest.approx(case["log_predictive"], abs=1e-9)
    known = np.array(list(pair.known.values()))
    assert variable.logpdf(x) == expected
    assert pr.infer({variable: x}).log_evidence == expected
    assert pair.steps.log_predictive(pair.prior, np.ravel(x).astype(float), known, np.zeros(9)) == expected

"""Identities that every member of the exponential family must satisfy."""

import numpy as np
import pytest

import priorly as pr

COV = np.array([[2.0, 0.6], [0.6, 1.0]])
TWINS = [
    (pr.Normal(1, sd=2), pr.Normal(-1, var=3)),
    (pr.MultivariateNormal([1, 2], cov=COV), pr.MultivariateNormal([0, 1], precision=COV)),
    (pr.Gamma(3, rate=2), pr.ChiSquared(5)),
    (pr.Exponential(2), pr.Exponential(scale=3)),
    (pr.InverseGamma(3, scale=2), pr.InverseGamma(4, scale=1)),
    (pr.Beta(2, 3), pr.Beta(4, 1.5)),
    (pr.Dirichlet([2, 3, 1]), pr.Dirichlet([1, 2, 4])),
    (pr.Bernoulli(0.3), pr.Bernoulli(logit=1)),
    (pr.Categorical([0.2, 0.3, 0.5]), pr.Categorical([0.6, 0.3, 0.1])),
    (pr.Geometric(0.3, start=1), pr.Geometric(0.5, start=1)),
    (pr.Wishart(5, scale=COV), pr.Wishart(4, rate=COV)),
    (pr.InverseWishart(5, scale=COV), pr.InverseWishart(7, scale=np.eye(2))),
    (pr.Poisson(3), pr.Poisson(5)),
    (pr.Binomial(6, 0.3), pr.Binomial(6, 0.6)),
    (pr.Multinomial(6, [0.2, 0.8]), pr.Multinomial(6, [0.5, 0.5])),
    (pr.NegativeBinomial(0.3, failures=2), pr.NegativeBinomial(0.5, failures=2)),
]


@pytest.mark.parametrize(("member", "other"), TWINS, ids=lambda member: type(member).__name__)
def test_form_expectations_divergence_and_product(member, other):
    x = member.sample(20_000, seed=0)
    logs, statistics = member.logpdf(x), member.statistics(x)
    stated = member.log_base(x) + member.dot(member.natural(), statistics) - member.log_partition()
    np.testing.assert_allclose(stated, logs, atol=1e-9)
    np.testing.assert_allclose(member.with_natural(member.natural()).logpdf(x[:9]), logs[:9])
    for expected, values in zip(member.expected_statistics(), statistics, strict=True):
        assert np.all(abs(values.mean(axis=0) - expected) < 0.03 * values.std(axis=0))
    ratios = logs - other.logpdf(x)
    assert pr.kl_divergence(member, other) == pytest.approx(ratios.mean(), abs=0.03 * ratios.std())
    if member.flat_base:
        assert np.ptp((pr.product(member, other).logpdf(x) - logs - other.logpdf(x))[:50]) < 1e-9
    else:
        with pytest.raises(pr.ModelError, match="is not a"):
            pr.product(member, other)


def test_far_from_zero_nothing_cancels():
    first, second = pr.Normal(1e9, sd=1), pr.Normal(1e9 + 1, sd=1)
    assert pr.kl_divergence(first, second) == pytest.approx(0.5, rel=1e-12)
    assert (pr.product(first, second).mean - 1e9, pr.product(first, second).var) == pytest.approx((0.5, 0.5))
    assert repr(pr.product(pr.Normal(0, sd=np.inf), pr.Normal(3, sd=2))) == "Normal(3, precision=0.25)"

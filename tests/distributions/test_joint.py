import numpy as np
import pytest

import priorly as pr

ILL = pr.Joint(ill={"yes": 0.01, "no": 0.99})
TEST = pr.Joint(test={"no": {"+": 0.05, "-": 0.95}, "yes": {"-": 0.1, "+": 0.9}}, given="ill")


def test_a_diagnostic_test(tmp_path):
    both = ILL * TEST
    assert both.probability(test="+") == pytest.approx(0.009 + 0.0495)
    assert both.given(test="+").probability(ill="yes") == pytest.approx(0.009 / 0.0585)
    assert (TEST * ILL).conditional("test").probability(ill="yes", test="+") == pytest.approx(0.009 / 0.0585)
    both.save(tmp_path / "joint.json")
    assert repr(pr.load(tmp_path / "joint.json").marginal("ill")) == repr(ILL)
    assert both.sample(5000, seed=0)["test"].count("+") == pytest.approx(5000 * 0.0585, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_the_product_rule_undoes_conditioning(seed):
    rng = np.random.default_rng(seed)

    def chances():
        return dict(enumerate(rng.dirichlet(np.ones(3))))

    nested = {a: {b: chances() for b in range(3)} for a in range(3)}
    joint = pr.Joint(a=chances()) * pr.Joint(b=chances()) * pr.Joint(c=nested, given=["a", "b"])
    rebuilt = joint.marginal("c") * joint.conditional("c")
    np.testing.assert_allclose(rebuilt.marginal("a", "b", "c").values, joint.values)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            lambda: pr.Joint(t={"a": {0: 0.5, 1: 0.5}, "b": {0: 0.5, 1: 0.6}}, given="x"),
            "for x = 'b' sum to 1.1",
        ),
        (lambda: ILL * ILL, "both tables give probabilities of ill"),
        (lambda: TEST.probability(test="+"), "conditional on ill"),
        (lambda: (ILL * TEST).given(test="?"), "must be one of"),
        (lambda: (pr.Joint(ill={"yes": 0, "no": 1}) * TEST).given(ill="yes"), "has probability 0"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(pr.PriorlyError, match=message):
        action()

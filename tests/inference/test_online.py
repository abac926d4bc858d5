import pickle

import numpy as np
import pytest

import priorly as pr
from priorly.errors import ConvergenceWarning, InputError, ModelError
from priorly.inference.online import live as live_module


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(live_module, "_MOST_ROWS", 400)


def follow(observed, values, step=20, first=40, **options):
    live = pr.infer({observed(slice(first)): values[:first]}).online(**options)
    for start in range(first, len(values), step):
        at = slice(start, start + step) if step > 1 else start
        live.update({observed(at): values[at]})
    return live


def assert_agree(ours, whole, unknowns):
    for variable in unknowns:
        assert np.all(abs(ours[variable].mean - whole[variable].mean) < 0.2 * whole[variable].sd)
        assert ours[variable].sd == pytest.approx(whole[variable].sd, rel=0.15)


@pytest.mark.parametrize(
    "kind", ["logistic", "single rows", "Poisson", "censored", "pooled", "ordered", "categories", "mixture"]
)
def test_agrees_with_one_fit(kind):
    rng, n = np.random.default_rng(1), 1300
    X, group = rng.normal(size=(n, 3)), rng.integers(6, size=n)
    group[:600] %= 3
    linear, years = X @ [0.5, 0, -0.3], rng.uniform(1, 3, n)
    w, shape, spread = pr.Normal(0, sd=2, size=3), pr.Gamma(2, rate=1), pr.HalfNormal(1)
    effects, cuts = pr.Normal(0, sd=spread, size=7), pr.Ordered(pr.Normal(0, sd=3, size=2))
    chances, means = pr.Dirichlet([1, 1, 1]), pr.Normal([-2, 2], sd=1)
    share = pr.Beta(2, 2)
    logistic = [w], lambda at: pr.Bernoulli(logit=X[at] @ w), rng.logistic(linear) > 0
    unknowns, observed, values = {
        "logistic": logistic,
        "single rows": logistic,
        "Poisson": (
            [w],
            lambda at: pr.Poisson(np.exp(X[at] @ w), exposure=years[at]),
            rng.poisson(years * np.exp(linear)),
        ),
        "censored": (
            [w, shape],
            lambda at: pr.Censored(pr.Weibull(shape, scale=np.exp(X[at] @ w)), upper=years[at]),
            np.minimum(np.exp(linear) * rng.weibull(1.5, n), years),
        ),
        "pooled": (
            [spread, effects],
            lambda at: pr.Poisson(np.exp(effects[group[at]])),
            rng.poisson(np.exp(rng.normal(0, 0.6, 6)[group])),
        ),
        "ordered": (
            [w, cuts],
            lambda at: pr.OrderedLogit(X[at] @ w, cuts),
            np.digitize(rng.logistic(linear), [-1, 1]),
        ),
        "categories": (
            [chances, share],
            lambda at: pr.ZeroInflated(share, pr.Poisson(np.exp(3 * chances[group[at] % 3]))),
            rng.poisson(np.exp(3 * np.array([0.2, 0.3, 0.5])[group % 3])) * (rng.random(n) > 0.3),
        ),
        "mixture": (
            [means],
            lambda _: pr.Mixture([0.3, 0.7], pr.Normal(means, sd=1)),
            rng.normal(np.where(rng.random(n) < 0.3, -2, 2)),
        ),
    }[kind]
    live = follow(observed, values, step=1 if kind == "single rows" else 20)
    whole = pr.infer({observed(slice(None)): values})
    assert_agree(live.belief, whole, unknowns)
    assert live.belief.log_evidence == pytest.approx(whole.log_evidence, abs=0.5)
    assert 0 < live.error < 0.5
    assert not live.belief.exact
    with pytest.raises(InputError, match="only a summary"):
        live.belief.loo()


def test_a_saved_file_holds_no_rows_and_goes_on(tmp_path):
    rng, path = np.random.default_rng(2), tmp_path / "live.json"
    X, w, extra = rng.normal(size=(900, 2)), pr.Normal(0, sd=2, size=2), pr.Normal(0, sd=1, name="extra")
    y = rng.logistic(X @ [1, -1]) > 0
    live = follow(lambda at: pr.Bernoulli(logit=X[at] @ w), y[:300])
    live.save(path)
    assert path.stat().st_size < 4000
    assert not any(repr(x) in path.read_text() for x in X.ravel().tolist())
    later = {pr.Bernoulli(logit=X[300:] @ w + extra * X[300:, 0] ** 2): y[300:]}
    whole = pr.infer({pr.Bernoulli(logit=X[:300] @ w): y[:300]} | later)
    for copy in (pr.load(path), pickle.loads(pickle.dumps(live)), live):
        copy.update(later)
        assert_agree(copy.belief, whole, [w, extra])


def test_a_correlation_matrix_is_learned():
    correlation = pr.LKJ(2, 2)
    pair = pr.MultivariateNormal([0, 0], cov=correlation)
    values = np.random.default_rng(6).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 900)
    live = follow(lambda _: pair, values, step=100)
    assert_agree(live.belief, pr.infer({pair: values}), [correlation[0, 1]])


def test_a_new_group_shares_the_learned_spread():
    rng, spread = np.random.default_rng(3), pr.HalfNormal(1)
    effects, new = pr.Normal(0, sd=spread, size=5), pr.Normal(0, sd=spread)
    first = {pr.Normal(effects, sd=1): rng.normal(rng.normal(0, 0.5, 5), 1, (400, 5))}
    live = pr.infer(first).online()
    live.update(later := {pr.Normal(new, sd=1): [2.0, 1.0]})
    assert_agree(live.belief, pr.infer(first | later), [spread, effects, new])


def test_conjugate_pairs_stay_exact_until_other_rows_come(tmp_path):
    chance = pr.Beta(1, 1, name="chance")
    flip = pr.Bernoulli(chance, name="flip")
    live = pr.infer({flip: [1, 0]}).online()
    live.update({"flip": [1, 1]})
    live.save(tmp_path / "coin.json")
    live = pr.load(tmp_path / "coin.json")
    live.update({flip: 1})
    assert (live.belief[chance].alpha, live.belief[chance].beta, live.belief.exact) == (5, 2, True)
    live.update(later := {pr.Bernoulli(chance**2): np.arange(500) % 2})
    live.save(tmp_path / "coin.json")
    whole = pr.infer({flip: [1, 0, 1, 1, 1]} | later)
    assert_agree(pr.load(tmp_path / "coin.json").belief, whole, [chance])


def test_forgetting_is_a_weighted_fit():
    level, values = pr.Normal(0, sd=10), np.random.default_rng(4).normal(np.arange(1000) / 100)
    live = follow(lambda _: pr.Normal(level, sd=1), values, step=10, first=10, forgetting=0.005)
    weights = 0.995 ** (990 - np.arange(1000) // 10 * 10)
    precision = 0.01 + weights.sum()
    assert live.belief[level].mean == pytest.approx(weights @ values / precision, abs=1e-3)
    assert live.belief[level].sd == pytest.approx(precision**-0.5, rel=1e-3)


def test_it_says_when_the_summary_has_degraded():
    rng, level = np.random.default_rng(5), pr.Normal(0, sd=3)
    count = pr.Poisson(np.exp(level))
    live = pr.infer({count: rng.poisson(1, 400)}).online()
    assert not live.degraded
    with pytest.warns(ConvergenceWarning, match="degraded"):
        live.update({count: rng.poisson(5, 400)})
    assert live.degraded
    assert not live.belief.converged


def test_bad_rows_are_refused_at_once_and_change_nothing():
    slope = pr.Gamma(2, rate=1)
    live = pr.infer({(first := pr.Poisson(slope**2)): [1, 2]}).online()
    live.update({pr.Poisson(slope**2): [3, np.nan]})
    live.update({pr.Poisson(2.0 * slope): 3})
    live.update({pr.Poisson(np.exp(slope)): 3})
    before = live.belief
    for value in (-1, 0.5, np.inf):
        with pytest.raises(InputError):
            live.update({pr.Poisson(np.exp(slope)): value})
    for model, reason in [
        (pr.Poisson(-2.0 * slope), "cannot be the rate"),
        (pr.Normal(first, sd=1), "observed earlier"),
        (pr.Uniform(0, slope), "bound"),
        (pr.Normal(pr.RandomWalk(pr.Normal(0, sd=1), sd=slope), sd=1), "chain"),
        (pr.Normal(pr.Normal(0, sd=slope, per_observation=True), sd=1), "each row"),
        (pr.Normal(np.where(slope > 1, 1, 0), sd=1), "jumps"),
        (pr.Normal(pr.Normal(0, sd=1, size=600).sum(), sd=1), "up to 500"),
    ]:
        with pytest.raises(ModelError, match=reason):
            live.update({model: [1, 1]})
    assert live.belief is before
    with pytest.raises(InputError, match="forgetting"):
        before.online(forgetting=1)

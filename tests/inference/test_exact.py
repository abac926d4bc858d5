"""Linear-Gaussian models against one dense solve, and discrete networks against enumeration."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import priorly as pr


def dense(mean, cov, loads, noise, y):
    """The posterior mean and covariance, and the log evidence, of y = loads @ x + noise."""
    seen = ~np.isnan(y)
    loads, noise, y = loads[seen], np.broadcast_to(noise, seen.shape)[seen], y[seen]
    total = loads @ cov @ loads.T + np.diag(noise)
    gain = cov @ loads.T @ np.linalg.inv(total)
    return (
        mean + gain @ (y - loads @ mean),
        cov - gain @ loads @ cov,
        stats.multivariate_normal(loads @ mean, total).logpdf(y),
    )


def assert_matches(posterior, variables, expected):
    mean, cov, evidence = expected
    assert posterior.exact
    assert posterior.log_evidence == pytest.approx(evidence, rel=1e-9)
    np.testing.assert_allclose(np.hstack([posterior[v].mean.ravel() for v in variables]), mean, atol=1e-8)
    np.testing.assert_allclose(
        np.hstack([posterior[v].var.ravel() for v in variables]), np.diag(cov), rtol=1e-7
    )
    draws = posterior.sample(3000, seed=0)
    units = np.sqrt(np.diag(cov))
    drawn = np.cov(np.hstack([draws[v].reshape(3000, -1) for v in variables]).T)
    np.testing.assert_allclose(drawn / units / units[:, None], cov / units / units[:, None], atol=0.12)


@pytest.mark.parametrize(("groups", "rows"), [(3, 20), (30, 60), (5, 600)])
def test_intercepts_slopes_and_crossed_groups(groups, rows):
    rng = np.random.default_rng(groups)
    g, h, x, y = (
        rng.integers(groups, size=rows),
        rng.integers(2, size=rows),
        rng.normal(size=(rows, 3)),
        rng.normal(size=rows),
    )
    y[3] = np.nan
    level = pr.Normal(1, sd=3)
    a, b, c, w = (
        pr.Normal(level, sd=2, size=groups),
        pr.Normal(0, sd=1, size=groups),
        pr.Normal(0, sd=1, size=2),
        pr.Normal(0, sd=1, size=2),
    )
    posterior = pr.infer({pr.Normal(a[g] + b[g] * x[:, 0] - c[h] + x[:, 1:] @ w + 0.5, sd=0.7): y})
    cov, mean = np.eye(2 * groups + 5), np.repeat([1.0, 0], [groups + 1, groups + 4])
    cov[: groups + 1, : groups + 1] = 9 + np.diag([0] + [4] * groups)
    loads = np.hstack(
        [np.zeros((rows, 1)), np.eye(groups)[g], np.eye(groups)[g] * x[:, :1], -np.eye(2)[h], x[:, 1:]]
    )
    expected = dense(mean, cov, loads, 0.49, y - 0.5)
    assert_matches(posterior, [level, a, b, c, w], expected)
    np.testing.assert_allclose(posterior[a].cov, expected[1][1 : groups + 1, 1 : groups + 1], atol=1e-9)
    new, at = posterior.predict(pr.Normal(a[1] - level, sd=1)), np.eye(len(cov))[2] - np.eye(len(cov))[0]
    assert (new.mean, new.var) == pytest.approx((at @ expected[0], at @ expected[1] @ at + 1))


def test_vectors_through_a_matrix_with_missing_entries():
    a, noise = np.array([[1.0, 2], [0, 1], [-1, 1]]), np.array([1.0, 2, 3])
    state = pr.MultivariateNormal([1, -1], cov=[[2, 0.5], [0.5, 1]])
    y = np.array([[1, 2, np.nan], [0, 1, 2], [np.nan, 3, np.nan]])
    posterior = pr.infer({pr.MultivariateNormal(a @ state + 1, cov=noise): y})
    assert_matches(
        posterior, [state], dense(state.mean, state.cov, np.tile(a, (3, 1)), np.tile(noise, 3), y.ravel() - 1)
    )


def test_a_hidden_value_per_row_and_a_parent_with_gaps():
    level, y = pr.Normal(0, sd=2), np.array([1.0, 2, -1, 0.5])
    true = pr.Normal(level, sd=1, per_observation=True)
    cov = 4 + np.diag([0.0, 1, 1, 1, 1])
    posterior = pr.infer({pr.Normal(2 * true, sd=1): y})
    assert_matches(posterior, [level, true], dense(np.zeros(5), cov, 2 * np.eye(5)[1:], 1.0, y))
    x, values = pr.Normal(level, sd=1), np.array([0.3, np.nan, -0.2, np.nan])
    mean, var, evidence = dense(
        np.zeros(5),
        cov,
        np.vstack([2 * np.eye(5)[1:], np.eye(5)[1:]]),
        np.repeat([1.0, 0], 4),
        np.append(y, values),
    )
    posterior = pr.infer({x: values, pr.Normal(2 * x, sd=1): y})
    assert_matches(posterior, [level, x], (mean[::2], var[::2, ::2], evidence))


def test_a_walk_with_gaps_a_regressor_and_more_data():
    rng = np.random.default_rng(0)
    y, x, times = rng.normal(size=25), rng.normal(size=25), np.arange(25)
    y[[0, 7, 8]] = np.nan
    path, w = pr.RandomWalk(pr.Normal(1, sd=3), sd=0.5), pr.Normal(0, sd=2)
    cov = np.zeros((26, 26))
    cov[:25, :25], cov[25, 25] = 9 + 0.25 * np.minimum.outer(times, times), 4
    expected = dense(np.repeat([1.0, 0], [25, 1]), cov, np.column_stack([np.eye(25), x]), 1.0, y)
    assert_matches(pr.infer({pr.Normal(path + w * x, sd=1): y}), [path, w], expected)
    first = pr.infer({pr.Normal(path + w * x[:10], sd=1): y[:10]})
    assert_matches(first.update({pr.Normal(path + w * x[10:], sd=1): y[10:]}), [path, w], expected)
    ahead = first.predict(pr.Normal(path, sd=1), steps=3)
    np.testing.assert_allclose(ahead.var, first[path].var[-1] + 1 + 0.25 * np.arange(1, 4))


def test_parallel_walks_are_the_kalman_smoother():
    y = np.random.default_rng(0).normal(size=(40, 2)) + 1e9
    path = pr.RandomWalk(pr.Normal(0, sd=np.inf), var=[0.1, 2.0])
    posterior = pr.infer({pr.Normal(path, var=1): y})
    smoothed = pr.Kalman(Q=2.0, R=1.0).smooth(y[:, 1])
    np.testing.assert_allclose(posterior[path].mean[:, 1], smoothed.mean, rtol=0, atol=1e-5)
    np.testing.assert_allclose(posterior[path].var[:, 1], smoothed.var, rtol=1e-8)


def lawn(**options):
    cloudy = pr.Bernoulli(0.5, **options)
    sprinkler, rain = pr.Bernoulli(pr.lookup([0.5, 0.1], cloudy)), pr.Bernoulli(pr.lookup([0.2, 0.8], cloudy))
    return cloudy, sprinkler, rain, pr.Bernoulli(pr.lookup([[0, 0.9], [0.9, 0.99]], sprinkler, rain))


def test_the_sprinkler_network():
    cloudy, sprinkler, rain, wet = lawn()
    posterior = pr.infer({wet: 1})
    assert posterior.method == "exact: elimination"
    assert np.exp(posterior.log_evidence) == pytest.approx(0.6471)
    assert (posterior[sprinkler].p, posterior[rain].p) == pytest.approx((0.2781 / 0.6471, 0.4581 / 0.6471))
    assert posterior.update({rain: 1})[sprinkler].p == pytest.approx(0.0891 / 0.4581)
    assert pr.infer({cloudy: 1})[wet].p == pytest.approx(0.1 * 0.2 * 0.9 + 0.9 * 0.8 * 0.9 + 0.1 * 0.8 * 0.99)
    draws = posterior.sample(4000, seed=0)
    assert np.mean(draws[sprinkler] * draws[rain]) == pytest.approx(0.0891 / 0.6471, abs=0.02)
    with pytest.raises(pr.InputError, match=r"impossible|can take"):
        pr.infer({wet: 1, rain: 0, sprinkler: 0})


def test_a_network_per_row_with_gaps():
    _, sprinkler, rain, wet = lawn(per_observation=True)
    posterior = pr.infer({wet: [1, 1, None], rain: [None, 1, None]})
    np.testing.assert_allclose(posterior[sprinkler].p, [0.2781 / 0.6471, 0.0891 / 0.4581, 0.3])
    np.testing.assert_allclose(posterior[rain].p, [0.4581 / 0.6471, 1, 0.5])


@pytest.mark.parametrize("seed", range(4))
def test_random_networks_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    sizes, variables, tables = rng.integers(2, 4, size=7), [], []
    for child, size in enumerate(sizes):
        parents = rng.permutation(child)[:3] if child < 6 else np.array([5, 0, 4])
        table = rng.dirichlet(np.ones(size), sizes[parents])
        variables.append(
            pr.Categorical(pr.lookup(table, *(variables[k] for k in parents)) if child else table)
        )
        tables.append((table, [*parents, child]))
    joint = np.einsum(*itertools.chain(*tables), range(7))[..., 1]
    posterior = pr.infer({variables[6]: 1})
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()))
    for index in range(6):
        np.testing.assert_allclose(
            posterior[variables[index]].p, np.einsum(joint, range(6), [index]) / joint.sum()
        )


def test_a_hidden_markov_model_against_all_paths():
    moves, y = (
        np.array([[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0.2, 0, 0.8]]),
        np.array([0.1, 1.2, np.nan, 2.5, 0.4, 1]),
    )
    state = pr.MarkovChain([0.5, 0.2, 0.3], moves)
    reading = pr.Normal(pr.lookup([0.0, 1, 2], state), sd=0.8)
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    masses = np.array([0.5, 0.2, 0.3])[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    masses *= np.nanprod(stats.norm.pdf(y, paths, 0.8), axis=1)
    expected = np.tensordot(masses / masses.sum(), np.eye(3)[paths], 1)
    posterior = pr.infer({reading: y[:2]}).update({reading: y[2:]})
    assert posterior.exact
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()))
    np.testing.assert_allclose(posterior[state].p, expected, atol=1e-12)
    np.testing.assert_allclose(posterior.predict(state, steps=2).p[1], expected[-1] @ moves @ moves)
    assert posterior.predict(reading).mean == pytest.approx(expected[-1] @ moves @ [0, 1, 2], abs=0.05)
    draws = posterior.sample(3000, seed=0)[state]
    assert moves[draws[:, :-1], draws[:, 1:]].all()
    np.testing.assert_allclose(np.eye(3)[draws].mean(axis=0), expected, atol=0.04)


def test_a_choice_between_hypotheses_with_unknown_parameters():
    biased, chances = pr.Bernoulli(0.5), pr.Beta([1000, 1], [1000, 1])
    posterior = pr.infer({pr.Bernoulli(chances[biased]): [1] * 8 + [0] * 2})
    each = np.exp(special.betaln([1008, 9], [1002, 3]) - special.betaln([1000, 1], [1000, 1])) / 2
    assert posterior.exact
    assert posterior.log_evidence == pytest.approx(np.log(each.sum()))
    assert posterior[biased].p == pytest.approx(each[1] / each.sum())
    assert posterior[chances].mean[1] == pytest.approx(each @ [0.5, 0.75] / each.sum())

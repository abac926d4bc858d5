"""`posterior.online()` against one fit of all the rows, and its CPU time per row."""

import pickle
import time

import numpy as np

import priorly as pr

ROWS, BATCH, GROUPS = 20_000, 20, 30


def models(rng):
    """By name: the unknowns, the observed variable of some rows, and all the values."""
    X, group = rng.normal(size=(ROWS, 10)), rng.integers(GROUPS, size=ROWS)
    group[: ROWS // 2] %= GROUPS // 2  # half the groups come late
    w, shape = pr.Normal(0, sd=2, size=10), pr.Gamma(2, rate=1)
    centre, spread = pr.Normal(0, sd=2), pr.HalfNormal(1)
    effects = pr.Normal(centre, sd=spread, size=GROUPS)
    linear, offsets = X @ rng.normal(0, 0.4, 10), rng.normal(-0.5, 0.7, GROUPS)[group]
    return {
        "logistic": ([w], lambda at: pr.Bernoulli(logit=X[at] @ w), rng.logistic(2 * linear) > 0),
        "Poisson": ([w], lambda at: pr.Poisson(np.exp(X[at] @ w)), rng.poisson(np.exp(linear))),
        "Weibull": (
            [w, shape],
            lambda at: pr.Weibull(shape, scale=np.exp(X[at] @ w)),
            np.exp(linear) * rng.weibull(1.5, ROWS),
        ),
        "pooled logistic": (
            [w, centre, spread, effects],
            lambda at: pr.Bernoulli(logit=X[at] @ w + effects[group[at]]),
            rng.logistic(linear + offsets) > 0,
        ),
    }


def follow(observed, values, batches):
    live = pr.infer({observed(slice(BATCH)): values[:BATCH]}).online()
    start = time.process_time()
    for at in batches:
        live.update({observed(at): values[at]})
    return live, (time.process_time() - start) / (ROWS - BATCH) * 1e6


def main():
    cases = models(np.random.default_rng(0))
    for name, (unknowns, observed, values) in cases.items():
        live, cost = follow(observed, values, (slice(k, k + BATCH) for k in range(BATCH, ROWS, BATCH)))
        ours, error = live.belief.summary(unknowns), live.error
        live.update({observed(slice(1000)): values[:1000]})
        start = time.process_time()
        live.belief.summary(unknowns)
        reading = time.process_time() - start
        whole = pr.infer({observed(slice(None)): values}).summary(unknowns)
        print(
            f"{name}: means within {np.max(abs(ours['mean'] - whole['mean']) / whole['sd']):.2f} sd "
            f"(by its check {error:.2f}), sds within {np.max(abs(ours['sd'] / whole['sd'] - 1)):.0%}, "
            f"{cost:.0f} µs a row, {reading * 1e3:.0f} ms to read",
            flush=True,
        )
    print(f"logistic, single rows: {follow(*cases['logistic'][1:], range(BATCH, ROWS))[1]:.0f} µs a row")
    _, observed, values = cases["logistic"]
    for rounds in (1, 10):
        batches = [slice(k, k + BATCH) for k in range(0, ROWS, BATCH)] * rounds
        live, cost = follow(observed, values, batches[1:])
        print(f"{rounds * ROWS:,} rows: {cost / rounds:.0f} µs a row, {len(pickle.dumps(live)):,} bytes held")


if __name__ == "__main__":
    main()

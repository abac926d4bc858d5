"""`study` with `pool` and `group` on simulated participants: error, coverage and time.

`python -m benchmarks.learners.pooling [STUDIES]`
"""

import sys
import time

import numpy as np
from scipy import special

import priorly as pr

TRIALS = 100
NAMES = {"by": "participant", "input": "input", "response": "response"}


def reversals(rng, trials=TRIALS):
    return rng.random(trials) < np.resize(np.repeat([0.8, 0.2], 20), trials)


def rate(mean, sd):
    return pr.LogitNormal(special.logit(mean), logit_sd=sd)


def positive(median, sd):
    return pr.LogNormal(np.log(median), log_sd=sd)


def bandit(rate, sharpness):
    learner = pr.RescorlaWagner(rate, binary=True)
    return pr.Observer(learner, pr.Softmax(sharpness), bandit=True)


def binary(rate, sharpness):
    return pr.Observer(pr.RescorlaWagner(rate, binary=True), pr.UnitSquareSigmoid(sharpness))


def hgf(omega, sharpness):
    return pr.Observer(pr.HGF([omega, -6], binary=True), pr.UnitSquareSigmoid(sharpness))


# The model's name, how to build it, the groups' sizes, and each group's two populations.
DESIGNS = {
    "binary": (
        "rw",
        binary,
        (25, 25),
        [(rate(0.25, 0.5), positive(1.5, 0.3)), (rate(0.4, 0.5), positive(1.5, 0.3))],
    ),
    "bandit": (
        "rw",
        bandit,
        (25, 25),
        [(rate(0.3, 0.5), positive(4, 0.3)), (rate(0.45, 0.5), positive(3, 0.3))],
    ),
    "bandit, unequal": (
        "rw",
        bandit,
        (30, 10),
        [(rate(0.3, 0.3), positive(4, 0.2)), (rate(0.3, 1), positive(3, 0.6))],
    ),
    "HGF": (
        "hgf",
        hgf,
        (25, 25),
        [(pr.Normal(-2, sd=0.6), positive(1.5, 0.3)), (pr.Normal(-1.5, sd=0.6), positive(2, 0.3))],
    ),
}


def simulated(build, sizes, populations, rng, trials=TRIALS):
    """The table of trials, and each participant's true parameters."""
    outcomes, parts, truths = reversals(rng, trials), [], []
    inputs = np.column_stack([outcomes, ~reversals(rng, trials)]) if build is bandit else outcomes
    for group, (size, priors) in enumerate(zip(sizes, populations, strict=True)):
        people = build(*priors).simulate(inputs, size, seed=rng)
        who = people.trials["participant"] + sum(sizes[:group])
        parts.append(dict(people.trials) | {"participant": who, "group": np.full(len(who), "ab"[group])})
        truths.append({name: column for name, column in people.parameters.items() if name != "participant"})
    return [
        {name: np.concatenate([one[name] for one in each]) for name in each[0]} for each in (parts, truths)
    ]


def accuracy(studies):
    print(f"{studies} studies each: RMSE separate, pooled (cut); coverage of the difference's 95% interval")
    for label, (model, build, sizes, populations) in DESIGNS.items():
        rng, squares, covered = np.random.default_rng(0), [], []
        for _ in range(studies):
            trials, truth = simulated(build, sizes, populations, rng)
            options = {**NAMES, "models": model, "bandit": build is bandit}
            results = pr.study(trials, **options), pr.study(trials, **options, pool=True, group="group")
            squares.append(
                [
                    [np.mean((one.estimates(model)[name] - truth[name]) ** 2) for one in results]
                    for name in truth
                ]
            )
            ends = np.array([results[1].contrast(model, name, "a", "b").interval(0.95) for name in truth])
            differences = np.array([a.mean - b.mean for a, b in zip(*populations, strict=True)])
            covered.append((ends[:, 0] < differences) & (differences < ends[:, 1]))
        for name, (separate, pooled), share in zip(
            truth, np.sqrt(np.mean(squares, axis=0)), np.mean(covered, axis=0), strict=True
        ):
            errors = f"{separate:.3f}, {pooled:.3f} ({1 - pooled / separate:.0%})"
            print(f"  {label:<16} {name:<20} {errors}; {share:.1%}", flush=True)


def speed():
    for people, length in ((50, 100), (50, 320), (500, 320)):
        _, build, _, populations = DESIGNS["binary"]
        trials, _ = simulated(build, [people // 2] * 2, populations, np.random.default_rng(0), length)
        pr.study(trials, **NAMES, models="rw,hgf,vkf,kalman")  # compiles
        wall, cpu = time.perf_counter(), time.process_time()
        pr.study(trials, **NAMES, models="rw,hgf,vkf,kalman", pool=True, group="group")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{people} x {length} trials x 4 models: {wall:.1f} s, {cpu:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    speed()
    accuracy(int(sys.argv[1]) if sys.argv[1:] else 200)

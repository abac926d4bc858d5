"""Time from a model's first line to the means and sds of its unknowns.

Usage: python -m benchmarks.beliefs.speed [pairs] [bayespy] [scaling]

Without arguments it runs all but scaling.
"""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np

import priorly as pr
from benchmarks.beliefs import examples as models
from benchmarks.beliefs import pairs
from benchmarks.timing import duration, race, report


def answer(example: models.Example, **options) -> pr.Posterior:
    posterior = pr.infer(example.build(**example.data), **options)
    for name in example.reported:
        _ = posterior[name].mean, posterior[name].sd
    return posterior


def against_bayespy() -> None:
    """Mean-field is BayesPy's answer, at a bound at least as high; the default is the full posterior."""
    from benchmarks.beliefs.variational import MODELS

    rng, small = np.random.default_rng(1), models.examples()
    cases = [(name, name, small[name]) for name in MODELS]
    for name, simulate in (("mixture", models.three_clusters), ("vector_mixture", models.two_clouds)):
        cases.append(
            (f"{name}, 100,000 points", name, small[name]._replace(data={"y": simulate(rng, 100_000)}))
        )
    for title, name, example in cases:
        theirs, plain = (
            partial(MODELS[name], **example.data),
            partial(answer, example, intervals="mean-field"),
        )
        times = race({"default": partial(answer, example), "mean-field": plain, "bayespy": theirs}, 0.5)
        gap = plain().log_evidence - theirs()
        for mode, note in (("mean-field", f" (bound {gap:+.4f})"), ("default", "")):
            report(f"{title}, {mode}{note}", {"priorly": times[mode], "bayespy": times["bayespy"]})


def scaling() -> None:
    rng, small = np.random.default_rng(2), models.examples()

    def logistic(rows):
        x = rng.normal(size=(rows, 4))
        return {"y": rng.logistic(x @ [0.5, 1.5, -1, 0]) > 0, "x": x}

    def pooled(rows):
        group = np.arange(rows) // 100
        return {"y": rng.logistic(rng.normal(0, 1, rows // 100)[group]) > 0, "group": group}

    makers = {
        "pooled_logistic": pooled,
        "mixture": lambda rows: {"y": models.three_clusters(rng, rows)},
        "logistic": logistic,
        "random_walk": lambda rows: {"y": np.cumsum(rng.normal(0, 0.4, rows)) + rng.normal(size=rows)},
    }
    for name, make in makers.items():
        answer(small[name])
        for rows in (10**5, 10**6):
            example = small[name]._replace(data=make(rows), reported=small[name].reported[:2])
            tracemalloc.start()
            began = time.process_time()
            method = answer(example).method
            seconds, peak = time.process_time() - began, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{name:<15} {rows:>11,} rows {duration(seconds):>9} {duration(seconds / rows):>9}/row "
                f"{peak / rows:5.0f} bytes/row  {method}",
                flush=True,
            )


PARTS = {"pairs": pairs.main, "bayespy": against_bayespy, "scaling": scaling}

if __name__ == "__main__":
    for part in sys.argv[1:] or list(PARTS)[:-1]:
        print(f"\n{part}", flush=True)
        PARTS[part]()

"""Simulation-based calibration (Talts and others, 2018), with truth and data drawn from each example's prior.

The rank of the truth among posterior draws is uniform if the posterior is right.

Usage: python -m benchmarks.beliefs.calibration [TRIALS [EXAMPLE ...]]
"""

import sys
import warnings

import numpy as np
from scipy import stats

import priorly as pr
from benchmarks.beliefs.examples import Example, examples, with_functions
from priorly.distributions.base import draw_jointly


def in_order(draws: dict[str, np.ndarray], key: str) -> dict[str, np.ndarray]:
    """Each draw with its components sorted, which is the same function of the truth and of the posterior."""
    order = np.argsort(draws[key].reshape(*draws[key].shape[:2], -1)[..., 0], axis=1)
    rows = np.arange(len(order))[:, None]
    ordered = {name: values[rows, order] if values.ndim > 1 else values for name, values in draws.items()}
    if "moves" in ordered:
        ordered["moves"] = np.take_along_axis(ordered["moves"], order[:, None], axis=2)
    return ordered


def trial(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """The ranks, from 0 to 1, of the first and last entries of each reported variable; and any failure."""
    ((observed, data),) = example.build(**example.data).items()
    rows = len(data) if data.ndim > len(observed.value_shape) else 1
    world = draw_jointly([observed], rows, rng, one_world=True)
    posterior = pr.infer({observed: world[observed].reshape(data.shape)}, seed=rng)
    truth = {name: world[posterior.variables[name]] for name in example.reported}
    draws = posterior.sample(400, rng, variables=example.reported).to_dict()
    if key := example.ordered_by:
        truth, draws = in_order(truth, key), in_order(draws, key)
    ranks = []
    for name, values in draws.items():
        flat = values.reshape(len(values), -1)
        below = (flat < truth[name].ravel()).mean(axis=0)[np.ptp(flat, axis=0) > 1e-12]  # not a unit diagonal
        ranks += [below[0], below[-1]][: len(below)]
    return np.array(ranks), not posterior.converged


def main() -> None:
    warnings.simplefilter("ignore", pr.ConvergenceWarning)  # those trials count like any other
    trials, everything = int(sys.argv[1]) if len(sys.argv) > 1 else 200, with_functions() | examples()
    print("| Example | Trials | Uniform ranks, p | 95% intervals cover | Warned |\n|---|---|---|---|---|")
    for name in sys.argv[2:] or everything:
        rng = np.random.default_rng(0)
        ranks, warned = map(
            np.array, zip(*(trial(everything[name], rng) for _ in range(trials)), strict=True)
        )
        least = min(stats.kstest(column, "uniform").pvalue for column in ranks.T)
        p, covered = (
            min(least * ranks.shape[1], 1.0),
            np.mean(abs(ranks - 0.5) <= 0.475),
        )  # Bonferroni's bound
        print(f"| {name} | {trials} | {p:.2f} | {covered:.1%} | {warned.sum()} |", flush=True)


if __name__ == "__main__":
    main()

"""How often 95% intervals hold the truth, when truth and data are drawn from each example's own prior.

Usage: python -m benchmarks.beliefs.coverage [REPEATS [EXAMPLE ...]]
"""

import sys
import warnings

import numpy as np

import priorly as pr
from benchmarks.beliefs.examples import Example, examples
from priorly.distributions.base import draw_jointly


def in_order(draws: dict[str, np.ndarray], key: str) -> dict[str, np.ndarray]:
    """Each draw with its components sorted, which is the same function of the truth and of the posterior."""
    order = np.argsort(draws[key].reshape(*draws[key].shape[:2], -1)[..., 0], axis=1)
    rows = np.arange(len(order))[:, None]
    ordered = {name: values[rows, order] if values.ndim > 1 else values for name, values in draws.items()}
    if "moves" in ordered:
        ordered["moves"] = np.take_along_axis(ordered["moves"], order[:, None], axis=2)
    return ordered


def trial(example: Example, rng: np.random.Generator) -> dict[str, float]:
    """The share of each variable's entries that is covered."""
    ((observed, data),) = example.build(**example.data).items()
    rows = len(data) if data.ndim > len(observed.value_shape) else 1
    world = draw_jointly([observed], rows, rng, one_world=True)
    posterior = pr.infer({observed: world[observed].reshape(data.shape)})
    truth = {name: world[posterior.variables[name]] for name in example.reported}
    if key := example.ordered_by:
        truth = in_order(truth, key)
        draws = in_order(posterior.sample(1000, rng, variables=example.reported).to_dict(), key)
        intervals = {name: np.quantile(values, [0.025, 0.975], axis=0) for name, values in draws.items()}
    else:
        intervals = {name: posterior[name].interval() for name in truth}
    return {
        name: np.mean((low <= truth[name]) & (truth[name] <= high)) for name, (low, high) in intervals.items()
    }


def show(title: str, trials: list[dict[str, float]]) -> None:
    shares = {variable: np.mean([own[variable] for own in trials]) for variable in trials[0]}
    verdict = "" if all(0.92 <= share <= 0.98 for share in shares.values()) else " MISSED"
    cells = ", ".join(f"{variable} {share:.1%}" for variable, share in shares.items())
    print(f"| {title} | {len(trials)} | {cells}{verdict} |", flush=True)


def main() -> None:
    warnings.simplefilter("ignore", pr.ConvergenceWarning)  # those trials count like any other
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    for name, example in examples().items():
        if name in (sys.argv[2:] or [name]):
            rng = np.random.default_rng(0)
            show(name, [trial(example, rng) for _ in range(repeats)])


if __name__ == "__main__":
    main()

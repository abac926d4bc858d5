"""Means and sds of each example against a long NUTS run.

Usage: python -m benchmarks.beliefs.accuracy [FOLDER]. The NUTS results are kept in FOLDER, if one is given.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import priorly as pr
from benchmarks.beliefs.examples import Example, examples, harder

DRAWS, HARDER_DRAWS = 40_000, 10_000


def reference(name: str, example: Example, folder: Path) -> dict[str, np.ndarray]:
    """The mean and the sd of each reported variable, stacked."""
    path = folder / f"{name}.npz"
    if not path.exists():
        from benchmarks.beliefs import nuts

        draws, _ = nuts.run(name.split(",")[0], example.data, HARDER_DRAWS if name in harder() else DRAWS)
        np.savez(path, **{key: [draws[key].mean(axis=0), draws[key].std(axis=0)] for key in example.reported})
    return dict(np.load(path))


def moments(posterior: pr.Posterior, example: Example) -> dict[str, np.ndarray]:
    found = {key: np.array([posterior[key].mean, posterior[key].sd]) for key in example.reported}
    if example.ordered_by:
        means = found[example.ordered_by][0]
        order = np.argsort(means.reshape(len(means), -1)[:, 0])
        found = {key: both[:, order] if both.ndim > 1 else both for key, both in found.items()}
        if "moves" in found:
            found["moves"] = found["moves"][..., order]
    return found


def worst(posterior: pr.Posterior, example: Example, truth: dict[str, np.ndarray]) -> tuple[float, float]:
    """The largest error of a mean, in posterior sds, and the largest relative error of an sd."""
    found = moments(posterior, example)
    ours, theirs = (np.hstack([table[key].reshape(2, -1) for key in truth]) for table in (found, truth))
    ratios = ours[1] / theirs[1] - 1
    return np.max(abs(ours[0] - theirs[0]) / theirs[1]), ratios[np.argmax(abs(ratios))]


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else temporary)
        folder.mkdir(exist_ok=True)
        print(
            "| Example | Correction | Worst mean (sds) | Worst sd | Mean-field: mean | sd "
            "|\n|---|---|---|---|---|---|"
        )
        for name, example in (examples() | harder()).items():
            truth = reference(name, example, folder)
            posterior = pr.infer(example.build(**example.data))
            mean, sd = worst(posterior, example, truth)
            plain = worst(pr.infer(example.build(**example.data), intervals="mean-field"), example, truth)
            verdict = "" if mean <= 0.1 and abs(sd) <= 0.1 else " MISSED"
            how = posterior.method.split("corrected by ")[-1]
            print(
                f"| {name} | {how} | {mean:.3f} | {sd:+.1%}{verdict} | {plain[0]:.2f} | {plain[1]:+.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

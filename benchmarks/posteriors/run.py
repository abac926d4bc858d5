"""Accuracy and CPU time of the default call on posteriordb, against the results that `peer` kept.

Usage: python -m benchmarks.posteriors.run RESULTS.json [NAME ...]
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import priorly as pr
from benchmarks.posteriors import data, models


def answer(name, d, reference, **options):
    """The posterior, its warning, the means and sds of what the reference has, and the seconds."""
    began = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        observed, terms = models.model(name)(d)
        posterior = pr.infer(observed, **options)
    beliefs = [posterior[terms.get(key, key)] for key in reference]
    moments = np.vstack(
        [np.zeros((0, 2)), *(np.column_stack([np.ravel(b.mean), np.ravel(b.sd)]) for b in beliefs)]
    )
    return posterior, "; ".join(str(own.message) for own in caught), moments, time.process_time() - began


def main() -> None:
    peers, posteriors, ratios = json.loads(Path(sys.argv[1]).read_text()), data.load(), []
    for name in ("glm", "surgical", "eight"):  # loads the compiled code, as the peer's first compile did
        answer(name, posteriors[name][0], {})
    print("| Posterior | Method | Worst mean (sds) | Worst sd | Seconds | Time | Draws per second |")
    for name, (d, reference) in posteriors.items():
        if name not in (sys.argv[2:] or [name]):
            continue
        peer = peers.get(name, {})
        reference = reference or peer.get("reference", {})
        posterior, warning, ours, seconds = answer(name, d, reference)
        theirs = np.vstack([np.zeros((0, 2)), *reference.values()])
        mean = np.max(abs(ours[:, 0] - theirs[:, 0]) / theirs[:, 1], initial=0)
        sd = np.max(abs(ours[:, 1] / theirs[:, 1] - 1), initial=0)
        sampled, _, _, sampling = (
            (posterior, 0, 0, seconds) if posterior.method == "NUTS" else answer(name, d, {}, method="sample")
        )
        speed = (peer.get("compile", np.nan) + peer.get("sample", np.nan)) / seconds
        rate = (
            sampled.diagnostics["effective_draws"]
            / sampling
            / ((peer.get("effective") or np.nan) / peer.get("sample", 1))
        )
        ratios.append((speed, rate))
        cells = f"{mean:.3f} | {sd:.1%} | {seconds:.3f} | {speed:.1f}x | {rate:.1f}x"
        print(f"| {name} | {posterior.method} | {cells} | {warning}", flush=True)
    print(
        "Geometric means:",
        np.exp(np.nanmean(np.log(ratios), axis=0)).round(1),
        "least:",
        np.nanmin(ratios, axis=0).round(1),
    )


if __name__ == "__main__":
    main()

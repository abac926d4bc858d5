"""The one call."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from priorly._arrays import Seed
from priorly.errors import InputError
from priorly.inference.model.observations import read_batch
from priorly.inference.posteriors.base import Posterior
from priorly.inference.posteriors.conjugate import ConjugatePosterior
from priorly.inference.settings import InferenceSettings
from priorly.tables.frames import Table


def infer(
    data: Mapping[Any, Any],
    *,
    weights: Any = None,
    seed: Seed = 0,
    intervals: Literal["corrected", "mean-field"] = "corrected",
    tolerance: float = 1e-3,
    max_iterations: int = 2000,
) -> Posterior:
    """The posterior of everything that the observed variables depend on.

    It is exact for conjugate pairs, linear-Gaussian models and discrete networks, and otherwise found by
    variational message passing and then corrected; `posterior.method` says which.

    Args:
        data: The values of each observed variable. Leading axes beyond its own shape are observations.
            NaN, None and masked entries are missing.
        weights: How many times each row counts: one array, or a dictionary like `data`.
        seed: Decides the starts of a mixture and the points of a numerical integral.
        intervals: "mean-field" leaves out the correction, which is quicker and gives too narrow intervals.
        tolerance: The rise of the bound, in nats, below which the iterations stop.
        max_iterations: After this many, a `ConvergenceWarning` is given.
    """
    number = int(
        seed if isinstance(seed, int | np.integer) else np.random.default_rng(seed).integers(1 << 62)
    )
    prior = ConjugatePosterior.prior(InferenceSettings(number, intervals, tolerance, max_iterations))
    return prior._updated(read_batch(data, weights))


def compare_evidence(posteriors: Mapping[str, Posterior] | Iterable[Posterior]) -> Table:
    """Models of the same data, best first, with their posterior probabilities from equal prior odds."""
    named = (
        dict(posteriors) if isinstance(posteriors, Mapping) else {str(k): p for k, p in enumerate(posteriors)}
    )
    if not named or not all(isinstance(posterior, Posterior) for posterior in named.values()):
        raise InputError("give the results of infer for one or more models")
    for name, posterior in named.items():
        if flat := posterior._flat_prior():
            raise InputError(f"{flat} in model {name} has a flat prior, so the evidence depends on its units")
    evidence = np.array([posterior.log_evidence for posterior in named.values()])
    odds = np.exp(evidence - evidence.max())
    columns = {
        "model": np.array(list(named), dtype=object),
        "log_evidence": evidence,
        "probability": odds / odds.sum(),
        "exact": [posterior.exact for posterior in named.values()],
    }
    return Table(columns).take(np.argsort(-evidence, kind="stable"))

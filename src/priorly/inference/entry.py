"""The one call."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from scipy import special

from priorly._arrays import Seed
from priorly.distributions import Mixture, Weighted
from priorly.distributions.graph import substitute
from priorly.distributions.terms import ancestry
from priorly.errors import InputError, ModelError
from priorly.inference.model.layout import lay_out, variables_of
from priorly.inference.model.matching import names_of
from priorly.inference.model.observations import Batch, frozen, read_batch
from priorly.inference.posteriors.base import Posterior
from priorly.inference.posteriors.checks import FittedModel, PredictiveCheck, predictive_check
from priorly.inference.posteriors.conjugate import ConjugatePosterior
from priorly.inference.settings import InferenceSettings
from priorly.tables.frames import Table

_ERROR_DRAWS = 2000


def infer(
    data: Mapping[Any, Any],
    *,
    weights: Any = None,
    method: Literal["auto", "sample", "laplace", "variational"] = "auto",
    seed: Seed = 0,
    intervals: Literal["corrected", "mean-field"] = "corrected",
    tolerance: float = 1e-3,
    max_iterations: int = 2000,
) -> Posterior:
    """The posterior of everything that the observed variables depend on.

    It is exact where that is possible. Every other answer checks itself, and gives way to a better method if
    it fails; if the last one fails too, there is a `ConvergenceWarning`. `posterior.method` and
    `posterior.diagnostics` say what happened.

    Args:
        data: The values of each observed variable. Leading axes beyond its own shape are observations.
            NaN, None and masked entries are missing.
        weights: How many times each row counts: one array, or a dictionary like `data`.
        method: "sample" is NUTS, or SMC if there are several modes. "laplace" and "variational" are Gaussian
            fits, corrected by importance sampling.
        seed: Fixes the result.
        intervals: "mean-field" stops at variational message passing, where the model has messages. It is
            quick and unchecked, and its intervals are too narrow.
        tolerance: The rise of the ELBO, in nats, below which message passing stops.
        max_iterations: Of message passing; after this many, a `ConvergenceWarning` is given.
    """
    number = int(
        seed if isinstance(seed, int | np.integer) else np.random.default_rng(seed).integers(1 << 62)
    )
    settings, batch = (
        InferenceSettings(number, intervals, tolerance, max_iterations, method),
        read_batch(data, weights),
    )
    if not (source := _source_of_priors(batch)):
        return ConjugatePosterior.prior(settings)._updated(batch)
    aliases = substitute(batch, source[1])
    aliases |= {
        term.label: own.label
        for term, own in aliases.items()
        if isinstance(term, Mixture) and not term.origin
    }
    posterior = (
        source[0]._as_prior(settings)._updated({aliases[variable]: seen for variable, seen in batch.items()})
    )
    posterior._aliases = aliases
    return posterior


def _source_of_priors(batch: Batch) -> tuple[Posterior, dict[Any, Any]] | None:
    """The posterior whose beliefs serve as priors and would lose something alone, and their variables."""
    sources: dict[Posterior, dict[Any, Any]] = {}
    terms = ancestry(batch)
    for term in terms:
        if origin := getattr(term, "origin", None):
            sources.setdefault(origin[0], {})[term] = origin[1]
    joint = [
        own for own in sources.items() if len(own[1]) > 1 or any(belief.joint_sampler for belief in own[1])
    ]
    drawn = [
        own for own in sources.items() if any(isinstance(belief, Weighted | Mixture) for belief in own[1])
    ]
    if len(joint) > 1:
        raise ModelError(
            "the priors are dependent beliefs from two different posteriors; infer the earlier data in one "
            "call, and take the priors from that"
        )
    return next(iter(joint or drawn), None)


def check_prior(data: Mapping[Any, Any], *, size: int = 500, seed: Seed = 0) -> PredictiveCheck:
    """The data beside `size` replicates from the prior: what the model expects before it learns."""
    batch = frozen(read_batch(data, None))
    fit = FittedModel(lay_out([batch], {}), names_of(variables_of(list(batch))), lambda *_: {})
    return predictive_check(fit, size, np.random.default_rng(seed))


def compare_evidence(posteriors: Mapping[str, Posterior] | Iterable[Posterior]) -> Table:
    """Models of the same data, best first, with their posterior probabilities from equal prior odds.

    Like is compared with like. A mean-field fit is solved again for its evidence, a mixture's counts every
    labelling, and the probabilities allow for the errors.
    """
    named = (
        dict(posteriors) if isinstance(posteriors, Mapping) else {str(k): p for k, p in enumerate(posteriors)}
    )
    if not named or not all(isinstance(posterior, Posterior) for posterior in named.values()):
        raise InputError("give the results of infer for one or more models")
    for name, posterior in named.items():
        if flat := posterior._flat_prior():
            raise InputError(f"{flat} in model {name} has a flat prior, so the evidence depends on its units")
    evidence, errors = np.array([posterior._whole_evidence() for posterior in named.values()]).T
    if np.isnan(errors).any() and not np.isnan(errors).all():
        name = list(named)[int(np.isnan(errors).argmax())]
        raise InputError(
            f"model {name} has only a lower bound on its evidence, which cannot be set against the others'"
        )
    noise = np.nan_to_num(errors) * np.random.default_rng(0).standard_normal((_ERROR_DRAWS, len(errors)))
    columns = {
        "model": np.array(list(named), dtype=object),
        "log_evidence": evidence,
        "error": errors,
        "probability": special.softmax(evidence + np.vstack([noise, -noise]), axis=1).mean(axis=0),
        "exact": [posterior.exact for posterior in named.values()],
    }
    return Table(columns).take(np.argsort(-evidence, kind="stable"))

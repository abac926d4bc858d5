"""Random-effects model selection (Stephan et al. 2009; Rigoux et al. 2014)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats, as_finite, require
from priorly.distributions import Dirichlet
from priorly.errors import InputError
from priorly.tables.frames import Table, Tabular


@dataclass(frozen=True, eq=False)
class ModelSelection(Tabular):
    """How common each model is in the population, when participants may differ in which they follow.

    Attributes:
        frequency: The Dirichlet posterior over the models' shares.
        probability: That each participant follows each model, as (participant, model).
        exceedance: That each model is the most common.
        omnibus_risk: That all are in fact equally common.
        log_evidence: Each model's, summed over participants, as if all followed the same one.
    """

    names: list[str]
    frequency: Dirichlet
    probability: Floats
    exceedance: Floats
    omnibus_risk: float
    log_evidence: Floats

    @property
    def protected_exceedance(self) -> Floats:
        """The exceedance probability, allowing for the risk that the differences are chance."""
        return (1 - self.omnibus_risk) * self.exceedance + self.omnibus_risk / len(self.names)

    def to_table(self) -> Table:
        """One row per model, the most common first."""
        columns = {
            "model": np.array(self.names, dtype=object),
            "frequency": self.frequency.mean,
            "exceedance": self.exceedance,
            "protected_exceedance": self.protected_exceedance,
            "log_evidence": self.log_evidence,
        }
        return Table(columns).take(np.argsort(-self.frequency.mean, kind="stable"))

    def __repr__(self) -> str:
        return repr(self.to_table())


def select_models(
    log_evidence: Any, names: Sequence[str] | None = None, *, prior: float = 1.0
) -> ModelSelection:
    """Compare models by their `log_evidence`, as (participant, model). `prior` is a count per model."""
    evidence = as_finite(log_evidence, "log_evidence")
    if evidence.ndim != 2 or not evidence.size:
        raise InputError(f"log_evidence has the shape {evidence.shape}, but must be (participant, model)")
    size = evidence.shape[1]
    labels = [f"model {index}" for index in range(size)] if names is None else list(names)
    if len(labels) != size:
        raise InputError(f"there are {len(labels)} names for {size} models")
    require(as_finite(prior, "prior") > 0, prior, "prior", "positive")
    relative = evidence - evidence.max(axis=1, keepdims=True)
    start, ratios = np.full(size, float(prior)), np.exp(relative)
    counts = start
    for _ in range(100_000):
        expected = special.digamma(counts) - special.digamma(counts.sum())
        shares = ratios * np.exp(expected - expected.max())
        shares /= shares.sum(axis=1, keepdims=True)
        counts, before = start + shares.sum(axis=0), counts
        if np.abs(counts - before).max() < 1e-13 * counts.sum():
            break
    # At the fixed point, the terms of the free energy in the expected log frequencies cancel.
    free_energy = (shares * relative + special.entr(shares)).sum() + _log_beta(counts) - _log_beta(start)
    risk = float(special.expit(np.log(ratios.mean(axis=1)).sum() - free_energy))
    return ModelSelection(
        labels, Dirichlet.unchecked(counts), shares, _exceedance(counts), risk, evidence.sum(axis=0)
    )


def _log_beta(counts: Floats) -> float:
    return float(special.gammaln(counts).sum() - special.gammaln(counts.sum()))


def _exceedance(counts: Floats) -> Floats:
    """A Dirichlet draw is a set of Gamma draws, rescaled: integrate each over the others' distributions."""
    lowest, highest = special.gammaincinv(counts.max(), [1e-15, 1 - 1e-15])
    logs = np.linspace(np.log(max(lowest, 1e-300)), np.log(highest), 2001)[:, None]
    below = np.maximum(special.gammainc(counts, np.exp(logs)), 1e-300)
    density = np.exp(counts * logs - np.exp(logs) - special.gammaln(counts))
    mass: Floats = (density * below.prod(axis=1, keepdims=True) / below).sum(axis=0)
    return mass / float(mass.sum())

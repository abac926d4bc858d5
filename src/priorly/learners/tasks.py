"""The six-armed restless bandit, after Payzan-LeNestour and Bossaerts (2011)."""

from typing import NamedTuple

import numpy as np

from priorly._arrays import Bools, Floats, Seed, as_finite, require
from priorly.errors import InputError
from priorly.learners.base import check_count

SIX_ARM_GROUPS = (0, 0, 0, 1, 1, 1)
SIX_ARM_PAYOFFS = np.outer([1.0, 1, 1, 2, 2, 2], [-1.0, 0, 1])


class BanditTask(NamedTuple):
    """What each arm would have paid on each trial, and why."""

    payoffs: Floats  # (trials, arms)
    probabilities: Floats  # (trials, arms, outcomes)
    jumps: Bools  # (trials, groups): whether the probabilities were drawn anew before this trial


def six_armed_task(
    trials: int = 500, *, hazard: tuple[float, float] = (1 / 16, 1 / 4), seed: Seed = None
) -> BanditTask:
    """Three blue arms pay -1, 0 or 1, and three red ones -2, 0 or 2.

    The arms of a colour jump together, with that colour's `hazard`, to probabilities drawn from
    Dirichlet(1/3, 1/3, 1/3).
    """
    trials, hazards = check_count(trials, "trials", 1, 10_000_000), as_finite(hazard, "hazard")
    if hazards.shape != (2,):
        raise InputError("hazard must hold two probabilities, for the blue arms and the red")
    require((hazards >= 0) & (hazards <= 1), hazards, "hazard", "between 0 and 1")
    rng, arms = np.random.default_rng(seed), np.arange(6)
    jumps = rng.random((trials, 2)) < hazards
    jumps[0] = False
    regimes = jumps.cumsum(axis=0)[:, SIX_ARM_GROUPS]
    probabilities = rng.dirichlet(np.full(3, 1 / 3), (regimes.max() + 1, 6))[regimes, arms]
    outcomes = (probabilities[..., :-1].cumsum(axis=-1) <= rng.random((trials, 6, 1))).sum(axis=-1)
    return BanditTask(SIX_ARM_PAYOFFS[arms, outcomes], probabilities, jumps)

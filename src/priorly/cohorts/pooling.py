"""Partial pooling: participants' parameters under a prior that is learned from their group.

By expectation propagation (Minka, 2001), with a site for each participant. A site is fitted to the moments
of the participant's true likelihood times the prior that the others imply. Those moments come from adaptive
multiple importance sampling (Cornuet et al., 2012), which keeps every evaluation of the likelihood in use.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numba
import numpy as np

from priorly._arrays import Floats, Ints
from priorly.cohorts.fitting import Fits, ResponseLikelihood, unscaled, with_prior
from priorly.cohorts.hierarchy import Gaussians, Hierarchy, PopulationPosterior, SiteRatios
from priorly.cohorts.plan import Plan
from priorly.cohorts.proposals import StudentProposal
from priorly.cohorts.trials import Trials
from priorly.numerics.laplace import laplace
from priorly.numerics.multistart import best_of_starts
from priorly.numerics.optimise import LocalQuadratic
from priorly.numerics.quadrature import gauss_hermite
from priorly.sequential.unknowns import bounds_of

# Against long runs of a Metropolis sampler, more of any of these changed little.
_EM_STEPS = 3
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 8
_DRAWS, _SMALL_STUDY = 128, 8000  # per participant and round; trials up to which twice as many are cheap
_UPDATES, _STEP = 6, 0.7  # of the sites per round; the share of an update that is taken in the first rounds
_SETTLED, _RELIABLE = 0.2, 0.5  # posterior sds that the population may move in a round: to stop; at last
_ENOUGH = 30.0  # effective draws, below which an answer gets a note
_BORROWED = 4.0  # draws' worth of the last approximation in each covariance, which keeps it definite
_POPULATION_DRAWS = 8000
_NORMAL_IQR = 1.349


class Population(NamedTuple):
    """Draws of a group's mean and sd of each parameter on its own scale, as (draw, parameter)."""

    mean: Floats
    sd: Floats
    is_reliable: bool


class Pooled(NamedTuple):
    """The fits under each group's prior, and the populations by group. An empty group has none."""

    fits: Fits
    populations: dict[int, Population]


def pool_on_all_cores(
    plans: Mapping[str, Plan], trials: Trials, fits: Mapping[str, Fits], groups: Ints
) -> dict[str, Pooled]:
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as threads:  # type: ignore[attr-defined]
        found = threads.map(lambda name: pool(plans[name], trials, fits[name], groups), plans)
        return dict(zip(plans, found, strict=True))


def pool(plan: Plan, trials: Trials, separate: Fits, groups: Ints) -> Pooled:
    """Starts from the `separate` fits. Each participant's group is a number from 0."""
    fits = replace(separate, **{name: values.copy() for name, values in vars(separate).items()})
    draws = _DRAWS * (2 if trials.bounds[-1] <= _SMALL_STUDY else 1)
    populations, fitted = {}, ~np.isnan(separate.log_evidence)
    for group in np.unique(groups[fitted]).tolist() if plan.unknowns else ():
        who = np.flatnonzero(fitted & (groups == group))
        with np.errstate(all="ignore"):
            propagation = _Propagation(plan, trials.take(who), draws, np.random.default_rng(group))
            populations[group] = propagation.run(fits, who)
    return Pooled(fits, populations)


@dataclass
class _Draws:
    """Each participant's draws from all rounds, as (participant, draw)."""

    proposals: list[StudentProposal]
    points: Floats
    log_likelihood: Floats
    log_proposal: Floats  # of the sum of the rounds' densities


class _Propagation:
    """One group under one model. Points are standardised by the quartiles of each parameter's own prior."""

    def __init__(self, plan: Plan, trials: Trials, count: int, rng: np.random.Generator) -> None:
        self.count = count  # of draws per participant and round
        self.plan, self.likelihood, self.rng = plan, ResponseLikelihood(plan, trials), rng
        low, self.centre, high = np.transpose([one.quantiles([0.25, 0.5, 0.75]) for one in plan.unknowns])
        self.scale, self.bounds = (high - low) / _NORMAL_IQR, bounds_of(plan.unknowns)
        empty = np.empty((len(trials), 0))
        self.draws = _Draws([], np.empty((len(trials), 0, len(low))), empty, empty)

    def run(self, fits: Fits, who: Ints) -> Population:
        """Overwrites the participants' rows of `fits`."""
        current = Gaussians((fits.points[who] - self.centre) / self.scale, fits.cov[who] / self._units)
        current, cavity = self._first_guess(current)
        sites = SiteRatios.matching(current, cavity)
        mode = Hierarchy(sites).mode()
        for done in range(1, _MOST_ROUNDS + 1):
            self._draw_around(current)
            step = _STEP / max(1, done - _FEWEST_ROUNDS)  # shorter steps average out a cycle
            before = Hierarchy(sites).location(mode)[0]
            for update in range(_UPDATES):
                if update or done > 1:
                    (mean,), (cov,) = Hierarchy(sites).cavities(mode.mode[None])
                    cavity = _moved(cavity, Gaussians(mean, cov))
                current, log_evidence, effective = self._tilted(cavity, sites.times(cavity)[0])
                if update and np.median(effective) < _ENOUGH:
                    break  # the cavities have moved away from the draws
                sites = sites.towards(SiteRatios.matching(current, cavity), step)
                if update % 2 == 0:  # the sds settle sooner than the means, and cost more to find
                    mode = Hierarchy(sites).mode(mode.mode)
            after, sd = Hierarchy(sites).location(mode)
            moved = float(np.max(np.abs(after - before) / sd))
            if done >= _FEWEST_ROUNDS and moved < _SETTLED and np.quantile(effective, 0.1) > _ENOUGH:
                break
        posterior = Hierarchy(sites).posterior(mode, self.rng)
        # From the cavity at one set of sds to the whole predictive, by how the site fares under each.
        fits.log_evidence[who] = log_evidence + posterior.log_predictive - sites.times(cavity)[1]
        fits.notes[who] = np.where(effective > _ENOUGH, "", "the evidence rests on few effective draws")
        self._report_estimates(fits, who, posterior.participants, cavity)
        return self._population(posterior, moved < _RELIABLE and posterior.sds.effective > _ENOUGH)

    @property
    def _units(self) -> Floats:
        return np.outer(self.scale, self.scale)

    def _coordinates(self, points: Floats) -> Floats:
        return np.asarray(np.clip(self.centre + self.scale * points, *self.bounds.T))

    def _first_guess(self, separate: Gaussians) -> tuple[Gaussians, Gaussians]:
        """Laplace's approximations, and their prior, after some steps of EM (Huys et al., 2011).

        Each search also starts from the group's mean, which often lies in a better mode than a lone fit's.
        """
        current, (count, size) = separate, separate.mean.shape
        for _ in range(_EM_STEPS):
            mean = current.mean.mean(axis=0)
            var = (current.mean.var(axis=0) + np.diagonal(current.cov.mean(axis=0))) * (1 + 1 / count)
            starts = self._coordinates(np.stack([current.mean, np.broadcast_to(mean, (count, size))], axis=1))
            objective = partial(self._log_joint, self._coordinates(mean), 1 / (var * self.scale**2))
            found = best_of_starts(objective, np.arange(count), starts, self.bounds)
            cov = laplace(found.points, found.local.value, found.local.curvature).cov
            current = Gaussians((found.points - self.centre) / self.scale, cov / self._units)
        return current, Gaussians(np.tile(mean, (count, 1)), np.tile(np.diag(var), (count, 1, 1)))

    def _log_joint(
        self, mean: Floats, precision: Floats, points: Floats, participants: Ints
    ) -> LocalQuadratic:
        prior = LocalQuadratic(
            -((points - mean) ** 2) @ precision / 2, (mean - points) * precision, np.diag(precision)
        )
        return with_prior(self.likelihood.expansion(points, participants), prior)

    def _draw_around(self, current: Gaussians) -> None:
        old, proposal = self.draws, StudentProposal(*current)
        points, proposals = proposal.draw(self.count, self.rng), [*old.proposals, proposal]
        if not old.proposals:
            points[:, 0] = current.mean  # the one point that is known to be feasible
        densities = [
            np.logaddexp(old.log_proposal, proposal.log_density(old.points)),
            np.logaddexp.reduce([one.log_density(points) for one in proposals]),
        ]
        self.draws = _Draws(
            proposals,
            np.concatenate([old.points, points], axis=1),
            np.concatenate([old.log_likelihood, self.likelihood.at(self._coordinates(points))], axis=1),
            np.concatenate(densities, axis=1),
        )

    def _tilted(self, cavity: Gaussians, guess: Gaussians) -> tuple[Gaussians, Floats, Floats]:
        """The moments of likelihood x cavity, the log of its integral, and the effective draws.

        The `guess` is a control variate: the draws' error on its known moments is taken out, so a Gaussian
        likelihood gives exact results.
        """
        draws = self.draws
        log_weights = draws.log_likelihood + cavity.log_density(draws.points) - draws.log_proposal
        found, log_mass, effective = _weighted(draws.points, log_weights, guess)
        control, log_unit, _ = _weighted(
            draws.points, guess.log_density(draws.points) - draws.log_proposal, guess
        )
        correction = np.linalg.cholesky(guess.cov) @ np.linalg.inv(np.linalg.cholesky(control.cov))
        mean = guess.mean + (correction @ (found.mean - control.mean)[..., None])[..., 0]
        return Gaussians(mean, correction @ found.cov @ correction.mT), log_mass - log_unit, effective

    def _report_estimates(self, fits: Fits, who: Ints, posterior: Gaussians, prior: Gaussians) -> None:
        """The estimate is the posterior mean, or the likeliest draw where the learner fails at the mean."""
        points, draws = posterior.mean, self.draws
        log_likelihood = self.likelihood.at(self._coordinates(points[:, None]))[:, 0]
        likeliest = (draws.log_likelihood + prior.log_density(draws.points)).argmax(axis=1)
        failed = np.flatnonzero(log_likelihood == -np.inf)
        points[failed] = draws.points[failed, likeliest[failed]]
        log_likelihood[failed] = draws.log_likelihood[failed, likeliest[failed]]
        log_prior = prior.log_density(points[:, None])[:, 0] - np.log(self.scale).sum()
        fits.points[who], fits.cov[who] = self._coordinates(points), posterior.cov * self._units
        fits.log_likelihood[who] = log_likelihood
        fits.log_joint[who] = unscaled(log_likelihood + log_prior, self.plan.unknowns)

    def _population(self, posterior: PopulationPosterior, is_reliable: bool) -> Population:
        (means, sds), (nodes, weights) = posterior.sample(_POPULATION_DRAWS, self.rng), gauss_hermite(15)
        values = self.plan.values(self._coordinates(means + nodes[:, None, None] * sds))
        mean = np.tensordot(weights, values, 1)
        return Population(mean, np.sqrt(np.tensordot(weights, (values - mean) ** 2, 1)), is_reliable)


def _moved(old: Gaussians, new: Gaussians) -> Gaussians:
    """Towards `new`, by one sd at most: a site says little about the likelihood beyond its cavity."""
    distance = np.sqrt(np.mean((new.mean - old.mean) ** 2 / np.diagonal(old.cov, axis1=1, axis2=2), axis=0))
    return Gaussians(old.mean + (new.mean - old.mean) / max(1.0, distance.max()), (old.cov + new.cov) / 2)


def _weighted(points: Floats, log_weights: Floats, guess: Gaussians) -> tuple[Gaussians, Floats, Floats]:
    """Each participant's weighted moments, the log of the summed weights, and the effective draws."""
    highest = log_weights.max(axis=1)
    weights = np.exp(log_weights - highest[:, None])
    log_mass = highest + np.log(total := weights.sum(axis=1))
    weights /= total[:, None]
    effective = 1 / np.vecdot(weights, weights)
    mean = (weights[:, None] @ points)[:, 0]
    gaps, borrowed = points - mean[:, None], (_BORROWED / (_BORROWED + effective))[:, None, None]
    cov = (1 - borrowed) * (gaps.mT * weights[:, None] @ gaps) + borrowed * guess.cov
    return Gaussians(mean, cov), log_mass, effective

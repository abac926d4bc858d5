"""Each participant's posterior mode under one observer, and Laplace's approximation around it."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from itertools import pairwise

import numba
import numpy as np

from priorly._arrays import Floats, Ints
from priorly.cohorts.likelihood import DIFFERENCE_STEP, score
from priorly.cohorts.plan import Plan
from priorly.cohorts.trajectories import run_learners
from priorly.cohorts.trials import Trials
from priorly.errors import InputError
from priorly.learners.base import check_count
from priorly.numerics.laplace import LEAST_CURVATURE, laplace_at
from priorly.numerics.multistart import antithetic_starts, best_of_starts
from priorly.numerics.optimise import LocalQuadratic, maximise
from priorly.numerics.transforms import Affine
from priorly.sequential.unknowns import Unknown, bounds_of, start_of

DEFAULT_RESTARTS = 3
_PRIOR_STEP = 1e-3  # of central differences of the log prior, which is smooth and exact
_MOST_ROWS = 1_000_000  # trials x starts, in one call of the compiled code
_CACHED_ROWS = 200_000  # trials x sets of parameters, whose beliefs stay in the cache
_TASK_TRIALS = 20_000  # per thread task: about a tenth of a second
_SPARE_STARTS = 24  # tried only for a participant for whom every usual start is infeasible
_WIDEST_STARTS = 2.0  # the sd of the starts, where the prior is wider


@dataclass(frozen=True, eq=False)
class Fits:
    """Per participant. Where a fit failed its numbers are NaN, and its note says why."""

    points: Floats
    cov: Floats
    log_likelihood: Floats
    log_joint: Floats
    log_evidence: Floats
    trials: Ints
    responses: Ints
    notes: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Fits"]) -> "Fits":
        return cls(*(np.concatenate([getattr(part, one.name) for part in parts]) for one in fields(cls)))

    @property
    def aic(self) -> Floats:
        return 2 * self.points.shape[1] - 2 * self.log_likelihood  # type: ignore[no-any-return]

    @property
    def bic(self) -> Floats:
        return self.points.shape[1] * np.log(np.maximum(self.responses, 1)) - 2 * self.log_likelihood  # type: ignore[no-any-return]


def fit_on_all_cores(
    plans: Mapping[str, Plan],
    trials: Trials,
    restarts: int,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Fits]:
    """Every plan's fits. A task is one plan on a share of the participants."""
    cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    count = min(len(trials), max(math.ceil(2 * cores / len(plans)), int(trials.bounds[-1]) // _TASK_TRIALS))
    shares = [trials.take(share) for share in np.array_split(np.arange(len(trials)), count)]
    pool, parts = ThreadPoolExecutor(cores), {name: list[Fits]() for name in plans}
    try:
        # The plans with most to learn go first, so that the quick ones fill the gaps at the end.
        names = sorted(plans, key=lambda name: -plans[name].learned)
        tasks = [
            (name, pool.submit(fit_participants, plans[name], one, restarts))
            for name in names
            for one in shares
        ]
        for done, (name, task) in enumerate(tasks, 1):
            parts[name].append(task.result())
            if progress:
                progress(done, len(tasks))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return {name: Fits.join(found) for name, found in parts.items()}


def fit_participants(plan: Plan, trials: Trials, restarts: int) -> Fits:
    """Multistart from the centre of the prior and `restarts` other points, which are the same for all."""
    tries = 1 + check_count(restarts, "restarts", 0, 1000)
    rows = _MOST_ROWS // max(tries, len(plan.unknowns), trials.options)
    cuts = [0, *(np.flatnonzero(np.diff(trials.bounds[:-1] // rows)) + 1), len(trials)]
    parts = [trials] if len(cuts) == 2 else (trials.take(np.arange(*cut)) for cut in pairwise(cuts))
    with np.errstate(all="ignore"):
        return Fits.join([_LogJoint(plan, part).fit(tries) for part in parts])


def unscaled(log_density: Floats, unknowns: Sequence[Unknown]) -> Floats:
    """An unbounded parameter's coordinate is scaled to its prior, but its density is quoted unscaled."""
    transforms = (unknown.transform for unknown in unknowns)
    return log_density - sum(math.log(one.scale) for one in transforms if isinstance(one, Affine))


class ResponseLikelihood:
    """The log likelihood of each participant's responses."""

    def __init__(self, plan: Plan, trials: Trials) -> None:
        self.plan, self.trials = plan, trials
        self.learner_inputs, self.design = plan.learner_inputs(trials), plan.response.design(trials)

    def at(self, points: Floats) -> Floats:
        """For points as (participant, point, coordinate). It is -inf where the learner fails."""
        plan, values = self.plan, self.plan.values(points.reshape(-1, points.shape[2]))
        spans, options, parts = self.trials.spans.repeat(points.shape[1], axis=0), self.trials.options, []
        step = _CACHED_ROWS // int(self.trials.lengths.max()) + 1
        for block in (slice(start, start + step) for start in range(0, len(spans), step)):
            learners, coefficients = plan.learners(values[block, None]), plan.coefficients(values[block])
            beliefs, failed_at = run_learners(learners, self.learner_inputs, spans[block], plan.slots)
            found = score(self.design, beliefs, spans[block], coefficients, options, False, derivatives=False)
            is_sound = (failed_at < 0) & np.isfinite(found.log_likelihood)
            parts.append(np.where(is_sound, found.log_likelihood, -np.inf))
        return np.concatenate(parts).reshape(points.shape[:2])

    def expansion(self, points: Floats, participants: Ints) -> LocalQuadratic:
        """With the score and the Fisher information, for one point of each of the `participants`."""
        plan, spans, learned = self.plan, self.trials.spans[participants], self.plan.learned
        perturbations = DIFFERENCE_STEP * np.eye(learned + 1, learned, k=-1)
        learners = plan.learners(plan.values(points[:, None, :learned] + perturbations))
        beliefs, failed_at = run_learners(learners, self.learner_inputs, spans, plan.slots)
        coefficients = plan.coefficients(plan.values(points))
        scores = score(self.design, beliefs, spans, coefficients, self.trials.options, False)
        jacobian = np.ones(points.shape)  # the learner was perturbed in its coordinates
        for index in range(learned, points.shape[1]):
            jacobian[:, index] = np.exp(plan.unknowns[index].transform.log_jacobian(points[:, index]))
        free = np.concatenate([np.arange(learned), learned + plan.free_terms])
        information = scores.information[:, free[:, None], free] * jacobian[:, :, None] * jacobian[:, None, :]
        value = np.where(failed_at < 0, scores.log_likelihood, -np.inf)
        return LocalQuadratic(value, scores.gradient[:, free] * jacobian, information)


def with_prior(likelihood: LocalQuadratic, prior: LocalQuadratic) -> LocalQuadratic:
    """The log joint density, which is -inf wherever anything is not finite."""
    value, gradient, curvature = (one + other for one, other in zip(likelihood, prior, strict=True))
    is_sound = np.isfinite(value + gradient.sum(axis=1) + curvature.sum(axis=(1, 2)))
    return LocalQuadratic(np.where(is_sound, value, -np.inf), gradient, curvature)


class _LogJoint(ResponseLikelihood):
    """The log joint density of each participant's responses and parameters, under their own priors."""

    def __init__(self, plan: Plan, trials: Trials) -> None:
        super().__init__(plan, trials)
        self.size, self.bounds = len(plan.unknowns), bounds_of(plan.unknowns)

    def __call__(self, points: Floats, participants: Ints) -> LocalQuadratic:
        return with_prior(self.expansion(points, participants), _prior(self.plan.unknowns, points))

    def fit(self, tries: int) -> Fits:
        count, starts = len(self.trials), self._starts(tries + _SPARE_STARTS)
        best = best_of_starts(self, np.arange(count), starts[: tries if self.size else 1], self.bounds)
        for index in np.flatnonzero(best.local.value == -np.inf)[:, None] if self.size else ():
            best.put(index, best_of_starts(self, index, starts[tries:], self.bounds))
        maximise(self, best, self.bounds)
        answered, notes = self.trials.answered, np.full(count, "", dtype=object)
        good = (best.local.value > -np.inf) & (answered > 0)
        cov, log_evidence = np.full((count, self.size, self.size), np.nan), np.full(count, np.nan)
        if good.any():
            fitted, peaked = laplace_at(self, best.take(good))
            cov[good], log_evidence[good] = fitted.cov, fitted.log_evidence
            notes[np.flatnonzero(good)[~peaked]] = "no clear peak: the evidence uses the expected curvature"
        notes[good & (best.shortfall > 0)] = "the search stopped before it converged"
        for who in np.flatnonzero(~good).tolist():
            notes[who] = self._cause(who, starts[0]) if answered[who] else "there are no responses"
        log_joint = np.where(good, best.local.value, np.nan)
        log_likelihood = log_joint - _prior(self.plan.unknowns, best.points).value
        log_joint = unscaled(log_joint, self.plan.unknowns)
        points = np.where(good[:, None], best.points, np.nan)
        return Fits(
            points, cov, log_likelihood, log_joint, log_evidence, self.trials.lengths, answered, notes
        )

    def _starts(self, count: int) -> Floats:
        centre = start_of(self.plan.unknowns)
        spread = np.diagonal(_prior(self.plan.unknowns, centre[None]).curvature[0]) ** -0.5
        return antithetic_starts(centre, np.minimum(spread, _WIDEST_STARTS), count).clip(*self.bounds.T)

    def _cause(self, participant: int, point: Floats) -> str:
        plan, span = self.plan, self.trials.spans[participant : participant + 1]
        learners = plan.learners(plan.values(point[None, None]))
        memory = learners.memory(self.learner_inputs.copies)
        beliefs, (row,) = run_learners(learners, self.learner_inputs, span, plan.slots, memory)
        if row >= 0:
            copy = int(np.nan_to_num(self.trials.responses[row])) if self.learner_inputs.copies > 1 else 0
            state, trial = plan.recursion.name_state(memory[0, 0, copy]), int(self.trials.positions[row])
            error = plan.observer.learner.failure(trial, self.learner_inputs.rows[row], state)
            if isinstance(error, InputError):
                return re.sub(r"^y\[\d+\]", f"the input on trial {trial + 1}", str(error))
            return f"no start was feasible; at the prior's centre, {error}"
        lacking = np.isnan(beliefs).any(axis=(1, 2)) & ~np.isnan(self.trials.responses[slice(*span[0])])
        if lacking.any():
            trial = self.trials.positions[span[0, 0] + lacking.argmax()] + 1
            return (
                f"the learner makes no prediction before trial {trial}: give it a start, and all its inputs"
            )
        return "the responses are impossible under every value of the parameters that was tried"


def _prior(unknowns: Sequence[Unknown], points: Floats) -> LocalQuadratic:
    """The log prior of the coordinates."""
    around = points + np.array([-_PRIOR_STEP, 0.0, _PRIOR_STEP])[:, None, None]
    logs = np.empty(around.shape)
    for index, unknown in enumerate(unknowns):
        logs[..., index] = unknown.log_prior(around[..., index], unknown.value(around[..., index]))
    curvatures = np.fmax((2 * logs[1] - logs[0] - logs[2]) / _PRIOR_STEP**2, LEAST_CURVATURE)
    gradient = (logs[2] - logs[0]) / (2 * _PRIOR_STEP)
    return LocalQuadratic(logs[1].sum(axis=1), gradient, curvatures[:, None] * np.eye(len(unknowns)))

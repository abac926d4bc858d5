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
from priorly.numerics.optimise import Expansion, maximise
from priorly.numerics.transforms import Affine
from priorly.sequential.unknowns import Unknown, bounds_of, start_of

DEFAULT_RESTARTS = 3
_PRIOR_STEP = 1e-3  # of central differences of the log prior, which is smooth and exact
_MOST_ROWS = 1_000_000  # trials x starts, in one call of the compiled code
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


class _LogJoint:
    """The log joint density of each participant's responses and parameters."""

    def __init__(self, plan: Plan, trials: Trials) -> None:
        self.plan, self.trials = plan, trials
        self.learner_inputs, self.design = plan.learner_inputs(trials), plan.response.design(trials)
        self.size = len(plan.unknowns)
        self.perturbations = DIFFERENCE_STEP * np.eye(plan.learned + 1, plan.learned, k=-1)
        self.free = np.concatenate([np.arange(plan.learned), plan.learned + plan.free_terms])
        self.bounds = bounds_of(plan.unknowns)

    def __call__(self, points: Floats, participants: Ints) -> Expansion:
        plan, spans = self.plan, self.trials.spans[participants]
        prior, values, jacobian = _prior(plan.unknowns, points)
        learners = plan.learners(plan.values(points[:, None, : plan.learned] + self.perturbations))
        beliefs, failed_at = run_learners(learners, self.learner_inputs, spans, plan.slots)
        scores = score(self.design, beliefs, spans, plan.coefficients(values), self.trials.options, False)
        jacobian[:, : plan.learned] = 1.0  # the learner was perturbed in its coordinates
        gradient = scores.gradient[:, self.free] * jacobian + prior.gradient
        information = scores.information[:, self.free[:, None], self.free]
        curvature = information * jacobian[:, :, None] * jacobian[:, None, :] + prior.curvature
        height = scores.log_likelihood + prior.value
        sound = (failed_at < 0) & np.isfinite(height + gradient.sum(axis=1) + curvature.sum(axis=(1, 2)))
        return Expansion(np.where(sound, height, -np.inf), gradient, curvature)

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
        log_likelihood = log_joint - _prior(self.plan.unknowns, best.points)[0].value
        # An unbounded parameter's coordinate is scaled to its prior, but its density is quoted unscaled.
        log_joint -= sum(
            one.transform.log_jacobian(0.0) for one in self.plan.unknowns if isinstance(one.transform, Affine)
        )
        points = np.where(good[:, None], best.points, np.nan)
        return Fits(
            points, cov, log_likelihood, log_joint, log_evidence, self.trials.lengths, answered, notes
        )

    def _starts(self, count: int) -> Floats:
        centre = start_of(self.plan.unknowns)
        spread = np.diagonal(_prior(self.plan.unknowns, centre[None])[0].curvature[0]) ** -0.5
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


def _prior(unknowns: Sequence[Unknown], points: Floats) -> tuple[Expansion, Floats, Floats]:
    """The log prior of the coordinates, the values there, and each value's slope by its coordinate."""
    around = points + np.array([-_PRIOR_STEP, 0.0, _PRIOR_STEP])[:, None, None]
    values, logs = np.empty(around.shape), np.empty(around.shape)
    for index, unknown in enumerate(unknowns):
        values[..., index] = unknown.value(around[..., index])
        logs[..., index] = unknown.log_prior(around[..., index], values[..., index])
    curvatures = np.fmax((2 * logs[1] - logs[0] - logs[2]) / _PRIOR_STEP**2, LEAST_CURVATURE)
    slope = Expansion(
        logs[1].sum(axis=1),
        (logs[2] - logs[0]) / (2 * _PRIOR_STEP),
        curvatures[:, None] * np.eye(len(unknowns)),
    )
    return slope, values[1], (values[2] - values[0]) / (2 * _PRIOR_STEP)

"""A forgetting Dirichlet over the outcomes of bandit arms, after Payzan-LeNestour and Bossaerts (2011)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly._numba.jit import inlined, jitable, lean
from priorly.distributions import Dirichlet, Mixture, Uniform
from priorly.distributions.base import Distribution
from priorly.errors import InputError, PriorlyError
from priorly.learners.base import POSITIVE, Learner, arm_error, check_count
from priorly.learners.densities import is_index
from priorly.learners.lottery import Lottery
from priorly.learners.tasks import SIX_ARM_GROUPS, SIX_ARM_PAYOFFS
from priorly.sequential.data import Data
from priorly.sequential.definition import Fields
from priorly.sequential.model import Parameter
from priorly.sequential.recursion import FAILED, Recursion, Shape, Widths
from priorly.sequential.unknowns import Prior

_HAZARD_GRID = 0.5 ** np.arange(6.0, 0.0, -1)
_ARMS, _OUTCOMES, _GROUPS, _COPIES, _STRENGTH, _TABLES = range(6)
_PER_ARM = ("values", "ambiguity", "mean", "var", "risk", "estimation_uncertainty", "learning_rate")


@inlined
def _sizes(params: Floats) -> tuple[int, int, int, int]:
    """The numbers of arms, outcomes and groups, and of copies of the learner: one per hazard."""
    return int(params[_ARMS]), int(params[_OUTCOMES]), int(params[_GROUPS]), int(params[_COPIES])


@inlined
def _belief(params: Floats, state: Floats, copy: int, arm: int) -> tuple[int, float]:
    """Where an arm's counts start in the state, and the sum of its Dirichlet parameters."""
    arms, outcomes, groups, copies = _sizes(params)
    start, total = groups * copies + (copy * arms + arm) * outcomes, params[_STRENGTH]
    for outcome in range(outcomes):
        total += state[start + outcome]
    return start, total


@lean
def _describe(params: Floats, state: Floats, arm: int, probabilities: Floats) -> tuple[float, float, float]:
    """Write an arm's outcome probabilities. Returns its expected payoff, the variance of that, and the
    summed variances of the probabilities."""
    arms, outcomes, _, copies = _sizes(params)
    group, payoffs = int(params[_TABLES + arm]), _TABLES + arms + arm * outcomes
    share, mean, square, spread = params[_STRENGTH] / outcomes, 0.0, 0.0, 0.0
    for outcome in range(outcomes):
        probabilities[outcome] = 0.0
    for copy in range(copies):
        weight = state[group * copies + copy]
        start, total = _belief(params, state, copy, arm)
        first, second, inverse, dirichlet_factor = 0.0, 0.0, 1.0 / total, 1.0 / (total + 1.0)
        for outcome in range(outcomes):
            probability, payoff = (state[start + outcome] + share) * inverse, params[payoffs + outcome]
            probabilities[outcome] += weight * probability
            first, second = first + probability * payoff, second + probability * payoff * payoff
            spread += weight * probability * (probability + (1.0 - probability) * dirichlet_factor)
        mean += weight * first
        square += weight * (first * first + (second - first * first) * dirichlet_factor)
    for outcome in range(outcomes):
        spread -= probabilities[outcome] ** 2
    return mean, square - mean * mean, spread


@lean
def step(params: Floats, state: Floats, row: Floats, out: Floats) -> float:
    arms, outcomes, groups, copies = _sizes(params)
    y, choice = row[0], row[1] if len(row) > 1 else 0.0
    if not is_index(choice, arms) and not (math.isnan(choice) and math.isnan(y)):
        return FAILED
    played, seen = -1 if math.isnan(choice) else int(choice), -1
    payoffs, hazards = _TABLES + arms + max(played, 0) * outcomes, _TABLES + arms + arms * outcomes
    per_arm = 2 + 2 * outcomes
    per_group = per_arm + len(_PER_ARM) * arms
    probabilities, share = out[per_group + 2 * groups :], params[_STRENGTH] / outcomes
    for outcome in range(outcomes):
        out[2 + outcome], out[2 + outcomes + outcome] = (
            math.nan if played < 0 else 0.0,
            params[payoffs + outcome],
        )
        if params[payoffs + outcome] == y:
            seen = outcome
    if seen < 0 and not math.isnan(y):
        return FAILED
    for arm in range(arms):
        out[per_arm + arm], _, out[per_arm + arms + arm] = _describe(params, state, arm, probabilities)

    rate = 0.0
    for group in range(groups):
        is_played = played >= 0 and params[_TABLES + played] == group
        total_weight, jump, mean_hazard = 0.0, 0.0, 0.0
        for copy in range(copies):
            slot = group * copies + copy
            hazard = params[hazards + slot]
            kept = 1.0 - hazard
            if is_played:
                start, total = _belief(params, state, copy, played)
                for outcome in range(outcomes):
                    steady = (1.0 - hazard) * (state[start + outcome] + share) / total
                    out[2 + outcome] += state[slot] * (steady + hazard / outcomes)
                if seen >= 0:
                    steady = (1.0 - hazard) * (state[start + seen] + share) / total
                    kept = steady / (steady + hazard / outcomes)
                    # A floor lets a hazard that has long been wrong come back.
                    state[slot] = max(state[slot] * (steady + hazard / outcomes), 1e-100)
                    rate += state[slot] / (kept * (total - params[_STRENGTH]) + 1.0)
            for arm in range(arms):
                if params[_TABLES + arm] == group:
                    start = groups * copies + (copy * arms + arm) * outcomes
                    for outcome in range(outcomes):
                        state[start + outcome] *= kept
                    if arm == played and seen >= 0:
                        state[start + seen] += 1.0
            total_weight += state[slot]
            jump, mean_hazard = jump + state[slot] * (1.0 - kept), mean_hazard + state[slot] * hazard
        if is_played:
            rate /= total_weight
        for copy in range(copies):
            state[group * copies + copy] /= total_weight
        out[per_group + group], out[per_group + groups + group] = (
            jump / total_weight,
            mean_hazard / total_weight,
        )

    out[0] = out[1] = 0.0
    for outcome in range(outcomes):
        out[0] += out[2 + outcome] * params[payoffs + outcome]
    for outcome in range(outcomes):
        out[1] += out[2 + outcome] * (params[payoffs + outcome] - out[0]) ** 2
    for arm in range(arms):
        own, slot, risk = probabilities[arm * outcomes :], per_arm + arm, 0.0
        out[slot + 2 * arms], out[slot + 3 * arms], out[slot + 5 * arms] = _describe(params, state, arm, own)
        for outcome in range(outcomes):
            risk -= own[outcome] * math.log(own[outcome])
        out[slot + 4 * arms], out[slot + 6 * arms] = risk, rate if arm == played else 0.0
    return math.log(out[2 + seen]) if seen >= 0 else 0.0


@jitable
def draw(params: Floats, state: Floats, row: Floats, out: Floats, rng: np.random.Generator) -> None:
    outcomes, outcome, left = int(params[_OUTCOMES]), 0, rng.random()
    while outcome < outcomes - 1 and left >= out[2 + outcome]:
        outcome, left = outcome + 1, left - out[2 + outcome]
    row[0] = math.nan if math.isnan(out[0]) else out[2 + outcomes + outcome]


@dataclass(frozen=True, eq=False)
class PayzanLeNestour(Learner):
    """Counts of each arm's outcomes, discounted by the probability that its group has not jumped.

    `y` is the payoff of the arm `choice=`. Per arm, the trace has `mean` and `var` (of the expected
    payoff), `probabilities`, `risk` (their entropy), `estimation_uncertainty` (their summed variances)
    and `learning_rate`; `values` and `ambiguity` are `mean` and `estimation_uncertainty` before the
    outcome. Per group it has `unexpected_uncertainty` (the probability of a jump just now) and `hazard`.

    Attributes:
        arms: How many there are. With nothing given, the model is of the paper's six-armed task.
        outcomes: The payoffs, as one list or one per arm; or a count, for the outcomes 0, 1, 2 and so on.
        groups: For each arm, the number (from 0) of the group that it jumps with. By default all do.
        hazard: The probability of a jump per trial, or one for each group. Left out, each group's is
            learned along the way, among 1/64, 1/32 and so on to 1/2.
        strength: How many observations the uniform prior is worth.
    """

    arms: int | None = None
    outcomes: Any = None
    groups: Sequence[int] | None = None
    hazard: "Parameter | Sequence[Parameter]" = None
    strength: Parameter = 1.0

    inputs: ClassVar = ("choice",)

    def __post_init__(self) -> None:
        outcomes, groups = self.outcomes, self.groups
        if isinstance(outcomes, int | np.integer):
            outcomes = range(check_count(outcomes, "outcomes", 2, 1000))
        payoffs = None if outcomes is None else as_finite(outcomes, "outcomes")
        implied = len(payoffs) if payoffs is not None and payoffs.ndim == 2 else 6
        arms = self.arms if self.arms is not None else implied if groups is None else len(groups)
        arms = check_count(arms, "arms", 1, 1000)
        if payoffs is None:
            payoffs = SIX_ARM_PAYOFFS if arms == 6 else SIX_ARM_PAYOFFS[0]
        if groups is None:
            groups = SIX_ARM_GROUPS if arms == 6 and self.outcomes is None else [0] * arms
        if payoffs.shape[:-1] not in ((), (arms,)) or payoffs.size < 2 or not np.diff(np.sort(payoffs)).all():
            raise InputError(f"outcomes must list different payoffs, once or for each of the {arms} arms")
        labels = as_finite(groups, "groups")
        if labels.shape != (arms,) or not np.array_equal(
            np.unique(labels), np.arange(len(np.unique(labels)))
        ):
            raise InputError(f"groups must give each of the {arms} arms a group number: 0, 1 and so on")
        object.__setattr__(self, "arms", arms)
        object.__setattr__(self, "outcomes", np.broadcast_to(payoffs, (arms, payoffs.shape[-1])).tolist())
        object.__setattr__(self, "groups", tuple(labels.astype(int).tolist()))
        self.check("hazard", 0.0, 1.0, lists=True)
        self.check_positive("strength")
        if isinstance(self.hazard, tuple) and len(self.hazard) != self._group_count:
            raise InputError(
                f"hazard has {len(self.hazard)} entries, but there are {self._group_count} groups"
            )

    def recursion(self, widths: Widths) -> Recursion:
        (arms, outcomes), groups = np.shape(self.outcomes), self._group_count
        if widths["choice"] > 1:
            raise InputError("choice must hold one arm per row")
        hazards = _HAZARD_GRID if self.hazard is None else np.reshape(self.known("hazard"), (-1, 1))
        copies = hazards.shape[-1]
        params = [arms, outcomes, groups, copies, self.known("strength"), *(self.groups or ())]
        params += [*np.ravel(self.outcomes), *np.broadcast_to(hazards, (groups, copies)).flat]
        state = {
            "hazard_weights": np.full((groups, copies), 1 / copies),
            "counts": np.zeros((copies, arms, outcomes)),
        }
        fields: dict[str, Shape] = {"predicted_mean": (), "predicted_var": ()}
        fields |= dict.fromkeys(("_outcome_probabilities", "_payoffs"), (outcomes,)) | dict.fromkeys(
            _PER_ARM, (arms,)
        )
        fields |= dict.fromkeys(("unexpected_uncertainty", "hazard"), (groups,))
        return Recursion(step, params, state, {**fields, "probabilities": (arms, outcomes)}, draw)

    def complete_inputs(self, given: dict[str, Any], seen: int, count: int) -> dict[str, Any]:
        if "choice" not in given and self.arms != 1:
            raise InputError("PayzanLeNestour needs the arm that is played on each row, as choice=")
        return given

    def priors(self, data: Data) -> Mapping[str, "Prior | list[Prior]"]:
        if isinstance(self.hazard, tuple):
            return {"hazard": [Uniform(0, 1)] * len(self.hazard), "strength": POSITIVE}
        return {**self.on_request(hazard=Uniform(0, 1)), "strength": POSITIVE}

    def prediction(self, field: Fields) -> Distribution:
        return Lottery.unchecked(field("_outcome_probabilities"), field("_payoffs"))

    def belief(self, state: Mapping[str, Floats]) -> Distribution:
        """About each arm's outcome probabilities."""
        alpha = state["counts"] + self.known("strength") / state["counts"].shape[-1]
        if len(alpha) == 1:
            return Dirichlet.unchecked(alpha[0])
        weights = state["hazard_weights"][list(self.groups or ())]
        return Mixture.unchecked(weights, Dirichlet.unchecked(alpha.swapaxes(0, 1)))

    def mean_of(self, state: Mapping[str, Floats]) -> Any:
        return (self.belief(state).mean * self.outcomes).sum(axis=-1)

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        arm = row[1] if len(row) > 1 else 0.0
        if not is_index(arm, len(self.outcomes)):
            return arm_error(index, arm, len(self.outcomes))
        payoffs = ", ".join(f"{payoff:g}" for payoff in self.outcomes[int(arm)])
        return InputError(f"y[{index}] is {row[0]:.15g}, but arm {arm:g} pays one of {payoffs}")

    @property
    def _group_count(self) -> int:
        return max(self.groups or [0]) + 1
